"""The 13 marks, and labels: all the marks around one character, as one small integer.

A label is written with `_` for the character, as in `“_` or `_。”`. Its bits, from the lowest, are
three each for: the stop (0 for none), the pairs that open, the pairs that close, and the pairs that
close before the stop. Pairs nest in one order: a quote, an inner quote, a title.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from speado.text.arrays import Codes, Indices, Labels, Spans, bounds_of, encode

STOPS = "，。、：；？！"
FINAL_STOPS = "。？！"
OPENERS = "“‘《"
CLOSERS = "”’》"
MARKS = STOPS + OPENERS + CLOSERS
CORNER_QUOTES = {"“": "「", "”": "」", "‘": "『", "’": "』"}

QUOTE, INNER_QUOTE, TITLE = PAIRS = (1, 2, 4)
QUOTES = QUOTE | INNER_QUOTE
STOP, OPENS, CLOSES, CLOSES_EARLY = 7, 3, 6, 9  # a mask, then three shifts
PAIR_BITS = 7 << OPENS | 7 << CLOSES
NO_LABEL = -1


def stop_number(stop: str) -> int:
    return STOPS.index(stop) + 1


def both_ends(pairs: int) -> int:
    """The bits of a label that open or close these pairs."""
    return pairs << OPENS | pairs << CLOSES


def ends_sentence(labels: Labels) -> np.ndarray:
    return np.array([False, *(stop in FINAL_STOPS for stop in STOPS)])[labels & STOP]


@cache
def label_name(label: int) -> str:
    def marks(symbols: str, pairs: int) -> str:
        return "".join(symbol for symbol, pair in zip(symbols, PAIRS, strict=True) if pairs & pair)

    closes, early = label >> CLOSES, label >> CLOSES_EARLY
    stop = STOPS[(label & STOP) - 1] if label & STOP else ""
    before_stop, after_stop = marks(CLOSERS, closes & early)[::-1], marks(CLOSERS, closes & ~early)[::-1]
    return f"{marks(OPENERS, label >> OPENS)}_{before_stop}{stop}{after_stop}"


def parse_label(name: str) -> int:
    """The label nearest to `name`: of two stops, or two marks of a kind, one is kept."""
    label = 0
    for mark in name:
        if mark in OPENERS:
            label |= PAIRS[OPENERS.index(mark)] << OPENS
        elif mark in CLOSERS:
            label |= PAIRS[CLOSERS.index(mark)] << CLOSES
        elif mark in STOPS and not label & STOP:
            label |= stop_number(mark) | (label >> CLOSES) << CLOSES_EARLY
    return label


def label_numbers(names: Sequence[str]) -> Labels:
    return np.array([parse_label(name) for name in names], np.int16)


def spell(codes: Codes, labels: Labels) -> tuple[Codes, Indices, Indices]:
    """Writes characters with their marks.

    Returns the text, the bounds in it of each character with its marks, and where each character stands.
    """
    if not labels.any():
        bounds = np.arange(len(codes) + 1)
        return codes, bounds, bounds[:-1]
    present = np.flatnonzero(np.bincount(labels))
    names = [label_name(label) for label in present.tolist()]
    row = np.searchsorted(present, np.arange(present[-1] + 1))[labels]
    name_bounds = bounds_of([len(name) for name in names])
    spans = Spans(name_bounds[row], name_bounds[row + 1])
    text = encode("".join(names))[spans.indices()]
    positions = np.flatnonzero(text == ord("_"))
    text[positions] = codes
    return text, bounds_of(spans.lengths), positions
