"""Masked-character pre-training. The bundled architecture learns marks at the same time, from what text has them."""

import copy
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch.nn import functional
from transformers import AutoTokenizer

from speado.encoder.checkpoint import is_native
from speado.encoder.pretrained import head_labels, load_base
from speado.encoder.reading import EDGE
from speado.encoder.vocabulary import Vocabulary
from speado.errors import SpeadoError
from speado.model import locate
from speado.references.chapters import Chapter
from speado.text.marks import NO_LABEL
from speado.training.backbone.blueprint import Blueprint, save_native
from speado.training.backbone.streams import PIECE, pieces_of, stream_of
from speado.training.destination import refuse_existing
from speado.training.experts.examples import hold_out
from speado.training.experts.tagging import divergences, mark_losses
from speado.training.experts.views import right_outputs
from speado.training.local import Runner, train_here
from speado.training.loop import to_device
from speado.training.task import Batch, Config, Task

# The shares of the batches that are cut into windows of each length.
LENGTHS = {512: 0.35, 256: 0.35, 128: 0.15, 64: 0.1, 32: 0.05}
MASKED = 0.15  # on average: each window has a share of its own, so that some are nearly whole
# What takes the place of a hidden character: [MASK], [UNK], another character, or itself.
DISGUISES = (0.88, 0.07, 0.03, 0.02)
MARK_WEIGHT = 3.0
SHOWN = 0.14
VALIDATION_BATCH = 4
NEW_RATE, CONTINUED_RATE = 1e-3, 1e-4
EPOCHS, FEWEST_STEPS = 3, 30  # unless the steps are given


