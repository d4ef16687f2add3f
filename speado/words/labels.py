"""Words as one label a character: its place in its word, and the word's tag."""

from collections.abc import Sequence

import numpy as np

from speado.text.arrays import Flags, Floats, Indices, Labels
from speado.text.viterbi import Automaton, best_labels

PLACES = "SBME"  # single, beginning, middle, end; label 4 * tag + place is written as in B-nr
SINGLE, BEGINNING, MIDDLE, END = range(4)
MOST_TAGS = 63  # the automaton has a state for each label
_LEAST_PROBABILITY = 1e-30
_LAST_RESORT = -1e3


def label_names(tag_set: Sequence[str]) -> list[str]:
    return [f"{place}-{tag}" for tag in tag_set for place in PLACES]


def labels_of(bounds: Indices, tags: Labels) -> Labels:
    """The label of each character of the words between `bounds`."""
    lengths = np.diff(bounds)
    places = np.full(bounds[-1], MIDDLE, np.int16)
    places[bounds[1:] - 1] = END
    places[bounds[:-1]] = np.where(lengths == 1, SINGLE, BEGINNING)
    return 4 * np.repeat(tags, lengths).astype(np.int16) + places


def tags_of(labels: Labels) -> Labels:
    return labels >> 2


def begins_word(labels: Labels) -> Flags:
    return labels & 3 <= BEGINNING


def bounds_of_words(labels: Labels) -> Indices:
    return np.append(np.flatnonzero(begins_word(labels)), len(labels))


def well_formed(label_count: int, transitions: Floats | None = None) -> Automaton:
    """Accepts whole words. State 0 is the start of a clause, and state 1 + l comes after label l.

    `transitions` are a CRF's, by state and label.
    """
    labels = np.arange(label_count, dtype=np.int16)
    is_inside = np.append(False, np.isin(labels & 3, (BEGINNING, MIDDLE)))
    goes_on = ~begins_word(labels) & (np.append(-1, tags_of(labels))[:, None] == tags_of(labels))
    is_allowed = np.where(is_inside[:, None], goes_on, begins_word(labels))
    weights = np.zeros(is_allowed.shape, np.float32) if transitions is None else transitions
    final = np.where(is_inside, -np.inf, 0).astype(np.float32)
    return Automaton(np.where(is_allowed, labels + 1, -1).astype(np.int16), weights, final)


def best_words(candidates: Labels, probabilities: Floats, clauses: Indices, automaton: Automaton) -> Labels:
    """The likeliest well-formed labels. Where the candidates spell no word, a character stands alone."""
    alone = candidates[:, :1] & ~3
    scores = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
    last_resort = np.full(alone.shape, _LAST_RESORT, np.float32)
    return best_labels(np.hstack([candidates, alone]), np.hstack([scores, last_resort]), clauses, automaton)


def vote(readings: Sequence[Labels]) -> Labels:
    """Votes word by word among well-formed readings of one text.

    A word has a vote from each reading that has its span, and one more from each that also has its tag. Between two
    boundaries that all agree on, the reading whose characters stand in the best supported words wins; then the first.
    """
    if len(readings) == 1 or not len(readings[0]):
        return readings[0]
    labels = np.stack(readings)
    support = np.zeros(labels.shape, np.int32)
    for number, reading in enumerate(readings):
        bounds = bounds_of_words(reading)
        has_span = np.logical_and.reduceat(labels & 3 == reading & 3, bounds[:-1], axis=1)
        has_word = has_span & (labels[:, bounds[:-1]] == reading[bounds[:-1]])
        support[number] = np.repeat(has_span.sum(0) + has_word.sum(0), np.diff(bounds))
    agreed = np.flatnonzero(begins_word(labels).all(0))
    winners = np.add.reduceat(support, agreed, axis=1).argmax(0)
    return labels[np.repeat(winners, np.diff(agreed, append=labels.shape[1])), np.arange(labels.shape[1])]
