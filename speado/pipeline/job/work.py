"""One run of a job: has a runner do what is missing, commits the results, and deals with what goes wrong."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing

import pyarrow as pa

from speado.errors import SpeadoError
from speado.pipeline.job.planning import Pace, gaps, groups, inspect_tables
from speado.pipeline.job.progress import Progress
from speado.pipeline.job.runners import Interrupted, Outgrown, Runner
from speado.pipeline.job.units import Range, Share, Unit
from speado.pipeline.output.columns import conform, widened
from speado.pipeline.output.folder import OutputFolder
from speado.pipeline.output.parts import Tally
from speado.pipeline.output.sources import Source
from speado.pipeline.output.summary import Summary

COMMIT_SECONDS = 9
COMMIT_BYTES = 16 * 2**20
COMMIT_FILES = 10_000
FRUITLESS_ATTEMPTS = 3
FAILURES_IN_A_ROW = 50  # more than bad passages would explain
NOTES_SHOWN = 20
BYTES_PER_CHARACTER = 3


class Work:
    def __init__(self, folder: OutputFolder, sources: Sequence[Source], summary: Summary, progress: Progress) -> None:
        self.folder, self.summary, self.progress = folder, summary, progress
        self.sources = {source.name: source for source in sources}
        self.tallies = folder.tallies()
        self.pace = Pace()
        self.pending: list[Unit] = []
        self.committed_at = time.monotonic()
        self.suspects: dict[str, list[Range]] = defaultdict(list)  # the passages of units that failed
        self.mirroring: list[Future] = []
        self.lengths: dict[str, int] = {}  # in characters, of the sources of this run: estimates until they are read
        self.total = self.done = 0

    def unfinished(self) -> list[Source]:
        return [source for source in self.sources.values() if not self._is_settled(source)]

    def _is_settled(self, source: Source) -> bool:
        return self._is_complete(source.name) or source.origin in self.summary.failures

    def _is_complete(self, name: str) -> bool:
        return name in self.tallies and self.tallies[name].is_complete

    def report(self, failures: Mapping[str, str]) -> None:
        for origin, cause in failures.items():
            if origin not in self.summary.failures:
                self.summary.failures[origin] = cause
                self.progress.say(f"speado: {cause}")

    def do(self, runner: Runner, with_words: bool) -> None:
        self._prepare(runner, with_words)
        fruitless = 0
        while shares := self._shares():
            before = self.summary.characters
            try:
                self._attempt(runner, shares)
            except Interrupted as error:
                fruitless = 0 if self.summary.characters > before or isinstance(error, Outgrown) else fruitless + 1
                if fruitless == FRUITLESS_ATTEMPTS:
                    raise SpeadoError(f"The workers keep failing, so the job stops where it is: {error}") from error
                self.progress.say(f"Placing the work again ({str(error).partition(':')[0]})")
            finally:
                self.summary.actors = runner.actors
        for future in self.mirroring:
            self.report(future.result())

    def _prepare(self, runner: Runner, with_words: bool) -> None:
        left, schema = self.unfinished(), self.folder.schema
        self._measure({source.name: source.size // BYTES_PER_CHARACTER for source in left})
        self.done = sum(self.tallies[source.name].characters for source in left if source.name in self.tallies)
        if with_words and "words" not in schema.names:
            from speado.pipeline.words_stage import WORDS

            schema = schema.append(pa.field("words", WORDS))
        for future in [runner.submit(inspect_tables, group) for group in groups(s for s in left if s.is_table)]:
            for name, facts in future.result().items():
                if isinstance(facts, str):
                    self.report({self.sources[name].origin: facts})
                else:
                    schema = widened(schema, [facts.columns])
                    self._measure({name: facts.characters})
        self.folder.widen(schema)
        mirrored = self.folder.mirrors.names()
        for name in mirrored.intersection(source.name for source in left):  # the user has deleted a part
            self.progress.say(f"{name} is done again: its mirror is now {self.folder.mirrors.set_aside(name)}")
        self._mirror(runner, self.sources.keys() - mirrored)

    def _measure(self, lengths: Mapping[str, int]) -> None:
        self.total += sum(length - self.lengths.get(name, 0) for name, length in lengths.items())
        self.lengths |= lengths

    def _shares(self) -> list[Share]:
        """All that is missing but the suspects. When only they are left, they run a passage at a time."""

        def missing(source: Source, apart_from: list[Range]) -> list[Range]:
            tally = self.tallies.get(source.name)
            return gaps([*tally.done, *apart_from], tally.passages) if tally else gaps([])

        left = self.unfinished()
        shares = [Share(source, ranges) for source in left if (ranges := missing(source, self.suspects[source.name]))]
        self.pace.singly = not shares
        return shares or [Share(source, missing(source, [])) for source in left]

    def _attempt(self, runner: Runner, shares: list[Share]) -> None:
        def sizer(under_way: int) -> int:
            return self.pace.next_size((self.total - self.done) // under_way)

        hopeless, streak = [], 0
        try:
            with closing(runner.run(shares, self.folder.schema, sizer)) as units:
                for unit in units:
                    self._observe(unit)
                    if (streak := streak + 1 if unit.error else 0) == FAILURES_IN_A_ROW:
                        raise SpeadoError(f"Every passage fails, so the job stops where it is: {unit.error}")
                    if not unit.error:
                        self._accept(runner, unit)
                    elif self.pace.singly:
                        hopeless.append(unit)
                    else:
                        for name, start, end in unit.pieces:
                            self.suspects[name].append((start, end))
            for unit in hopeless:  # only now is it clear that the fault lies with them
                self._accept(runner, unit)
        finally:
            self._commit(runner)

    def _observe(self, unit: Unit) -> None:
        if unit.fatal:
            raise SpeadoError(unit.fatal)
        self.pace.observe(unit)
        self.report(unit.failures)
        self.summary.stage_seconds.update(unit.seconds)
        self._measure({name: extent.characters for name, extent in unit.extents.items()})
        for name, extent in unit.extents.items():
            if extent.passages:  # an empty source is complete only once a part says so
                self.tallies.setdefault(name, Tally(extent.passages))
        for note in unit.notes:
            if note not in self.summary.notes:
                self.summary.notes[note] = None
                if len(self.summary.notes) <= NOTES_SHOWN:
                    self.progress.say(note)

    def _accept(self, runner: Runner, unit: Unit) -> None:
        self.pending.append(unit)
        self.done += unit.characters
        self.progress.show(self.done, self.total)
        if (
            time.monotonic() - self.committed_at > COMMIT_SECONDS
            or sum(unit.rows.nbytes for unit in self.pending if unit.rows) > COMMIT_BYTES
            or sum(len(unit.extents) for unit in self.pending) > COMMIT_FILES
        ):
            self._commit(runner)

    def _commit(self, runner: Runner) -> None:
        units, self.pending, self.committed_at = self.pending, [], time.monotonic()
        if not (passages := {name: extent.passages for unit in units for name, extent in unit.extents.items()}):
            return
        schema = self.folder.schema
        rows = pa.concat_tables([schema.empty_table(), *(conform(unit.rows, schema) for unit in units if unit.rows)])
        part = self.folder.commit(rows, passages)
        self.summary.stage_seconds.update({"write": time.monotonic() - self.committed_at})
        for name, tally in part.tallies.items():
            self.tallies.setdefault(name, Tally(tally.passages)).add(tally)
            self.summary.characters += tally.characters
        self._mirror(runner, part.tallies)

    def _mirror(self, runner: Runner, names: Iterable[str]) -> None:
        ready = [self.sources[name] for name in sorted(names) if self._is_complete(name)]
        for group in groups(source for source in ready if not source.is_table):
            parts = self.folder.parts_of({source.name for source in group})
            self.mirroring.append(runner.submit(self.folder.mirrors.write, group, parts))
