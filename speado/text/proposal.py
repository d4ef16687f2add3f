"""What an expert thinks of the gaps that it was asked about."""

from dataclasses import dataclass

import numpy as np

from speado.text.arrays import Floats, Indices, Labels, Spans

# A character this likely to have no mark is left out, which is most of them.
SURELY_BARE = 0.999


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
        return cls(asked, asked.indices()[rows], labels[rows], probabilities[rows])

    def candidates_at(self, characters: Indices) -> tuple[Labels, Floats]:
        """Rows for any characters: those left out have the bare label alone."""
        labels = np.zeros((len(characters), self.labels.shape[1]), np.int16)
        probabilities = np.zeros(labels.shape, np.float32)
        probabilities[:, 0] = 1
        row = np.searchsorted(self.where, characters)
        found = np.flatnonzero(np.append(self.where, -1)[row] == characters)
        labels[found], probabilities[found] = self.labels[row[found]], self.probabilities[row[found]]
        return labels, probabilities

    def chance(self, characters: Indices, mask: Labels | int, bits: Labels | int) -> Floats:
        """How likely each character's label is to have just `bits` under `mask`."""
        labels, probabilities = self.candidates_at(characters)
        matches = labels & np.reshape(mask, (-1, 1)) == np.reshape(bits, (-1, 1))
        return np.einsum("ij,ij->i", probabilities, matches.astype(np.float32))
