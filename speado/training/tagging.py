"""The task that trains one tagging expert."""

import copy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch.nn import functional

from speado.encoder.reading import EDGE
from speado.experts.tagging import nearest_outputs
from speado.model import PLAIN, REFERENCE, WEIGHTED
from speado.text.marks import NO_LABEL, STOP
from speado.training.loop import to_device
from speado.training.packing import pack, run_packed
from speado.training.tagger import Tagger
from speado.training.task import Batch, Task
from speado.training.views import View, random_view, right_outputs, whole_view

VALIDATION_BATCH = 64


@dataclass(frozen=True)
class Recipe:
    """How an expert's view of the text is spoilt, and how far it may stray.

    A base has often seen the training text, and is surer of it than it will be of new text. Without the noise,
    `reference` would learn to trust itself over its references.
    """

    masked: float = 0.08  # the share of characters hidden
    swapped: float = 0.03  # the share replaced by others
    dropout: float = 0.1  # of the embeddings
    short: float = 0.3  # the share of short windows
    anchor: float = 1.0  # the weight of the divergence from the model that training started with


RECIPES = {PLAIN: Recipe(), REFERENCE: Recipe(), WEIGHTED: Recipe()}


@dataclass
class TaggingTask(Task):
    base: str
    role: str
    start: Path | None  # an adapter to go on from
    held_out: pa.Table = field(repr=False)
    weight: float = 0.05  # λ
    rank: int = 16
    recipe: Recipe | None = None  # by default, the role's

    def build(self) -> torch.nn.ModuleDict:
        self._recipe = self.recipe or RECIPES[self.role]
        self._tagger = Tagger(self.base, self.start, self.rank, with_hints=self.role == REFERENCE)
        model = torch.nn.ModuleDict({"tagger": self._tagger})
        if self._tagger.punctuates and self._recipe.anchor:
            model["anchor"] = copy.deepcopy(self._tagger.network).merge_and_unload().requires_grad_(False)
        return model

    def parameter_groups(self, model: torch.nn.ModuleDict) -> list[tuple[list[torch.nn.Parameter], float]]:
        multiples = {"lora_": 1.0, "classifier": 0.2 if self._tagger.punctuates else 3.0, "hints": 10.0}
        trained = [(name, parameter) for name, parameter in model.named_parameters() if parameter.requires_grad]
        return [([p for name, p in trained if part in name], multiple) for part, multiple in multiples.items()]

    def collate(self, rows: pa.Table, random: np.random.Generator) -> Batch:
        recipe, vocabulary = self._recipe, self._tagger.vocabulary
        view = random_view(rows, self._tagger.longest, recipe.short, random)
        ids, is_character = vocabulary.encode(view.codes), view.labels != NO_LABEL
        draw = np.where(is_character, random.random(len(ids)), 1)
        others = random.choice(ids[view.codes != EDGE], len(ids))
        spoilt = np.select(
            [draw < recipe.masked, draw < recipe.masked + recipe.swapped], [vocabulary.mask_id, others], ids
        )
        return self._batch(view, spoilt)

    def _batch(self, view: View, ids: np.ndarray) -> Batch:
        tagger, counted = self._tagger, view.labels != NO_LABEL
        batch, places = pack(ids, view.bounds, tagger.vocabulary)
        hints = nearest_outputs(view.references, tagger.names) + 1 if tagger.hints else np.zeros(len(ids), np.int16)
        batch["hints"] = torch.zeros_like(batch["ids"]).put(torch.from_numpy(places), torch.from_numpy(hints).long())
        unhinted = np.repeat(np.maximum.reduceat(hints, view.bounds[:-1]) == 0, np.diff(view.bounds))
        return batch | {
            "places": torch.from_numpy(places[counted]),
            "right": torch.from_numpy(right_outputs(view.labels[counted], view.known[counted], tagger.names)),
            "unhinted": torch.from_numpy(unhinted[counted]),
            "tokens": len(ids),
        }

    def loss(self, model: torch.nn.ModuleDict, batch: Batch) -> torch.Tensor:
        embedded = functional.dropout(self._tagger.embed(batch), self._recipe.dropout)
        scores = self._tagger(batch, embedded)
        losses = mark_losses(scores, batch["right"], self.weight if self.role == WEIGHTED else 0.0)
        if "anchor" in model:
            with torch.no_grad():
                first = run_packed(model["anchor"].eval(), embedded, batch)
            losses = losses + self._recipe.anchor * divergences(scores, first) * batch["unhinted"]
        return losses.sum() / max(len(losses), 1)

    def validate(self, model: torch.nn.ModuleDict, device: torch.device) -> dict[str, float]:
        """The loss, and F1 on stops with no decoding. Unlike `speado evaluate`, it honours the editions' flags."""
        tagger, totals = self._tagger, np.zeros(4)
        for first in range(0, len(self.held_out), VALIDATION_BATCH):
            view = whole_view(self.held_out.slice(first, VALIDATION_BATCH), tagger.longest)
            batch = to_device(self._batch(view, tagger.vocabulary.encode(view.codes)), device)
            scores = tagger(batch)
            said = tagger.labels[scores.argmax(-1).cpu().numpy()] & STOP > 0
            true = view.labels[view.labels != NO_LABEL] & STOP > 0
            loss = mark_losses(scores, batch["right"]).sum().item()
            totals += loss, len(true), (said & true).sum(), said.sum() + true.sum()
        loss, characters, agreed, stops = totals
        return {"loss": loss / characters, "Seg F1": 200 * agreed / max(stops, 1)} if characters else {}

    def save(self, model: torch.nn.ModuleDict, folder: Path) -> None:
        self._tagger.save(folder)


def mark_losses(scores: torch.Tensor, right: torch.Tensor, weight: float = 0.0) -> torch.Tensor:
    """For each token, -log of the probability of all the labels that are `right`.

    It is raised by the share `weight` (the paper's λ) where the likeliest label is not one of them.
    """
    losses = -scores.masked_fill(~right, -torch.inf).logsumexp(-1)
    is_wrong = ~right.gather(1, scores.argmax(-1, keepdim=True))[:, 0]
    return losses * (1 + weight * is_wrong)


def divergences(scores: torch.Tensor, anchor_logits: torch.Tensor) -> torch.Tensor:
    """For each token, the Kullback-Leibler divergence of the log-probabilities `scores` from an anchor's."""
    return functional.kl_div(scores, anchor_logits.float().log_softmax(-1), reduction="none", log_target=True).sum(-1)
