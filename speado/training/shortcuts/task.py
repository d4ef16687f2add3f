"""The task that teaches an adapter's exits and repairs. The whole model is the teacher, so the text needs no labels."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch.nn.functional import kl_div

from speado.encoder.shortcuts import SHORTCUTS, Cuts, no_cuts, write_cuts
from speado.encoder.tagger import Tagger
from speado.encoder.vocabulary import Vocabulary
from speado.text.arrays import Indices, encode
from speado.training.shortcuts.network import Network
from speado.training.task import Batch, Task

EXIT_RATE = 12.0  # against the repairs: exits start from nothing
VALIDATION_BATCH = 8


def windows_in(rows: pa.Table, vocabulary: Vocabulary) -> tuple[torch.Tensor, Indices]:
    """The token ids of a table's windows, end to end, and the windows' lengths."""
    windows = rows["window"].to_pylist()
    return torch.from_numpy(vocabulary.encode(encode("".join(windows)))), np.array(list(map(len, windows)))


@dataclass
class ShortcutsTask(Task):
    base: str
    adapter: Path
    price: float
    cuts: list[Cuts] = field(repr=False)  # those that the price buys
    held_out: pa.Table = field(repr=False)

    def build(self) -> Network:
        tagger, self._vocabulary = Tagger(self.base, self.adapter), Vocabulary.load(self.base)
        self._teacher = Network(tagger, no_cuts(tagger), with_exits=False)
        return Network(tagger, self.cuts, with_exits=True)

    def parameter_groups(self, model: Network) -> list[tuple[list[torch.nn.Parameter], float]]:
        return [(list(model.repairs.parameters()), 1.0), (list(model.exit_heads.parameters()), EXIT_RATE)]

    def collate(self, rows: pa.Table, random: np.random.Generator | None = None) -> Batch:
        ids, lengths = windows_in(rows, self._vocabulary)
        with torch.no_grad():
            ((_, taught),) = self._teacher(ids, lengths)
        return {"ids": ids, "lengths": lengths, "taught": taught.exp(), "tokens": len(ids)}

    def loss(self, model: Network, batch: Batch) -> torch.Tensor:
        answers = model(batch["ids"], batch["lengths"])
        losses = [kl_div(scores, batch["taught"][tokens], reduction="sum") for tokens, scores in answers]
        return torch.stack(losses).sum() / batch["tokens"]

    def validate(self, model: Network, device: torch.device) -> dict[str, float]:
        totals = np.zeros(3)
        for first in range(0, len(self.held_out), VALIDATION_BATCH):
            batch = self.collate(self.held_out.slice(first, VALIDATION_BATCH))
            answers, said = model(batch["ids"], batch["lengths"]), torch.zeros(batch["tokens"], dtype=torch.int64)
            for tokens, scores in answers:
                said[tokens] = scores.argmax(1)
            left = batch["tokens"] - len(answers[-1][0])
            totals += (said == batch["taught"].argmax(1)).sum().item(), left, batch["tokens"]
        same, left = 100 * totals[:2] / max(totals[2], 1)
        return {"% the same": same, "% left early": left} if totals[2] else {}

    def save(self, model: Network, folder: Path) -> None:
        write_cuts(model.cuts(), self.adapter, folder / SHORTCUTS)
