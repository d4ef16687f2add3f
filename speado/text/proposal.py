"""What an expert thinks of the gaps that it was asked about."""

from dataclasses import dataclass

import numpy as np

from speado.text.arrays import Floats, Indices, Labels, Spans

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
        """Rows for any characters: those left out have the bare label alone."""
        width = self.labels.shape[1]
        row_of = np.zeros(max(characters.max(initial=0), self.where.max(initial=0)) + 1, np.int32)
        row_of[self.where] = np.arange(1, len(self.where) + 1)
        labels = np.vstack([np.zeros(width, np.int16), self.labels])
        probabilities = np.vstack([np.eye(1, width, dtype=np.float32), self.probabilities])
        return labels.take(row_of[characters], 0), probabilities.take(row_of[characters], 0)

    def chance(self, characters: Indices, mask: Labels | int, bits: Labels | int) -> Floats:
        """How likely each character's label is to have just `bits` under `mask`."""
        labels, probabilities = self.candidates_at(characters)
        matches = labels & np.reshape(mask, (-1, 1)) == np.reshape(bits, (-1, 1))
        return np.einsum("ij,ij->i", probabilities, matches.astype(np.float32))
