"""Which rows of a job go on a proof sheet."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import pyarrow.compute as pc

from speado.errors import SpeadoError, UsageError
from speado.pipeline.corrections.correcting import groups_of_rows, stored_edits
from speado.pipeline.corrections.galley import Galley
from speado.pipeline.locations import Location, is_remote
from speado.pipeline.output.folder import OutputFolder, is_output_folder
from speado.review.sheet import MAX_CHARACTERS, Sheet


def enclosing_job(path: str) -> tuple[OutputFolder, str] | None:
    """The job that wrote this file or folder, and the path within its output: empty for the output folder itself."""
    parts = (path.rstrip("/") if is_remote(path) else Path(path).resolve().as_posix()).split("/")
    if is_output_folder(path):
        return OutputFolder(path), ""
    for depth in range(len(parts) - 1, 2 if is_remote(path) else 1, -1):
        if parts[depth] in ("files", "parquet") and is_output_folder(root := "/".join(parts[:depth])):
            return OutputFolder(root), "/".join(parts[depth:])
    return None


def matching(names: Collection[str], pattern: str) -> set[str]:
    """The source of that name, or else those in a folder of that name, or that fit it as a glob."""
    if pattern in names:
        return {pattern}
    globs = (f"/{pattern}", f"*/{pattern}", f"*/{pattern}.*")
    folder = f"/{pattern.strip('/')}/"
    found = {name for name in names if folder in f"/{name}" or any(fnmatchcase(f"/{name}", glob) for glob in globs)}
    if not found:
        raise UsageError(f"The job has no book {pattern!r}. It has {_some(names)}")
    return found


def sheet_of_job(folder: OutputFolder, within: str, books: Sequence[str] = (), passages: range | None = None) -> Sheet:
    """`within` is a path in the output folder: a part, a mirrored file, a folder of them, or nothing for all."""
    path = folder.root / within if within else folder.root
    part = folder.parts.get(path)
    tallies = part.tallies if part else folder.tallies()
    names = sources_at(folder, within) if not part else set(tallies)
    if books:
        names = set().union(*(matching(names, pattern) for pattern in books))
    done = {name for name, tally in folder.tallies().items() if tally.is_complete and not tally.errors}
    notes = [f"The job has not punctuated all of these: {_some(names - done)}"] if names - done else []
    names &= tallies.keys()
    if passages is None:
        _check_size(path, sum(tallies[name].characters for name in names), names)
    elif len(names) > 1:
        raise UsageError(f"--passages counts within one file: name it with --book. It has {_some(names)}")
    rows = part.rows(list(names)) if part else folder.rows(*names)
    if passages is not None:
        rows = rows.filter((pc.field("passage") >= passages.start) & (pc.field("passage") < passages.stop))
        _check_size(path, pc.sum(pc.utf8_length(rows["text"]), min_count=0).as_py(), names)
    if not len(rows):
        raise SpeadoError(f"{path} has no passages to review{' in that range' if passages is not None else ''}")
    galley = Galley(rows)
    title = min(names) if len(names) == 1 else ", ".join(books) or path.url.rpartition("/")[2]
    settled, latest = _settled(folder, galley, names)
    return Sheet(title, galley, folder.settings.get("quotes") == "corner", settled, latest, notes=notes)


def sources_at(folder: OutputFolder, within: str) -> set[str]:
    """The sources that are mirrored at or under a path in the output folder."""
    if within in ("", "files", "parquet"):
        return set(folder.sources)
    if names := {name for name in folder.sources if f"files/{name}/".startswith(f"{within}/")}:
        return names
    raise SpeadoError(f"{folder.root / within} is not a file that the job has mirrored")


def _settled(folder: OutputFolder, shown: Galley, names: set[str]) -> tuple[list[int], int]:
    """The gaps on the sheet that earlier rounds have decided, and the time of the last edit."""
    edits, gaps = stored_edits(folder), []
    for group in groups_of_rows(folder, names & edits.keys()):
        for name, rows in group.items():
            whole = Galley(rows)
            for gap in whole.place(edits[name])[0]:
                passage, offset = whole.position(gap)
                if (row := shown.rows_by_place.get((name, passage))) is not None:
                    gaps.append(int(shown.bounds[row]) + offset)
    return gaps, max((edit.time for name in names for edit in edits.get(name, ())), default=0)


def _check_size(path: Location, characters: int, names: Collection[str]) -> None:
    if characters > MAX_CHARACTERS:
        advice = f"a book with --book. It has {_some(names)}" if len(names) > 1 else "fewer, as with --passages 0-4999"
        raise UsageError(f"{path}: {characters:,} characters, and a page holds {MAX_CHARACTERS:,}: choose {advice}")


def _some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
