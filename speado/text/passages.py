"""Passages, the marks that are added to them, and the one place where text and marks are joined."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from speado.text.arrays import Codes, Flags, Floats, Indices, Spans, bounds_of, decode, encode, owners_at, positions_of
from speado.text.marks import CORNER_QUOTES, OPENERS


class Kind(IntEnum):
    MAIN = 0
    NOTE = 1
    HEADING = 2  # gets no marks


@dataclass(frozen=True)
class Passages:
    """Texts laid end to end as their source has them, less its markup. A line break in one ends a paragraph."""

    codes: Codes
    bounds: Indices
    kinds: NDArray[np.int8]
    corner_quotes: bool = False  # their file quotes with 「」
    in_speech: Flags | None = None  # which of them lie within a quote that opens in an earlier one

    @classmethod
    def of(cls, texts: Iterable[str], kinds: Sequence[int] | None = None) -> "Passages":
        texts = list(texts)
        kind_array = np.zeros(len(texts), np.int8) if kinds is None else np.asarray(kinds, np.int8)
        return cls(encode("".join(texts)), bounds_of(list(map(len, texts))), kind_array)

    @classmethod
    def join(cls, parts: Sequence["Passages"]) -> "Passages":
        """At least one part, all with one style of quotes."""
        in_speech = [np.zeros(len(part), bool) if part.in_speech is None else part.in_speech for part in parts]
        return cls(
            np.concatenate([part.codes for part in parts]),
            bounds_of(np.concatenate([np.diff(part.bounds) for part in parts])),
            np.concatenate([part.kinds for part in parts]),
            parts[0].corner_quotes,
            np.concatenate(in_speech),
        )

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, part: slice) -> "Passages":
        first, last, _ = part.indices(len(self))
        bounds = self.bounds[first : last + 1]
        codes, in_speech = self.codes[bounds[0] : bounds[-1]], None if self.in_speech is None else self.in_speech[part]
        return Passages(codes, bounds - bounds[0], self.kinds[part], self.corner_quotes, in_speech)

    def only(self, chosen: Flags | Indices) -> "Passages":
        spans = Spans.between(self.bounds).only(chosen)
        codes, in_speech = self.codes[spans.indices()], None if self.in_speech is None else self.in_speech[chosen]
        return Passages(codes, bounds_of(spans.lengths), self.kinds[chosen], self.corner_quotes, in_speech)

    def texts(self) -> list[str]:
        text = decode(self.codes)
        return [text[start:end] for start, end in pairwise(self.bounds.tolist())]

    def corner_lead(self) -> Indices:
        """How many more corner quotes than curly ones each passage has."""
        corner, curly = (
            np.searchsorted(positions_of(self.codes, quotes), self.bounds)
            for quotes in (CORNER_QUOTES.values(), CORNER_QUOTES)
        )
        return np.diff(corner - curly)

    def middles_of_speeches(self) -> Flags:
        """Read as one text, which passages lie between the one that opens a quote and the one that closes it."""
        is_main, quotes = self.kinds == Kind.MAIN, positions_of(self.codes, "“”「」")
        quotes = quotes[is_main[owners_at(self.bounds, quotes)]]
        passage, is_opener = owners_at(self.bounds, quotes), opens(self.codes[quotes])
        speeches = Spans.paired(is_opener, ~is_opener)
        middles = Spans(passage[speeches.start] + 1, passage[speeches.end - 1])
        return middles.only(middles.lengths > 0).flags(len(self)) & is_main

    def with_marks(self, marks: "Marks") -> "Passages":
        growth = np.searchsorted(marks.anchors, self.bounds) - np.searchsorted(marks.removed, self.bounds)
        codes = splice(self.codes, marks.offsets, marks.codes, marks.removed)
        return replace(self, codes=codes, bounds=self.bounds + growth)


def opens(codes: Codes) -> Flags:
    """Which of these added marks stand before their anchor."""
    return np.isin(codes, encode(OPENERS + "「『"))


@dataclass(frozen=True)
class Marks:
    """Marks to add to some passages, in reading order.

    Each clings to an anchor, an index in `Passages.codes`: an opener stands before it, any other mark after.
    That decides on which side of a note, a tag or a line break the mark falls in the source.
    """

    anchors: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    codes: Codes = field(default_factory=lambda: np.zeros(0, np.uint32))
    confidence: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    votes: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    # The source's own marks that these replace: none, unless the user asked for that.
    removed: Indices = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def offsets(self) -> Indices:
        """The gap of each mark: the index of the code point that it goes before."""
        return self.anchors + ~opens(self.codes)

    @classmethod
    def join(cls, parts: Sequence["Marks"], starts: Sequence[int]) -> "Marks":
        """The marks of consecutive batches, which begin at the code points `starts`."""
        shifted = [
            (part.anchors + start, part.codes, part.confidence, part.votes, part.removed + start)
            for part, start in zip(parts, starts, strict=True)
        ]
        return cls(*map(np.concatenate, zip(*shifted, strict=True)))


def splice(codes: Codes, offsets: Indices, marks: Codes, removed: Indices) -> Codes:
    """Inserts `marks` before `offsets`, in the order given where offsets are equal, and deletes `removed` (sorted)."""
    if len(removed):
        codes, offsets = np.delete(codes, removed), offsets - np.searchsorted(removed, offsets)
    return np.insert(codes, offsets, marks)
