"""What the tasks of the two families have in common."""

from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from speado.model import WEIGHTED
from speado.training.task import Task


@dataclass
class ExpertTask(Task):
    base: str
    role: str
    start: Path | None  # an adapter to go on from
    held_out: pa.Table = field(repr=False)
    weight: float = 0.05  # λ
    rank: int = 16

    @property
    def penalty(self) -> float:
        """The share by which the loss is raised where the marks are wrong."""
        return self.weight if self.role == WEIGHTED else 0.0
