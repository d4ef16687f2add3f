"""Keeps a job's output in step with its editors' work.

The exports under edits/ are the record of that work. Rows and mirrored files are derived from them, so the same
step finishes an `apply` that was cut short and restores the edits to a source that a job has punctuated again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from speado.errors import SpeadoError
from speado.formats.document import Document
from speado.formats.reading import read_document
from speado.pipeline.corrections.edits import Edit, Export, digest
from speado.pipeline.corrections.galley import Galley, with_columns
from speado.pipeline.output.folder import OutputFolder
from speado.pipeline.output.parts import by_source
from speado.pipeline.results import passages_and_marks
from speado.pipeline.settings import Settings
from speado.text.arrays import batches, bounds_of

EDITS = "edits"
UNPLACED = f"{EDITS}/unplaced.log"
# Small sources share parts, so they are read together, up to about this many characters.
GROUP_CHARACTERS = 4_000_000


def by_their_source(edits: Iterable[Edit]) -> dict[str, set[Edit]]:
    grouped = defaultdict(set)
    for edit in edits:
        grouped[edit.source].add(edit)
    return grouped


def stored_edits(folder: OutputFolder) -> dict[str, set[Edit]]:
    files = [folder.root / EDITS / name for name in (folder.root / EDITS).names() if name.endswith(".json")]
    return by_their_source(edit for file in files for edit in Export.read(file).edits)


def store(folder: OutputFolder, edits: list[Edit]) -> None:
    content = Export(edits, None).json()
    folder.write(f"{EDITS}/{digest(content)}.json", content.encode())


def groups_of_rows(folder: OutputFolder, sources: Iterable[str]) -> Iterator[dict[str, pa.Table]]:
    """The rows of each of these sources that has any, a few sources at a time."""
    tallies = folder.tallies()
    names = sorted(tallies.keys() & set(sources))
    for group in batches(bounds_of([tallies[name].characters for name in names]), GROUP_CHARACTERS):
        rows = folder.rows(*names[group])
        yield {name: rows[run] for name, run in by_source(rows).items()}


def mirrored_original(folder: OutputFolder, name: str, rows: pa.Table) -> Document:
    """The input behind a mirrored file. If someone has changed that file, to go on would lose their change."""
    source, mirror = folder.sources[name], folder.mirrors.file(name)
    document = read_document(source.origin, folder.mirrors.original(source), source.options)
    passages, marks = passages_and_marks(rows)
    is_same_text = np.array_equal(passages.codes, document.passages.codes)
    if mirror.is_file() and not (is_same_text and mirror.read() == document.render(marks)):
        raise SpeadoError(
            f"{mirror} was changed after the job wrote it: move it out of {folder.root}, and run the job again"
        )
    return document


def reapply(folder: OutputFolder) -> list[str]:
    """Puts the stored edits into the rows that lack them, in a locked folder. Returns what the user must be told."""
    edits, tallies = stored_edits(folder), folder.tallies()
    notes, unplaced = [], {name: sorted(edits[name]) for name in edits}
    for group in groups_of_rows(folder, edits):
        stale = []
        for name, rows in group.items():
            galley = Galley(rows)
            placed, unplaced[name] = galley.place(edits[name])
            edited = with_columns(galley.edited(placed), {"edited": galley.last_edits(placed)})
            is_mirrored = folder.sources[name].is_table or folder.mirrors.file(name).is_file()
            if edited.equals(rows) and (is_mirrored or not tallies[name].is_complete):
                continue
            try:
                if not folder.sources[name].is_table:
                    mirrored_original(folder, name, rows)
            except SpeadoError as error:
                notes.append(f"{error}, to restore its edits")
            else:
                stale.append(_with_fresh_words(edited, rows))
        if stale:
            folder.replace(pa.concat_tables(stale))

    lost = [edit for name in sorted(unplaced) for edit in unplaced[name]]
    if lost:
        folder.write(UNPLACED, "".join(f"{edit}\n" for edit in lost).encode())
        notes.append(f"The text has changed around {len(lost):,} of the edits, listed in {folder.root / UNPLACED}")
    else:
        (folder.root / UNPLACED).delete()
    return notes


def _with_fresh_words(edited: pa.Table, rows: pa.Table) -> pa.Table:
    """Words are found in the punctuated text, so a row whose marks have changed is tagged again."""
    if "words" not in rows.column_names:
        return edited
    from speado.pipeline.words_stage import word_columns

    has_changed = pc.not_equal(edited["punctuated"], rows["punctuated"])
    if not len(changed := edited.filter(has_changed)):
        return edited
    changed = with_columns(changed, word_columns(*passages_and_marks(changed), Settings(words=True)))
    return pa.concat_tables([edited.filter(pc.invert(has_changed)), changed])
