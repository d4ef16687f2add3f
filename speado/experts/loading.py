"""Choosing experts by name, and loading one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from speado.errors import UsageError
from speado.experts.protocol import Expert
from speado.model import REFERENCE, Model

GenerativeEngine = Literal["auto", "vllm", "transformers"]


@dataclass(frozen=True)
class Runtime:
    """How to run an expert. None of it changes the marks, beyond rounding."""

    threads: int | None = None  # by default, all the CPUs that the process may use
    gpu_share: float = 1.0  # of its GPU's memory
    engine: GenerativeEngine = "auto"
    tensor_parallel: int = 1


@dataclass(frozen=True)
class ExpertSpec:
    """An expert that is not loaded yet."""

    name: str  # as the user gave it
    model: Model
    role: str  # plain, reference or weighted
    is_alone: bool = True  # One in a vote takes no early exits: they cost accuracy, which is what a vote is for.

    @classmethod
    def named(cls, name: str, model: Model) -> "ExpertSpec":
        """`name` is one of the model's experts or, as in `other-model/plain`, one of another folder's."""
        path = Path(name)
        if path.name != name:
            model = Model.open(path.parent)
        if path.name not in model.manifest.experts:
            raise UsageError(f"The model has no expert {name!r}: choose from {', '.join(model.manifest.experts)}")
        return cls(name, model, path.name)

    @property
    def reads_references(self) -> bool:
        return self.role == REFERENCE

    def check(self, runtime: Runtime) -> None:
        """Refuses what would fail to load, without loading weights."""
        if self.model.manifest.family == "generative":
            from speado.experts.generative.expert import check_generative

            check_generative(self, runtime)

    def load(self, runtime: Runtime) -> Expert:
        manifest = self.model.manifest
        if manifest.family == "generative":
            from speado.experts.generative.expert import GenerativeExpert

            return GenerativeExpert(self, runtime)

        from speado.encoder.engine import load_engine
        from speado.experts.tagging import TaggingExpert

        engine = load_engine(manifest.base, self.model.adapter(self.role), threads=runtime.threads, exits=self.is_alone)
        return TaggingExpert(engine, manifest.window, manifest.context)
