"""What a job asks of the machines that do its work, and the simplest answer: this process."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import pyarrow as pa

from speado.pipeline.job.planning import Pace
from speado.pipeline.job.units import Share, Unit, Worker, finish, read_units
from speado.pipeline.locations import local_copy
from speado.pipeline.settings import Settings
from speado.pipeline.stages import Stage


class Interrupted(Exception):
    """Workers were lost, so the units under way were too. What is missing can be run again."""

    reason = "one of them was lost"

    def __init__(self, account: str, lost: Sequence[Unit] = ()) -> None:
        super().__init__(account)
        self.lost = lost  # the units that may be to blame, without their text


class Outgrown(Interrupted):
    """The cluster has more to offer than the work was placed on."""

    reason = "the cluster has grown"


class Recipe:
    """Makes the stages anew on any machine, where the package and a fetched model may lie elsewhere.

    It is no dataclass, because Ray Data can log every field of one, and the settings may hold a password.
    """

    def __init__(self, settings: Settings, stages_for: Callable[[Settings], list[Stage]]) -> None:
        self.settings, self.stages_for = settings, stages_for

    def stages(self) -> list[Stage]:
        model, references = self.settings.model, self.settings.references
        here = replace(
            self.settings, model=model and local_copy(model), references=references and local_copy(references)
        )
        return self.stages_for(here)


class Runner(Protocol):
    actors: dict[str, int]

    def run(self, shares: Sequence[Share], schema: pa.Schema, pace: Pace) -> Generator[Unit]:
        """Finished units, in any order, which hold each passage of the shares once."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """Starts a side task."""


class InProcess:
    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.actors: dict[str, int] = {}

    @cached_property
    def worker(self) -> Worker:
        return Worker(self.stages)

    def run(self, shares: Sequence[Share], schema: pa.Schema, pace: Pace) -> Generator[Unit]:
        for unit in read_units(shares, schema, pace.next_size(1), lambda _: pace.next_size(1)):
            yield finish(self.worker(unit)) if unit.batch else unit

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        future: Future = Future()
        future.set_result(function(*arguments))
        return future
