"""Adding files to the reference index in Redis: in this process if they are small, else on Ray Data."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

from speado.errors import SpeadoError
from speado.formats.document import ReadOptions
from speado.formats.inputs import is_readable
from speado.formats.limits import MAX_BYTES
from speado.formats.reading import read_document
from speado.pipeline.cluster import named_cluster
from speado.pipeline.locations import Location, naming
from speado.references.chapters import chapters_of, without_mirrors
from speado.references.index import ReferenceIndex, open_for_adding
from speado.references.urls import redact
from speado.text.chunking import Chunking

# Redis does most of the work, on one thread, so it takes this much for Ray to earn back its start.
SMALL_JOB_BYTES = 50_000_000


@dataclass
class FileReport:
    name: str
    new_chunks: int = 0
    notes: str = ""
    failure: str = ""
    is_fatal: bool = False  # Redis failed, not the file


@dataclass
class IndexReport:
    files: int = 0
    new_chunks: int = 0
    chunks: int = 0
    fingerprint: str = ""
    failures: list[str] = field(default_factory=list)


def build_index(
    inputs: Iterable[str],
    url: str,
    chunking: Chunking,
    options: ReadOptions,
    address: str | None = None,
    tell: Callable[[str], None] = lambda line: None,
) -> IndexReport:
    """Adds files and folders to the index. A file that fails does not stop the others; a lost Redis does."""
    index = open_for_adding(url, chunking)
    report, chunks_before = IndexReport(), index.store.totals().chunks
    files = _list(inputs, report.failures)
    for failure in report.failures:
        tell(f"speado: {failure}")
    for done, file in enumerate(_add_all(files, partial(_add, index=index, options=options), address), 1):
        if file.is_fatal:
            raise SpeadoError(file.failure)
        if file.notes:
            tell(file.notes)
        tell(f"[{done}/{len(files)}] " + (file.failure or f"{file.name}: {file.new_chunks:,} added"))
        report.files += not file.failure
        report.new_chunks += file.new_chunks
        report.failures += filter(None, [file.failure])
    report.chunks, report.fingerprint = index.store.totals().chunks, index.fingerprint()
    if report.chunks < chunks_before + report.new_chunks:  # it restarted from an older snapshot
        raise SpeadoError(f"Redis at {redact(url)} has lost some of what was added: run this again")
    return report


def _list(inputs: Iterable[str], failures: list[str]) -> list[str]:
    files: list[str] = []
    for given in map(Location.of, inputs):
        try:
            with naming(given):
                if not given.is_folder():
                    given.open().close()
                    files.append(given.url)
                elif urls := [(given / name).url for name in given.walk() if is_readable(name)]:
                    files += without_mirrors(urls, lambda url: Location.of(url).is_file())
                else:
                    raise SpeadoError(f"{given}: it holds no text, XML or table files")
        except SpeadoError as error:
            failures.append(str(error))
    return list(dict.fromkeys(files))


def _add_all(files: list[str], add: Callable[[str], FileReport], address: str | None) -> Iterator[FileReport]:
    sizes = accumulate(file.size() for file in map(Location.of, files) if file.is_file())
    if not files or not (named_cluster(address) or any(size > SMALL_JOB_BYTES for size in sizes)):
        return map(add, files)
    from speado.pipeline.ray_index import add_on_ray

    return add_on_ray(files, add, address)


def _add(name: str, index: ReferenceIndex, options: ReadOptions) -> FileReport:
    try:
        with naming(name):
            document = read_document(name, Location.of(name).read(MAX_BYTES + 1), options)
        chapters = chapters_of(name, document, options)
    except SpeadoError as error:
        return FileReport(name, failure=str(error))
    try:
        added = index.add(chapters)
    except SpeadoError as error:
        return FileReport(name, failure=str(error), is_fatal=True)
    notes = [*document.notes, *([] if added.chunks else [f"{name}: it has no punctuated text, and is left out"])]
    return FileReport(name, added.new_chunks, "\n".join(notes))
