"""Chunks as a tagging expert meets text at work: long and short windows, some with marks already there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from speado.encoder.reading import tokens_of
from speado.experts.tagging import nearest_outputs
from speado.text.arrays import Codes, Flags, Indices, Labels, Spans, bounds_of, owners
from speado.text.characters import Characters
from speado.text.marks import NO_LABEL, QUOTES, TITLE, both_ends, label_numbers
from speado.text.passages import Passages
from speado.training.experts.editions import pair_bits, training_references

EVERY_BIT = 0x7FFF
ALL_SHOWN, HALF_SHOWN = 0.08, 0.04  # shares of the chunks
SHOWN_STRETCH = 24
SHORTEST, LONGEST = 24, 96  # of a short window
RAGGED = 8


@dataclass(frozen=True)
class View:
    """Windows of tokens laid end to end."""

    codes: Codes
    bounds: Indices
    labels: Labels  # NO_LABEL at marks and paragraph edges
    known: Labels  # the bits of each label that its edition vouches for
    references: Labels
    is_shown: Flags  # the characters whose marks, if they have any, are among the tokens

    def in_referenced_window(self) -> Flags:
        return (np.maximum.reduceat(self.references, self.bounds[:-1]) != NO_LABEL)[owners(self.bounds)]


def known_bits(labels: Labels, has_quotes: Flags | bool, has_titles: Flags | bool) -> Labels:
    """An edition that leaves out quotes or title marks says nothing of them, except where it has one after all."""
    known = np.full(len(labels), EVERY_BIT, np.int16)
    for pairs, has_them in ((QUOTES, has_quotes), (TITLE, has_titles)):
        known[np.logical_not(has_them) & (labels & both_ends(pairs) == 0)] &= ~pair_bits(pairs)
    return known


def in_half(characters: int, random: np.random.Generator) -> Flags:
    """Flags about half of the characters, in stretches."""
    return (random.random(characters) < 0.5)[np.arange(characters) // SHOWN_STRETCH]


def per_token(values: Labels | Flags, token_of: Indices, tokens: int) -> Labels:
    """Each character's value at its token, and NO_LABEL at the other tokens."""
    spread = np.full(tokens, NO_LABEL, np.int16)
    spread[token_of] = values
    return spread


def right_outputs(labels: Labels, known: Labels, names: Sequence[str]) -> Flags:
    """For each label, which of a head's label `names` agree with it in all that is known."""
    outputs = label_numbers(names)
    return (outputs[nearest_outputs(labels, names)][:, None] ^ outputs) & known[:, None] == 0


def whole_view(rows: pa.Table, longest: int) -> View:
    """The chunks bare, each with its real reference, if any."""
    text, known, references = parse(rows)
    return _windows(rows, text, np.zeros(len(text), bool), known, references, longest)


def random_view(rows: pa.Table, longest: int, short: float, random: np.random.Generator) -> View:
    """A window on each chunk. `short` is the share of short ones."""
    text, known, references = parse(rows)
    draw = random.random(len(rows))[owners(text.bounds)]
    is_shown = (draw < ALL_SHOWN) | ((draw < ALL_SHOWN + HALF_SHOWN) & in_half(len(text), random))
    known[is_shown] = EVERY_BIT  # text that is punctuated already gets nothing more, not even quotes
    references = training_references(text.labels, references, text.bounds, random)
    return _windows(rows, text, is_shown, known, references, longest, short, random)


def _flags(rows: pa.Table, column: str) -> Flags:
    return rows[column].to_numpy()


def parse(rows: pa.Table) -> tuple[Characters, Labels, Labels]:
    text = Characters.of(Passages.of(rows["text"].to_pylist()))
    chunk = owners(text.bounds)
    known = known_bits(text.labels, _flags(rows, "has_quotes")[chunk], _flags(rows, "has_titles")[chunk])
    references = np.full(len(text), NO_LABEL, np.int16)
    has_reference = pc.list_value_length(rows["reference_labels"]).to_numpy() > 0
    references[has_reference[chunk]] = pc.list_flatten(rows["reference_labels"]).to_numpy()
    return text, known, references


def _windows(
    rows: pa.Table,
    text: Characters,
    is_shown: Flags,
    known: Labels,
    references: Labels,
    longest: int,
    short: float = 0.0,
    random: np.random.Generator | None = None,
) -> View:
    tokens, bounds, token_of = tokens_of(text.codes, text.labels * is_shown, text.bounds)
    is_inside = ~np.array([_flags(rows, "starts_paragraph"), _flags(rows, "ends_paragraph")])
    # Chunks end with sentences, and at work a window ends anywhere.
    ragged = random.integers(np.minimum(np.diff(bounds) // 4, RAGGED) + 1, size=is_inside.shape) if random else 0
    cut = is_inside * (1 + ragged * (np.diff(bounds) > RAGGED))
    start, end = bounds[:-1] + cut[0], bounds[1:] - cut[1]
    lengths = np.minimum(end - start, longest)
    if random:
        is_short = random.random(len(rows)) < short
        lengths = np.where(is_short, np.minimum(lengths, random.integers(SHORTEST, LONGEST, len(rows))), lengths)
        start = random.integers(start, end - lengths + 1)
    seen = Spans(start, start + lengths).indices()
    labels, known, references, shown = (
        per_token(values, token_of, len(tokens))[seen] for values in (text.labels, known, references, is_shown)
    )
    return View(tokens[seen], bounds_of(lengths), labels, known, references, shown > 0)
