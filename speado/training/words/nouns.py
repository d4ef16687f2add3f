"""Word statistics for self-training: a noun or name that a teacher mostly reads one way is read so where it slipped.

A teacher that knows only one book swallows the names of others (太尉賈詡 as one word) or splits them (蕭望 之).
Across a corpus it is right far more often than not, and that is evidence that no single sentence holds.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from speado.text.arrays import Codes, Flags, Floats, Indices, Labels, Spans, owners
from speado.text.folding import fold
from speado.training.words.examples import packed, unpack
from speado.words.labels import best_words, bounds_of_words, labels_of, tags_of, well_formed

LENGTHS = range(2, 7)
UNSEEN = 3  # occurrences counted against every word, so that a rare one says little
LEAST_SHARE = 0.4  # of a string's occurrences must be read as the word
LEAST_SHARE_TO_RETAG = 0.75  # where the teacher sees the same word with another tag, as a noun may well be a verb
STRENGTH = 4.0  # times the share squared is added to the teacher's weights: a share above a half outweighs certainty


def run_hashes(codes: Codes, length: int) -> NDArray[np.uint64]:
    """A hash of each run of so many characters, the same in any script."""
    folded, hashes = fold(codes), np.zeros(max(len(codes) - length + 1, 0), np.uint64)
    for offset in range(length):
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + folded[offset : offset + len(hashes)]
    return hashes


def with_settled_nouns(examples: pa.Table, tags: Sequence[str]) -> pa.Table:
    """`examples` are consecutive. Nouns and names are the tags that begin with n."""
    characters, bounds = unpack(examples)
    han = np.flatnonzero(characters["weights"][:, 0] > 0)
    codes, labels = characters["code"][han], characters["labels"][han].astype(np.int16)
    clauses = np.append(np.flatnonzero(characters["begins"][han]), len(han))
    words = Spans.between(bounds_of_words(labels[:, 0]))
    word_tags = tags_of(labels[words.start, 0])
    is_noun = np.array([tag.lower().startswith("n") for tag in tags])

    candidates, weights = [labels], [characters["weights"][han].astype(np.float32)]
    for length in LENGTHS:
        chosen = words.lengths == length
        if is_noun[word_tags[chosen]].any():
            usual, strength = _usual_labels(codes, clauses, length, words.start[chosen], word_tags[chosen], is_noun)
            candidates.append(usual[:, None])
            weights.append((strength + (weights[0] * (labels == usual[:, None])).sum(1))[:, None])
    settled = best_words(np.hstack(candidates), np.hstack(weights), clauses, well_formed(4 * len(tags)))

    is_changed = settled != labels[:, 0]
    characters = characters.copy()
    characters["labels"][han[is_changed], 0] = settled[is_changed]
    characters["weights"][han[is_changed]] = np.eye(labels.shape[1])[0]
    return packed(characters, bounds)


def _usual_labels(
    codes: Codes, clauses: Indices, length: int, starts: Indices, tags: Labels, is_noun: Flags
) -> tuple[Labels, Floats]:
    """The labels that the nouns among the words at `starts` would give all their occurrences, and how strongly."""
    hashes, clause = run_hashes(codes, length), owners(clauses)
    strings, string_of = np.unique(hashes[starts], return_inverse=True)
    counts = np.zeros((len(strings), len(is_noun)), np.int32)
    np.add.at(counts, (string_of, tags), is_noun[tags].astype(np.int32))

    nearest = np.searchsorted(strings, hashes) % len(strings)
    found = np.flatnonzero((strings[nearest] == hashes) & (clause[: len(hashes)] == clause[length - 1 :]))
    string = nearest[found]
    shares, usual = (
        (counts.max(1) / (np.bincount(string, minlength=len(strings)) + UNSEEN))[string],
        counts.argmax(1)[string],
    )
    is_retagged = np.isin(found, starts[tags != counts.argmax(1)[string_of]])
    kept = np.flatnonzero(shares > np.where(is_retagged, LEAST_SHARE_TO_RETAG, LEAST_SHARE))
    kept = kept[np.argsort(shares[kept], kind="stable")]  # of two that overlap, the surer is written last

    places = Spans(found[kept], found[kept] + length).indices()
    labels, strength = np.zeros(len(codes), np.int16), np.zeros(len(codes), np.float32)
    labels[places] = labels_of(np.arange(len(kept) + 1) * length, usual[kept])
    strength[places] = np.repeat(STRENGTH * shares[kept] ** 2, length)
    return labels, strength
