"""Self-training: a teacher labels plain text for its student, less what a test set holds."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from speado.errors import SpeadoError
from speado.text.arrays import Floats, Indices, Labels, Spans, batches, bounds_of, owners
from speado.text.passages import Passages
from speado.text.symbols import is_han
from speado.training.curves import to_stderr
from speado.training.words.examples import TARGETS, examples_of
from speado.training.words.nouns import run_hashes, with_settled_nouns
from speado.words.layout import Layout
from speado.words.model import WordModel
from speado.words.tagger import WordTagger

SHARED_RUN = 8  # characters in a row, which a passage may not share with the excluded text
DECIDED_WEIGHT = 0.3  # of the label that the teacher decides on; its probabilities have the rest
BATCH_CHARACTERS = 200_000


def without_overlap(passages: Passages, excluded: Passages) -> Passages:
    """Leaves out the passages that overlap the excluded text, in any script and with any marks.

    One that is too short to tell is left out too.
    """
    hashes, bounds = _runs(passages)
    passage = owners(bounds)
    is_within = passage[: len(hashes)] == passage[SHARED_RUN - 1 :]
    table = np.union1d(_runs(excluded)[0], np.zeros(1, np.uint64))
    is_known = table[np.searchsorted(table, hashes) % len(table)] == hashes
    is_kept = np.diff(bounds) >= SHARED_RUN
    is_kept[passage[: len(hashes)][is_within & is_known]] = False
    kept = Spans(passages.bounds[:-1][is_kept], passages.bounds[1:][is_kept])
    return Passages(passages.codes[kept.indices()], bounds_of(kept.lengths), passages.kinds[is_kept])


def _runs(passages: Passages) -> tuple[np.ndarray, Indices]:
    """A hash of the run that starts at each Han character, and the passages' bounds among those characters."""
    flags = is_han(passages.codes)
    return run_hashes(passages.codes[flags], SHARED_RUN), bounds_of(flags)[passages.bounds]


@dataclass(frozen=True)
class Lesson:
    teacher: WordModel
    text: Passages

    def examples(self) -> pa.Table:
        """The text, model-labelled: each character has the teacher's likeliest labels, with weights."""
        if not is_han(self.text.codes).any():
            raise SpeadoError("No unlabelled text is left to learn from: give more, or exclude less")
        to_stderr(f"The teacher is labelling {len(self.text.codes):,} characters")
        return with_settled_nouns(first_reading(WordTagger(self.teacher), self.text), self.teacher.tags)


def first_reading(teacher: WordTagger, passages: Passages) -> pa.Table:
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
