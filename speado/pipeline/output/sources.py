"""The inputs of a job: finding them, naming them for good, and telling whether they have changed."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path, PurePosixPath

import pyarrow as pa

from speado.errors import SpeadoError, UsageError
from speado.formats.document import Document, ReadOptions
from speado.formats.inputs import is_readable
from speado.formats.limits import MAX_BYTES, check_size
from speado.formats.reading import SUFFIXES, read_document, suffix_of
from speado.pipeline.locations import Location, naming

STATE = ".speado"  # in an output folder
LARGE_BYTES = 500_000


@dataclass(frozen=True)
class Source:
    name: str  # in the `source` column, and under files/
    origin: str  # its absolute path or URL
    digest: str
    size: int
    options: ReadOptions

    @property
    def is_table(self) -> bool:
        """Its other columns go into the rows. Any other source is mirrored."""
        return SUFFIXES.get(suffix_of(self.origin)) not in (None, "tei")

    def read(self) -> bytes:
        content = _read(Location.of(self.origin))
        if _digest(content) != self.digest:
            raise SpeadoError(f"{self.origin}: it changed while the job ran: run the job again")
        return content

    @property
    def is_large(self) -> bool:
        return self.size > LARGE_BYTES

    def document(self) -> Document:
        return read_document(self.origin, self.read(), self.options)


def release_memory() -> None:
    """Allocators keep what a large file took. Over a corpus that adds up to several times the largest."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()  # which NumPy shares


@dataclass
class Survey:
    sources: list[Source] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # by origin


def survey(inputs: Iterable[str], output: Location, options: ReadOptions, known: Mapping[str, Source]) -> Survey:
    """Reads every input once. `known` are the sources that the output folder has already."""
    found = Survey()
    wanted = _list(list(map(Location.of, inputs)), output, found.failures)

    def identify(location: Location) -> Source | None:
        try:
            if location.lies_in(output):
                raise SpeadoError(f"{location}: it links into the output folder, where it could be overwritten")
            content = _read(location)
        except SpeadoError as error:
            found.failures[location.url] = str(error)
            return None
        return Source(wanted[location], location.url, _digest(content), len(content), options)

    with ThreadPoolExecutor(4) as threads:
        found.sources = list(_named([source for source in threads.map(identify, wanted) if source], known))
    return found


def _list(inputs: list[Location], output: Location, failures: dict[str, str]) -> dict[Location, str]:
    """Each file once, with the name that it would like."""
    wanted: dict[Location, str] = {}
    for given in inputs:
        if given.lies_in(output):
            raise UsageError(f"{given} lies in the output folder, where it could be overwritten: choose another -o")
        try:
            with naming(given):
                if not given.is_folder():
                    wanted.setdefault(given, PurePosixPath(given.url).name)
                    continue
                names = given.walk()
            # What this job or another has written is no input, unless the user names it.
            outputs = tuple(
                name.partition(f"/{STATE}/")[0] + "/" for name in names if name.endswith(f"/{STATE}/job.json")
            )
            if not (names := [name for name in names if is_readable(name) and not name.startswith(outputs)]):
                raise SpeadoError(f"{given}: it holds no text, XML or table files")
            wanted |= {given / name: name for name in names}
        except SpeadoError as error:
            failures[given.url] = str(error)
    if len(set(wanted.values())) < len(wanted):
        folders = [PurePosixPath(location.url).parts for location in wanted]
        depth = next(depth for depth in count() if len({parts[depth] for parts in folders}) > 1)
        wanted = {location: "/".join(parts[max(depth, 1) :]) for location, parts in zip(wanted, folders, strict=True)}
    return wanted


def _named(sources: list[Source], known: Mapping[str, Source]) -> Iterator[Source]:
    """A file keeps the name that it has in the folder, even if it has moved. No other file takes that name."""
    origins = {source.origin for source in sources}
    by_origin = {source.origin: name for name, source in known.items()}
    gone = {name: source.digest for name, source in known.items() if source.origin not in origins}
    taken = set(known)
    for source in sources:
        if name := by_origin.get(source.origin):
            yield replace(source, name=name)
            continue
        name = next(name for name in _names(source) if name not in taken or gone.get(name) == source.digest)
        taken.add(name)
        gone.pop(name, None)
        yield replace(source, name=name)


def _names(source: Source) -> Iterator[str]:
    """The name that it would like, then that name under more and more of its folders."""

    def printable(name: str) -> str:
        return name.encode(errors="surrogateescape").decode(errors="backslashreplace")

    parts = PurePosixPath(source.origin).parts[1:]
    yield printable(source.name)
    yield from (printable("/".join(parts[-depth:])) for depth in range(source.name.count("/") + 2, len(parts) + 1))
    yield from (printable(f"{number}/{source.name}") for number in count(2))


def _read(location: Location) -> bytes:
    with naming(location):
        if not location.is_file():
            cause = (
                "a job cannot read a pipe or a device" if Path(location.url).exists() else "No such file or directory"
            )
            raise SpeadoError(f"{location}: {cause}")
        content = location.read(MAX_BYTES + 1)
    check_size(len(content), f"{location}: it")
    return content


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
