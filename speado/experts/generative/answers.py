"""From tokens to labels. Nothing else of an answer leaves the expert."""

import numpy as np

from speado.experts.generative.tokens import Bytes, Tokens, utf8
from speado.text.arrays import Flags, Floats, Indices, Labels, bounds_of, encode, owners_at
from speado.text.characters import Characters
from speado.text.decoding import PAIR_BONUS, RAREST_MOVE, STOP_THRESHOLD
from speado.text.marks import MARKS, OPENERS, OPENS, QUOTE, STOP, both_ends
from speado.text.passages import Passages
from speado.text.placing import BITS, MASKS

ALTERNATIVES = 3
MARGIN = 0.005
COMPARED_BYTES = 15
MARK_BYTES = utf8(MARKS)[0].reshape(len(MARKS), -1)


def candidates(tokens: Tokens, ranked: Indices, chances: Floats, at_start: Flags) -> tuple[Labels, Floats]:
    """For each character of some complete answers, the label that was written and its alternatives, with chances.

    The written label always gets enough for the shared decoder to keep it. `at_start` says which answers began in
    the grammar's PARAGRAPH_START.
    """
    spelling = tokens.table[ranked[:, 0]]
    data = spelling[spelling > 0]
    text = Characters.of(Passages.of([data.tobytes().decode()]))
    quoted = _begin_with_quote(text, at_start)
    text.labels[quoted] |= QUOTE << OPENS
    steps, ranks = np.nonzero(chances[:, 1:] > RAREST_MOVE)
    offsets = bounds_of(tokens.sizes[ranked[:, 0]])[steps]
    parted, characters, labels = _partings(text, data, offsets, tokens.table[ranked[steps, ranks + 1], :COMPARED_BYTES])

    rivals = np.append(characters << 16 | labels, quoted << 16 | text.labels[quoted] & ~(QUOTE << OPENS))
    keys, which = np.unique(rivals, return_inverse=True)
    totals = np.bincount(which, np.append(chances[steps, ranks + 1][parted], np.full(len(quoted), 0.5)))
    order = np.lexsort((-totals, keys >> 16))
    characters, labels, totals = keys[order] >> 16, keys[order] & 0xFFFF, totals[order]
    columns = 1 + np.arange(len(characters)) - np.searchsorted(characters, characters)
    kept = columns <= ALTERNATIVES

    all_labels = np.repeat(text.labels[:, None], 1 + ALTERNATIVES, 1)
    probabilities = np.zeros(all_labels.shape, np.float32)
    all_labels[characters[kept], columns[kept]] = labels[kept]
    probabilities[characters[kept], columns[kept]] = totals[kept]
    most_doubt = np.where(text.labels & STOP > 0, 0.5, STOP_THRESHOLD)
    adds_pair = (all_labels & ~text.labels[:, None] >= 1 << OPENS).any(1)
    most_doubt = np.where(adds_pair, np.minimum(most_doubt, 1 / (1 + np.exp(PAIR_BONUS))), most_doubt) - MARGIN
    probabilities *= (most_doubt / np.maximum(probabilities.sum(1), most_doubt))[:, None]
    probabilities[:, 0] = 1 - probabilities.sum(1)
    return all_labels, probabilities


def _begin_with_quote(text: Characters, at_start: Flags) -> Indices:
    """The first characters of the paragraphs whose first quote mark is a closer."""
    quotes = np.flatnonzero(text.labels & both_ends(QUOTE))
    answers, first = np.unique(owners_at(text.bounds, quotes), return_index=True)
    return text.bounds[answers[at_start[answers] & (text.labels[quotes[first]] & QUOTE << OPENS == 0)]]


def _partings(text: Characters, data: Bytes, offsets: Indices, rivals: Bytes) -> tuple[Indices, Indices, Labels]:
    """Which rival tokens part from the answer, at which character, and the label that they would give it.

    A rival that only cuts the same text otherwise is no alternative.
    """
    padded = np.pad(data, (0, COMPARED_BYTES + 3))
    differs = (rivals != padded[offsets[:, None] + np.arange(rivals.shape[1])]) & (rivals > 0)
    parted = np.flatnonzero(differs.any(1))
    is_first_byte = data & 0xC0 != 0x80
    symbols = np.cumsum(is_first_byte)[offsets[parted] + differs[parted].argmax(1)] - 1

    places = np.flatnonzero(is_first_byte)[symbols, None] + np.arange(MARK_BYTES.shape[1])
    within = places - offsets[parted, None]
    theirs = np.take_along_axis(np.pad(rivals[parted], ((0, 0), (0, 3))), within.clip(0), 1)
    written, offered = _mark_of(padded[places]), _mark_of(np.where(within < 0, padded[places], theirs))
    marks = np.where(offered >= 0, offered, written)
    characters = np.searchsorted(text.starts, symbols) - ~np.isin(encode(MARKS), encode(OPENERS))[marks]
    characters = characters.clip(0, len(text) - 1)
    labels = text.labels[characters] & ~MASKS[marks] | np.where(offered >= 0, BITS[marks], 0)
    is_other = (marks >= 0) & (labels != text.labels[characters])
    return parted[is_other], characters[is_other], labels[is_other]


def _mark_of(symbols: Bytes) -> Indices:
    """The first mark that each could be, or -1. Zeros stand for the bytes after a token's end."""
    packed, known = symbols @ (1 << 8 * np.arange(3)), (symbols > 0) @ (0xFF << 8 * np.arange(3))
    could_be = packed[:, None] == MARK_BYTES @ (1 << 8 * np.arange(3)) & known[:, None]
    return np.where(could_be.any(1), could_be.argmax(1), -1)
