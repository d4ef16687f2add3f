"""The tagging expert: an encoder that labels each character in one forward pass."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from speado.encoder.engine import Engine
from speado.encoder.reading import read
from speado.references.matches import Matches
from speado.text.arrays import Labels, Spans
from speado.text.characters import Characters
from speado.text.marks import CLOSES_EARLY, NO_LABEL, STOP, label_numbers
from speado.text.proposal import Proposal

CANDIDATES = 6


@cache
def _nearest(names: tuple[str, ...]) -> Labels:
    known = label_numbers(names)
    every = np.arange(1 << CLOSES_EARLY + 3)[:, None]
    differences = every ^ known
    # Keep the stop above all, then the pairs, then their order.
    cost = 16 * (differences & STOP > 0) + 2 * np.bitwise_count(differences >> 3 & 63) + (differences > 511)
    return cost.argmin(1).astype(np.int16)


def nearest_outputs(labels: Labels, names: Sequence[str]) -> Labels:
    """For each label, the index of the nearest of a head's label `names`; NO_LABEL stays."""
    return np.where(labels == NO_LABEL, labels, _nearest(tuple(names))[labels])


class TaggingExpert:
    def __init__(self, engine: Engine, window: int, context: int) -> None:
        self.engine, self.window, self.context = engine, window, context
        self.labels = label_numbers(engine.labels)

    def propose(self, text: Characters, asked: Spans, references: Matches | None) -> Proposal:
        hints = None if references is None else nearest_outputs(references.labels, self.engine.labels) + 1
        k = min(CANDIDATES, len(self.labels))
        outputs, chances = read(self.engine, text, asked, window=self.window, context=self.context, k=k, hints=hints)
        return Proposal.of(asked, self.labels[outputs], chances)
