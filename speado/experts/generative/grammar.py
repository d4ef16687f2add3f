"""Which mark may follow which, as an automaton.

A gap holds closers and at most one stop, then openers. Pairs nest as the shared decoder has them, which bounds a run of
marks at seven. A state is how far the gap has come, and the sets of pairs that may be open. In the middle of a
paragraph, any may have opened out of sight. At its start a quote may have, since a model that writes from left to right
often learns only at the `”` that the paragraph began with a quotation: `answers.py` then supplies the `“`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from speado.text.arrays import Flags, Indices
from speado.text.decoding import nesting
from speado.text.marks import CLOSES, MARKS, OPENERS, OPENS, QUOTE, STOPS
from speado.text.placing import BITS

CHARACTER = len(MARKS)  # the kind of any symbol that is not a mark
PARAGRAPH_START, ANYTHING_OPEN = 0, 1  # the states in which a window starts
FRESH, STOPPED, OPENED = range(3)
ANY_PAIRS = frozenset(range(1 << CLOSES - OPENS))

State = tuple[frozenset[int], int]


class Grammar(NamedTuple):
    added: Indices  # [state, kind]: the state after a mark that the model adds, or -1 where it may not
    copied: Indices  # [state, kind]: the state after a symbol of the source, which is never refused
    is_balanced: Flags
    marks: Indices  # the UTF-8 of each, first byte lowest


def _after(state: State, kind: int) -> tuple[State, bool]:
    """The next state, and whether the symbol is in order there."""
    pairs, phase = state
    if kind == CHARACTER:
        return (pairs, FRESH), True
    if MARKS[kind] in STOPS:
        return (pairs, STOPPED), phase == FRESH
    nested = frozenset(nesting().next_state[list(pairs), BITS[kind] >> OPENS].tolist()) - {-1}
    if MARKS[kind] in OPENERS:
        return (nested or ANY_PAIRS, OPENED), bool(nested)
    return (nested or ANY_PAIRS, phase), bool(nested) and phase != OPENED


@cache
def grammar() -> Grammar:
    states: list[State] = [(frozenset({0, QUOTE}), FRESH), (ANY_PAIRS, FRESH)]
    copied, is_in_order = [], []
    for state in states:  # which grows as states are found
        following, verdicts = zip(*(_after(state, kind) for kind in range(CHARACTER + 1)), strict=True)
        states += [new for new in dict.fromkeys(following) if new not in states]
        copied.append([states.index(new) for new in following])
        is_in_order.append(verdicts)
    return Grammar(
        np.where(is_in_order, copied, -1),
        np.array(copied),
        np.array([0 in pairs for pairs, _ in states]),
        np.array([int.from_bytes(mark.encode(), "little") for mark in MARKS]),
    )
