"""Questions about all the lines of a decoded file at once."""

import re

import numpy as np

from speado.text.arrays import Codes, Flags, Indices, Spans, bounds_of

BOM = "\ufeff"
SPACES = " \t\u3000\xa0"
# Prose is rich in these, and verse poor.
PARTICLES, PARTICLES_IN_PROSE = "之也曰而以其者於于為爲为矣則则乃所", 0.04


def lines_of(codes: Codes) -> Spans:
    """Each line without its LF, CRLF or CR, and the first without a byte order mark."""
    breaks = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    is_crlf = (np.diff(breaks) == 1) & (codes[breaks[:-1]] == ord("\r")) & (codes[breaks[1:]] == ord("\n"))
    first = int(len(codes) > 0 and codes[0] == ord(BOM))
    starts, ends = np.append(first, breaks + 1), np.append(breaks, len(codes))
    inside_crlf = np.flatnonzero(is_crlf) + 1
    return Spans(np.delete(starts, inside_crlf), np.delete(ends, inside_crlf))


def spans_of(pattern: re.Pattern[str], text: str) -> Spans:
    return Spans(*np.array([match.span() for match in pattern.finditer(text)], np.int64).reshape(-1, 2).T)


def covered(spans: Spans, size: int) -> Flags:
    """`Spans.flags` for spans in order, in a byte of memory for each code point."""
    edges = np.concatenate([[0], np.column_stack(spans).ravel(), [size]])
    return np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges))


def any_of(codes: Codes, symbols: str) -> Flags:
    table = np.zeros(0x110000, bool)
    table[list(map(ord, symbols))] = True
    return table[codes]


def count_in(flags: Flags | Indices, spans: Spans) -> Indices:
    sums = bounds_of(flags)
    return sums[spans.end] - sums[spans.start]


def is_prose(codes: Codes, spans: Spans) -> Flags:
    return count_in(any_of(codes, PARTICLES), spans) >= PARTICLES_IN_PROSE * spans.lengths


def usual_length(lengths: Indices) -> int:
    """The length of line in which most of the text stands. One long line counts for little."""
    lengths, counts = np.unique(lengths, return_counts=True)
    return int(lengths[np.argmax(lengths * (counts - 0.9))])


def trim(spans: Spans, is_padding: Flags) -> Spans:
    """The spans less the padding at either end. A span of padding alone becomes empty, at its start."""
    solid = np.concatenate([[-1], np.flatnonzero(~is_padding), [len(is_padding)]])
    start, end = solid[np.searchsorted(solid, spans.start)], solid[np.searchsorted(solid, spans.end) - 1] + 1
    return Spans(np.where(start < end, start, spans.start), np.where(start < end, end, spans.start))


def line_number(text: str, offset: int) -> int:
    return 1 + max(text.count("\n", 0, offset), text.count("\r", 0, offset))
