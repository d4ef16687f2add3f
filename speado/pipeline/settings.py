"""Everything that decides which marks a text gets."""

from dataclasses import dataclass, field, replace
from typing import get_args

from speado.errors import UsageError
from speado.experts.loading import ExpertSpec, Runtime
from speado.model import Model
from speado.text.characters import Existing
from speado.text.placing import MarkSet, QuoteStyle


@dataclass(frozen=True)
class Settings:
    model: str | None = None  # a folder; by default the bundled model
    experts: tuple[str, ...] = ()  # all are asked about everything; by default each is asked where it can matter
    references: str | None = field(default=None, repr=False)  # a path, or a Redis URL that may hold a password
    existing: Existing = "keep"
    marks: MarkSet = "all"
    quotes: QuoteStyle = "curly"
    words: bool = False
    runtime: Runtime = field(default_factory=Runtime)

    def __post_init__(self) -> None:
        for name, choices in (("existing", Existing), ("marks", MarkSet), ("quotes", QuoteStyle)):
            if getattr(self, name) not in get_args(choices):
                raise UsageError(f"{name} is {getattr(self, name)!r}: choose from {', '.join(get_args(choices))}")
        for name in ("model", "references"):
            if getattr(self, name) == "":  # as from a shell variable that is not set
                raise UsageError(f"--{name} is empty: name one, or leave the option out")
        if len(set(self.experts)) < len(self.experts):
            raise UsageError("An expert is named twice: each has one vote")

    def expert_specs(self) -> list[ExpertSpec]:
        """The experts in the order in which they are asked."""
        model = Model.open(self.model)
        specs = [ExpertSpec.named(name, model) for name in self.experts or model.manifest.experts]
        if self.references and not any(spec.reads_references for spec in specs):
            raise UsageError("Only the `reference` expert reads references: add it, or leave the references out")
        return [replace(spec, is_alone=len(specs) == 1) for spec in specs]
