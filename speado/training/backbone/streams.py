"""The backbone's examples, and the ways in which it is shown them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from speado.encoder.reading import tokens_of
from speado.references.chapters import LONGEST_CLAUSE, Chapter, Paragraphs, in_parts
from speado.text.arrays import Codes, Labels, encode, owners
from speado.text.marks import NO_LABEL
from speado.text.symbols import is_han
from speado.training.experts.views import in_half, known_bits, per_token

PIECE = 1024  # code points, about
RUNNING = 0.25  # the share of the pieces that lose their paragraph edges, as text from a scan does

SCHEMA = pa.schema({"book": pa.string(), "text": pa.large_string(), "has_quotes": pa.bool_(), "has_titles": pa.bool_()})


def pieces_of(chapters: Iterable[Chapter]) -> pa.Table:
    """Runs of consecutive paragraphs, raw or punctuated."""
    rows = []
    for chapter in chapters:
        lines = chapter.text.split("\n")
        cut = (line[start : start + 2 * PIECE] for line in lines for start in range(0, len(line), 2 * PIECE))
        texts = map("\n".join, in_parts(cut, PIECE))
        rows += [chapter._replace(text=text)._asdict() for text in texts if is_han(encode(text)).any()]
    return pa.Table.from_pylist(rows, SCHEMA)


def stream_of(rows: pa.Table, shown: float, random: np.random.Generator) -> tuple[Codes, Labels, Labels]:
    """The pieces as one run of tokens, with each token's label and the bits of it that are known.

    A share `shown` of the pieces keep all or half of their marks as tokens. Raw text has NO_LABEL.
    """
    paragraphs = Paragraphs.of([Chapter(**row) for row in rows.to_pylist()])
    text, paragraph = paragraphs.text, owners(paragraphs.text.bounds)
    piece = paragraphs.chapter[paragraph]
    # A short bare paragraph among punctuated ones is a heading, which rightly has no marks.
    is_punctuated = paragraphs.is_punctuated()[paragraph]
    is_among_punctuated = np.bincount(piece, is_punctuated) * 2 > np.bincount(piece)
    is_heading = is_among_punctuated[piece] & (np.diff(text.bounds) < LONGEST_CLAUSE)[paragraph]
    labels = np.where(is_punctuated | is_heading, text.labels, np.int16(NO_LABEL))
    known = known_bits(text.labels, rows["has_quotes"].to_numpy()[piece], rows["has_titles"].to_numpy()[piece])

    draw, is_whole = random.random(len(rows)), random.random(len(rows)) < max(shown, 0.6)
    is_shown = (draw < shown)[piece] & (is_whole[piece] | in_half(len(text), random))
    tokens, bounds, token_of = tokens_of(text.codes, text.labels * is_shown, text.bounds)
    is_running = (draw >= max(shown, 1 - RUNNING))[paragraphs.chapter]
    labels[is_running[paragraph] & ~is_punctuated] = NO_LABEL  # without edges, a heading looks like a missed stop
    kept = np.ones(len(tokens), bool)
    kept[bounds[1:-1] - 1] = False  # one edge between two paragraphs
    kept[bounds[1:-1]] = ~is_running[1:] | (np.diff(paragraphs.chapter) > 0)
    return tokens[kept], per_token(labels, token_of, len(tokens))[kept], per_token(known, token_of, len(tokens))[kept]
