"""What is left to do, and in what portions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from speado.errors import SpeadoError
from speado.pipeline.job.units import END, Range, Unit, cause_of
from speado.pipeline.local import BATCH_CHARACTERS
from speado.pipeline.output.columns import ROW, carried, widened
from speado.pipeline.output.sources import Source

# What one task reads or mirrors.
GROUP_BYTES = 8 * 2**20
GROUP_FILES = 2000

UNIT_SECONDS = 2.5  # in its slowest stage
SMALLEST_UNIT = 100
NARROWING = 16


def gaps(done: Iterable[Range], passages: int = END) -> list[Range]:
    """The ranges of a source's passages that `done` leaves out."""
    missing, reached = [], 0
    for start, end in sorted([*map(tuple, done), (passages, passages)]):
        if start > reached:
            missing.append((reached, start))
        reached = max(reached, end)
    return missing


def groups(sources: Iterable[Source]) -> Iterator[list[Source]]:
    group, size = [], 0
    for source in sources:
        group.append(source)
        size += source.size
        if size >= GROUP_BYTES or len(group) == GROUP_FILES:
            yield group
            group, size = [], 0
    if group:
        yield group


class TableFacts(NamedTuple):
    columns: pa.Schema
    characters: int


def inspect_tables(sources: Sequence[Source]) -> dict[str, TableFacts | str]:
    """The columns of all tables must be known before the first part is written. A string is a cause of failure."""

    def inspect(source: Source) -> TableFacts | str:
        try:
            document = source.document()
            columns = document.columns or pa.table({})
            pq.write_table(carried(columns[:1], widened(ROW, [columns.schema])), pa.MockOutputStream())
        except SpeadoError as error:
            return str(error)
        except pa.ArrowException as error:
            return f"{source.origin}: a column cannot be carried into Parquet ({cause_of(error)}): drop it"
        return TableFacts(columns.schema, len(document.passages.codes))

    return {source.name: inspect(source) for source in sources}


@dataclass
class Pace:
    """Sizes units by how fast the last ones went, so that each takes a few seconds on any machine."""

    size: int = 2000
    total: int = 0  # characters in this run
    done: int = 0
    limit: int | None = None  # on units of suspects
    alone: bool = False  # one passage is under way at a time

    @property
    def singly(self) -> bool:
        """A passage a unit."""
        return self.limit == 0

    def observe(self, unit: Unit) -> None:
        if unit.characters and not unit.error:
            slowest = max(seconds for stage, seconds in unit.seconds.items() if stage != "read")
            fitting = unit.characters * UNIT_SECONDS / max(slowest, 1e-6)
            # Half way there: one unit may be odd, and the first ones include the warming up.
            self.size = int(min(max((self.size * fitting) ** 0.5, SMALLEST_UNIT), BATCH_CHARACTERS))

    def narrow(self) -> None:
        """For the next round of suspects: smaller units, then single passages, then those alone."""
        self.alone = self.singly
        smaller = (self.size if self.limit is None else self.limit) // NARROWING
        self.limit = smaller if smaller > 2 * SMALLEST_UNIT else 0

    def next_size(self, under_way: int) -> int:
        """Units shrink towards the end, to a fair share of what is left, so that the workers finish together."""
        size = min(self.size, max((self.total - self.done) // under_way, self.size // 4))
        return size if self.limit is None else min(size, self.limit)
