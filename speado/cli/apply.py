"""`speado apply`: an editor's corrections, into the text."""

from pathlib import Path
from typing import Annotated

import typer

from speado.cli.streams import print_bytes, tell
from speado.errors import UsageError


def apply(
    edits: Annotated[str, typer.Argument(metavar="EDITS", help="The file that a proof sheet exported.")],
    path: Annotated[str, typer.Argument(metavar="DIR|FILE", help="What the proof sheet was made from.")],
    revised: Annotated[
        bool,
        typer.Option("--revised", help="The text in DIR has changed since: place edits by the characters around them."),
    ] = False,
) -> None:
    """Put the edits from a proof sheet into the text.

    A folder that `speado punctuate -o` wrote is corrected in place, and keeps the edits when that runs again.
    A single file is left as it is, and printed with its marks.
    """
    from speado.pipeline.corrections.edits import Export
    from speado.review.applying import apply_edits
    from speado.review.selection import enclosing_job
    from speado.review.single import edited_file

    if Path(edits).is_dir():
        raise UsageError(f"{edits} is a folder: name the file of edits first, and then the folder that they are for")
    export = Export.read(edits)
    if not (job := enclosing_job(path)):
        if Path(path).is_dir() or revised:
            raise UsageError(f"{path} is not the output of a job: name the folder that `speado punctuate -o` wrote")
        print_bytes(edited_file(edits, export, path))
        return
    applied = apply_edits(edits, export.edits, job[0], revised)
    notes = [f"Gaps checked: {applied.placed:,}. Changed now: {applied.changed:,}."]
    if applied.overruling:
        notes.append(f"Earlier edits that these overrule: {applied.overruling:,}.")
    if applied.overruled:
        notes.append(f"Left out, because a later edit of the same gap is there already: {applied.overruled:,}.")
    tell(*notes, *applied.notes)
    raise typer.Exit(1 if applied.placed < len(export.edits) else 0)
