"""Result rows set as one run of text, in which an editor's gaps are found and filled."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from speado.pipeline.corrections.edits import CONTEXT, GAP_MARKS, Edit, digest
from speado.pipeline.results import marked_columns, passages_and_marks
from speado.text import symbols
from speado.text.arrays import Flags, Indices, bounds_of, decode, encode, owners, owners_at
from speado.text.passages import Marks, opens

# No model is this sure of a mark that no expert voted for, so these tell an editor's marks from the rest.
EDITED_CONFIDENCE, EDITED_VOTES = 1.0, 0


class Galley:
    """Each passage is followed by a line break, so every gap has an index: that of the code point after it."""

    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows
        self.passages, self.marks = passages_and_marks(rows)
        self.bounds = self.passages.bounds + np.arange(len(rows) + 1)
        self.codes = np.insert(self.passages.codes, self.passages.bounds[1:], ord("\n"))
        self.text = decode(self.codes)
        self.is_removed = np.zeros(len(self.codes), bool)
        self.is_removed[self._shifted(self.marks.removed)] = True

    def _shifted(self, anchors: Indices) -> Indices:
        return anchors + np.searchsorted(self.passages.bounds, anchors, "right") - 1

    @cached_property
    def is_gap(self) -> Flags:
        """Not inside a character or a run of foreign matter. Around replaced marks there is one gap, the first."""
        classes = symbols.classify(self.codes, self.bounds)
        classes[classes == symbols.ORNAMENT] = symbols.FOREIGN  # an emoji may be several code points
        before, after = classes[:-1], classes[1:]
        continues = (after == symbols.EXTENDER) | ((after == symbols.FOREIGN) & (before != symbols.HAN))
        is_crlf = (self.codes[:-1] == ord("\r")) & (self.codes[1:] == ord("\n"))
        return np.append(True, ~(continues & (before >= symbols.EXTENDER) | is_crlf | self.is_removed[:-1]))

    def gaps(self, indices: Indices) -> Indices:
        """The last gap at or before each index."""
        gaps = np.flatnonzero(self.is_gap)
        return gaps[np.searchsorted(gaps, indices, "right") - 1]

    def position(self, gap: int) -> tuple[int, int]:
        """The number of the gap's passage, and its offset there."""
        row = int(np.searchsorted(self.bounds, gap, "right")) - 1
        return self.rows["passage"][row].as_py(), gap - int(self.bounds[row])

    @cached_property
    def _mark_indices(self) -> Indices:
        return self._shifted(self.marks.anchors) + ~opens(self.marks.codes)

    @cached_property
    def mark_gaps(self) -> Indices:
        return self.gaps(self._mark_indices)

    def splits_a_character(self) -> bool:
        return not (self.is_gap[self._mark_indices] | self.is_removed[self._mark_indices - 1]).all()

    def marks_by_gap(self) -> dict[int, str]:
        marks: dict[int, str] = defaultdict(str)
        for gap, mark in zip(self.mark_gaps.tolist(), decode(self.marks.codes), strict=True):
            marks[gap] += mark
        return marks

    def items(self, column: str) -> tuple[pa.StructArray, Indices]:
        """The items of a column of lists, and the row of each."""
        lengths = pc.list_value_length(self.rows[column]).to_numpy()
        return pc.list_flatten(self.rows[column]).combine_chunks(), owners(bounds_of(lengths))

    @cached_property
    def digests(self) -> list[str]:
        return [digest(text) for text in self.passages.texts()]

    @cached_property
    def rows_by_place(self) -> dict[tuple[str, int], int]:
        places = zip(self.rows["source"].to_pylist(), self.rows["passage"].to_pylist(), strict=True)
        return {place: row for row, place in enumerate(places)}

    @cached_property
    def _rows_by_digest(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, key in enumerate(self.digests):
            rows[key].append(row)
        return rows

    def row_of(self, edit: Edit) -> int | None:
        """The row of the very passage that the edit was made on, if it is still in its place."""
        row = self.rows_by_place.get((edit.source, edit.passage))
        return row if row is not None and self.digests[row] == edit.digest else None

    def locate(self, edit: Edit) -> int | None:
        """The edit's gap in the rows of its source. If the text has changed, there must be just one such place."""
        row = self.row_of(edit)
        if row is None and len(moved := self._rows_by_digest.get(edit.digest, [])) == 1:
            row = moved[0]
        if row is None:
            before, after = edit.before, edit.after
            before, after = "\n" * (len(before) < CONTEXT) + before, after + "\n" * (len(after) < CONTEXT)
            found = self._after_a_break.find(before + after)
            if found < 0 or self._after_a_break.find(before + after, found + 1) >= 0:
                return None
            gap = found + len(before) - 1
        elif 0 <= edit.offset < self.bounds[row + 1] - self.bounds[row]:
            gap = int(self.bounds[row]) + edit.offset
        else:
            return None
        return gap if self._takes(gap, edit) else None

    @cached_property
    def _after_a_break(self) -> str:
        return "\n" + self.text

    def _takes(self, gap: int, edit: Edit) -> bool:
        end = gap + len(edit.replaces)
        if gap < 0 or end >= len(self.codes) or not self.is_gap[gap]:
            return False
        closing, opening = _halves(edit.marks)
        is_adrift = (closing and self._after_a_break[gap] == "\n") or (opening and self.text[end] == "\n")
        return not is_adrift and bool(self.is_removed[gap:end].all() and not self.is_removed[end])

    def place(self, edits: Iterable[Edit]) -> tuple[dict[int, Edit], list[Edit]]:
        """The edit that holds at each gap, and those that have no place."""
        placed, unplaced = {}, []
        for edit in sorted(set(edits), key=lambda edit: (edit.precedence, edit)):
            if (gap := self.locate(edit)) is None:
                unplaced.append(edit)
            else:
                placed[gap] = edit
        return placed, unplaced

    def edited(self, placed: dict[int, Edit]) -> pa.Table:
        """The rows with the marks of these gaps replaced, and no doubt left about them."""
        doubts, rows = self.items("doubts")
        is_open = ~np.isin(self.gaps(self.bounds[rows] + doubts.field("offset").to_numpy()), list(placed))
        bounds = np.searchsorted(rows[is_open], np.arange(len(self.rows) + 1)).astype(np.int32)
        columns = marked_columns(self.passages, self._edited_marks(placed))
        columns["doubts"] = pa.ListArray.from_arrays(bounds, doubts.filter(is_open))
        return with_columns(self.rows, {name: columns[name] for name in ("punctuated", "marks", "doubts")})

    def last_edits(self, placed: dict[int, Edit]) -> pa.Array:
        """For each row, the time of the latest of these edits, if it has any."""
        times = np.full(len(self.rows), -1)
        rows = owners_at(self.bounds, list(placed))
        np.maximum.at(times, rows, np.array([edit.time for edit in placed.values()], np.int64))
        return pa.array(times, mask=times < 0)

    def _edited_marks(self, placed: dict[int, Edit]) -> Marks:
        positions: list[int] = []
        for gap, edit in placed.items():
            closing, opening = _halves(edit.marks)
            positions += [gap - 1] * len(closing) + [gap + len(edit.replaces)] * len(opening)
        at = np.array(positions, np.int64)
        old, is_kept = self.marks, ~np.isin(self.mark_gaps, list(placed))
        anchors = np.append(old.anchors[is_kept], at + 1 - np.searchsorted(self.bounds, at, "right"))
        codes = np.append(old.codes[is_kept], encode("".join(edit.marks for edit in placed.values())))
        confidence = np.append(old.confidence[is_kept], np.full(len(at), EDITED_CONFIDENCE, np.float32))
        votes = np.append(old.votes[is_kept], np.full(len(at), EDITED_VOTES, np.uint8))
        order = np.lexsort((~opens(codes), anchors))
        return Marks(anchors[order], codes[order], confidence[order], votes[order], old.removed)


def _halves(marks: str) -> tuple[str, str]:
    match = GAP_MARKS.fullmatch(marks)
    assert match
    return match["closing"], match["opening"]


def with_columns(rows: pa.Table, columns: dict[str, pa.Array]) -> pa.Table:
    for name, column in columns.items():
        field = rows.schema.field(name)
        rows = rows.set_column(rows.schema.get_field_index(name), field, column.cast(field.type))
    return rows
