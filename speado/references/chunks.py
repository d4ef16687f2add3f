"""Chunks as a store holds them: an id, and a record of bytes."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speado.references.chapters import Hashes, Paragraphs
from speado.references.sketches import sketch
from speado.text.arrays import Codes, Flags, Indices, Labels, bounds_of, owners_at
from speado.text.chunking import Chunking
from speado.text.folding import fold

# A record is a header, the book's name, and a cell a character. The header holds the identity of the chunk's
# paragraph, when that was edited, has_quotes, has_titles, and the length of the name.
_HEADER = struct.Struct("<qq??I")
_CELL = np.dtype([("code", "<u4"), ("label", "<i2")])
_MOST_CHUNKS_OF_A_PARAGRAPH = 1 << 24


class Entries(NamedTuple):
    """Chunks, ready to be stored."""

    ids: Hashes  # its paragraph's origin plus its number there, so the same text always gets the same id
    records: list[bytes]
    lengths: Indices  # in characters
    keys: Hashes  # the buckets of each, end to end
    key_bounds: Indices

    @classmethod
    def of(cls, paragraphs: Paragraphs, chunking: Chunking) -> "Entries":
        text = paragraphs.text
        spans = chunking.chunks(text)
        paragraph = owners_at(text.bounds, spans.start)
        kept = paragraphs.is_punctuated()[paragraph]
        spans, paragraph = spans.only(kept), paragraph[kept]
        numbers = np.arange(len(paragraph)) - np.searchsorted(paragraph, paragraph)

        cells = np.empty(len(text), _CELL)
        cells["code"], cells["label"] = text.codes, text.labels
        rows = [paragraphs.chapters[chapter] for chapter in paragraphs.chapter.tolist()]
        headers = [
            _HEADER.pack(identity, row.edited, row.has_quotes, row.has_titles, len(book := row.book.encode())) + book
            for identity, row in zip(paragraphs.identities().view(np.int64).tolist(), rows, strict=True)
        ]
        places = zip(paragraph.tolist(), spans.start.tolist(), spans.end.tolist(), strict=True)
        records = [headers[number] + cells[start:end].tobytes() for number, start, end in places]

        bounds = bounds_of(spans.lengths)
        keys, positions = sketch(fold(text.codes)[spans.indices()], bounds)
        ids = paragraphs.origins()[paragraph] + numbers.astype(np.uint64)
        return cls(ids, records, spans.lengths, keys, np.searchsorted(positions, bounds))


def comes_from(ids: Hashes, origins: Hashes) -> Flags:
    return ids - origins < _MOST_CHUNKS_OF_A_PARAGRAPH


@dataclass(frozen=True)
class Chunks:
    """Stored chunks, laid end to end."""

    codes: Codes
    labels: Labels
    bounds: Indices
    books: list[bytes]
    identities: Indices
    edited: Indices
    has_quotes: Flags
    has_titles: Flags

    @classmethod
    def read(cls, records: list[bytes]) -> "Chunks":
        headers = np.array([_HEADER.unpack_from(record) for record in records], np.int64).reshape(-1, 5)
        identities, edited, has_quotes, has_titles, name_lengths = headers.T
        name_ends = (_HEADER.size + name_lengths).tolist()
        books = [record[_HEADER.size : end] for record, end in zip(records, name_ends, strict=True)]
        bodies = [record[end:] for record, end in zip(records, name_ends, strict=True)]
        cells = np.frombuffer(b"".join(bodies), _CELL)
        bounds = bounds_of(list(map(len, bodies))) // _CELL.itemsize
        codes, labels = cells["code"].copy(), cells["label"].copy()
        return cls(codes, labels, bounds, books, identities, edited, has_quotes > 0, has_titles > 0)

    def are_latest(self, chunk: Indices, query: Indices) -> Flags:
        """For each `chunk` that a `query` found, whether that query found no later correction of its paragraph."""
        if not self.edited.any():
            return np.ones(len(chunk), bool)
        paragraph = np.unique(self.identities, return_inverse=True)[1]
        groups, group = np.unique(query * len(paragraph) + paragraph[chunk], return_inverse=True)
        latest = np.zeros(len(groups), np.int64)
        np.maximum.at(latest, group, self.edited[chunk])
        return self.edited[chunk] == latest[group]
