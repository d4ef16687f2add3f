"""The reference index: punctuated chunks, found by MinHash LSH and aligned onto the text that is looked up."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speado.errors import SpeadoError, UsageError
from speado.references import sketches
from speado.references.alignment import align
from speado.references.chapters import Chapter, Hashes, Paragraphs, in_parts, read_chapters
from speado.references.chunks import Chunks, Entries, comes_from
from speado.references.matches import Matches
from speado.references.store import BUCKET_SIZE, MemoryStore, Store
from speado.references.urls import is_redis, redact
from speado.storage import check_format
from speado.text.arrays import Codes, Indices, Spans, batches, owners
from speado.text.characters import Characters
from speado.text.chunking import Chunking
from speado.text.folding import fold

FORMAT_VERSION = 1
BATCH = 200_000  # characters at a time, which bounds the memory of a call


class Added(NamedTuple):
    chunks: int
    new_chunks: int


class ReferenceIndex:
    def __init__(self, store: Store | None = None, chunking: Chunking | None = None) -> None:
        self.store, self.chunking = store or MemoryStore(), chunking or Chunking()

    def add(self, chapters: Iterable[Chapter]) -> Added:
        """Indexes the paragraphs that are punctuated. Adding them again changes nothing."""
        chunks = new_chunks = 0
        for part in in_parts(chapters, BATCH):
            entries = Entries.of(Paragraphs.of(part), self.chunking)
            chunks += len(entries.ids)
            new_chunks += self.store.add(entries)
        return Added(chunks, new_chunks)

    def fingerprint(self) -> str:
        """The same for the same chunks, in either store and whatever their order."""
        content = json.dumps([parameters(self.chunking), self.store.totals()], sort_keys=True)
        return hashlib.blake2b(content.encode(), digest_size=8).hexdigest()

    def look_up(self, text: Characters, exclude: Hashes | None = None) -> Matches:
        """Each paragraph's references, which depend on no other paragraph.

        Training passes an origin for each paragraph (`Paragraphs.origins`), whose chunks it is then not given.
        """
        folded, parts, starts = fold(text.codes), [], []
        for batch in batches(text.bounds, BATCH) or [slice(0, 0)]:
            bounds = text.bounds[batch.start : batch.stop + 1]
            origins = None if exclude is None else exclude[batch]
            parts.append(self._look_up(folded[bounds[0] : bounds[-1]], bounds - bounds[0], origins))
            starts.append(bounds[0])
        spans = [np.add(part.spans, start) for part, start in zip(parts, starts, strict=True)]
        return Matches(
            np.concatenate([part.labels for part in parts]),
            Spans(*np.concatenate(spans, 1)),
            [book for part in parts for book in part.books],
            [wording for part in parts for wording in part.texts],
        )

    def _look_up(self, folded: Codes, bounds: Indices, exclude: Hashes | None) -> Matches:
        keys, positions = sketches.sketch(folded, bounds)
        distinct, bucket = np.unique(keys, return_inverse=True)
        ids, bucket_bounds = self.store.buckets(distinct)
        members = Spans(bucket_bounds[bucket], bucket_bounds[bucket + 1])
        ids, seeds = ids[members.indices()], np.repeat(positions, members.lengths)
        if exclude is not None:
            kept = ~comes_from(ids, exclude[owners(bounds)[seeds]])
            ids, seeds = ids[kept], seeds[kept]
        candidates, chunk = np.unique(ids, return_inverse=True)
        chunks, order = Chunks.read(self.store.records(candidates)), np.argsort(chunk, kind="stable")
        order = order[chunks.are_latest(chunk, np.searchsorted(bounds, seeds, "right"))[order]]
        return align(folded, bounds, seeds[order], chunk[order], chunks)


def parameters(chunking: Chunking) -> dict[str, int | str]:
    """What an index is built with."""
    own = {"format": FORMAT_VERSION, "bucket_size": BUCKET_SIZE}
    return own | sketches.parameters() | {"chunk_size": chunking.size, "chunk_overlap": chunking.overlap}


def open_index(location: str | Path) -> ReferenceIndex:
    """The index in a Redis, or one made in memory from a file or folder of punctuated text."""
    if is_redis(location):
        index = _in_redis(str(location), None)
        if not index or not index.store.totals().chunks:
            raise SpeadoError(f"Redis at {redact(location)} holds no references: add some with `speado index`")
        return index
    if redact(location) != str(location) and not Path(location).exists():
        raise UsageError(f"{redact(location)} is neither a file, a folder nor a redis:// URL")
    index = ReferenceIndex()
    if not index.add(read_chapters([location])).chunks:
        raise SpeadoError(f"{location} has no punctuated text to use as references")
    return index


def open_for_adding(url: str, chunking: Chunking) -> ReferenceIndex:
    """The index in a Redis, started if there is none."""
    index = _in_redis(url, json.dumps(parameters(chunking)).encode())
    if not index or index.chunking != chunking:
        built = index.chunking if index else chunking
        raise SpeadoError(
            f"The index at {redact(url)} was built with --chunk-size {built.size} --chunk-overlap {built.overlap}: "
            "give the same, or use another database number"
        )
    return index


def _in_redis(url: str, initial: bytes | None) -> ReferenceIndex | None:
    from speado.references.redis_store import RedisStore

    store, what = RedisStore(url), f"The index at {redact(url)}"
    if not (stored := store.open(initial)):
        return None
    try:
        found = dict(json.loads(stored))
        check_format(what, found.get("format"), FORMAT_VERSION)
        chunking = Chunking(found["chunk_size"], found["chunk_overlap"])
    except (ValueError, TypeError, KeyError):
        raise SpeadoError(f"{what} is damaged: build it again in an empty database") from None
    wanted = parameters(chunking)
    if others := [
        f"{name} {found.get(name)}, not {value}" for name, value in wanted.items() if found.get(name) != value
    ]:
        raise SpeadoError(f"{what} has other parameters ({'; '.join(others)}): build it again in an empty database")
    return ReferenceIndex(store, chunking)
