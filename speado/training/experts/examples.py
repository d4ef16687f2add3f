"""The experts' examples: the paper's chunks, each with the reference that an index has for it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from speado.references.chapters import Chapter, Paragraphs, in_parts
from speado.references.matches import Matches
from speado.text.arrays import Spans, bounds_of, decode, owners_at
from speado.text.chunking import Chunking
from speado.text.marks import NO_LABEL, spell

if TYPE_CHECKING:
    from speado.references.index import ReferenceIndex

PART = 500_000  # code points at a time
HELD_OUT_EVERY, MOST_HELD_OUT = 50, 300  # lines

SCHEMA = pa.schema(
    {
        "text": pa.large_string(),  # punctuated
        "has_quotes": pa.bool_(),
        "has_titles": pa.bool_(),
        "starts_paragraph": pa.bool_(),
        "ends_paragraph": pa.bool_(),
        "reference": pa.large_string(),  # in its own wording, a line for each stretch; empty if there is none
        "reference_labels": pa.large_list(pa.int16()),  # for each character; empty likewise
    }
)


def hold_out(chapters: Sequence[Chapter]) -> tuple[list[Chapter], list[Chapter]]:
    """Chapters to train on and to validate on. Whole paragraphs are set aside, since their chunks overlap."""
    lines = [chapter.text.split("\n") for chapter in chapters]
    every = max(HELD_OUT_EVERY, sum(map(len, lines)) // MOST_HELD_OUT)
    training, held_out, passed = [], [], 0
    for chapter, own in zip(chapters, lines, strict=True):
        chosen = slice((-passed - 1) % every, None, every)
        passed += len(own)
        if own[chosen]:
            held_out.append(chapter._replace(text="\n".join(own[chosen])))
        del own[chosen]
        training.append(chapter._replace(text="\n".join(own)))
    return training, held_out


def examples_of(chapters: Iterable[Chapter], chunking: Chunking, index: "ReferenceIndex | None" = None) -> pa.Table:
    """A row for each chunk of the punctuated paragraphs. No chunk gets its own paragraph as a reference."""
    parts = (_examples(Paragraphs.of(part), chunking, index) for part in in_parts(chapters, PART))
    return pa.concat_tables([SCHEMA.empty_table(), *parts])


def _examples(paragraphs: Paragraphs, chunking: Chunking, index: "ReferenceIndex | None") -> pa.Table:
    text = paragraphs.text
    chunks = chunking.chunks(text)
    paragraph = owners_at(text.bounds, chunks.start)
    kept = paragraphs.is_punctuated()[paragraph]
    chunks, paragraph = chunks.only(kept), paragraph[kept]

    codes, places, _ = spell(text.codes, text.labels)
    spelt = decode(codes)
    chapters = [paragraphs.chapters[number] for number in paragraphs.chapter[paragraph].tolist()]
    if index is None:
        references = [[""] * len(chapters), [[]] * len(chapters)]
    else:
        references = _references(index.look_up(text, exclude=paragraphs.origins()), chunks)
    columns = [
        [spelt[start:end] for start, end in places[np.stack(chunks, 1)].tolist()],
        [chapter.has_quotes for chapter in chapters],
        [chapter.has_titles for chapter in chapters],
        chunks.start == text.bounds[paragraph],
        chunks.end == text.bounds[paragraph + 1],
        *references,
    ]
    return pa.table(columns, schema=SCHEMA)


def _references(matches: Matches, chunks: Spans) -> list:
    covered = bounds_of(matches.labels != NO_LABEL)
    found = Spans(chunks.start, np.where(covered[chunks.end] > covered[chunks.start], chunks.end, chunks.start))
    first = np.searchsorted(matches.spans.end, found.start, "right")
    last = np.where(found.lengths > 0, np.searchsorted(matches.spans.start, found.end), first)
    return [
        ["\n".join(matches.texts[start:end]) for start, end in zip(first.tolist(), last.tolist(), strict=True)],
        pa.LargeListArray.from_arrays(bounds_of(found.lengths), matches.labels[found.indices()]),
    ]
