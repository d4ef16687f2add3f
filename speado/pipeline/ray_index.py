"""Building the reference index on Ray Data: each task reads some files and adds them to Redis."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from speado.errors import SpeadoError
from speado.formats.document import ReadOptions
from speado.formats.inputs import is_readable
from speado.formats.limits import MAX_BYTES
from speado.formats.reading import read_document
from speado.pipeline.cluster import connect
from speado.pipeline.locations import Location, naming
from speado.references.chapters import chapters_of, without_mirrors
from speado.references.index import ReferenceIndex, open_for_adding
from speado.references.urls import redact
from speado.text.chunking import Chunking

WRITERS = 4  # Redis works on one thread, which this many keep busy
MOST_TASKS = 64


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
        tell(failure)
    for done, file in enumerate(_add_on_ray(files, index, options, address) if files else (), 1):
        if file.is_fatal:
            raise SpeadoError(file.failure)
        if file.notes:
            tell(file.notes)
        tell(f"[{done}/{len(files)}] " + (file.failure or f"{file.name}: {file.new_chunks:,} new chunks"))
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
                elif names := list(filter(is_readable, given.walk())):
                    files += without_mirrors([(given / name).url for name in names], _is_file)
                else:
                    raise SpeadoError(f"{given}: it holds no text, XML or table files")
        except SpeadoError as error:
            failures.append(str(error))
    return list(dict.fromkeys(files))


def _is_file(url: str) -> bool:
    return Location.of(url).is_file()


def _add_on_ray(
    files: list[str], index: ReferenceIndex, options: ReadOptions, address: str | None
) -> Iterator[FileReport]:
    import ray.data

    # A closure, since Ray names an operator after its function and may print its arguments.
    # Files go by number and reports as JSON, since Arrow cannot hold a name that is not Unicode.
    def index_files(batch: dict[str, Any]) -> dict[str, Any]:
        reports = []
        for number in batch["id"]:
            reports.append(_add(files[number], index, options))
            if reports[-1].is_fatal:
                break
        return {"report": [json.dumps(asdict(report)) for report in reports]}

    with connect(address):
        numbers = ray.data.range(len(files), override_num_blocks=min(len(files), MOST_TASKS))
        writers = ray.data.TaskPoolStrategy(min(len(files), WRITERS))
        for row in numbers.map_batches(index_files, batch_size=None, compute=writers).iter_rows():
            yield FileReport(**json.loads(row["report"]))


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