def default_steps(chapters: Sequence[Chapter], pieces_in_step: int) -> int:
    return max(EPOCHS * sum(len(chapter.text) for chapter in chapters) // (PIECE * pieces_in_step), FEWEST_STEPS)


def train_backbone(
    base: str | Blueprint,
    chapters: Sequence[Chapter],
    config: Config,
    output: Path,
    run: Runner = train_here,
    shown: float = SHOWN,
) -> None:
    """Makes the base `output`, going on from an encoder or from scratch. `shown` is as `stream_of` has it."""
    refuse_existing(output)
    training, held_out = map(pieces_of, hold_out(chapters))
    if not len(training):
        raise SpeadoError("The data has no Han characters to learn from: give Chinese text, with or without marks")
    run(BackboneTask(base, held_out, shown), config, training, output)


class Backbone(torch.nn.Module):
    """An encoder with its masked-character head and, if it has the bundled architecture, its marks head."""

    def __init__(self, base: str) -> None:
        super().__init__()
        self.network: Any = load_base(base, masked_lm=True)
        self.classifier: Any = load_base(base).classifier if is_native(base) else None

    def forward(self, ids: torch.Tensor, hidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The logits of the `hidden` tokens' characters, and of every token's label."""
        if self.classifier is None:
            return self.network(input_ids=ids).logits.flatten(0, 1)[hidden], None
        states = self.network.head(self.network.model(input_ids=ids).last_hidden_state).flatten(0, 1)
        return self.network.decoder(states[hidden]), self.classifier(states)


@dataclass
class BackboneTask(Task):
    base: str | Blueprint
    held_out: pa.Table = field(repr=False)
    shown: float = SHOWN

    def build(self) -> torch.nn.ModuleDict:
        if isinstance(self.base, Blueprint):
            self._scratch = tempfile.TemporaryDirectory()
            self.base.write(Path(self._scratch.name))
        self._source = self.base if isinstance(self.base, str) else self._scratch.name
        self._vocabulary, backbone = Vocabulary.load(self._source), Backbone(self._source)
        self._names = head_labels(backbone.network) if backbone.classifier else None
        self._longest = backbone.network.config.max_position_embeddings - 2 * len(self._vocabulary.prefix)
        model = torch.nn.ModuleDict({"backbone": backbone})
        if self._names and isinstance(self.base, str):  # or raw text would make it forget how to punctuate
            model["anchor"] = copy.deepcopy(backbone).requires_grad_(False)
        return model

    def collate(self, rows: pa.Table, random: np.random.Generator) -> Batch:
        vocabulary = self._vocabulary
        codes, labels, known = stream_of(rows, self.shown if self._names else 1.0, random)
        length = min(random.choice(list(LENGTHS), p=list(LENGTHS.values())), self._longest, len(codes))
        count = len(codes) // length
        kept = np.arange(count * length) + random.integers(len(codes) % length + 1)
        codes, labels, known = codes[kept], labels[kept], known[kept]

        ids = vocabulary.encode(codes).astype(np.int64)
        keys = random.random(len(ids)) / random.uniform(0.01, 1, count).repeat(length)
        hidden = np.argsort(np.where(codes == EDGE, np.inf, keys))[: max(round(MASKED * len(ids)), 1)]
        targets, disguise = ids[hidden], random.choice(len(DISGUISES), len(hidden), p=DISGUISES)
        ids[hidden] = np.choose(disguise, [vocabulary.mask_id, vocabulary.unk_id, np.roll(targets, 1), targets])

        lead = len(vocabulary.prefix)
        prefix, suffix = (np.tile(np.array(x, np.int64), (count, 1)) for x in (vocabulary.prefix, vocabulary.suffix))
        arrays = {
            "ids": np.hstack([prefix, ids.reshape(count, length), suffix]),
            "hidden": hidden + lead * (2 * (hidden // length) + 1),
            "targets": targets,
        }
        if self._names:
            arrays["right"] = right_outputs(labels.clip(min=0), known, self._names)
            arrays["labelled"], arrays["raw"] = labels != NO_LABEL, (labels == NO_LABEL) & (known != NO_LABEL)
        return {name: torch.from_numpy(array) for name, array in arrays.items()} | {"tokens": len(ids)}

    def _losses(self, model: torch.nn.ModuleDict, batch: Batch) -> dict[str, torch.Tensor]:
        characters, marks = model["backbone"](batch["ids"], batch["hidden"])
        losses = {"character loss": functional.cross_entropy(characters.float(), batch["targets"])}
        if marks is not None:
            scores = marks.float().log_softmax(-1)
            each = mark_losses(scores, batch["right"]) * batch["labelled"]
            if "anchor" in model and batch["raw"].any():
                with torch.no_grad():
                    _, first = model["anchor"].eval()(batch["ids"], batch["hidden"][:0])
                each = each + divergences(scores, first) * batch["raw"]
            losses["mark loss"] = each.mean()
        return losses

    def loss(self, model: torch.nn.ModuleDict, batch: Batch) -> torch.Tensor:
        losses = self._losses(model, batch)
        return losses["character loss"] + MARK_WEIGHT * losses.get("mark loss", 0)

    def validate(self, model: torch.nn.ModuleDict, device: torch.device) -> dict[str, float]:
        random, results = np.random.default_rng(0), []
        for first in range(0, len(self.held_out), VALIDATION_BATCH):
            batch = self.collate(self.held_out.slice(first, VALIDATION_BATCH), random)
            results.append((self._losses(model, to_device(batch, device)), batch["tokens"]))
        tokens = sum(count for _, count in results)
        names = results[0][0] if results else ()
        return {name: sum(losses[name].item() * count for losses, count in results) / tokens for name in names}

    def save(self, model: torch.nn.ModuleDict, folder: Path) -> None:
        backbone: Any = model["backbone"]
        if backbone.classifier is None:
            backbone.network.save_pretrained(folder)
            AutoTokenizer.from_pretrained(self._source).save_pretrained(folder)
        else:
            save_native(backbone.network, backbone.classifier, folder)
            for name in ("tokenizer.json", "tokenizer_config.json"):
                shutil.copyfile(locate(self._source) / name, folder / name)
