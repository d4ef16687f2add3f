"""Units of work: a batch of passages from one source or many, with what is needed to make rows of it."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from speado.errors import SpeadoError
from speado.formats.document import Document
from speado.pipeline.output.columns import carried
from speado.pipeline.output.sources import Source, release_memory
from speado.pipeline.results import marked_columns, table_of
from speado.pipeline.stages import Batch, LookUp, Stage
from speado.text.passages import Marks, Passages

Range = tuple[int, int]  # of passages, half-open
END = 2**62  # of any source


class Share(NamedTuple):
    """What is to be done of a source."""

    source: Source
    ranges: list[Range]


class Piece(NamedTuple):
    source: str
    start: int
    end: int


class Extent(NamedTuple):
    passages: int
    characters: int


@dataclass
class Unit:
    pieces: list[Piece] = field(default_factory=list)
    extents: dict[str, Extent] = field(default_factory=dict)  # of the whole sources
    characters: int = 0
    failures: dict[str, str] = field(default_factory=dict)  # of files, by origin
    notes: list[str] = field(default_factory=list)
    seconds: Counter[str] = field(default_factory=Counter)
    batch: Batch | None = None
    rows: pa.Table | None = None  # where the passages are from; after `finish`, with their results
    error: str | None = None  # what some passage of it ran into
    fatal: str | None = None  # what no other passage would get past either

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds.update({name: time.perf_counter() - started})


class Worker:
    """Takes units through some consecutive stages. A failure travels on in the unit."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages, self.fatal = stages, None
        for stage in stages:
            try:
                stage.load()
            except Exception as error:
                self.fatal = f"The stage {stage.name} cannot be loaded: {cause_of(error)}"
                break

    def __call__(self, unit: Unit) -> Unit:
        unit.fatal = unit.fatal or self.fatal
        for stage in self.stages:
            if unit.batch is None or unit.error or unit.fatal:
                break
            try:
                with unit.timing(stage.name):
                    stage(unit.batch)
            except Exception as error:
                if isinstance(stage, LookUp) and isinstance(error, SpeadoError):
                    unit.fatal = str(error)
                else:
                    unit.error = f"{stage.name}: {cause_of(error)}"
        return unit


def cause_of(error: BaseException) -> str:
    message = " ".join(str(error).split())[:500]
    return message if isinstance(error, SpeadoError) else f"{type(error).__name__}: {message}"


def finish(unit: Unit) -> Unit:
    """Turns the batch into rows. Those of a unit that failed are unpunctuated."""
    batch, unit.batch = unit.batch, None
    if batch is None or unit.rows is None or unit.fatal:
        return unit
    with unit.timing("rows"):
        try:
            results = None if unit.error else table_of(batch)
        except Exception as error:
            results, unit.error = None, f"rows: {cause_of(error)}"
        if results is None:
            results = pa.table(marked_columns(batch.passages, Marks()) | {"error": [unit.error] * len(unit.rows)})
        names = unit.rows.column_names + results.column_names
        unit.rows = pa.Table.from_arrays(unit.rows.columns + results.columns, names)
    return unit


def unpunctuated(share: Share, schema: pa.Schema, cause: str) -> Unit:
    """The finished unit of one passage, which no stage is to see."""
    unit = next(read_units([share], schema, 0, lambda _: 0))
    unit.error = cause
    return finish(unit)


def read_units(shares: Iterable[Share], schema: pa.Schema, size: int, admit: Callable[[Unit], int]) -> Iterator[Unit]:
    """Parses each source once, cutting large ones and joining small ones.

    The first unit has about `size` characters. `admit` gets each before it has its text, waits until there is room
    for it, and sizes the next.
    """
    drafts = {style: _Draft(schema) for style in (False, True)}  # a batch has one style of quotes
    for source, ranges in shares:
        try:
            with drafts[False].unit.timing("read"):
                document = source.document()
        except SpeadoError as error:
            drafts[False].unit.failures[source.origin] = str(error)
            continue
        passages, style = document.passages, document.passages.corner_quotes
        drafts[style].unit.notes += document.notes
        if not len(passages):
            drafts[style].unit.extents[source.name] = Extent(0, 0)
        weights = passages.bounds + np.arange(len(passages) + 1)  # an empty passage costs something too
        for start, end in ranges:
            while start < (end := min(end, len(passages))):
                room = size - drafts[style].weight
                stop = int(np.clip(np.searchsorted(weights, weights[start] + room), start + 1, end))
                drafts[style].add(source, document, start, stop)
                start = stop
                if drafts[style].weight >= size:
                    size = admit(drafts[style].unit)
                    yield drafts[style].close()
                    drafts[style] = _Draft(schema)
        del document, passages  # before the next is parsed
        if source.is_large:
            release_memory()
    for draft in drafts.values():
        if draft.unit.extents or draft.unit.failures:
            admit(draft.unit)
            yield draft.close()


class _Draft:
    """A unit that is being filled."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema, self.unit, self.weight = schema, Unit(), 0
        self.passages: list[Passages] = []
        self.origins: list[pa.Table] = []

    def add(self, source: Source, document: Document, start: int, end: int) -> None:
        name, passages = source.name, document.passages[start:end]
        self.passages.append(passages)
        self.weight += len(passages.codes) + len(passages)
        self.unit.pieces.append(Piece(name, start, end))
        self.unit.extents[name] = Extent(len(document.passages), len(document.passages.codes))
        self.unit.characters += len(passages.codes)
        origin = {
            "source": pa.repeat(name, end - start),
            "passage": np.arange(start, end),
            "page": pa.array(document.pages[start:end], pa.string()),
            "offset": document.offsets[start:end],
        }
        if source.is_table and document.columns is not None and document.columns.num_columns:
            columns = carried(document.columns[start:end], self.schema)
            origin |= dict(zip(columns.column_names, columns.columns, strict=True))
        self.origins.append(pa.table(origin))

    def close(self) -> Unit:
        if self.passages:
            self.unit.batch = Batch(Passages.join(self.passages))
            self.unit.rows = pa.concat_tables(self.origins, promote_options="default").combine_chunks()
        return self.unit
