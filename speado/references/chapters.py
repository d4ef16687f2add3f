"""Punctuated text, to index or to train on: files in any format, corpus tables and a job's output folder."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, groupby, pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speado.errors import SpeadoError
from speado.formats.compression import COMPRESSIONS
from speado.formats.document import Document, ReadOptions
from speado.formats.inputs import list_inputs, read_file
from speado.text.arrays import Flags, Indices, owners_at
from speado.text.characters import Characters
from speado.text.passages import Kind, Passages

Hashes = NDArray[np.uint64]

LONGEST_CLAUSE = 40  # a paragraph with fewer stops than one in so many characters awaits its marks
CHAPTER_SIZE = 20_000  # a long file is cut into chapters of about so many code points
_QUOTE, _TITLE = re.compile('[“「『"]'), re.compile("[《〈]")


class Chapter(NamedTuple):
    """A row of the corpus. Where a flag is false the edition leaves those marks out: their absence is no evidence."""

    book: str
    text: str  # a paragraph a line
    has_quotes: bool = True
    has_titles: bool = True
    edited: int = 0  # when an editor last corrected it, in milliseconds


@dataclass(frozen=True)
class Paragraphs:
    """Chapters, parsed."""

    text: Characters  # bare characters, with their marks as `labels`
    chapters: Sequence[Chapter]
    chapter: Indices  # of each paragraph

    @classmethod
    def of(cls, chapters: Sequence[Chapter]) -> "Paragraphs":
        passages = Passages.of(chapter.text for chapter in chapters)
        text = Characters.of(passages)
        return cls(text, chapters, owners_at(passages.bounds, text.starts[text.bounds[:-1]]))

    def is_punctuated(self) -> Flags:
        """Which paragraphs have stops enough to learn from. Headings have none."""
        return self.text.stop_counts() * LONGEST_CLAUSE >= np.diff(self.text.bounds)

    def origins(self) -> Hashes:
        """What identifies each paragraph wherever it is read from: a hash of its book, characters and marks."""
        cells = np.stack([self.text.codes, self.text.labels], 1, dtype="<u4", casting="unsafe")
        editions = [f"{row.book}\0{row.has_quotes:d}{row.has_titles:d}{row.edited}\0" for row in self.chapters]
        return self._hashes(editions, cells)

    def identities(self) -> Hashes:
        """What all the versions of a paragraph have in common: a hash of its book and characters."""
        return self._hashes([f"{row.book}\0" for row in self.chapters], self.text.codes.astype("<u4"))

    def _hashes(self, of_chapters: list[str], cells: np.ndarray) -> Hashes:
        digests = [
            hashlib.blake2b(of_chapters[chapter].encode() + cells[start:end].tobytes(), digest_size=8).digest()
            for chapter, (start, end) in zip(self.chapter.tolist(), pairwise(self.text.bounds.tolist()), strict=True)
        ]
        return np.frombuffer(b"".join(digests), ">u8").astype(np.uint64)


def read_chapters(
    paths: Iterable[str | Path], options: ReadOptions | None = None, tell: Callable[..., None] | None = None
) -> Iterator[Chapter]:
    """The chapters of local files and folders, a file at a time. `tell` gets each file's notes."""
    for path in paths:
        files = [file.as_posix() for file in list_inputs([path])]
        for name in without_mirrors(files, os.path.isfile):
            document = read_file(name, options)
            if tell:
                tell(*document.notes)
            yield from chapters_of(name, document, options)


def without_mirrors(files: list[str], is_file: Callable[[str], bool]) -> list[str]:
    """Leaves out a job's `files/`, which repeat what its `parquet/` holds."""
    jobs = {name.rpartition("/parquet/")[0] for name in files if "/parquet/" in name and name.endswith(".parquet")}
    mirrors = tuple(f"{job}/files/" for job in jobs if is_file(f"{job}/summary.json"))
    return [name for name in files if not name.startswith(mirrors)]


def chapters_of(name: str, document: Document, options: ReadOptions | None = None) -> list[Chapter]:
    """Tables may name each row's `book` and flags. Otherwise the file's name is the book, and its marks tell the rest.

    A table with a `punctuated` column is a job's output: that column is read, with `edited`, and `source` is the book.
    """
    texts = document.passages.texts()

    def column(label: str) -> list:
        has_it = document.columns is not None and label in document.columns.column_names
        return document.columns[label].to_pylist() if has_it else [None] * len(texts)  # type: ignore[index]

    kinds, sources = [Kind(kind).name.lower() for kind in document.passages.kinds], [name] * len(texts)
    times = [0] * len(texts)
    if not (options and options.column) and any(punctuated := column("punctuated")):
        texts, kinds = [str(text or "") for text in punctuated], column("kind")
        sources = [str(source or name) for source in column("source")]
        times = [time if isinstance(time, int) and 0 < time < 2**63 else 0 for time in column("edited")]
    stems = {source: _stem(source) for source in set(sources)}
    books = [str(book or stems[source]) for book, source in zip(column("book"), sources, strict=True)]

    rows = zip(books, column("has_quotes"), column("has_titles"), texts, times, strict=True)
    chapters = []
    for (book, quotes, titles), group in groupby(compress(rows, (k != "heading" for k in kinds)), lambda row: row[:3]):
        timed = [row[3:] for row in group]
        lines = [line for line, _ in timed]
        flags = _flag(name, quotes, _QUOTE, lines), _flag(name, titles, _TITLE, lines)
        for time, run in groupby(timed, lambda row: row[1]):
            parts = in_parts((line for line, _ in run), CHAPTER_SIZE)
            chapters += [Chapter(book, "\n".join(part), *flags, time) for part in parts]
    return chapters


def in_parts(items: Iterable, size: int) -> Iterator[list]:
    """Consecutive lines, or chapters, in lists of about `size` code points."""
    part, filled = [], 0
    for item in items:
        part.append(item)
        filled += len(item.text if isinstance(item, Chapter) else item)
        if filled >= size:
            yield part
            part, filled = [], 0
    if part:
        yield part


def _stem(name: str) -> str:
    path = PurePosixPath(name.encode(errors="replace").decode())  # a file's name need not be Unicode
    return PurePosixPath(path.stem).stem if path.suffix.lower() in COMPRESSIONS else path.stem


def _flag(name: str, stated: object, mark: re.Pattern, lines: list[str]) -> bool:
    if stated is None or stated == "":
        return any(map(mark.search, lines))
    if (word := str(stated).lower()) not in ("true", "false", "1", "0"):
        raise SpeadoError(f"{name}: has_quotes and has_titles are true or false, not {stated!r}")
    return word in ("true", "1")
