"""A tagging expert while it trains: a base, a LoRA adapter and, for `reference`, the embeddings of its hints."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import PeftModel
from safetensors.torch import load_file
from torch import nn

from speado.encoder.checkpoint import read_json
from speado.encoder.pretrained import head_labels, load_base
from speado.encoder.vocabulary import Vocabulary
from speado.model import BUNDLED_ENCODER, locate
from speado.text.arrays import Labels
from speado.text.marks import CLOSES_EARLY, OPENS, STOP, label_numbers
from speado.training.adapters import save_adapter, save_halved, with_adapter
from speado.training.packing import run_packed


def bundled_labels() -> list[str]:
    names = read_json(locate(BUNDLED_ENCODER) / "config.json")["id2label"]
    return [names[number] for number in sorted(names, key=int)]


class Hints(nn.Module):
    """A hint's embedding is the sum of those of its marks, so that rare labels learn from common ones."""

    start: torch.Tensor
    marks: torch.Tensor

    def __init__(self, labels: Labels, start: torch.Tensor) -> None:
        super().__init__()
        stops = (labels & STOP)[:, None] == np.arange(STOP + 1)
        pairs = labels[:, None] >> np.arange(OPENS, CLOSES_EARLY + 3) & 1
        marks = np.pad(np.hstack([stops, pairs]), ((1, 0), (0, 0)))  # the first row is for no hint
        self.register_buffer("start", start.float())
        self.register_buffer("marks", torch.tensor(marks).float())
        self.embeddings = nn.Parameter(torch.zeros(marks.shape[1], start.shape[1]))

    def table(self) -> torch.Tensor:
        return self.start + self.marks @ self.embeddings


class Tagger(nn.Module):
    def __init__(self, base: str, start: Path | None, rank: int, with_hints: bool) -> None:
        """`start` is an adapter to go on from."""
        super().__init__()
        self.base, self.vocabulary = base, Vocabulary.load(base)
        network = load_base(base, read_json(start / "labels.json") if start else None)
        self.punctuates = all(name.count("_") == 1 and not name.isascii() for name in head_labels(network)[1:])
        if not self.punctuates:
            network = load_base(base, bundled_labels())
        self.names = list(head_labels(network))
        self.labels = label_numbers(self.names)
        self.longest: int = network.config.max_position_embeddings - 2 * len(self.vocabulary.prefix)
        if start:
            self.network: Any = PeftModel.from_pretrained(network, start, is_trainable=True)
        else:
            self.network = with_adapter(network, rank)
        self.hints = None
        if with_hints:
            table = torch.zeros(1 + len(self.names), self.network.get_input_embeddings().embedding_dim)
            if start and (start / "hints.safetensors").exists():
                table = load_file(start / "hints.safetensors")["hints"]
            self.hints = Hints(self.labels, table)

    def forward(self, batch: dict[str, Any]) -> torch.Tensor:
        """The log-probabilities of the labels, for each token of a packed batch."""
        embedded = self.embed(batch)
        if self.hints is not None:
            embedded = embedded + nn.functional.embedding(batch["hints"], self.hints.table())
        return run_packed(self.network, embedded, batch).log_softmax(-1)

    def embed(self, batch: dict[str, Any]) -> torch.Tensor:
        return self.network.get_input_embeddings()(batch["ids"])

    def save(self, folder: Path) -> None:
        save_adapter(self.network, self.base, folder, self.names)
        if self.hints is not None:
            save_halved({"hints": self.hints.table()}, folder / "hints.safetensors")
