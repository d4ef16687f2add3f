"""Takes an editor's export into a job's output folder, or refuses it before anything is written."""

from dataclasses import dataclass, field

from speado.errors import SpeadoError
from speado.pipeline.corrections.correcting import (
    by_their_source,
    groups_of_rows,
    mirrored_original,
    reapply,
    store,
    stored_edits,
)
from speado.pipeline.corrections.edits import Edit
from speado.pipeline.corrections.galley import Galley
from speado.pipeline.output.folder import OutputFolder


@dataclass
class Applied:
    placed: int = 0
    changed: int = 0  # gaps whose marks are now different
    overruling: int = 0  # edits that take the place of a different, earlier edit
    overruled: int = 0  # edits that give way to a different, later edit
    notes: list[str] = field(default_factory=list)


def apply_edits(name: str, edits: list[Edit], folder: OutputFolder, is_revised: bool = False) -> Applied:
    """`name` is that of the export. If the text `is_revised`, edits are placed by the characters around them."""
    applied = Applied()
    with folder.locked():
        new, earlier = by_their_source(edits), stored_edits(folder)
        if unknown := new.keys() - {source for source, tally in folder.tallies().items() if tally.count}:
            raise SpeadoError(f"{name} is for another job: {folder.root} has no passages of {min(unknown)!r}")
        for group in groups_of_rows(folder, new):
            for source, rows in group.items():
                galley = Galley(rows)
                _check(name, galley, new[source] - earlier[source], is_revised)
                _count(applied, galley, new[source], earlier[source])
                if not folder.sources[source].is_table:
                    mirrored_original(folder, source, rows)
        if edits and not applied.placed:
            raise SpeadoError(f"None of the edits in {name} fits the text in {folder.root}")
        if edits:
            store(folder, edits)
        applied.notes = reapply(folder)
    return applied


def _check(name: str, galley: Galley, edits: set[Edit], is_revised: bool) -> None:
    for edit in sorted(edits):
        is_in_place = galley.row_of(edit) is not None
        if not is_in_place and not is_revised:
            raise SpeadoError(
                f"{name} was made on another text of {edit.source}, passage {edit.passage}. "
                "If you have revised that file, add --revised to place the edits by the characters around them"
            )
        if is_in_place and galley.locate(edit) is None:
            raise SpeadoError(f"{name}: these marks cannot stand at offset {edit.offset} of {edit}")


def _count(applied: Applied, galley: Galley, new: set[Edit], earlier: set[Edit]) -> None:
    ours, theirs = galley.place(new)[0], galley.place(earlier)[0]
    present = galley.marks_by_gap()
    applied.placed += len(ours)
    for gap, edit in ours.items():
        rival = theirs.get(gap, edit)
        if rival.precedence > edit.precedence:
            applied.overruled += rival.marks != edit.marks
        else:
            applied.overruling += rival.marks != edit.marks
            applied.changed += present.get(gap, "") != edit.marks
