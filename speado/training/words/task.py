"""Training one tagger: the task that the shared loop runs."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer

from speado.encoder.checkpoint import source_of
from speado.encoder.pretrained import load_base
from speado.encoder.reading import tokens_of
from speado.encoder.vocabulary import Vocabulary
from speado.text.arrays import owners
from speado.training.adapters import save_adapter, with_adapter
from speado.training.packing import pack
from speado.training.task import Batch, Task
from speado.training.words.examples import cut_at_random, replace_words, unpack
from speado.training.words.methods import Methods
from speado.training.words.network import Network, NetworkEngine, crf_loss
from speado.words.labels import begins_word, label_names, well_formed
from speado.words.model import TRANSITIONS, WordModel
from speado.words.scoring import score_words
from speado.words.tagged import Words
from speado.words.tagger import Member, WordTagger

DROPOUT = 0.1
NEW_WEIGHTS_RATE = 10.0  # as a multiple of the encoder's, where all of that is trained
UNMARKED_SHARE = 0.04  # of paragraphs are shown without their marks, as headings come


@dataclass
class WordsTask(Task):
    base: str
    tags: tuple[str, ...]
    mark_tag: str
    methods: Methods
    held_out: Words | None = field(default=None, repr=False)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.base)

    def build(self) -> Network:
        labels, methods = label_names(self.tags), self.methods
        encoder: Any = load_base(self.base, labels)
        # Characters that the data lacks stay among their like only if no embedding moves.
        encoder.get_input_embeddings().requires_grad_(False)
        for module in encoder.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = DROPOUT
        encoder = with_adapter(encoder, methods.rank) if methods.rank else encoder
        return Network(encoder, len(labels), methods.crf, methods.sections)

    def parameter_groups(self, model: Network) -> list[tuple[list[torch.nn.Parameter], float]]:
        groups: dict[float, list[torch.nn.Parameter]] = {}
        depth = model.encoder.config.num_hidden_layers
        for name, parameter in model.named_parameters():
            layer = re.search(r"\.layers?\.(\d+)\.", name)
            multiple = self.methods.layer_decay ** (depth - 1 - int(layer[1])) if layer else 1.0
            if not self.methods.rank and re.search("classifier|transitions|habits", name):
                multiple = NEW_WEIGHTS_RATE
            if parameter.requires_grad:
                groups.setdefault(multiple, []).append(parameter)
        return [(group, multiple) for multiple, group in groups.items()]

    def collate(self, rows: pa.Table, random: np.random.Generator) -> Batch:
        methods = self.methods
        characters, examples = unpack(rows)
        replaced = np.flatnonzero(np.isin(self.tags, methods.replaced_tags or self.tags))
        codes = replace_words(characters, examples, replaced, methods.replace, random)
        paragraphs = cut_at_random(characters, examples, random)
        is_marked = (random.random(len(paragraphs) - 1) > UNMARKED_SHARE)[owners(paragraphs)]
        tokens, bounds, token_of = tokens_of(codes, characters["marks"] * is_marked, paragraphs)
        ids = self.vocabulary.encode(tokens)
        ids[token_of[random.random(len(token_of)) < methods.masking]] = self.vocabulary.mask_id
        packed, places = pack(ids, bounds, self.vocabulary)

        is_labelled = characters["weights"][:, 0] > 0
        labels = characters["labels"][is_labelled].astype(np.int16)
        starts = np.flatnonzero((characters["begins"][is_labelled] > 0) & begins_word(labels[:, 0]))
        sections = rows["section"].to_numpy()[owners(examples)[paragraphs[:-1]]]
        arrays = {
            "places": places[token_of[is_labelled]],
            "labels": labels.astype(np.int64),
            "weights": characters["weights"][is_labelled].astype(np.float32),
            "sections": np.append(0, sections),  # paragraph 0 is padding
        }
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return packed | tensors | {"clauses": np.union1d(starts, [0, len(labels)]), "tokens": len(tokens)}

    def loss(self, model: Network, batch: Batch) -> torch.Tensor:
        scores = model(batch)
        if not len(scores):
            return scores.sum()
        if model.transitions is not None:
            return crf_loss(scores, batch["labels"][:, 0], batch["clauses"], model.transitions)
        logarithms = scores.log_softmax(1).gather(1, batch["labels"])
        focus = (1 - logarithms.exp()).clamp(min=1e-6) ** self.methods.focal if self.methods.focal else 1.0
        return -(batch["weights"] * focus * logarithms).sum(1).mean()

    def second_pass(self, model: Network) -> AbstractContextManager[None] | None:
        return model.pushed(self.methods.fgm) if self.methods.fgm else None

    def word_model(self, folder: Path, members: tuple[str, ...]) -> WordModel:
        base = self.base if self.methods.rank else None
        return WordModel(folder, self.tags, members, base, self.mark_tag, self.methods.boundary_odds)

    def member(self, model: Network) -> Member:
        transitions = None if model.transitions is None else model.transitions.detach().cpu().numpy()
        engine: Any = NetworkEngine(model, tuple(label_names(self.tags)), self.vocabulary)
        return Member(engine, well_formed(model.label_count, transitions))

    def validate(self, model: Network, device: torch.device) -> dict[str, float]:
        if self.held_out is None:
            return {}
        tagger = WordTagger(self.word_model(Path(), ()), members=[self.member(model)])
        scores = score_words(self.held_out, tagger.tag(self.held_out.passages))
        return {"WS F1": scores.segmentation.f1, "POS F1": scores.tagging.f1}

    def save(self, model: Network, folder: Path) -> None:
        if model.transitions is not None:
            save_file({"transitions": model.transitions.detach()}, folder / TRANSITIONS)
        if self.methods.rank:
            save_adapter(model.encoder, self.base, folder, label_names(self.tags))
        else:
            model.encoder.save_pretrained(folder)
            AutoTokenizer.from_pretrained(source_of(self.base)).save_pretrained(folder)
