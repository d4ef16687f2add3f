"""Examples for a tagger: a few sentences each, with labels from people or from a teacher, and noise to add to them."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from speado.text.arrays import Codes, Floats, Indices, Labels, Spans, bounds_of, cut, owners
from speado.text.marks import ends_sentence
from speado.words.labels import begins_word, bounds_of_words, labels_of, tags_of
from speado.words.layout import Layout
from speado.words.tagged import Words

EXAMPLE_SIZE = 96  # characters, on average
TARGETS = 6  # labels kept for each character
CLAUSE, SENTENCE = 1, 2
NO_SECTION = -1
# What has no label, such as foreign matter, has no weight. An example's `characters` are these records, as bytes.
CHARACTER = np.dtype(
    [("code", "<u4"), ("marks", "<i2"), ("begins", "u1"), ("labels", "u1", TARGETS), ("weights", "<f2", TARGETS)]
)


def gold_examples(gold: Words, tags: tuple[str, ...], sections: int) -> pa.Table:
    """`sections` is the number of consecutive parts that the examples are dealt into."""
    layout = Layout.of(gold.passages)
    word_of = np.searchsorted(gold.bounds, layout.han_starts, "right") - 1
    # A word with a mark inside, a slip in the data, is cut there: a tagger could not write it.
    bounds = np.union1d(np.flatnonzero(np.diff(word_of)) + 1, layout.clauses)
    numbered = np.array([tags.index(tag) for tag in gold.tag_set], np.int16)[gold.tags]
    labels = labels_of(bounds, numbered[word_of[bounds[:-1]]])
    characters = examples_of(layout, labels[:, None], np.ones((len(labels), 1), np.float32))["characters"]
    numbers = np.arange(len(characters)) * sections // max(len(characters), 1)
    return pa.table({"characters": characters, "section": numbers})


def examples_of(layout: Layout, labels: Labels, weights: Floats) -> pa.Table:
    """`labels` and `weights` have a row for each Han character. Their first column is well formed."""
    text, han = layout.text, np.flatnonzero(layout.is_han)
    characters = np.zeros(len(text), CHARACTER)
    characters["code"], characters["marks"] = text.codes, text.labels
    characters["labels"][han, : labels.shape[1]], characters["weights"][han, : labels.shape[1]] = labels, weights
    sentences = cut(text.bounds, after=ends_sentence(text.labels))
    characters["begins"][han[layout.clauses[:-1]]] = CLAUSE
    characters["begins"][sentences[:-1]] = SENTENCE

    cuts = wanted = np.arange(0, len(text), EXAMPLE_SIZE)
    for starts in (bounds_of_words(characters["labels"][:, 0].astype(np.int16)), sentences):
        following = starts[np.searchsorted(starts, wanted)]
        cuts = np.where(following - wanted < EXAMPLE_SIZE // 2, following, cuts)
    return packed(characters, np.union1d(cuts, len(text)))


def packed(characters: np.ndarray, bounds: Indices) -> pa.Table:
    pieces = [characters[start:end].tobytes() for start, end in pairwise(bounds.tolist())]
    sections = np.full(len(pieces), NO_SECTION)
    return pa.table({"characters": pa.array(pieces, pa.large_binary()), "section": sections})


def unpack(examples: pa.Table) -> tuple[np.ndarray, Indices]:
    """The examples' characters laid end to end, and their bounds."""
    pieces = examples["characters"].to_pylist()
    return np.frombuffer(b"".join(pieces), CHARACTER), bounds_of(list(map(len, pieces))) // CHARACTER.itemsize


def cut_at_random(characters: np.ndarray, bounds: Indices, random: np.random.Generator) -> Indices:
    """Bounds of paragraphs: a tagger meets both single sentences and running text."""
    chance = random.choice([0.0, 0.5, 1.0], len(bounds) - 1)[owners(bounds)]
    is_cut = (characters["begins"] == SENTENCE) & (random.random(len(characters)) < chance)
    return np.union1d(bounds, np.flatnonzero(is_cut))


def replace_words(
    characters: np.ndarray, bounds: Indices, tags: Indices, share: float, random: np.random.Generator
) -> Codes:
    """The text with a share of the words of these tags replaced, each by one of the batch with its tag and length."""
    labels = characters["labels"][:, 0].astype(np.int16)
    words = Spans.between(np.union1d(np.flatnonzero(begins_word(labels)), bounds))
    first, last = labels[words.start], labels[words.end - 1]
    chosen = np.flatnonzero(np.isin(tags_of(first), tags) & (characters["weights"][words.start, 0] > 0))
    keys = words.lengths[chosen], first[chosen], last[chosen]
    targets, sources = chosen[np.lexsort(keys)], chosen[np.lexsort((random.random(len(chosen)), *keys))]
    is_replaced = random.random(len(chosen)) < share
    into, out_of = (Spans(words.start[part[is_replaced]], words.end[part[is_replaced]]) for part in (targets, sources))
    codes = characters["code"].copy()
    codes[into.indices()] = codes[out_of.indices()]
    return codes
