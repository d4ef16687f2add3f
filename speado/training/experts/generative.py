"""The task that trains one generative expert: supervised LoRA fine-tuning, with the loss on the answer alone."""

from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from peft import LoraConfig, PeftModel, get_peft_model

from speado.experts.generative.base import Base, open_base
from speado.experts.generative.prompts import Template, spelt
from speado.model import EXPERTS, REFERENCE, Manifest
from speado.text.arrays import Flags, Labels, any_in, bounds_of, encode
from speado.text.characters import Characters
from speado.text.marks import MARKS
from speado.training.adapters import save_adapter
from speado.training.experts.editions import training_references
from speado.training.experts.task import ExpertTask
from speado.training.experts.views import parse
from speado.training.loop import to_device
from speado.training.task import Batch

# What the paper states, as settings of `Config`. Its β1, β2 and λ are the defaults of every run.
PAPER = {"learning_rate": 1e-5, "batch_size": 2}
CONTEXT = 16  # characters on each side of a window
VALIDATION_BATCH = 8
UNSAID = {"has_quotes": "“”‘’", "has_titles": "《》"}  # what an edition leaves out, where its flag is false


def manifest_for(base: str, chunk_size: int, chunk_overlap: int) -> Manifest:
    """Also refuses, before any work, a base that cannot be loaded or whose context is too short for the chunks."""
    opened = open_base(base)
    opened.check()
    template = Template.of(None, opened.tokenizer)
    template.check_fit(opened, chunk_size, with_reference=True)
    context = min(CONTEXT, chunk_size // 8)
    return Manifest(
        opened.name, "generative", EXPERTS, chunk_size, context, chunk_size, chunk_overlap, asdict(template)
    )


@dataclass
class GenerativeTask(ExpertTask):
    prompt: dict[str, str] | None = None  # the manifest's; by default the one that `manifest_for` stores

    def build(self) -> Any:
        base = open_base(self.base)
        self._context, self._template = base.context, Template.of(self.prompt, base.tokenizer)
        self._tokens = base.tokens(self._template.end)
        model = base.load(torch.bfloat16 if base.is_large and torch.cuda.is_available() else torch.float32)
        self._holds = {marks: self._holding(marks, model) for marks in (MARKS, *UNSAID.values())}
        if base.is_large:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        return self._adapted(model, base)

    def _adapted(self, model: Any, base: Base) -> Any:
        if self.start:
            base.check_adapter(self.start)
            return PeftModel.from_pretrained(model, str(self.start), is_trainable=True, torch_device="cpu")
        lora = LoraConfig(task_type="CAUSAL_LM", r=self.rank, lora_alpha=2 * self.rank, target_modules="all-linear")
        return get_peft_model(model, lora)

    def _holding(self, marks: str, model: Any) -> torch.Tensor:
        """Which tokens hold one of these marks, or end with two bytes that start one and no other mark."""
        whole = [mark.encode() for mark in marks]
        others = {mark.encode()[:2] for mark in MARKS if mark not in marks}
        starts = tuple({mark[:2] for mark in whole} - others)
        spellings = self._tokens.spellings.items()
        flags = torch.zeros(len(model.get_output_embeddings().weight), dtype=torch.bool)
        flags[[token for token, data in spellings if data.endswith(starts) or any(m in data for m in whole)]] = True
        return flags

    def collate(self, rows: pa.Table, random: np.random.Generator) -> Batch:
        text, _, references = parse(rows)
        return self._batch(rows, text, training_references(text.labels, references, text.bounds, random))

    def _batch(self, rows: pa.Table, text: Characters, references: Labels) -> Batch:
        tokens, template, codes = self._tokens, self._template, self._tokens.readable(text.codes)
        prompts = tokens.of_prompts(
            template.prompts(codes, text.bounds, references if self.role == REFERENCE else None)
        )
        written = [template.lead + answer for answer in spelt(codes, text.labels, text.bounds)]
        answers = tokens.of_answers(written)
        targets = np.fromiter(chain.from_iterable(answers), np.int64)
        row = np.repeat(np.arange(len(answers)), [len(answer) for answer in answers])
        column = np.concatenate([len(p) - 1 + np.arange(len(a)) for p, a in zip(prompts, answers, strict=True)])
        fits = column < self._context

        # Padding goes on the right, where causal attention never looks, so there is no mask.
        sequences = [torch.tensor((p + a[:-1])[: self._context]) for p, a in zip(prompts, answers, strict=True)]
        unsaid = torch.zeros(len(answers), len(self._holds[MARKS]), dtype=torch.bool)
        for flag, marks in UNSAID.items():
            is_silent = [
                not has and set(marks).isdisjoint(w) for has, w in zip(rows[flag].to_pylist(), written, strict=True)
            ]
            unsaid[is_silent] |= self._holds[marks]
        counted = {"rows": row, "columns": column, "targets": targets, "is_mark": self._spell_marks(targets)}
        return {name: torch.from_numpy(values[fits]) for name, values in counted.items()} | {
            "ids": torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True),
            "unsaid": unsaid,
            "holds_mark": self._holds[MARKS],
            "tokens": sum(map(len, sequences)),
        }

    def _spell_marks(self, answers: np.ndarray) -> Flags:
        """Which tokens of some whole answers have a byte of a mark."""
        spelling = self._tokens.table[answers]
        data = spelling[spelling > 0]
        is_mark = np.isin(encode(data.tobytes().decode()), encode(MARKS))[np.cumsum(data & 0xC0 != 0x80) - 1]
        return any_in(is_mark, bounds_of(self._tokens.sizes[answers]))

    def _losses(self, model: Any, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """For each token of the answers, its loss, and whether the likeliest token there has the marks wrong."""
        causal = model.get_base_model()
        hidden = causal.get_decoder()(input_ids=batch["ids"], use_cache=False)[0][batch["rows"], batch["columns"]]
        # Where an edition leaves out quotes, a token with one is neither right nor wrong.
        unsaid = batch["unsaid"][batch["rows"]].scatter(1, batch["targets"][:, None], False)
        logits = causal.get_output_embeddings()(hidden).float().masked_fill(unsaid, -torch.inf)
        said = logits.argmax(-1)
        is_wrong = (said != batch["targets"]) & (batch["is_mark"] | batch["holds_mark"][said])
        return torch.nn.functional.cross_entropy(logits, batch["targets"], reduction="none"), is_wrong

    def loss(self, model: Any, batch: Batch) -> torch.Tensor:
        losses, is_wrong = self._losses(model, batch)
        return (losses * (1 + self.penalty * is_wrong)).sum() / max(len(losses), 1)

    def validate(self, model: Any, device: torch.device) -> dict[str, float]:
        totals = np.zeros(3)
        for first in range(0, len(self.held_out), VALIDATION_BATCH):
            rows = self.held_out.slice(first, VALIDATION_BATCH)
            text, _, references = parse(rows)
            losses, is_wrong = self._losses(model, to_device(self._batch(rows, text, references), device))
            totals += losses.sum().item(), is_wrong.sum().item(), len(losses)
        loss, wrong, tokens = totals
        return {"loss": loss / tokens, "wrong marks in 100 tokens": 100 * wrong / tokens} if tokens else {}

    def save(self, model: Any, folder: Path) -> None:
        save_adapter(model, open_base(self.base).name, folder)
