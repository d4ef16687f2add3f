"""The SPEADO paper's chunking of punctuated text: whole sentences up to a size, overlapping by whole sentences."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass

import numpy as np

from speado.errors import UsageError
from speado.text.arrays import Indices, Spans, bounds_of, cut, owners
from speado.text.characters import Characters
from speado.text.marks import STOP, ends_sentence


@dataclass(frozen=True)
class Chunking:
    """Lengths count characters, not marks."""

    size: int = 256  # the paper's β1
    overlap: int = 128  # its β2

    def __post_init__(self) -> None:
        if not 0 <= self.overlap < self.size:
            raise UsageError(f"Chunks of {self.size} cannot overlap by {self.overlap}: choose from 0 to below the size")

    def chunks(self, text: Characters) -> Spans:
        """Covers `text`, in order. No chunk crosses the edge of a paragraph, or lies within another."""
        cuts = self._cuts(text)
        paragraph_ends = iter(np.searchsorted(cuts, text.bounds[1:]).tolist())
        at, starts, ends, first = cuts.tolist(), [], [], 0
        for final in paragraph_ends:
            while first < final:
                last = bisect_right(at, at[first] + self.size, first, final + 1) - 1
                starts.append(first)
                ends.append(last)
                # The paper's step 5 says `a = b`, which would leave step 4 unused. The overlap yields to the
                # next sentence, so that every chunk gains ground.
                reach = at[last] if last == final else max(at[last] - self.overlap, at[last + 1] - self.size)
                first = bisect_left(at, reach, first + 1, last)
        return Spans(cuts[starts], cuts[ends])

    def _cuts(self, text: Characters) -> Indices:
        """The bounds of the sentences. One that is too long is cut at its stops, and failing that anywhere."""
        cuts = cut(text.bounds, after=ends_sentence(text.labels))
        is_too_long = (np.diff(cuts) > self.size)[owners(cuts)]
        cuts = cut(cuts, after=is_too_long & (text.labels & STOP > 0))
        pieces = bounds_of(-(-np.diff(cuts) // self.size))
        clause = owners(pieces)
        return np.append(cuts[clause] + (np.arange(len(clause)) - pieces[clause]) * self.size, cuts[-1])
