"""A proof sheet for one file, with no job behind it. Its export carries the model's marks, so nothing is kept."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from speado.errors import SpeadoError, UsageError
from speado.formats.document import Document, ReadOptions
from speado.formats.inputs import read_file
from speado.pipeline.corrections.edits import Export, digest
from speado.pipeline.corrections.galley import Galley
from speado.pipeline.local import LocalRunner
from speado.pipeline.results import marked_columns, passages_and_marks, table_of
from speado.pipeline.settings import Settings
from speado.review.sheet import MAX_CHARACTERS, Sheet
from speado.text.arrays import decode, encode
from speado.text.marks import CORNER_QUOTES, MARKS
from speado.text.passages import Marks
from speado.text.symbols import classify


def sheet_of_file(path: str, options: ReadOptions, settings: Settings) -> Sheet:
    document = read_file(path, options)
    if not (length := len(document.passages.codes)):
        raise SpeadoError(f"{path} has no text to review")
    if length > MAX_CHARACTERS:
        raise UsageError(
            f"{path}: {length:,} characters, and a page holds {MAX_CHARACTERS:,}: "
            "punctuate it with -o DIR, then review DIR in parts with --passages"
        )
    name = Path(path).name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    rows = pa.concat_tables(map(table_of, LocalRunner(settings).run(document.passages)))
    galley = _galley(rows, name, document)
    file = {
        "options": asdict(options),
        "digest": digest(galley.text),
        "anchors": galley.marks.anchors.tolist(),
        "marks": decode(galley.marks.codes),
        "removed": galley.marks.removed.tolist(),
    }
    corner_quotes = document.passages.corner_quotes or settings.quotes == "corner"
    return Sheet(name, galley, corner_quotes, file=file, notes=document.notes)


def edited_file(name: str, export: Export, path: str) -> bytes:
    """The file in its own format, with the marks as the editor left them. `name` is that of the export."""
    if export.file is None:
        raise UsageError(f"{name} is from the proof sheet of a job: apply it to that job's folder, not to {path}")
    damaged = SpeadoError(f"{name} is damaged: export the edits again")
    try:
        file = export.file
        document = read_file(path, ReadOptions(**file["options"]))
        anchors, removed = (np.array(file[key], np.int64).ravel() for key in ("anchors", "removed"))
        unknown = np.zeros(len(anchors))
        marks = Marks(anchors, encode(file["marks"]), unknown.astype(np.float32), unknown.astype(np.uint8), removed)
        is_same_text = file["digest"] == digest("".join(f"{text}\n" for text in document.passages.texts()))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        raise damaged from None
    if not is_same_text:
        raise SpeadoError(
            f"{path} is not the text that {name} was made on. If it has been revised, "
            "punctuate it with -o DIR and apply the edits to DIR with --revised"
        )
    if not _are_only_marks(marks, document):
        raise damaged
    galley = _galley(pa.table(marked_columns(document.passages, marks)), "", document)
    placed, unplaced = galley.place(edit._replace(source="") for edit in export.edits)
    if unplaced or galley.splits_a_character():
        raise damaged
    return document.render(passages_and_marks(galley.edited(placed))[1])


def _galley(rows: pa.Table, name: str, document: Document) -> Galley:
    rows = rows.append_column("source", pa.repeat(name, len(rows)))
    rows = rows.append_column("passage", pa.array(np.arange(len(rows))))
    return Galley(rows.append_column("page", pa.array(document.pages, pa.string())))


def _are_only_marks(marks: Marks, document: Document) -> bool:
    """Whether they add nothing and take out nothing but marks."""
    codes, bounds = document.passages.codes, document.passages.bounds
    return (
        len(marks.anchors) == len(marks.codes)
        and set(decode(marks.codes)) <= {*MARKS, *CORNER_QUOTES.values()}
        and all((np.diff([0, *places, len(codes) - 1]) >= 0).all() for places in (marks.anchors, marks.removed))
        and bool((classify(codes, bounds)[marks.removed] <= len(MARKS)).all())
    )
