"""Training in this process, and what every run does about its output and its checkpoints."""

import hashlib
import shutil
import zlib
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from speado.errors import UsageError
from speado.model import digest_of
from speado.storage import atomic
from speado.training.destination import refuse_existing, work_folder
from speado.training.loop import Worker, train
from speado.training.state import CHECKPOINT
from speado.training.task import Config, Task

Runner = Callable[[Task, Config, pa.Table, Path], None]


def checksum(examples: pa.Table) -> int:
    total = 0
    for batch in examples.to_batches():
        total = zlib.crc32(batch.serialize(), total)
    return total


def run_name(task: Task, config: Config, examples: pa.Table) -> str:
    """A checkpoint serves only the same task, settings and examples."""
    if not len(examples):
        raise UsageError("There is nothing to train on: give more text")
    own = [_by_content(getattr(task, field.name)) for field in fields(task) if field.repr]  # type: ignore[arg-type]
    settings = type(task).__name__, own, replace(config, checkpoint_seconds=0), checksum(examples)
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:16]


def _by_content(setting: object) -> object:
    """A base or an adapter may have been trained anew under the same path, or lie elsewhere in a later Ray job."""
    is_folder = isinstance(setting, str | Path) and Path(setting).is_absolute()
    return digest_of([Path(str(setting))]) if is_folder else setting


def shuffled(examples: pa.Table, config: Config, steps_done: int) -> Iterator[pa.Table]:
    """Endless full batches, however few the examples, in a new order each epoch."""
    examples = examples.combine_chunks()
    first_epoch, skipped = divmod(steps_done * config.accumulation * config.batch_size, len(examples))
    waiting = np.zeros(0, np.int64)
    for epoch in count(first_epoch):
        waiting = np.append(waiting, np.random.default_rng([config.seed, epoch]).permutation(len(examples))[skipped:])
        skipped = 0
        while len(waiting) >= config.batch_size:
            yield examples.take(waiting[: config.batch_size])
            waiting = waiting[config.batch_size :]


def train_here(task: Task, config: Config, examples: pa.Table, output: Path, gpu: bool = True) -> None:
    """Makes the folder `output`, on a GPU if there is one. Called again after a crash, it resumes."""
    refuse_existing(output)
    run = work_folder(output) / run_name(task, config, examples)
    worker = Worker(
        rows=lambda steps_done: shuffled(examples, config, steps_done),
        keep=lambda state: state.write(run),
        device=torch.device("cuda" if gpu and torch.cuda.is_available() else "cpu"),
        resume_from=run if (run / CHECKPOINT).exists() else None,
    )
    run.mkdir(parents=True, exist_ok=True)
    with atomic(output) as draft:
        train(task, config, worker, draft)
    shutil.rmtree(work_folder(output))
