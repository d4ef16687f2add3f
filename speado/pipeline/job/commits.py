"""Gathers finished units into parts, writes those beside the running job, and mirrors the sources that they finish."""

import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait

import pyarrow as pa

from speado.pipeline.job.planning import groups
from speado.pipeline.job.runners import Runner
from speado.pipeline.job.units import Unit
from speado.pipeline.output.columns import conform
from speado.pipeline.output.folder import OutputFolder
from speado.pipeline.output.parts import Part, Tally
from speado.pipeline.output.summary import Summary

COMMIT_SECONDS = 9
COMMIT_BYTES = 16 * 2**20
COMMIT_FILES = 10_000
WRITERS = 4  # threads: neither Parquet's encoder nor the disk holds the interpreter's lock


class Commits:
    def __init__(self, folder: OutputFolder, tallies: dict[str, Tally], summary: Summary, runner: Runner) -> None:
        """Keeps `tallies` and `summary` up with what has been written."""
        self.folder, self.tallies, self.summary, self.runner = folder, tallies, summary, runner
        self.mirroring: list[Future[dict[str, str]]] = []  # each gives the causes of its failures, by origin
        self._units: list[Unit] = []
        self._since = time.monotonic()
        self._writers = ThreadPoolExecutor(WRITERS)
        self._writing: deque[Future[tuple[Part, float]]] = deque()

    def add(self, unit: Unit) -> None:
        self._units.append(unit)
        if (
            time.monotonic() - self._since > COMMIT_SECONDS
            or sum(unit.rows.nbytes for unit in self._units if unit.rows) > COMMIT_BYTES
            or sum(len(unit.extents) for unit in self._units) > COMMIT_FILES
        ):
            self._start_part()
        while self._writing and (self._writing[0].done() or len(self._writing) > WRITERS):
            self._record_part()

    def flush(self) -> None:
        """Commits all that was added. Whether or not that fails, no part is being written afterwards."""
        self._start_part()
        wait(self._writing)
        while self._writing:
            self._record_part()

    def mirror(self, names: Iterable[str]) -> None:
        """Those of these sources that are complete."""
        ready = [self.folder.sources[name] for name in sorted(names) if self.tallies[name].is_complete]
        for group in groups(source for source in ready if not source.is_table):
            parts = self.folder.parts_of({source.name for source in group})
            self.mirroring.append(self.runner.submit(self.folder.mirrors.write, group, parts))

    def _start_part(self) -> None:
        units, self._units, self._since = self._units, [], time.monotonic()
        if any(unit.extents for unit in units):
            self._writing.append(self._writers.submit(self._write, units))

    def _write(self, units: list[Unit]) -> tuple[Part, float]:
        started, schema = time.monotonic(), self.folder.schema
        rows = pa.concat_tables([schema.empty_table(), *(conform(unit.rows, schema) for unit in units if unit.rows)])
        passages = {name: extent.passages for unit in units for name, extent in unit.extents.items()}
        return self.folder.write_part(rows, passages), time.monotonic() - started

    def _record_part(self) -> None:
        part, seconds = self._writing.popleft().result()
        self.folder.parts[part.location] = part
        self.summary.stage_seconds.update({"write": seconds})
        for name, tally in part.tallies.items():
            self.tallies.setdefault(name, Tally(tally.passages)).add(tally)
            self.summary.characters += tally.characters
        self.mirror(part.tallies)
