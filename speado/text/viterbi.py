"""The best sequence of labels that an automaton accepts."""

from typing import NamedTuple

import numpy as np

from speado.text.arrays import Floats, Indices, Labels
from speado.text.compiled import compiled


class Automaton(NamedTuple):
    """At most 256 states. Every sequence starts in state 0."""

    next_state: Labels  # [state, label]; -1 where the label may not come next
    weights: Floats  # [state, label], added to the label's score
    final: Floats  # [state], added at the end; -inf where a sequence may not end


def best_labels(candidates: Labels, scores: Floats, bounds: Indices, automaton: Automaton) -> Labels:
    """Chooses one of each row's candidates, for each sequence between `bounds`.

    A score of -inf leaves a candidate out. Each sequence must have some accepted path.
    """
    return _search(np.ascontiguousarray(candidates, np.int16), scores.astype(np.float32), bounds, *automaton)


@compiled
def _search(
    candidates: Labels, scores: Floats, bounds: Indices, next_state: Labels, weights: Floats, final: Floats
) -> Labels:
    states = len(final)
    chosen = np.zeros(len(candidates), np.int16)
    longest = np.diff(bounds).max() if len(bounds) > 1 else 0
    came_from, came_by = np.zeros((longest, states), np.uint8), np.zeros((longest, states), np.int16)
    best, reached = np.empty(states), np.empty(states)
    for sequence in range(len(bounds) - 1):
        first, length = bounds[sequence], bounds[sequence + 1] - bounds[sequence]
        best[:] = -np.inf
        best[0] = 0.0
        for step in range(length):
            reached[:] = -np.inf
            for column in range(candidates.shape[1]):
                label, score = candidates[first + step, column], scores[first + step, column]
                if score == -np.inf:
                    continue
                for state in range(states):
                    if best[state] == -np.inf:
                        continue
                    target = next_state[state, label]
                    total = best[state] + score + weights[state, label]
                    if target >= 0 and total > reached[target]:
                        reached[target], came_from[step, target], came_by[step, target] = total, state, label
            best, reached = reached, best
        last = int(np.argmax(best + final))
        for step in range(length - 1, -1, -1):
            chosen[first + step] = came_by[step, last]
            last = int(came_from[step, last])
    return chosen
