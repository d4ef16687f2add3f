"""A job's output folder.

Its parts are the only record of finished work, and a mirrored file is deleted before the rows behind it change.
So whenever a writer dies, all that is there is true, and a rerun has only to add what is missing.
"""

import json
import uuid
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from speado.errors import SpeadoError, UsageError
from speado.formats.document import ReadOptions
from speado.pipeline.locations import Location, naming
from speado.pipeline.output.columns import ROW, conform
from speado.pipeline.output.locking import Check, locked
from speado.pipeline.output.mirrors import Mirrors
from speado.pipeline.output.parts import Part, Tally, in_order
from speado.pipeline.output.sources import STATE, Source
from speado.storage import check_format

FORMAT = 1


def is_output_folder(location: str | Path | Location) -> bool:
    return (Location.of(location) / STATE / "job.json").is_file()


class OutputFolder:
    """Reading needs no lock. Every change is made inside `with folder.locked()`."""

    def __init__(self, location: str | Path | Location) -> None:
        self.root = Location.of(location)
        self.state = self.root / STATE
        self.mirrors = Mirrors(self.root)
        self._check_lock: Check | None = None
        self._read_state()

    @classmethod
    def open(cls, location: str | Path) -> "OutputFolder":
        """A folder that a job has written."""
        if not is_output_folder(location):
            raise SpeadoError(f"{location} is not the output of a job: `speado punctuate INPUT -o DIR` makes one")
        return cls(location)

    def _read_state(self) -> None:
        self.settings: dict[str, Any] = {}  # what decides the marks: see `fingerprints.describe`
        self.sources: dict[str, Source] = {}
        for cached in ("parts", "schema"):
            vars(self).pop(cached, None)
        with naming(self.root):
            if not is_output_folder(self.root):
                return
            try:
                state = json.loads((self.state / "job.json").read())
                check_format(f"The output folder {self.root}", state["format"], FORMAT)
                self.settings = state["settings"]
                for source in state["sources"]:
                    self.sources[source["name"]] = Source(**source | {"options": ReadOptions(**source["options"])})
            except (ValueError, KeyError, TypeError) as error:
                raise SpeadoError(f"{self.state} is damaged: restore it, or choose another folder") from error

    @cached_property
    def parts(self) -> dict[Location, Part]:
        folder = self.root / "parquet"
        locations = [folder / name for name in folder.names() if name.endswith(".parquet")]
        with naming(folder), ThreadPoolExecutor() as threads:
            return dict(zip(locations, threads.map(Part.open, locations), strict=True))

    @cached_property
    def schema(self) -> pa.Schema:
        return next((part.schema for part in self.parts.values()), ROW)

    def tallies(self) -> dict[str, Tally]:
        """What is committed of each source that has been begun."""
        totals: dict[str, Tally] = {}
        for part in self.parts.values():
            for name, tally in part.tallies.items():
                totals.setdefault(name, Tally(tally.passages)).add(tally)
        return totals

    def parts_of(self, sources: Collection[str]) -> list[Part]:
        return [part for part in self.parts.values() if not part.tallies.keys().isdisjoint(sources)]

    def rows(self, *sources: str) -> pa.Table:
        """The committed rows of these sources, in order."""
        tables = [conform(part.rows(sources), self.schema) for part in self.parts_of(set(sources))]
        return in_order(pa.concat_tables(tables or [self.schema.empty_table()]))

    @contextmanager
    def locked(self) -> Iterator[None]:
        with naming(self.root, "Any finished work is safe: mend that, and run the command again"):
            if self.root.is_file() or (set(self.root.names()) - {STATE} and not is_output_folder(self.root)):
                raise UsageError(f"{self.root} holds other things than a job's output: choose a new or empty folder")
            with locked(self.state / "lock", self.root) as self._check_lock:
                try:
                    for name in self.mirrors.drafts.names():
                        (self.mirrors.drafts / name).delete()
                    self._read_state()
                    yield
                finally:
                    self._check_lock = None

    def write(self, name: str, content: bytes) -> None:
        """Any file under the folder, atomically."""
        (self.root / name).write(content, self._drafts())

    def begin(self, settings: dict[str, Any], sources: Collection[Source]) -> None:
        """Takes in a run's sources. What came of the earlier content of one goes."""
        self._drop({new.name for new in sources if self.sources.get(new.name, new).digest != new.digest})
        self.settings = settings
        self.sources |= {source.name: source for source in sources}
        state = {"format": FORMAT, "settings": settings, "sources": list(self.sources.values())}
        self.write(f"{STATE}/job.json", json.dumps(state, default=vars).encode())
        self.mirrors.keep_originals({source.digest for source in self.sources.values()})

    def widen(self, schema: pa.Schema) -> None:
        """Gives all parts, old and to come, a schema that includes the present one."""
        sink = pa.BufferOutputStream()
        pq.write_table(schema.empty_table(), sink)
        self.schema = pq.read_schema(pa.BufferReader(sink.getvalue()))  # as Parquet gives it back
        # Readers take the schema of the first part, so the folder stays readable when that is widened first.
        for part in [part for part in self.parts.values() if part.schema != self.schema]:
            self._rewrite(part, part.rows())

    def write_part(self, rows: pa.Table, passages: Mapping[str, int]) -> Part:
        """Commits rows, on any thread: it is for the caller to add the part to `parts`. See `Part.write`."""
        location = self.root / f"parquet/{len(self.parts):06}-{uuid.uuid4().hex[:8]}.parquet"
        return Part.write(location, rows, passages, self._drafts())

    def replace(self, rows: pa.Table) -> None:
        """Puts rows in place of those with the same source and passage, and mirrors their files again."""
        rows, keys = conform(rows, self.schema), _keys(rows)
        names = set(rows["source"].to_pylist())
        for name in names:
            self.mirrors.file(name).delete()
        for part in self.parts_of(names):
            old = conform(part.rows(), self.schema)
            old_keys = _keys(old)
            if len(new := rows.filter(pc.is_in(keys, old_keys))):
                self._rewrite(part, pa.concat_tables([old.filter(pc.invert(pc.is_in(old_keys, keys))), new]))
        tallies = self.tallies()
        complete = [self.sources[name] for name in names if tallies[name].is_complete]
        if failures := self.mirrors.write(complete, self.parts_of(names)):
            raise SpeadoError(next(iter(failures.values())))

    def _drop(self, sources: set[str]) -> None:
        for name in sources:
            self.mirrors.file(name).delete()
        for part in self.parts_of(sources):
            if kept := {name: tally for name, tally in part.tallies.items() if name not in sources}:
                self._rewrite(Part(part.location, part.schema, kept), part.rows(list(kept)))
            else:
                self.parts.pop(part.location).location.delete()

    def _rewrite(self, part: Part, rows: pa.Table) -> None:
        passages = {name: tally.passages for name, tally in part.tallies.items()}
        self.parts[part.location] = Part.write(part.location, conform(rows, self.schema), passages, self._drafts())

    def _drafts(self) -> Location:
        assert self._check_lock, "the folder is not locked"
        self._check_lock()
        return self.mirrors.drafts


def _keys(rows: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(rows["passage"].cast(pa.string()), rows["source"], " ")
