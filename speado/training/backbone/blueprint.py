"""A new encoder of the bundled architecture, with the vocabulary and the labels that its text calls for."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from transformers import AutoConfig, ModernBertForMaskedLM

from speado.encoder.checkpoint import read_json
from speado.encoder.tagger import HEAD
from speado.errors import UsageError
from speado.model import BUNDLED_ENCODER, locate
from speado.references.chapters import Chapter, Paragraphs, in_parts
from speado.text.arrays import decode
from speado.text.characters import UNREADABLE
from speado.text.folding import fold
from speado.text.marks import CLOSES_EARLY, MARKS, label_name
from speado.training.experts.examples import PART

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[SEP]", "[MASK]")
MOST_TOKENS, MOST_LABELS = 10_240, 64


@dataclass(frozen=True)
class Blueprint:
    characters: str  # folded, the commonest first
    labels: tuple[str, ...]
    layers: int
    width: int

    @classmethod
    def of(cls, chapters: Sequence[Chapter], layers: int = 12, width: int = 384) -> "Blueprint":
        if layers < 1 or width < HEAD or width % HEAD:
            raise UsageError(
                f"No encoder has --layers {layers} --width {width}: give 1 or more, and a multiple of {HEAD}"
            )
        characters, labels = np.zeros(0x110000, np.int64), np.zeros(1 << CLOSES_EARLY + 3, np.int64)
        for part in in_parts(chapters, PART):
            text = Paragraphs.of(part).text
            characters += np.bincount(fold(text.codes), minlength=len(characters))
            labels += np.bincount(text.labels, minlength=len(labels))
        if not labels[1:].any():
            raise UsageError("An encoder --from-scratch learns marks too, and the data has none: add punctuated text")
        # A lost character, or one for private use, means something else in each book.
        characters[UNREADABLE] = characters[0xE000:0xF900] = characters[0xF0000:] = 0
        labels[0] = labels.sum()
        kept = _commonest(characters, MOST_TOKENS - len(SPECIAL_TOKENS) - len(MARKS))
        return cls(decode(kept), tuple(map(label_name, _commonest(labels, MOST_LABELS).tolist())), layers, width)

    def write(self, folder: Path) -> None:
        """Writes a base with random weights. Its tokenizer folds glyphs as the bundled one does."""
        bundled = locate(BUNDLED_ENCODER)
        tokens = [*SPECIAL_TOKENS, *MARKS, *self.characters]
        tokenizer = read_json(bundled / "tokenizer.json")
        tokenizer["model"]["vocab"] = {token: number for number, token in enumerate(tokens)}
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer, ensure_ascii=False), "utf-8")
        shutil.copyfile(bundled / "tokenizer_config.json", folder / "tokenizer_config.json")
        config = AutoConfig.from_pretrained(bundled)
        config.update(
            {
                "vocab_size": len(tokens),
                "hidden_size": self.width,
                "num_attention_heads": self.width // HEAD,
                "intermediate_size": round(self.width * 8 / 3 / HEAD) * HEAD,
                "num_hidden_layers": self.layers,
                "layer_types": ["full_attention"] * self.layers,
                "mlp_dropout": 0.05,
                "id2label": dict(enumerate(self.labels)),
                "label2id": {label: number for number, label in enumerate(self.labels)},
            }
        )
        save_native(ModernBertForMaskedLM(config), torch.nn.Linear(self.width, len(self.labels)), folder)


def save_native(network: ModernBertForMaskedLM, classifier: torch.nn.Module, folder: Path) -> None:
    """One file holds both heads. The decoder's matrix is left out, since it is the embeddings'."""
    weights = network.state_dict() | classifier.state_dict(prefix="classifier.")
    del weights["decoder.weight"]
    save_file({name: weight.cpu() for name, weight in weights.items()}, folder / "model.safetensors", {"format": "pt"})
    network.config.save_pretrained(folder)


def _commonest(counts: np.ndarray, most: int) -> np.ndarray:
    return np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]
