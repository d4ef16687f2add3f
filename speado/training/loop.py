"""The training loop of every task. It knows nothing of Ray: workers meet through torch.distributed, if it is set up."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import torch.distributed as distributed

from speado.errors import SpeadoError
from speado.training.curves import describe, to_stderr, write_curves
from speado.training.state import State
from speado.training.task import Config, Task

LOG_LINES = 50


@dataclass(frozen=True)
class Worker:
    """What a runner gives the loop."""

    rows: Callable[[int], Iterator[pa.Table]]  # endless batches of examples, for a run that has done so many steps
    keep: Callable[[State], None]  # stores a checkpoint; every worker calls it at the same step
    device: torch.device
    resume_from: Path | None = None
    log: Callable[[str], None] = to_stderr
    rank: int = 0
    count: int = 1


def train(task: Task, config: Config, worker: Worker, folder: Path) -> None:
    """Trains to the last step. The first worker then leaves the model and its curves in `folder`."""
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each shape, and our batches differ in shape
    torch.manual_seed(config.seed)  # so that every worker starts from the same weights
    model = task.build().to(worker.device)
    state = State(task.parameter_groups(model), config)

    def record(figures: dict[str, float]) -> None:
        if worker.rank == 0 and figures:
            state.history.append({"step": state.step, **figures})
            worker.log(describe(state.history[-1], config.steps))

    def validate() -> None:
        if worker.rank == 0:
            with state.averaged(), torch.no_grad(), _precision(worker.device):
                scores = task.validate(model.eval(), worker.device)
            record({f"validation {name}": float(score) for name, score in scores.items()})

    if worker.resume_from is None:
        validate()
    else:
        state.read(worker.resume_from)
        worker.log(f"Resuming from the checkpoint at step {state.step}")

    rows = worker.rows(state.step)
    losses, tokens, seconds, kept = [], 0, 0.0, time.monotonic()
    while state.step < config.steps:
        started = time.monotonic()
        state.step += 1
        # Seeded by the step, so that a resumed run draws what an unbroken one would.
        random = np.random.default_rng([config.seed, state.step, worker.rank])
        torch.manual_seed(int(random.integers(1 << 62)))
        model.train()
        loss = torch.zeros((), device=worker.device)
        for _ in range(config.accumulation):
            batch = to_device(task.collate(next(rows), random), worker.device)
            tokens += batch["tokens"] * worker.count
            loss += _backward(task, model, batch, config, worker.device)
            if (perturbed := task.second_pass(model)) is not None:
                with perturbed:
                    _backward(task, model, batch, config, worker.device)

        is_due = torch.tensor(float(started - kept >= config.checkpoint_seconds), device=worker.device)
        if worker.count > 1:
            _average([loss, is_due, *map(_gradient, state.parameters)], worker.count)
        norm = torch.nn.utils.clip_grad_norm_(state.parameters, config.clip)
        if not math.isfinite(norm):
            raise SpeadoError(f"Training diverged at step {state.step}: try a lower --learning-rate")
        for group in state.optimizer.param_groups:
            group["lr"] = config.rate_at(state.step) * group["multiple"]
        state.optimizer.step()
        state.update_averages(config.averaging)
        model.zero_grad()
        losses.append(loss.item())
        seconds += time.monotonic() - started

        if is_due or _is_one_of(LOG_LINES, state.step, config.steps):
            record({"loss": float(np.mean(losses)), "tokens/s": tokens / seconds})
            losses, tokens, seconds = [], 0, 0.0
        if _is_one_of(config.validations, state.step, config.steps):
            validate()
        if is_due:
            worker.keep(state)
            kept = time.monotonic()

    if worker.rank == 0:
        folder.mkdir(parents=True, exist_ok=True)
        write_curves(state.history, config, folder)
        with state.averaged():
            task.save(model.eval(), folder)


def to_device(batch: dict[str, Any], device: torch.device) -> dict[str, Any]:
    return {name: value.to(device) if torch.is_tensor(value) else value for name, value in batch.items()}


def _precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda")


def _backward(task: Task, model: Any, batch: dict[str, Any], config: Config, device: torch.device) -> torch.Tensor:
    with _precision(device):
        loss = task.loss(model, batch) / config.accumulation
    loss.backward()
    return loss.detach()


def _gradient(parameter: torch.Tensor) -> torch.Tensor:
    """A batch may leave a parameter unused on one worker and not on another."""
    if parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    return parameter.grad


def _average(tensors: list[torch.Tensor], workers: int) -> None:
    """Replaces each tensor with its mean over the workers, in one exchange."""
    flat = torch.cat([tensor.flatten() for tensor in tensors]) / workers
    distributed.all_reduce(flat)
    for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(mean.view_as(tensor))


def _is_one_of(count: int, step: int, steps: int) -> bool:
    """Whether `step` is one of `count` evenly spaced steps that end with the last."""
    return step * count // steps > (step - 1) * count // steps
