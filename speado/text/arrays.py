"""Text as arrays of code points, and runs of items laid end to end.

`bounds` always means the n + 1 offsets at which n runs begin and end.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.uint32]
Indices = NDArray[np.int64]
Labels = NDArray[np.int16]
Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]


def encode(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def decode(codes: Codes) -> str:
    return codes.astype(np.uint32, copy=False).tobytes().decode("utf-32-le", "surrogatepass")


def positions_of(codes: Codes, symbols: Iterable[str]) -> Indices:
    """Where any of a few symbols stand. Comparing with each is several times as fast as `np.isin`."""
    return np.flatnonzero(np.logical_or.reduce([codes == ord(symbol) for symbol in symbols]))


def bounds_of(lengths: NDArray[np.integer] | Flags | list[int]) -> Indices:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]).astype(np.int64)


def owners(bounds: Indices) -> Indices:
    """For each item, the run that holds it."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def owners_at(bounds: Indices, items: Indices | list[int]) -> Indices:
    """For some items, the run that holds each."""
    return np.searchsorted(bounds, items, "right") - 1


def any_in(flags: Flags, bounds: Indices) -> Flags:
    """For each run, whether any of its items is flagged."""
    return np.diff(np.searchsorted(np.flatnonzero(flags), bounds)) > 0


def runs_of(values: NDArray) -> Indices:
    """The bounds of the runs of equal values."""
    if not len(values):
        return np.zeros(1, np.int64)
    return np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])


def cut(bounds: Indices, after: Flags) -> Indices:
    """`bounds`, with one more after each flagged item."""
    is_bound = np.zeros(bounds[-1] + 1, bool)
    is_bound[1 : len(after) + 1] = after
    is_bound[bounds] = True
    return np.flatnonzero(is_bound)


class Spans(NamedTuple):
    """Half-open ranges."""

    start: Indices
    end: Indices

    @classmethod
    def between(cls, bounds: Indices) -> "Spans":
        return cls(bounds[:-1], bounds[1:])

    @classmethod
    def where(cls, flags: Flags, bounds: Indices) -> "Spans":
        """The runs of set flags, cut at `bounds`."""
        edges = cut(bounds, after=flags[:-1] != flags[1:])
        flagged = flags[edges[:-1]]
        return cls(edges[:-1][flagged], edges[1:][flagged])

    @classmethod
    def paired(cls, opens: Flags, closes: Flags) -> "Spans":
        """From each opener to its closer, both included, where no other of either stands between them."""
        found = np.flatnonzero(opens | closes)
        is_pair = opens[found[:-1]] & closes[found[1:]]
        return cls(found[:-1][is_pair], found[1:][is_pair] + 1)

    def only(self, chosen: Flags | Indices) -> "Spans":
        return Spans(self.start[chosen], self.end[chosen])

    @property
    def lengths(self) -> Indices:
        return self.end - self.start

    def indices(self) -> Indices:
        """Every index in the spans, span after span."""
        bounds = bounds_of(self.lengths)
        return np.arange(bounds[-1]) + np.repeat(self.start - bounds[:-1], self.lengths)

    def flags(self, size: int) -> Flags:
        flags = np.zeros(size, bool)
        flags[self.indices()] = True
        return flags


def batches(bounds: Indices, size: int) -> list[slice]:
    """Groups of whole consecutive runs, of about `size` items each."""
    edges = runs_of(bounds[:-1] // size).tolist()
    return [slice(first, last) for first, last in pairwise(edges)]
