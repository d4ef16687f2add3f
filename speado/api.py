"""Punctuating from Python."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, overload

from speado.experts.loading import GenerativeEngine, Runtime
from speado.pipeline.local import LocalRunner
from speado.pipeline.settings import Settings
from speado.text.characters import Existing
from speado.text.passages import Passages
from speado.text.placing import MarkSet, QuoteStyle

if TYPE_CHECKING:
    import pyarrow as pa


class Punctuator:
    """A model that is loaded once and used often. The arguments are those of `speado punctuate`."""

    def __init__(
        self,
        model: str | Path | None = None,
        references: str | Path | None = None,
        *,
        experts: str | Iterable[str] | None = None,
        existing: Existing = "keep",
        marks: MarkSet = "all",
        quotes: QuoteStyle = "curly",
        threads: int | None = None,
        engine: GenerativeEngine = "auto",
        tensor_parallel: int = 1,
    ) -> None:
        self.settings = Settings(
            model=None if model is None else str(model),
            experts=tuple(map(str.strip, experts.split(",") if isinstance(experts, str) else experts or ())),
            references=None if references is None else str(references),
            existing=existing,
            marks=marks,
            quotes=quotes,
            runtime=Runtime(threads=threads, engine=engine, tensor_parallel=tensor_parallel),
        )
        self._runner = LocalRunner(self.settings)

    @overload
    def punctuate(self, text: str) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def punctuate(self, text: Iterable[str]) -> list[str]: ...
    def punctuate(self, text: str | Iterable[str]) -> str | list[str]:
        """Adds marks to a text, or to each of several. A line break ends a paragraph."""
        texts: list[str] = []
        for batch in self._runner.run(passages_of(text)):
            texts += batch.passages.with_marks(batch.outcome.marks).texts()
        return texts[0] if isinstance(text, str) else texts

    __call__ = punctuate

    def explain(self, text: str | Iterable[str]) -> "pa.Table":
        """A row for each text, as in a job's Parquet: each mark with its confidence and votes, and the references."""
        import pyarrow as pa

        from speado.pipeline.results import SCHEMA, table_of

        return pa.concat_tables([SCHEMA.empty_table(), *map(table_of, self._runner.run(passages_of(text)))])


def passages_of(text: str | Iterable[str]) -> Passages:
    texts = [text] if isinstance(text, str | bytes) else list(text)
    for item in texts:
        if not isinstance(item, str):
            raise TypeError(f"Speado punctuates a str or a list of str, not {type(item).__name__}")
    return Passages.of(texts)


@cache
def _default_punctuator() -> Punctuator:
    return Punctuator()


@overload
def punctuate(text: str) -> str: ...  # type: ignore[overload-overlap]
@overload
def punctuate(text: Iterable[str]) -> list[str]: ...
def punctuate(text: str | Iterable[str]) -> str | list[str]:
    """Punctuates a text, or each of several, with the bundled model."""
    return _default_punctuator().punctuate(text)
