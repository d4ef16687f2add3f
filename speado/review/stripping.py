"""A job's mirrored files, without the marks that the job and its editors added."""

from collections.abc import Iterator
from pathlib import Path

from speado.errors import SpeadoError, UsageError
from speado.pipeline.corrections.correcting import groups_of_rows, mirrored_original
from speado.pipeline.locations import Location, naming
from speado.pipeline.output.folder import OutputFolder
from speado.storage import atomic
from speado.text.passages import Marks


def stripped(folder: OutputFolder, names: set[str]) -> Iterator[tuple[str, bytes]]:
    """Each of these mirrored files with just the marks that its source had."""
    without_text = set(names)
    for group in groups_of_rows(folder, names):
        for name, rows in group.items():
            without_text.remove(name)
            yield name, mirrored_original(folder, name, rows).render(Marks())
    for name in without_text:
        yield name, folder.mirrors.file(name).read()


def write_stripped(folder: OutputFolder, names: set[str], output: Path) -> None:
    """Makes the whole of `output`, or nothing. As it must be new or empty, it can hold no input."""
    with naming(output):
        if output.is_file() or any(output.glob("*")) or Location.of(output).lies_in(folder.root):
            raise UsageError(f"{output} is in use: choose a new or empty folder, outside {folder.root}")
        with atomic(output.resolve()) as draft:
            for name, content in stripped(folder, names):
                if not Location.of(draft / name).lies_in(Location.of(draft)):
                    raise SpeadoError(f"{folder.state} is damaged: {name!r} is no name for a mirrored file")
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)
