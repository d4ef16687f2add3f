"""What the training loop asks of a task, and how a run is set."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from speado.training.limits import POSITIVE

# Tensors, which the loop moves to the device, and anything else. "tokens" is the count for tokens/s.
Batch = dict[str, Any]


@dataclass(frozen=True)
class Config:
    steps: int
    batch_size: int = 16  # examples in one pass of one worker
    accumulation: int = 1  # passes in one step
    learning_rate: float = 3e-4
    warm_up: float = 0.06  # the share of the steps over which the rate rises; it then falls to zero
    weight_decay: float = 0.01
    clip: float = 1.0  # the largest norm of a gradient
    averaging: float = 0.0  # the decay of a moving average of the weights, which is then what is validated and saved
    validations: int = 5  # in a run, besides one before the first step
    checkpoint_seconds: float = 60.0
    seed: int = 0

    def __post_init__(self) -> None:
        POSITIVE.check(self, "steps", "batch_size", "accumulation", "learning_rate", "validations")

    def rate_at(self, step: int) -> float:
        """`step` counts from 1."""
        rising = max(self.warm_up * self.steps, 1)
        return self.learning_rate * min(step / rising, (self.steps + 1 - step) / (self.steps + 1 - rising))


class Task(ABC):
    """A model, its loss and its score. Make it a small dataclass: it is copied to each worker before `build`,
    and a killed run resumes only for a task with the same fields, leaving out those with `repr=False`."""

    @abstractmethod
    def build(self) -> Any:
        """The torch module. Its parameters that require gradients are the ones trained and checkpointed."""

    @abstractmethod
    def collate(self, rows: pa.Table, random: np.random.Generator) -> Batch: ...

    @abstractmethod
    def loss(self, model: Any, batch: Batch) -> torch.Tensor: ...

    @abstractmethod
    def validate(self, model: Any, device: torch.device) -> dict[str, float]:
        """Scores on the task's own held-out examples. Called in eval mode, without gradients."""

    @abstractmethod
    def save(self, model: Any, folder: Path) -> None:
        """Writes the trained model into `folder`, which exists. It is the last use of `model`."""

    def second_pass(self, model: Any) -> AbstractContextManager[None] | None:
        """Called after each backward pass. Within the context returned, if any, the batch is run again (FGM)."""
        return None

    def parameter_groups(self, model: Any) -> list[tuple[list[torch.nn.Parameter], float]]:
        """The trained parameters, each group with its multiple of the learning rate."""
        return [([parameter for parameter in model.parameters() if parameter.requires_grad], 1.0)]
