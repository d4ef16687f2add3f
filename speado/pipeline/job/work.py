"""One run of a job: has a runner do what is missing, and deals with what goes wrong.

The passages of a unit that fails, or that is under way when a worker dies, become suspects. They wait until all else
is done, and then run again in smaller units. So round by round, the fault is narrowed down to single passages.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing

import pyarrow as pa

from speado.errors import SpeadoError
from speado.pipeline.job.commits import Commits
from speado.pipeline.job.planning import Pace, gaps, groups, inspect_tables
from speado.pipeline.job.progress import Progress
from speado.pipeline.job.runners import Interrupted, Outgrown, Runner
from speado.pipeline.job.units import Piece, Range, Share, Unit, unpunctuated
from speado.pipeline.output.columns import widened
from speado.pipeline.output.folder import OutputFolder
from speado.pipeline.output.parts import Tally
from speado.pipeline.output.sources import Source
from speado.pipeline.output.summary import Summary

FRUITLESS_ATTEMPTS = 4  # one more than it takes to narrow the first unit down
FAILURES_IN_A_ROW = 50  # more than bad passages would explain
NOTES_SHOWN = 20
BYTES_PER_CHARACTER = 3


class Work:
    def __init__(self, folder: OutputFolder, sources: Sequence[Source], summary: Summary, progress: Progress) -> None:
        self.folder, self.summary, self.progress = folder, summary, progress
        self.sources = {source.name: source for source in sources}
        self.tallies = folder.tallies()
        self.pace = Pace()
        self.suspects: dict[str, list[Range]] = defaultdict(list)
        self.killers: dict[Piece, str] = {}  # passages that a worker died of, with Ray's account
        self.lengths: dict[str, int] = {}  # in characters, of the sources of this run: estimates until they are read

    def unfinished(self) -> list[Source]:
        done = {name for name, tally in self.tallies.items() if tally.is_complete}
        return [it for it in self.sources.values() if it.name not in done and it.origin not in self.summary.failures]

    def report(self, failures: Mapping[str, str]) -> None:
        for origin, cause in failures.items():
            if origin not in self.summary.failures:
                self.summary.failures[origin] = cause
                self.progress.say(f"speado: {cause}")

    def do(self, runner: Runner, with_words: bool) -> None:
        commits = Commits(self.folder, self.tallies, self.summary, runner)
        self._prepare(runner, commits, with_words)
        fruitless = 0
        while shares := self._shares():
            before = self.summary.characters
            try:
                self._attempt(runner, commits, shares)
            except Interrupted as error:
                fruitless = 0 if self.summary.characters > before or isinstance(error, Outgrown) else fruitless + 1
                # Once the workers have done something, it is more likely the passages that are at fault.
                if fruitless >= (FAILURES_IN_A_ROW if self.summary.characters and error.lost else FRUITLESS_ATTEMPTS):
                    raise _workers_fail(error) from error
                self._blame(error)
            finally:
                self.summary.actors = runner.actors
        self._give_up_killers(runner, commits)
        for future in commits.mirroring:
            self.report(future.result())

    def _prepare(self, runner: Runner, commits: Commits, with_words: bool) -> None:
        left, schema = self.unfinished(), self.folder.schema
        self._measure({source.name: source.size // BYTES_PER_CHARACTER for source in left})
        self.pace.done = sum(self.tallies[source.name].characters for source in left if source.name in self.tallies)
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
            self.progress.say(f"{name} is done again: its earlier copy is now {self.folder.mirrors.set_aside(name)}")
        commits.mirror((self.sources.keys() & self.tallies.keys()) - mirrored)

    def _measure(self, lengths: Mapping[str, int]) -> None:
        self.pace.total += sum(length - self.lengths.get(name, 0) for name, length in lengths.items())
        self.lengths |= lengths

    def _shares(self) -> list[Share]:
        """All that is missing but the suspects. When only they are left, the next round begins."""

        def missing(name: str) -> list[Range]:
            if not (tally := self.tallies.get(name)):
                return gaps([])
            killers = [(start, end) for source, start, end in self.killers if source == name]
            return gaps([*tally.done, *self.suspects[name], *killers], tally.passages)

        shares = [Share(source, ranges) for source in self.unfinished() if (ranges := missing(source.name))]
        if shares or not any(self.suspects.values()):
            return shares
        self.suspects.clear()
        self.pace.narrow()
        return self._shares()

    def _attempt(self, runner: Runner, commits: Commits, shares: list[Share]) -> None:
        hopeless, streak = [], 0
        try:
            with closing(runner.run(shares, self.folder.schema, self.pace)) as units:
                for unit in units:
                    self._observe(unit)
                    if (streak := streak + 1 if unit.error else 0) == FAILURES_IN_A_ROW:
                        raise SpeadoError(f"Every passage fails, so the job stops where it is: {unit.error}")
                    if not unit.error:
                        self._accept(commits, unit)
                    elif self.pace.singly:
                        hopeless.append(unit)
                    else:
                        self._suspect(unit)
            for unit in hopeless:  # only now is it clear that the fault lies with them
                self._accept(commits, unit)
        finally:
            commits.flush()

    def _observe(self, unit: Unit) -> None:
        if unit.fatal:
            raise SpeadoError(unit.fatal)
        self.pace.observe(unit)
        self.report(unit.failures)
        self.summary.stage_seconds.update(unit.seconds)
        self._measure({name: extent.characters for name, extent in unit.extents.items()})
        for note in unit.notes:
            if note not in self.summary.notes:
                self.summary.notes[note] = None
                if len(self.summary.notes) <= NOTES_SHOWN:
                    self.progress.say(note)

    def _accept(self, commits: Commits, unit: Unit) -> None:
        commits.add(unit)
        self.pace.done += unit.characters
        self.progress.show(self.pace.done, self.pace.total)

    def _suspect(self, unit: Unit) -> None:
        for name, start, end in unit.pieces:
            self.tallies.setdefault(name, Tally(unit.extents[name].passages))
            self.suspects[name].append((start, end))

    def _blame(self, error: Interrupted) -> None:
        self.progress.say(f"Starting the workers again, as {error.reason}. Finished work is kept.")
        for unit in error.lost:
            if self.pace.alone:
                self.killers |= dict.fromkeys(unit.pieces, str(error))
            else:
                self._suspect(unit)

    def _give_up_killers(self, runner: Runner, commits: Commits) -> None:
        for (name, start, end), account in self.killers.items():
            if not self.folder.parts:  # nothing shows that any other passage would have fared better
                raise _workers_fail(account)
            cause = f"it kills the process that reads it, perhaps for want of memory ({account.partition(':')[0]})"
            unit = runner.submit(
                unpunctuated, Share(self.sources[name], [(start, end)]), self.folder.schema, cause
            ).result()
            self.report(unit.failures)
            self._accept(commits, unit)
        commits.flush()


def _workers_fail(account: object) -> SpeadoError:
    return SpeadoError(f"The workers keep failing: see that there is memory to spare, and run this again ({account})")
