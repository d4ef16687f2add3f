"""The task that trains one tagging expert."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch.nn import functional

from speado.experts.tagging import nearest_outputs
from speado.model import PLAIN, REFERENCE, WEIGHTED
from speado.text.marks import NO_LABEL, STOP
from speado.training.experts.tagger import Tagger
from speado.training.experts.task import ExpertTask
from speado.training.experts.views import View, known_bits, random_view, right_outputs, whole_view
from speado.training.loop import to_device
from speado.training.packing import pack, run_packed
from speado.training.task import Batch

VALIDATION_BATCH = 64


@dataclass(frozen=True)
class Recipe:
    """How an expert's view of the text is spoilt, and how far it may stray.

    A base has often seen the training text, and is surer of it than it will be of new text. Without the noise,
    `reference` would learn to trust itself over its references.
    """

    masked: float = 0.15  # the share of characters hidden
    swapped: float = 0.03  # the share replaced by others, in windows with a reference
    short: float = 0.3  # the share of short windows
    anchor: float = 1.0  # the weight of the divergence from the model that training started with
    trust: float = 0.15  # the share of the loss for which a reference's label, and not the text's, is the truth


RECIPES = {
    PLAIN: Recipe(short=0.15),
    REFERENCE: Recipe(anchor=2.0),
    WEIGHTED: Recipe(masked=0.2, short=0.4, anchor=0.3),
}
# A model goes on in order to change its ways, and against an anchor of 1 the text would have only half the say.
GOING_ON_ANCHOR = 0.25


@dataclass
class TaggingTask(ExpertTask):
    recipe: Recipe | None = None  # by default, the role's

    def build(self) -> torch.nn.ModuleDict:
        self._recipe = self.recipe or RECIPES[self.role]
        if self.start and not self.recipe:
            self._recipe = replace(self._recipe, anchor=GOING_ON_ANCHOR)
        self._tagger = Tagger(self.base, self.start, self.rank, with_hints=self.role == REFERENCE)
        model = torch.nn.ModuleDict({"tagger": self._tagger})
        if self._tagger.punctuates and self._recipe.anchor:
            model["anchor"] = copy.deepcopy(self._tagger.network).merge_and_unload().requires_grad_(False)
        return model

    def parameter_groups(self, model: torch.nn.ModuleDict) -> list[tuple[list[torch.nn.Parameter], float]]:
        multiples = {"lora_": 1.0, "classifier": 0.2 if self._tagger.punctuates else 3.0, "hints": 8.0}
        trained = [(name, parameter) for name, parameter in model.named_parameters() if parameter.requires_grad]
        return [([p for name, p in trained if part in name], multiple) for part, multiple in multiples.items()]

    def collate(self, rows: pa.Table, random: np.random.Generator) -> Batch:
        recipe, vocabulary = self._recipe, self._tagger.vocabulary
        view = self._seen(random_view(rows, self._tagger.longest, recipe.short, random))
        ids, draw = vocabulary.encode(view.codes), random.random(len(view.codes))
        is_character = view.labels != NO_LABEL
        is_swapped = is_character & view.in_referenced_window() & (draw > 1 - recipe.swapped)
        ids[is_swapped] = random.choice(ids[is_character], is_swapped.sum())
        ids[is_character & (draw < recipe.masked)] = vocabulary.mask_id
        return self._batch(view, ids)

    def _seen(self, view: View) -> View:
        return view if self.role == REFERENCE else replace(view, references=np.full_like(view.references, NO_LABEL))

    def _batch(self, view: View, ids: np.ndarray) -> Batch:
        names, counted = self._tagger.names, view.labels != NO_LABEL
        batch, places = pack(ids, view.bounds, self._tagger.vocabulary)
        hints = np.zeros(batch["ids"].shape, np.int64)
        hints.flat[places] = nearest_outputs(view.references, names) + 1
        references = view.references[counted].clip(min=0)
        arrays = {
            "hints": hints,
            "places": places[counted],
            "right": right_outputs(view.labels[counted], view.known[counted], names),
            # Any reference may be from an edition without quotes or titles.
            "as_reference": right_outputs(references, known_bits(references, False, False), names),
            "trusting": ((view.references != NO_LABEL) & ~view.is_shown)[counted],
            "anchored": (~view.in_referenced_window() & ~view.is_shown)[counted],
        }
        return batch | {name: torch.from_numpy(array) for name, array in arrays.items()} | {"tokens": len(ids)}

    def loss(self, model: torch.nn.ModuleDict, batch: Batch) -> torch.Tensor:
        scores = self._tagger(batch)
        losses = mark_losses(scores, batch["right"], self.penalty)
        losses = losses.lerp(mark_losses(scores, batch["as_reference"]), self._recipe.trust * batch["trusting"])
        if "anchor" in model:
            with torch.no_grad():
                first = run_packed(model["anchor"].eval(), self._tagger.embed(batch), batch)
            losses = losses + self._recipe.anchor * divergences(scores, first) * batch["anchored"]
        return losses.sum() / max(len(losses), 1)

    def validate(self, model: torch.nn.ModuleDict, device: torch.device) -> dict[str, float]:
        """The loss, and F1 on stops with no decoding. Unlike `speado evaluate`, it honours the editions' flags."""
        tagger, totals = self._tagger, np.zeros(4)
        for first in range(0, len(self.held_out), VALIDATION_BATCH):
            view = self._seen(whole_view(self.held_out.slice(first, VALIDATION_BATCH), tagger.longest))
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
