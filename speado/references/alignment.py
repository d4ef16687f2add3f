"""Aligns chunks onto a text, outward from the shingles that they share, and keeps the best for each character.

An alignment scores a point for each equal character but □, less the cost of its edits.
"""

import numpy as np
from numba.extending import register_jitable

from speado.references.chunks import Chunks
from speado.references.matches import Matches
from speado.references.sketches import SHINGLE
from speado.text.arrays import Codes, Flags, Indices, Spans, bounds_of, decode, owners_at, runs_of
from speado.text.characters import UNREADABLE
from speado.text.compiled import compiled
from speado.text.folding import fold
from speado.text.marks import NO_LABEL, ends_sentence, spell

# The score that rules out chance: for any stretch, for all of a paragraph or of a chunk, and for all of both.
LEAST_SCORES = (16, 10, 3)
LONGEST_EDIT = 12  # characters that either text may skip at once
LONGEST_SUBSTITUTION = 3  # differing characters that still lend their labels: glyphs, or a transposition
GREATEST_LOSS = 12  # an alignment that falls so far below its best score ends there
_NOWHERE = -1


def align(folded: Codes, bounds: Indices, seeds: Indices, chunk: Indices, chunks: Chunks) -> Matches:
    """`seeds` are where the text may share a shingle with each `chunk`; they are sorted by chunk, then position."""
    paragraph = owners_at(bounds, seeds)
    hits = np.stack(
        [seeds, bounds[paragraph], bounds[paragraph + 1], chunks.bounds[chunk], chunks.bounds[chunk + 1]], 1
    )
    # Of two editions that fit about as well, the one with quotes and titles says more.
    weights = (7 + 2 * chunks.has_quotes + chunks.has_titles)[chunk]
    hit, partner, is_sure = _align(folded, fold(chunks.codes), ends_sentence(chunks.labels), hits, weights)

    labels = np.full(len(folded), NO_LABEL, np.int16)
    labels[is_sure] = chunks.labels[partner[is_sure]]
    paired = np.flatnonzero(partner != _NOWHERE)
    stretch = np.cumsum(np.diff(hit, prepend=_NOWHERE) != 0)
    runs = runs_of(stretch[paired])
    first, last = paired[runs[:-1]], paired[runs[1:] - 1]
    books = [chunks.books[number].decode() for number in chunk[hit[first]].tolist()]
    return Matches(labels, Spans(first, last + 1), books, _wordings(chunks, Spans(partner[first], partner[last] + 1)))


def _wordings(chunks: Chunks, spans: Spans) -> list[str]:
    where = spans.indices()
    codes, bounds, _ = spell(chunks.codes[where], chunks.labels[where])
    text, edges = decode(codes), Spans.between(bounds[bounds_of(spans.lengths)])
    return [text[start:end] for start, end in zip(edges.start.tolist(), edges.end.tolist(), strict=True)]


@compiled
def _align(
    text: Codes, other: Codes, is_final: Flags, hits: Indices, weights: Indices
) -> tuple[Indices, Indices, Flags]:
    """For each character: the hit that aligns it best, its partner in `other`, and whether that one's label applies."""
    winner, partner = np.full(len(text), _NOWHERE), np.full(len(text), _NOWHERE)
    is_sure, merit = np.zeros(len(text), np.bool_), np.zeros(len(text), np.int64)
    trial = np.zeros(len(text), np.int64)
    start = end = aligned_chunk = _NOWHERE
    for hit in range(len(hits)):
        at, first, last, chunk_start, chunk_end = hits[hit]
        if chunk_start == aligned_chunk and at < end:
            continue
        seed = _seed(text[first:last], other[chunk_start:chunk_end], at - first)
        if seed == _NOWHERE:
            continue
        seed += chunk_start
        score_ahead, ahead = _extend(text, other, trial, at, seed, 1, last - at, chunk_end - seed)
        score_behind, behind = _extend(text, other, trial, at - 1, seed - 1, -1, at - first, seed - chunk_start)
        score, start, end, aligned_chunk = score_ahead + score_behind, at - behind, at + ahead, chunk_start

        ends_paragraph, ends_chunk = end == last, trial[end - 1] == chunk_end - 1
        is_paragraph, is_chunk = ends_paragraph and start == first, ends_chunk and trial[start] == chunk_start
        if score < LEAST_SCORES[int(is_paragraph) + int(is_chunk)]:
            continue
        for i in range(start, end):
            if score * weights[hit] > merit[i]:
                merit[i], winner[i], partner[i] = score * weights[hit], hit, trial[i]
                # A label is mostly about the gap that follows, so both sides of that gap must correspond.
                if i + 1 < end:
                    is_sure[i] = trial[i] != _NOWHERE and trial[i + 1] == trial[i] + 1
                else:
                    is_sure[i] = ends_chunk or (ends_paragraph and is_final[trial[i]])
    return winner, partner, is_sure


@register_jitable
def _seed(paragraph: Codes, chunk: Codes, at: int) -> int:
    """Where the chunk has the shingle `at`. Of several places, the one around which most agrees."""
    seed, longest, shingle = _NOWHERE, 0, min(SHINGLE, len(paragraph))
    for j in range(len(chunk) - shingle + 1):
        if chunk[j] == paragraph[at]:
            ahead = _agreeing(paragraph, chunk, at, j, 1, min(len(paragraph) - at, len(chunk) - j))
            length = ahead + _agreeing(paragraph, chunk, at - 1, j - 1, -1, min(at, j))
            if ahead >= shingle and length > longest:
                seed, longest = j, length
    return seed


@register_jitable
def _extend(
    text: Codes, other: Codes, trial: Indices, i: int, j: int, step: int, left: int, other_left: int
) -> tuple[int, int]:
    """Pairs characters in `trial`, in one direction. Returns the score, and how many characters it reaches."""
    score = best = gone = reach = 0
    while left > 0 and other_left > 0 and score > best - GREATEST_LOSS:
        is_equal = text[i] == other[j]
        here, there = (1, 1) if is_equal else _bridge(text, other, i, j, step, left, other_left)
        if here == there == 0:
            break
        for offset in range(here):
            trial[i + step * offset] = j + step * offset if here == there <= LONGEST_SUBSTITUTION else _NOWHERE
        score += int(text[i] != UNREADABLE) if is_equal else -1 - (here + there) // 4
        i, j, left, other_left = i + step * here, j + step * there, left - here, other_left - there
        gone += here
        if score > best or (is_equal and score == best) or (min(left, other_left) == 0 and score >= best - 2):
            best, reach = score, gone
    return best, reach


@register_jitable
def _bridge(text: Codes, other: Codes, i: int, j: int, step: int, left: int, other_left: int) -> tuple[int, int]:
    """The shortest skips after which the texts agree again. The longer they are, the more must agree."""
    for skip in range(1, LONGEST_EDIT + 1):
        needed = 2 + (skip > 2) + (skip > 6)
        for shorter in range(skip, -1, -1):
            for here, there in ((skip, shorter), (shorter, skip)):
                room = min(left - here, other_left - there, needed)
                # A differing glyph near the edge of either text has fewer characters to vouch for it.
                is_glyph = here == there <= 2 and (room > 0 or left == other_left == skip)
                if (room == needed or is_glyph) and (
                    _agreeing(text, other, i + step * here, j + step * there, step, room) == room
                ):
                    return here, there
    return 0, 0


@register_jitable
def _agreeing(text: Codes, other: Codes, i: int, j: int, step: int, most: int) -> int:
    count = 0
    while count < most and text[i + step * count] == other[j + step * count]:
        count += 1
    return count
