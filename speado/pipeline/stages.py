"""The stages from passages to marks. They know nothing of Ray, and both runners use the same list."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from speado.experts import marked
from speado.experts.loading import ExpertSpec, Runtime
from speado.experts.protocol import Expert
from speado.pipeline.outcome import Outcome, conclude
from speado.pipeline.settings import Settings
from speado.references.matches import Matches
from speado.text.arrays import Flags, Spans, bounds_of, owners
from speado.text.characters import Characters
from speado.text.marks import NO_LABEL
from speado.text.passages import Passages
from speado.text.proposal import Proposal
from speado.text.room import Room
from speado.voting import doubtful, vote

if TYPE_CHECKING:
    from speado.references.index import ReferenceIndex

# About how much of a text the later experts read by default, against the first.
SECOND_OPINION_LOAD = 0.1
# A paragraph with references for this share of its characters is left to the expert that reads them.
MOSTLY_REFERENCED = 0.5


@dataclass
class Batch:
    """Passages on their way through the stages, each of which adds its part."""

    passages: Passages
    references: Matches | None = None
    proposals: dict[str, Proposal] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)  # more Arrow arrays for the output, a row for each passage
    text: Characters = field(init=False)
    outcome: Outcome = field(init=False)

    @property
    def has_reference(self) -> Flags | None:
        return None if self.references is None else self.references.labels != NO_LABEL

    def mostly_referenced(self) -> Flags:
        """For each paragraph."""
        if (has_reference := self.has_reference) is None:
            return np.zeros(len(self.text.bounds) - 1, bool)
        return np.diff(bounds_of(has_reference)[self.text.bounds]) >= MOSTLY_REFERENCED * np.diff(self.text.bounds)


@dataclass
class Stage:
    """Cheap to make and to copy to a worker: what is heavy loads when it is first needed."""

    settings: Settings

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def model_load(self) -> float:
        """Its share of model time, as a multiple of one expert that reads everything."""
        return 0.0

    def on(self, runtime: Runtime) -> "Stage":
        return replace(self, settings=replace(self.settings, runtime=runtime))

    def check(self) -> None:
        """Refuses, before any work, what is bound to fail."""

    def load(self) -> None:
        """Loads now what would otherwise load with the first batch."""

    def __call__(self, batch: Batch) -> None:
        raise NotImplementedError


class Chunk(Stage):
    def __call__(self, batch: Batch) -> None:
        batch.text = Characters.of(batch.passages, self.settings.existing)


class LookUp(Stage):
    @cached_property
    def index(self) -> "ReferenceIndex":
        from speado.references.index import open_index

        assert self.settings.references
        return open_index(self.settings.references)

    def check(self) -> None:
        self.load()

    def load(self) -> None:
        _ = self.index

    def __call__(self, batch: Batch) -> None:
        batch.references = self.index.look_up(batch.text)


@dataclass
class Ask(Stage):
    spec: ExpertSpec
    about_everything: bool

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def model_load(self) -> float:
        may_read_all = self.about_everything or (self.spec.reads_references and self.settings.references)
        return 1.0 if may_read_all else SECOND_OPINION_LOAD

    @cached_property
    def expert(self) -> Expert:
        return self.spec.load(self.settings.runtime)

    def check(self) -> None:
        self.spec.check(self.settings.runtime)

    def load(self) -> None:
        _ = self.expert

    def __call__(self, batch: Batch) -> None:
        asked = self._asked(batch)
        if len(asked.start):
            references = batch.references if self.spec.reads_references else None
            batch.proposals[self.name] = marked.propose(self.expert, batch.text, asked, references)
        else:
            batch.proposals[self.name] = Proposal.of(asked, np.zeros((0, 1), np.int16), np.zeros((0, 1), np.float32))

    def _asked(self, batch: Batch) -> Spans:
        if self.about_everything:
            paragraphs = Spans.between(batch.text.bounds)
            reads_all = self.settings.experts or self.spec.reads_references
            return paragraphs if reads_all else paragraphs.only(~batch.mostly_referenced())
        flags = doubtful(next(iter(batch.proposals.values())), batch.text)
        if (has_reference := batch.has_reference) is not None:
            referenced = has_reference | batch.mostly_referenced()[owners(batch.text.bounds)]
            flags = flags | referenced if self.spec.reads_references else flags & ~referenced
        return Spans.where(flags, batch.text.bounds)


@dataclass
class Reduce(Stage):
    specs: list[ExpertSpec]

    def __call__(self, batch: Batch) -> None:
        room = Room.of(batch.passages, batch.text, with_pairs=self.settings.marks == "all")
        informed = [batch.has_reference if spec.reads_references else None for spec in self.specs]
        verdict = vote([batch.proposals[spec.name] for spec in self.specs], informed, batch.text, room)
        calibration = self.specs[0].model.manifest.calibration
        batch.outcome = conclude(verdict, batch.passages, batch.text, room, self.settings, calibration)


def stages_for(settings: Settings) -> list[Stage]:
    specs = settings.expert_specs()
    stages: list[Stage] = [Chunk(settings)]
    if settings.references:
        stages.append(LookUp(settings))
    stages += [Ask(settings, spec, about_everything=bool(settings.experts) or spec is specs[0]) for spec in specs]
    stages.append(Reduce(settings, specs))
    if settings.words:
        from speado.pipeline.words_stage import Words

        stages.append(Words(settings))
    return stages
