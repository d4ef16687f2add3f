"""The EvaHan 2022 rule: a word is right if its span is, and a tag if its span and tag are. Marks count as words."""

from typing import NamedTuple

import numpy as np

from speado.scoring import Score, check_same_text
from speado.text.arrays import Codes, Indices, bounds_of, decode, owners
from speado.words.tagged import SPACE, Words


class WordScores(NamedTuple):
    segmentation: Score
    tagging: Score


def score_words(gold: Words, predicted: Words) -> WordScores:
    """White space and the division into lines do not count."""
    (gold_text, gold_bounds, gold_tags), (text, bounds, tags) = _without_spaces(gold), _without_spaces(predicted)
    check_same_text(decode(gold_text), decode(text), "Tag the gold file's own text, with its marks")
    _, in_gold, in_predicted = np.intersect1d(gold_bounds[:-1], bounds[:-1], assume_unique=True, return_indices=True)
    has_span = gold_bounds[in_gold + 1] == bounds[in_predicted + 1]
    has_tag = has_span & (gold_tags[in_gold] == tags[in_predicted])
    return WordScores(*(Score(int(right.sum()), len(tags), len(gold_tags)) for right in (has_span, has_tag)))


def _without_spaces(words: Words) -> tuple[Codes, Indices, np.ndarray]:
    names = words.tag_names
    counts = names != SPACE
    return words.passages.codes[counts[owners(words.bounds)]], bounds_of(np.diff(words.bounds)[counts]), names[counts]
