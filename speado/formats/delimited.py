"""CSV and TSV: a passage a row. Marks are spliced into its cell, so every other byte stays.

The csv module cannot say where a cell stood, hence the regular expression.
"""

import re
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from speado.errors import SpeadoError
from speado.formats.document import Document, Format, Source
from speado.formats.limits import HEADER_WITHIN, MAX_COLUMNS, check_table
from speado.formats.lines import BOM, count_in, line_number
from speado.formats.tables import find_column, no_such_column, table_document
from speado.text.arrays import Codes, Flags, Spans, bounds_of, encode
from speado.text.passages import Passages

DELIMITERS = ",\t;|"


def read_delimited(text: str, format: Format, column: str | None) -> Document:
    if not text.strip(BOM + " \r\n"):
        return table_document(format, Passages.of([]), lambda marks: text.encode(), None)
    delimiter, names, number, start = _find_header(text, format, column)
    check_table(text.count(delimiter) // len(names), len(names))
    cells = _Cells.of(text, delimiter, start)
    check_table(len(cells.rows.start), len(names))
    surplus = Spans(np.minimum(cells.rows.start + len(names), cells.rows.end), cells.rows.end).indices()
    surplus = surplus[cells.spans.lengths[surplus] > 0]
    if len(surplus):
        line = line_number(text, cells.spans.start[surplus[0]])
        raise SpeadoError(f"line {line} has more cells than the header: put quotes round a cell with {delimiter!r}")

    def others(other: int) -> pa.Array:
        passages, _, is_present = cells.column(other)
        return pa.array(passages.texts(), pa.string(), mask=~is_present)

    passages, spans, _ = cells.column(number)
    labels = [
        name if name and names.index(name) == n else f"{name or 'column'}_{n + 1}" for n, name in enumerate(names)
    ]
    columns = pa.table({label: others(other) for other, label in enumerate(labels) if other != number})
    return table_document(format, passages, Source(cells.codes, spans).render, columns)


def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    """Its groups are a quoted cell, or else a bare one; then what ends it."""
    quoted = r' *+"(?:[^"]++|"")*+" *+'
    if delimiter == "\t":  # TSV is often written without quoting, so a quote must not reach into another row's cells
        quoted = r'"(?:(?:[^"\t]++|"")*+"|(?:[^"\r\n]++|"")*+")'
    return re.compile(rf"(?:({quoted})|([^{delimiter}\r\n]*+))([{delimiter}]|\r\n?|\n|\Z)")


def _find_header(text: str, format: Format, column: str | None) -> tuple[str, list[str], int, int]:
    """The delimiter, the names of the columns, which of them is the text, and where the next row begins."""
    headers, widest = [], [""]
    for delimiter in DELIMITERS if format == "csv" else "\t,;|":
        names: list[str] = []
        rows = 0
        cells = _cell_pattern(delimiter).finditer(text, int(text.startswith(BOM)))
        for cell in islice(cells, HEADER_WITHIN * MAX_COLUMNS):
            names.append(cell[1].strip()[1:-1].replace('""', '"') if cell[1] else cell[2])
            if cell[3] == delimiter:
                continue
            if (number := find_column(names, column)) is not None:
                headers.append((delimiter, names, number, cell.end()))
                break
            widest = max(widest, names, key=lambda row: sum(map(bool, row)))
            names, rows = [], rows + 1
            if rows == HEADER_WITHIN:
                break
    if not headers:
        raise no_such_column(widest, column)
    return min(headers, key=lambda header: header[3])


@dataclass
class _Cells:
    codes: Codes
    spans: Spans  # inside any quotes
    is_quoted: Flags
    rows: Spans  # of cells

    @classmethod
    def of(cls, text: str, delimiter: str, start: int) -> "_Cells":
        codes = np.append(encode(text), np.uint32(0))
        found = (cell.regs for cell in _cell_pattern(delimiter).finditer(text, start))
        groups: np.ndarray = np.fromiter(
            ((regs[0][0], regs[1][0], regs[3][0]) for regs in found), np.dtype((np.int64, 3))
        )
        starts, is_quoted, ends = groups[:, 0], groups[:, 1] >= 0, groups[:, 2]
        if delimiter != "\t" and len(unclosed := starts[~is_quoted & (codes[starts] == ord('"'))]):
            line = line_number(text, unclosed[0])
            raise SpeadoError(f'line {line} opens a cell with " and does not end it so: write a quote in a cell as ""')

        ends_row = codes[ends] != ord(delimiter)
        is_cell = ~(ends_row & np.append(True, ends_row[:-1]) & (starts == ends))  # a blank line is no row
        starts, is_quoted, ends, ends_row = starts[is_cell], is_quoted[is_cell], ends[is_cell], ends_row[is_cell]
        quotes = np.flatnonzero(codes == ord('"'))
        starts[is_quoted] = quotes[np.searchsorted(quotes, starts[is_quoted])] + 1
        ends[is_quoted] = quotes[np.searchsorted(quotes, ends[is_quoted]) - 1]
        rows = Spans.between(np.flatnonzero(np.append(True, ends_row)))
        return cls(codes[:-1], Spans(starts, ends), is_quoted, rows)

    def column(self, number: int) -> tuple[Passages, Spans, Flags]:
        """Its text in each row, where each code point stands, and which rows reach that far."""
        is_present = self.rows.lengths > number
        chosen = self.rows.start[is_present] + number
        cells = self.spans.only(chosen)
        positions = cells.indices()
        is_doubled = (self.codes[positions] == ord('"')) & np.repeat(self.is_quoted[chosen], cells.lengths)
        is_kept = ~is_doubled | (np.cumsum(is_doubled) % 2 == 1)
        lengths = np.zeros(len(is_present), np.int64)
        lengths[is_present] = count_in(is_kept, Spans.between(bounds_of(cells.lengths)))
        spans = Spans(positions[is_kept], (positions + 1 + is_doubled)[is_kept])
        passages = Passages(self.codes[spans.start], bounds_of(lengths), np.zeros(len(lengths), np.int8))
        return passages, spans, is_present
