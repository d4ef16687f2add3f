"""Inputs that the output folder has seen before, and that have since changed, moved or got other options."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speado.errors import SpeadoError
from speado.pipeline.corrections.correcting import groups_of_rows, mirrored_original
from speado.pipeline.locations import Location
from speado.pipeline.output.fingerprints import refuse_change
from speado.pipeline.output.folder import OutputFolder
from speado.pipeline.output.sources import Source, Survey
from speado.text.arrays import Codes, encode

# A revision keeps at least this share of the runs of so many characters that the old text had.
KEPT_SHARE, RUN = 0.5, 6


def reconcile(folder: OutputFolder, found: Survey) -> list[str]:
    """Amends what was `found`, so that taking it into the folder loses nothing and repeats nothing.

    Returns what the user must be told.
    """
    names = _earlier_names(folder, found.sources)
    found.sources = [replace(source, name=names.get(source.origin, source.name)) for source in found.sources]
    _refuse_other_reading(folder, found.sources)
    _spare_edited_mirrors(folder, found)
    begun = folder.tallies()
    revised = [new for new in found.sources if new.name in begun and folder.sources[new.name].digest != new.digest]
    return [_supersede(folder, new) for new in revised if new.origin in names]


def _supersede(folder: OutputFolder, new: Source) -> str:
    """What looks like a revision may be another edition, and the mirror the last copy of the earlier one."""
    note = f"{new.origin} is taken for a revision of {folder.sources[new.name].origin}, and replaces its rows"
    if folder.mirrors.file(new.name).is_file():
        note += f": its earlier copy is now {folder.mirrors.set_aside(new.name)}"
    return note


def _earlier_names(folder: OutputFolder, sources: list[Source]) -> dict[str, str]:
    """By origin, the names of the files that have moved. Another book with the same file name replaces nothing."""
    moved = dict(_likely_moves(folder, sources))
    for group in groups_of_rows(folder, [name for name in moved if moved[name].digest != folder.sources[name].digest]):
        for name, rows in group.items():
            if not _is_revision(moved[name], encode("".join(rows["text"].to_pylist()))):
                del moved[name]
    return {source.origin: name for name, source in moved.items()}


def _likely_moves(folder: OutputFolder, sources: list[Source]) -> Iterator[tuple[str, Source]]:
    """Pairs each file that is no longer where it was with the new one whose path ends most like its own."""
    given = {source.name for source in sources}
    absent = {name: old for name, old in folder.sources.items() if name not in given}
    newcomers = [source for source in sources if source.name not in folder.sources] if absent else []
    by_ending = {ending: new for new in newcomers for ending in _endings(new)}
    pairs = [(name, end) for name, old in absent.items() for end in _endings(old) if end in by_ending]
    paired: set[str | Source] = set()
    for name, ending in sorted(pairs, key=lambda pair: -len(pair[1])):
        if paired.isdisjoint([name, new := by_ending[ending]]) and not Location.of(absent[name].origin).is_file():
            paired |= {name, new}
            yield name, new


def _endings(source: Source) -> list[tuple[str, ...]]:
    parts = PurePosixPath(source.origin).parts
    return [parts[start:] for start in range(len(parts))]


def _is_revision(source: Source, old: Codes) -> bool:
    def runs(codes: Codes) -> np.ndarray:
        windows = sliding_window_view(np.pad(codes, (0, RUN)), RUN)
        return np.unique(np.einsum("ij,j", windows, np.uint64(1_000_003) ** np.arange(RUN, dtype=np.uint64)))

    try:
        new = source.document().passages.codes
    except SpeadoError:  # the job reports it
        return False
    return np.isin(runs(old), runs(new), assume_unique=True).mean() >= KEPT_SHARE


def _refuse_other_reading(folder: OutputFolder, sources: list[Source]) -> None:
    """A file that failed may be tried again with other options. One that has rows may not."""
    begun = folder.tallies()
    for new in sources:
        if new.name in begun and (old := folder.sources[new.name]).digest == new.digest:
            refuse_change(f"{new.name} in {folder.root}", vars(old.options), vars(new.options))


def _spare_edited_mirrors(folder: OutputFolder, found: Survey) -> None:
    """To redo a changed input would delete its mirror, with anything that someone has typed into it."""
    changed = {new.name: new for new in found.sources if folder.sources.get(new.name, new).digest != new.digest}
    for group in groups_of_rows(folder, [name for name in changed if folder.mirrors.file(name).is_file()]):
        for name, rows in group.items():
            try:
                mirrored_original(folder, name, rows)
            except SpeadoError as error:
                found.failures[changed[name].origin] = str(error)
    found.sources = [source for source in found.sources if source.origin not in found.failures]
