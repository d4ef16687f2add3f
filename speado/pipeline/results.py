"""Results as Arrow rows, one for each passage, and back. Offsets count code points in the row's `text`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from speado.pipeline.stages import Batch
from speado.text.arrays import Codes, Indices, Spans, bounds_of, decode, encode, owners
from speado.text.marks import spell
from speado.text.passages import Kind, Marks, Passages, opens

KINDS = pa.array([kind.name.lower() for kind in Kind])
_OFFSET, _CONFIDENCE = ("offset", pa.int32()), ("confidence", pa.float32())
_SPAN = [("start", pa.int32()), ("end", pa.int32())]
SCHEMA = pa.schema(
    {
        "kind": pa.string(),
        "text": pa.string(),
        "punctuated": pa.string(),
        "marks": pa.list_(pa.struct([_OFFSET, ("mark", pa.string()), _CONFIDENCE, ("votes", pa.uint8())])),
        "removed": pa.list_(pa.int32()),
        "doubts": pa.list_(pa.struct([_OFFSET, _CONFIDENCE])),
        "readings": pa.list_(pa.struct([*_SPAN, ("expert", pa.string()), ("text", pa.string())])),
        "references": pa.list_(pa.struct([*_SPAN, ("book", pa.string()), ("text", pa.string())])),
    }
)


def strings(codes: Codes, bounds: Indices) -> pa.Array:
    """Runs of code points as Arrow strings. A lone surrogate, which Arrow cannot hold, is an error."""
    widths = np.ones(len(codes), np.int8) + (codes >= 0x80) + (codes >= 0x800) + (codes >= 0x10000)
    offsets = bounds_of(widths)[bounds].astype(np.int32)
    return pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(offsets), pa.py_buffer(decode(codes).encode()))


def table_of(batch: Batch) -> pa.Table:
    """The rows of a batch that has been through all the stages."""
    passages, outcome, text = batch.passages, batch.outcome, batch.text
    columns = marked_columns(passages, outcome.marks)
    columns["doubts"] = _lists("doubts", passages, outcome.doubts, [outcome.doubts + 1], [outcome.doubt_confidence])
    columns["readings"] = _readings(batch)
    if (found := batch.references) is not None:
        span = [text.starts[found.spans.start], text.ends[found.spans.end - 1]]
        wording = [pa.array(texts, pa.string()) for texts in (found.books, found.texts)]  # typed, even when empty
        columns["references"] = _lists("references", passages, span[0], span, wording)
    return pa.table(columns | batch.columns)


def marked_columns(passages: Passages, marks: Marks) -> dict[str, pa.Array]:
    """The columns of SCHEMA for these marks, with nothing on how they were chosen."""
    punctuated = passages.with_marks(marks)
    symbols = strings(marks.codes, np.arange(len(marks.codes) + 1))
    no_items = np.zeros(len(passages) + 1, np.int32)
    return {
        "kind": KINDS.take(passages.kinds),
        "text": strings(passages.codes, passages.bounds),
        "punctuated": strings(punctuated.codes, punctuated.bounds),
        "marks": _lists("marks", passages, marks.anchors, [marks.offsets], [symbols, marks.confidence, marks.votes]),
        "removed": _lists("removed", passages, marks.removed, [marks.removed], []),
    } | {
        name: pa.ListArray.from_arrays(no_items, pa.array([], SCHEMA.field(name).type.value_type))
        for name in ("doubts", "readings", "references")
    }


def passages_and_marks(rows: pa.Table) -> tuple[Passages, Marks]:
    """The inverse of `marked_columns`."""
    passages = Passages.of(rows["text"].to_pylist(), pc.index_in(rows["kind"], KINDS).to_numpy())

    def items(name: str) -> tuple[pa.Array, Indices]:
        lengths = pc.list_value_length(rows[name]).to_numpy()
        return pc.list_flatten(rows[name]).combine_chunks(), np.repeat(passages.bounds[:-1], lengths)

    (marks, mark_starts), (removed, removed_starts) = items("marks"), items("removed")
    codes = encode("".join(marks.field("mark").to_pylist()))
    anchors = mark_starts + marks.field("offset").to_numpy() - ~opens(codes)
    confidence, votes = (marks.field(name).to_numpy() for name in ("confidence", "votes"))
    return passages, Marks(anchors, codes, confidence, votes, removed_starts + removed.to_numpy())


def _lists(name: str, passages: Passages, anchors: Indices, offsets: list[Indices], others: list) -> pa.Array:
    """Groups items by the passage of their anchors. `offsets` are the fields that become relative to it."""
    bounds = np.searchsorted(anchors, passages.bounds)
    starts = passages.bounds[owners(bounds)]
    fields = [pa.array((values - starts).astype(np.int32)) for values in offsets] + others
    item = SCHEMA.field(name).type.value_type
    items = pa.StructArray.from_arrays(fields, fields=list(item)) if pa.types.is_struct(item) else fields[0]
    return pa.ListArray.from_arrays(bounds.astype(np.int32), items)


def _readings(batch: Batch) -> pa.Array:
    """Each disputed sentence, as each expert that was asked about it reads it."""
    verdict, text = batch.outcome.verdict, batch.text
    disputed = verdict.disputed()
    asked_so_far = [bounds_of(flags) for flags in verdict.was_asked]
    sentence, expert = np.nonzero(np.transpose([sums[disputed.end] > sums[disputed.start] for sums in asked_so_far]))
    spans = Spans(disputed.start[sentence], disputed.end[sentence])
    where = spans.indices()
    labels = verdict.readings[np.repeat(expert, spans.lengths), where] | text.labels[where]
    spelt, bounds, _ = spell(text.codes[where], labels)
    fields = [pa.array(list(batch.proposals)).take(expert), strings(spelt, bounds[bounds_of(spans.lengths)])]
    starts = text.starts[spans.start]
    return _lists("readings", batch.passages, starts, [starts, text.ends[spans.end - 1]], fields)
