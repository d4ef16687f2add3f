"""What an expert thinks of the gaps that it was asked about."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speado.text.arrays import Floats, Indices, Labels, Spans
from speado.text.compiled import compiled

# A character this likely to have no mark is left out, which is most of them.
SURELY_BARE = 0.997


@dataclass(frozen=True)
class Proposal:
    """A few labels with their probabilities for each character in `where`. The rest of `asked` is surely bare.

    A label may repeat in a row: its probabilities add up.
    """

    asked: Spans
    where: Indices  # sorted
    labels: Labels  # [where, candidate]
    probabilities: Floats

    @classmethod
    def of(cls, asked: Spans, labels: Labels, probabilities: Floats) -> "Proposal":
        """From a row of candidates, best first, for every character in `asked` (sorted, not overlapping)."""
        rows = np.flatnonzero((labels[:, 0] != 0) | (probabilities[:, 0] < SURELY_BARE))
        return cls(asked, asked.indices()[rows], labels.take(rows, 0), probabilities.take(rows, 0))

    def candidates_at(self, characters: Indices) -> tuple[Labels, Floats]:
        """Rows for any characters (sorted): those left out have the bare label alone."""
        return _rows_at(self.where, self.labels, self.probabilities, characters)

    def chance(self, characters: Indices, mask: Labels | int, bits: Labels | int) -> Floats:
        """How likely each character's label is to have just `bits` under `mask`."""
        labels, probabilities = self.candidates_at(characters)
        matches = labels & np.reshape(mask, (-1, 1)) == np.reshape(bits, (-1, 1))
        return np.einsum("ij,ij->i", probabilities, matches.astype(np.float32))


def pool(proposals: Sequence[Proposal], weights: Floats) -> Proposal:
    """Their average, by `weights[expert, character]`. Each character has some weight."""
    is_listed = np.zeros(weights.shape[1], bool)
    for proposal in proposals:
        is_listed[proposal.where] = True
    where = np.flatnonzero(is_listed)
    labels, probabilities = proposals[0].candidates_at(where)
    if missing := max(proposal.labels.shape[1] for proposal in proposals) - labels.shape[1]:
        padding = [(0, 0), (0, missing)]
        labels, probabilities = np.pad(labels, padding), np.pad(probabilities, padding)

    rows = np.flatnonzero(weights[1:, where].any(0))
    shares = weights[:, where[rows], None] / weights[:, where[rows], None].sum(0)
    own_labels, own_chances = zip(*(proposal.candidates_at(where[rows]) for proposal in proposals), strict=True)
    chances = np.hstack([own * share for own, share in zip(own_chances, shares, strict=True)])
    labels[rows], probabilities[rows] = _likeliest(np.hstack(own_labels), chances, labels.shape[1])
    return Proposal(proposals[0].asked, where, labels, probabilities)


@compiled
def _rows_at(where: Indices, labels: Labels, chances: Floats, characters: Indices) -> tuple[Labels, Floats]:
    found_labels = np.zeros((len(characters), labels.shape[1]), np.int16)
    found_chances = np.zeros(found_labels.shape, np.float32)
    row = 0
    for number, character in enumerate(characters):
        while row < len(where) and where[row] < character:
            row += 1
        if row < len(where) and where[row] == character:
            for column in range(labels.shape[1]):
                found_labels[number, column], found_chances[number, column] = labels[row, column], chances[row, column]
        else:
            found_chances[number, 0] = 1
    return found_labels, found_chances


@compiled
def _likeliest(labels: Labels, chances: Floats, count: int) -> tuple[Labels, Floats]:
    """Adds up the chances of each row's equal labels, in place, and takes the best."""
    best_labels, best_chances = np.zeros((len(labels), count), np.int16), np.zeros((len(labels), count), np.float32)
    for row in range(len(labels)):
        for column in range(1, labels.shape[1]):
            for earlier in range(column):
                if labels[row, earlier] == labels[row, column]:
                    chances[row, earlier] += chances[row, column]
                    chances[row, column] = 0
                    break
        for place in range(count):
            best = chances[row].argmax()
            best_labels[row, place], best_chances[row, place] = labels[row, best], chances[row, best]
            chances[row, best] = 0
    return best_labels, best_chances
