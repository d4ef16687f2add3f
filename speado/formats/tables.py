"""What the formats with a passage a row have in common."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from speado.errors import SpeadoError
from speado.formats.document import Document, Format
from speado.text.passages import Marks, Passages

DEFAULT_COLUMN = "text"


def find_column(names: Sequence[str], column: str | None) -> int | None:
    """The column of that name, or else the one that differs from it only by case or spaces."""
    column = column or DEFAULT_COLUMN
    found = [number for number, name in enumerate(names) if name == column]
    found = found or [number for number, name in enumerate(names) if name.strip().casefold() == column.casefold()]
    if len(found) > 1:
        raise SpeadoError(f"it has {len(found)} columns called {column!r}: rename all but one")
    return found[0] if found else None


def no_such_column(names: Sequence[str], column: str | None) -> SpeadoError:
    listed = ", ".join(repr(name[:20]) for name in names[:12]) + (", …" if len(names) > 12 else "")
    return SpeadoError(f"it has no column {column or DEFAULT_COLUMN!r}: name the text with --column, among {listed}")


def table_document(
    format: Format,
    passages: Passages,
    render: Callable[[Marks], bytes],
    columns: pa.Table | None,
    notes: Sequence[str] = (),
) -> Document:
    columns = columns if columns is not None and columns.num_columns else None
    return Document(format, passages, np.arange(len(passages)), [None] * len(passages), render, columns, notes)
