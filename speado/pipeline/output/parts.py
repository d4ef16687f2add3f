"""A part is one Parquet file of a job's rows. Its footer says what it holds, so writing the file commits the work."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from speado.errors import SpeadoError
from speado.pipeline.locations import Location
from speado.text.arrays import runs_of

_FOOTER = b"speado"


@dataclass
class Tally:
    """What has been done of one source."""

    passages: int  # in the whole source
    done: list[tuple[int, int]] = field(default_factory=list)  # half-open ranges of passages
    characters: int = 0
    marks: int = 0
    errors: list[tuple[int, str]] = field(default_factory=list)  # of passages that were kept unpunctuated

    def add(self, other: "Tally") -> None:
        self.done += other.done
        self.characters += other.characters
        self.marks += other.marks
        self.errors += other.errors

    @property
    def count(self) -> int:
        return sum(end - start for start, end in self.done)

    @property
    def is_complete(self) -> bool:
        return self.count == self.passages


@dataclass(frozen=True)
class Part:
    location: Location
    schema: pa.Schema
    tallies: dict[str, Tally]

    @classmethod
    def open(cls, location: Location) -> "Part":
        try:
            with location.open() as file:
                footer = pq.read_metadata(file)
            tallies = {name: Tally(**fields) for name, fields in json.loads(footer.metadata[_FOOTER]).items()}
        except (pa.ArrowInvalid, KeyError, TypeError) as error:
            raise SpeadoError(f"{location} is damaged, or was not written by Speado: move it away and rerun") from error
        return cls(location, footer.schema.to_arrow_schema().remove_metadata(), tallies)

    @classmethod
    def write(cls, location: Location, rows: pa.Table, passages: Mapping[str, int], drafts: Location) -> "Part":
        """`passages` gives the length of each source that has rows here, and of any that is empty."""
        rows = in_order(rows)
        tallies = _tallies(rows, passages)
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(sink, rows.schema, compression="zstd") as writer:
            writer.write_table(rows)
            writer.add_key_value_metadata({_FOOTER: json.dumps(tallies, default=vars)})
        location.write(sink.getvalue(), drafts)
        return cls(location, rows.schema, tallies)

    def rows(self, sources: Collection[str] | None = None, columns: list[str] | None = None) -> pa.Table:
        """`columns` must include `source`, if there are `sources`."""
        with self.location.open() as file:
            rows = pq.ParquetFile(file).read(columns, use_threads=False).replace_schema_metadata()
        return rows if sources is None else rows.filter(pc.is_in(rows["source"], pa.array(sources, pa.string())))


def in_order(rows: pa.Table) -> pa.Table:
    order = pc.sort_indices(rows, [("source", "ascending"), ("passage", "ascending")]).to_numpy()
    return rows if (order[1:] > order[:-1]).all() else rows.take(order)


def by_source(rows: pa.Table) -> dict[str, slice]:
    """Where each source lies, in rows that are in order."""
    sources = rows["source"].combine_chunks().dictionary_encode()
    bounds = pairwise(runs_of(sources.indices.to_numpy()).tolist())
    return {name: slice(*run) for name, run in zip(sources.dictionary.to_pylist(), bounds, strict=True)}


def _tallies(rows: pa.Table, passages: Mapping[str, int]) -> dict[str, Tally]:
    numbers, failed = rows["passage"].to_numpy(), rows["error"].is_valid().to_numpy()
    characters, marks = pc.utf8_length(rows["text"]).to_numpy(), pc.list_value_length(rows["marks"]).to_numpy()
    tallies = {name: Tally(0) for name, length in passages.items() if not length}
    for name, run in by_source(rows).items():
        own = numbers[run]
        consecutive = pairwise(runs_of(own - np.arange(len(own))))
        done = [(int(own[first]), int(own[last - 1]) + 1) for first, last in consecutive]
        errors = [(int(own[row]), rows["error"][run.start + row].as_py()) for row in np.flatnonzero(failed[run])]
        tallies[name] = Tally(passages[name], done, int(characters[run].sum()), int(marks[run].sum()), errors)
    return tallies
