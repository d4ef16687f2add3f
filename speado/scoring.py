"""Precision, recall and F1 of punctuation against a gold text.

seg counts each gap that holds a stop. punc counts each mark in each gap, so `：“` is two items.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speado.errors import SpeadoError
from speado.text.arrays import Indices, bounds_of, encode, owners
from speado.text.marks import CORNER_QUOTES, MARKS, STOPS
from speado.text.passages import Passages

_AS_CURLY = str.maketrans({corner: curly for curly, corner in CORNER_QUOTES.items()})
_WITHOUT_MARKS = str.maketrans("", "", MARKS + "".join(CORNER_QUOTES.values()))


@dataclass(frozen=True)
class Score:
    """Counts of items, and their ratios in percent."""

    right: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float:
        return 100 * self.right / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return 100 * self.right / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 200 * self.right / max(self.predicted + self.gold, 1)


def without_marks(text: str) -> str:
    return text.translate(_WITHOUT_MARKS)


def score(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, Score]:
    """Scores for `seg`, `punc` and each mark. 「」 and 『』 count as “” and ‘’.

    The two must have the same characters, but may differ in white space and in where their passages end.
    """
    if list(map(without_marks, gold)) != list(map(without_marks, predicted)):
        gold, predicted = (["".join("".join(texts).split())] for texts in (gold, predicted))
        check_same_text(without_marks(gold[0]), without_marks(predicted[0]), "Only their marks and spaces may differ")

    pairs = list(zip(_gaps_by_mark(gold), _gaps_by_mark(predicted), strict=True))
    by_mark = [_compare(*pair) for pair in pairs]
    seg = _compare(*(np.unique(np.concatenate(side)) for side in zip(*pairs[: len(STOPS)], strict=True)))
    punc = Score(*(sum(getattr(each, count) for each in by_mark) for count in ("right", "predicted", "gold")))
    return {"seg": seg, "punc": punc, **dict(zip(MARKS, by_mark, strict=True))}


def check_same_text(gold: str, predicted: str, advice: str) -> None:
    if gold != predicted:
        shared = min(len(gold), len(predicted))
        at = int(np.append(encode(gold[:shared]) != encode(predicted[:shared]), True).argmax())
        expected, found = (text[max(at - 8, 0) : at + 8] for text in (gold, predicted))
        raise SpeadoError(
            f"The texts differ at character {at + 1:,}: "
            f"the gold has {expected!r} and the prediction {found!r}. {advice}"
        )


def _gaps_by_mark(texts: Sequence[str]) -> list[Indices]:
    passages = Passages.of(text.translate(_AS_CURLY) for text in texts)
    gaps = bounds_of(~np.isin(passages.codes, encode(MARKS)))[:-1] + owners(passages.bounds)
    return [gaps[passages.codes == ord(mark)] for mark in MARKS]


def _compare(gold: Indices, predicted: Indices) -> Score:
    (gold_gaps, gold_counts), (gaps, counts) = np.unique_counts(gold), np.unique_counts(predicted)
    _, in_gold, in_predicted = np.intersect1d(gold_gaps, gaps, assume_unique=True, return_indices=True)
    return Score(int(np.minimum(gold_counts[in_gold], counts[in_predicted]).sum()), len(predicted), len(gold))
