"""Self-training: a teacher labels plain text for its student, less what a test set holds."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from speado.text.arrays import Flags, Floats, Indices, Labels, Spans, batches, bounds_of, owners
from speado.text.folding import fold
from speado.text.passages import Passages
from speado.text.symbols import is_han
from speado.training.words_examples import TARGETS, examples_of
from speado.words.layout import Layout
from speado.words.tagger import WordTagger

SHARED_RUN = 8  # characters in a row, which a passage may not share with an excluded text
DECIDED_WEIGHT = 0.3  # of the label that the teacher decides on; its probabilities have the rest
BATCH_CHARACTERS = 200_000


def without_overlap(passages: Passages, excluded: Iterable[Passages]) -> Passages:
    """Leaves out the passages that overlap an excluded text, in any script and with any marks.

    One that is too short to tell is left out too.
    """
    known = [_runs(text)[0] for text in excluded]
    if not known:
        return passages
    hashes, bounds = _runs(passages)
    passage = owners(bounds)
    is_within = passage[: len(hashes)] == passage[SHARED_RUN - 1 :]
    table = np.unique(np.concatenate([*known, np.zeros(1, np.uint64)]))
    is_known = table[np.searchsorted(table, hashes) % len(table)] == hashes
    is_kept = np.diff(bounds) >= SHARED_RUN
    is_kept[passage[: len(hashes)][is_within & is_known]] = False
    return select(passages, is_kept)


def select(passages: Passages, is_kept: Flags) -> Passages:
    kept = Spans(passages.bounds[:-1][is_kept], passages.bounds[1:][is_kept])
    return Passages(passages.codes[kept.indices()], bounds_of(kept.lengths), passages.kinds[is_kept])


def _runs(passages: Passages) -> tuple[np.ndarray, Indices]:
    """A hash of the run that starts at each Han character, and the passages' bounds among those characters."""
    flags = is_han(passages.codes)
    codes = fold(passages.codes[flags])
    hashes = np.zeros(max(len(codes) - SHARED_RUN + 1, 0), np.uint64)
    for offset in range(SHARED_RUN):
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + codes[offset : offset + len(hashes)]
    return hashes, bounds_of(flags)[passages.bounds]


def taught_examples(teacher: WordTagger, passages: Passages) -> pa.Table:
    """The passages, model-labelled: each character has the teacher's likeliest labels, with weights."""
    tables = []
    for part in batches(passages.bounds, BATCH_CHARACTERS):
        layout = Layout.of(passages[part])
        candidates = teacher.candidates(layout)
        targets = _targets(candidates, teacher.decide(layout, candidates), 4 * len(teacher.model.tags))
        tables.append(examples_of(layout, *targets))
    return pa.concat_tables(tables)


def _targets(candidates: list[tuple[Labels, Floats]], decided: Labels, label_count: int) -> tuple[Labels, Floats]:
    rows = np.arange(len(decided))
    pooled = np.zeros((len(decided), label_count), np.float32)
    for labels, probabilities in candidates:
        pooled[rows[:, None], labels] += probabilities * ((1 - DECIDED_WEIGHT) / len(candidates))
    pooled[rows, decided] += DECIDED_WEIGHT
    labels, weights = np.empty((len(rows), TARGETS), np.int16), np.empty((len(rows), TARGETS), np.float32)
    for place in range(TARGETS):
        labels[:, place] = best = pooled.argmax(1) if place else decided
        weights[:, place], pooled[rows, best] = pooled[rows, best], 0
    return labels, weights / weights.sum(1, keepdims=True)
