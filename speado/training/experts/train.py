"""Training a model: an adapter for each expert, of the family that the base calls for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from speado.errors import SpeadoError, UsageError
from speado.experts.generative.base import open_base
from speado.model import DEFAULT_MODEL, EXPERTS, MANIFEST, REFERENCE, Manifest, Model
from speado.references.chapters import Chapter
from speado.references.index import ReferenceIndex, open_index
from speado.text.chunking import Chunking
from speado.training.bases import absolute, copied, is_causal
from speado.training.curves import to_stderr
from speado.training.destination import assembled, refuse_existing, work_folder
from speado.training.experts.examples import examples_of, hold_out
from speado.training.experts.generative import PAPER, GenerativeTask, manifest_for
from speado.training.experts.tagging import TaggingTask
from speado.training.limits import POSITIVE
from speado.training.local import Runner, run_name, train_here
from speado.training.task import Config, Task

EPOCHS, FEWEST_STEPS, MOST_STEPS = 3, 30, 2000  # unless the steps are given
MOST_HELD_OUT = 400  # chunks


@dataclass(frozen=True)
class Plan:
    """What is left at None is chosen to suit the base and the data."""

    base: str | None = None  # a model to go on from, by default the bundled one; or a base for new adapters
    experts: tuple[str, ...] = EXPERTS
    references: str | None = None  # by default, the training text itself
    chunk_size: int | None = None
    chunk_overlap: int | None = None
    weight: float = 0.05  # λ
    rank: int = 16
    steps: int | None = None
    batch_size: int | None = None
    accumulation: int = 1
    learning_rate: float | None = None
    preset: Literal["paper"] | None = None
    checkpoint_seconds: float = 60.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.experts or len(set(self.experts) & set(EXPERTS)) < len(self.experts):
            raise UsageError(f"--experts is {','.join(self.experts)!r}: choose from {', '.join(EXPERTS)}, each once")
        if not 0 <= self.weight < math.inf:
            raise UsageError(f"--lambda is {self.weight}: give a number of 0 or more")
        POSITIVE.check(self, "rank", "learning_rate")


def train_experts(chapters: Iterable[Chapter], output: Path, plan: Plan, run: Runner = train_here) -> None:
    """Makes the model `output`. Called again after a crash, it keeps the experts that were finished."""
    refuse_existing(output)
    start, manifest = starting_point(plan)
    chunking = Chunking(manifest.chunk_size, manifest.chunk_overlap)
    training, held_out = hold_out(list(chapters))
    index = None
    if REFERENCE in plan.experts:
        index = open_index(plan.references) if plan.references else ReferenceIndex(chunking=chunking)
        index.add([] if plan.references else training)
    examples, validation = (examples_of(part, chunking, index) for part in (training, held_out))
    if not len(examples):
        raise SpeadoError("The data has no punctuated paragraph to learn from: give text with its marks")
    validation = validation.take(np.arange(0, len(validation), len(validation) // MOST_HELD_OUT + 1))

    trained = {}
    for role in manifest.experts:
        task = _task(manifest, role, start, validation, plan)
        config = _config(plan, manifest, len(examples), role)
        trained[role] = work_folder(output) / f"{role}-{run_name(task, config, examples)}"
        if not trained[role].exists():
            to_stderr(f"Training {role}: {len(examples):,} chunks, and {len(validation):,} held out")
            run(task, config, examples, trained[role])
    with assembled(output, trained) as draft:
        replace(manifest, base=_kept(manifest, draft)).write(draft)


def _kept(manifest: Manifest, model: Path) -> str:
    """The model gets a copy of its base's folder, unless that has gigabytes of weights."""
    if manifest.family == "generative" and Path(manifest.base).is_dir() and open_base(manifest.base).is_large:
        to_stderr(
            f"The base is too large to copy into the model, which needs {manifest.base} to stay where it is. "
            f'If that moves, or on another machine, write its new place as "base" in the model\'s {MANIFEST}'
        )
        return manifest.base
    return copied(manifest.base, model)


def starting_point(plan: Plan) -> tuple[Model | None, Manifest]:
    """The model to go on from, if the base is one, and the new model's manifest."""
    base = plan.base or str(DEFAULT_MODEL)
    start = Model.open(base) if (Path(base) / MANIFEST).is_file() else None
    manifest = start.manifest if start else Manifest(absolute(base))
    size = manifest.chunk_size if plan.chunk_size is None else plan.chunk_size
    overlap = min(manifest.chunk_overlap, size // 2) if plan.chunk_overlap is None else plan.chunk_overlap
    Chunking(size, overlap)
    if is_causal(manifest.base):
        manifest = replace(fresh := manifest_for(manifest.base, size, overlap), prompt=manifest.prompt or fresh.prompt)
    experts = tuple(role for role in EXPERTS if role in plan.experts)
    return start, replace(manifest, experts=experts, chunk_size=size, chunk_overlap=overlap)


def _task(manifest: Manifest, role: str, start: Model | None, held_out: pa.Table, plan: Plan) -> Task:
    adapter = None
    if start:  # an expert that the model lacks sets out from its first
        adapter = start.adapter(role if role in start.manifest.experts else start.manifest.experts[0])
    if manifest.family == "generative":
        return GenerativeTask(manifest.base, role, adapter, held_out, plan.weight, plan.rank, manifest.prompt)
    return TaggingTask(manifest.base, role, adapter, held_out, plan.weight, plan.rank)


def _config(plan: Plan, manifest: Manifest, examples: int, role: str) -> Config:
    if plan.preset:
        batch_size, rate = int(PAPER["batch_size"]), PAPER["learning_rate"]
    elif manifest.family == "generative":
        batch_size, rate = 2 if open_base(manifest.base).is_large else 8, 3e-4
    else:
        batch_size, rate = min(max(examples // 100, 8), 128), 5e-4
    batch_size = plan.batch_size or batch_size
    steps = math.ceil(EPOCHS * examples / (batch_size * plan.accumulation))
    return Config(
        steps=plan.steps or min(max(steps, FEWEST_STEPS), MOST_STEPS),
        batch_size=batch_size,
        accumulation=plan.accumulation,
        learning_rate=rate if plan.learning_rate is None else plan.learning_rate,
        checkpoint_seconds=plan.checkpoint_seconds,
        seed=len(EXPERTS) * plan.seed + EXPERTS.index(role),  # experts that saw the same would vote alike
    )
