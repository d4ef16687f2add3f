"""Where marks may be added, given the marks and brackets that a text already has."""

from dataclasses import dataclass

import numpy as np

from speado.text import symbols
from speado.text.arrays import Flags, Indices, Labels, any_in, owners, runs_of
from speado.text.characters import Characters, paragraph_numbers
from speado.text.marks import (
    CLOSES,
    INNER_QUOTE,
    OPENS,
    PAIR_BITS,
    QUOTE,
    QUOTES,
    STOP,
    STOPS,
    TITLE,
    both_ends,
    ends_sentence,
)
from speado.text.passages import Passages
from speado.text.symbols import among

ANY_MARK = 0x7FFF
STOP_CLASSES = range(1, len(STOPS) + 1)
OPEN_QUOTES = symbols.OPEN_QUOTE, symbols.OPEN_INNER_QUOTE
CLOSE_QUOTES = symbols.CLOSE_QUOTE, symbols.CLOSE_INNER_QUOTE
OPEN_BRACKETS = symbols.OPEN_TITLE, symbols.OPEN_BRACKET
CLOSE_BRACKETS = symbols.CLOSE_TITLE, symbols.CLOSE_BRACKET
TRAILING = *CLOSE_BRACKETS, symbols.ASIDE


@dataclass(frozen=True)
class Room:
    """For each character, the marks that it may get and the anchors that keep them nested with its own."""

    allowed: Labels  # a mask of label bits
    needs_stop: Flags
    stretches: Indices  # bounds: an added pair opens and closes within one, so it crosses no existing quote
    before_brackets: Indices  # the first of the brackets and titles that open at the character
    after_brackets: Indices  # the last of those that close at it
    before_quotes: Indices  # the last of its trailing marks before any closing quote
    after_all: Indices

    @classmethod
    def of(cls, passages: Passages, text: Characters, with_pairs: bool = True) -> "Room":
        allowed = np.full(len(text), ANY_MARK if with_pairs else ANY_MARK & ~PAIR_BITS, np.int16)
        has_stop = text.labels & STOP > 0
        final = text.bounds[1:] - 1
        tails = final[text.classes[text.starts[final]] == symbols.FOREIGN]  # such as the number of a footnote
        has_stop[tails] |= ends_sentence(text.labels[tails - 1])
        if text.pauses.any():
            is_pause = text.pauses.copy()
            is_pause[final] = True  # old editions leave the end of a paragraph unmarked
            has_stop |= any_in(text.pauses, text.bounds)[owners(text.bounds)] & ~is_pause
        allowed[has_stop] &= ~STOP
        allowed[text.in_speech] &= ~both_ends(QUOTE)
        needs_stop = text.pauses & ~has_stop
        last = text.ends - 1
        if not (text.classes <= symbols.ASIDE).any():
            return cls(allowed, needs_stop, text.bounds, text.starts, last, last, last)

        scan = _Scan(text.classes, paragraph_numbers(passages, text.classes))
        before_brackets = scan.back_over(text.starts, *OPEN_BRACKETS)
        after_brackets = scan.on_over(last, *TRAILING)
        in_brackets_before, in_brackets_after = scan.enclosed(OPEN_BRACKETS, CLOSE_BRACKETS)
        in_quote, _ = scan.enclosed(OPEN_QUOTES[:1], CLOSE_QUOTES[:1])
        in_inner_quote, _ = scan.enclosed(OPEN_QUOTES[1:], CLOSE_QUOTES[1:])
        allowed[in_brackets_before[text.starts]] &= ~both_ends(TITLE)
        allowed[in_brackets_before[before_brackets]] &= ~(QUOTES << OPENS)
        allowed[in_brackets_after[after_brackets]] &= ~(QUOTES << CLOSES)
        allowed[in_quote[text.starts]] &= ~both_ends(QUOTE)
        allowed[in_inner_quote[text.starts]] &= ~both_ends(QUOTE | INNER_QUOTE)

        quotes_passed = np.cumsum(among(text.classes, *OPEN_QUOTES, *CLOSE_QUOTES))
        stretches = runs_of((quotes_passed + scan.paragraph)[text.starts])
        before_quotes = scan.on_over(last, *TRAILING, *STOP_CLASSES)
        after_all = scan.on_over(last, *TRAILING, *STOP_CLASSES, *CLOSE_QUOTES)
        return cls(allowed, needs_stop, stretches, before_brackets, after_brackets, before_quotes, after_all)


class _Scan:
    """Questions about the symbols of each paragraph."""

    def __init__(self, classes: symbols.Classes, paragraph: Indices) -> None:
        self.classes, self.paragraph, self.bounds = classes, paragraph, runs_of(paragraph)

    def on_over(self, positions: Indices, *classes: int) -> Indices:
        """Moves each position on over the symbols of these classes that follow it."""
        halts = np.append(~among(self.classes, *classes), True)
        halts[self.bounds] = True
        return np.flatnonzero(halts)[np.cumsum(halts)[positions]] - 1

    def back_over(self, positions: Indices, *classes: int) -> Indices:
        halts = np.append(True, ~among(self.classes, *classes))
        halts[self.bounds] = True
        return np.flatnonzero(halts)[np.cumsum(halts)[positions] - 1]

    def enclosed(self, openers: tuple[int, ...], closers: tuple[int, ...]) -> tuple[Flags, Flags]:
        """Whether the gaps before and after each symbol are inside a pair.

        A pair may have opened in an earlier paragraph, or close in a later one.
        """
        steps = among(self.classes, *openers).astype(np.int32) - among(self.classes, *closers)
        after = np.cumsum(steps, dtype=np.int32)
        before = after - steps
        outside = np.repeat(np.minimum.reduceat(np.minimum(before, after), self.bounds[:-1]), np.diff(self.bounds))
        return before > outside, after > outside
