"""Where an index keeps its buckets and chunks. A store knows nothing of text; this one is in memory."""

from typing import NamedTuple, Protocol

import numpy as np

from speado.references.chapters import Hashes
from speado.references.chunks import Entries
from speado.text.arrays import Indices, Spans, bounds_of, owners, runs_of

# A formula such as 大赦天下改元 is in thousands of chunks. Its bucket keeps those with the lowest ids, a choice
# that does not depend on the order in which they came.
BUCKET_SIZE = 8


class Totals(NamedTuple):
    """Sums over the chunks in a store."""

    chunks: int = 0
    characters: int = 0  # overlaps count twice
    high: int = 0  # the upper and the lower halves of the ids, which make the fingerprint
    low: int = 0


class Store(Protocol):
    def add(self, entries: Entries) -> int:
        """Stores each new chunk together with its buckets, or not at all. Returns how many were new."""

    def buckets(self, keys: Hashes) -> tuple[Hashes, Indices]:
        """The ids in these buckets, end to end, and their bounds."""

    def records(self, ids: Hashes) -> list[bytes]: ...

    def totals(self) -> Totals: ...


class MemoryStore:
    def __init__(self) -> None:
        self._records: dict[int, bytes] = {}
        self._totals = Totals()
        self._keys = self._ids = np.zeros(0, np.uint64)  # sorted pairs
        self._unsorted: list[tuple[Hashes, Hashes]] = []

    def add(self, entries: Entries) -> int:
        is_new = np.zeros(len(entries.ids), bool)
        for number, (chunk_id, record) in enumerate(zip(entries.ids.tolist(), entries.records, strict=True)):
            is_new[number] = chunk_id not in self._records
            self._records[chunk_id] = record
        chunk = owners(entries.key_bounds)
        self._unsorted.append((entries.keys[is_new[chunk]], entries.ids[chunk[is_new[chunk]]]))
        ids = entries.ids[is_new]
        gains = len(ids), entries.lengths[is_new].sum(), (ids >> 32).sum(), (ids & 0xFFFFFFFF).sum()
        self._totals = Totals(*(total + int(gain) for total, gain in zip(self._totals, gains, strict=True)))
        return len(ids)

    def buckets(self, keys: Hashes) -> tuple[Hashes, Indices]:
        if self._unsorted:
            self._sort()
        start = np.searchsorted(self._keys, keys)
        spans = Spans(start, np.minimum(np.searchsorted(self._keys, keys, "right"), start + BUCKET_SIZE))
        return self._ids[spans.indices()], bounds_of(spans.lengths)

    def records(self, ids: Hashes) -> list[bytes]:
        return [self._records[chunk_id] for chunk_id in ids.tolist()]

    def totals(self) -> Totals:
        return self._totals

    def _sort(self) -> None:
        keys, ids = map(np.concatenate, zip((self._keys, self._ids), *self._unsorted, strict=True))
        order = np.argsort(keys)
        keys, ids = keys[order], ids[order]
        # Most buckets hold one id, and sorting by two columns is slow, so only the others are sorted by id.
        sizes = np.diff(runs_of(keys))
        shared = np.flatnonzero(np.repeat(sizes > 1, sizes))
        ids[shared] = ids[shared][np.lexsort((ids[shared], keys[shared]))]
        is_first = np.ones(len(keys), bool)
        is_first[1:] = (keys[1:] != keys[:-1]) | (ids[1:] != ids[:-1])
        self._keys, self._ids, self._unsorted = keys[is_first], ids[is_first], []
