"""A file as passages, and the way back from their marks to the file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from speado.errors import UsageError
from speado.text.arrays import Codes, Indices, Spans, decode
from speado.text.passages import Marks, Passages, opens, splice

if TYPE_CHECKING:
    import pyarrow as pa

Format = Literal["plain", "kanripo", "tei", "jsonl", "csv", "tsv", "parquet"]
Lines = Literal["passages", "wrapped"]


@dataclass(frozen=True)
class ReadOptions:
    """What the user knows of the inputs. None leaves it to be recognised."""

    encoding: str | None = None
    lines: Lines | None = None
    column: str | None = None

    def __post_init__(self) -> None:
        if self.lines not in (None, "passages", "wrapped"):
            raise UsageError(f"--lines is passages or wrapped, not {self.lines!r}")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise UsageError(f"{self.encoding!r} is no encoding: try utf-8, utf-16, gb18030 or big5") from None


@dataclass(frozen=True)
class Document:
    format: Format
    passages: Passages
    offsets: Indices  # of each passage: a code point in the decoded source, or a row of a table
    pages: Sequence[str | None]  # on which each passage begins
    render: Callable[[Marks], bytes]  # the file in its own format, with these marks
    columns: "pa.Table | None" = None  # a table's other columns, a row for each passage
    notes: Sequence[str] = ()  # things to tell the user

    @property
    def is_table(self) -> bool:
        return self.format in ("jsonl", "csv", "tsv", "parquet")


@dataclass(frozen=True)
class Source:
    """A decoded file, and where in it each code point of its passages stands."""

    codes: Codes
    spans: Spans  # longer than one for an entity or an escape
    reach: Spans | None = None  # the spans, with any markup that a mark should stay outside of

    def render(self, marks: Marks) -> bytes:
        reach = self.reach or self.spans
        offsets = np.where(opens(marks.codes), reach.start[marks.anchors], reach.end[marks.anchors])
        removed = self.spans.only(marks.removed).indices()
        return decode(splice(self.codes, offsets, marks.codes, np.sort(removed))).encode()

    def document(self, format: Format, passages: Passages, page_breaks: dict[int, str] | None = None) -> Document:
        """None of the passages is empty. `page_breaks` names the page that begins at each of some offsets."""
        offsets = self.spans.start[passages.bounds[:-1]]
        page_breaks = page_breaks or {}
        names = np.array([None, *page_breaks.values()], object)
        pages = names[np.searchsorted(list(page_breaks), offsets, "right")].tolist()
        return Document(format, passages, offsets, pages, self.render)
