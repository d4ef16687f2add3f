"""The bundled tagger's scores on EvaHan 2022, and its speed against one expert: python benchmarks/words.py"""

import time
from pathlib import Path

from peers import bare_paragraphs

import speado
from speado.words.model import WordModel
from speado.words.scoring import score_words
from speado.words.tagged import read_tagged
from speado.words.tagger import WordTagger

EVAHAN = Path(__file__).parents[2] / "shared" / "evahan2022"
PAPER = {"A": (95.68, 91.14), "B": (93.64, 86.99)}
ROUNDS, CHARACTERS_IN_ROUND = 8, 5000


def accuracy() -> None:
    tagger = WordTagger(WordModel.open())
    for name, best in PAPER.items():
        gold = read_tagged(EVAHAN / f"EvaHan_test{name.lower()}_gold.txt")
        scores = score_words(gold, tagger.tag(gold.passages))
        for task, score, paper in zip(("WS", "POS"), scores, best, strict=True):
            figures = f"P {score.precision:.2f}  R {score.recall:.2f}  F1 {score.f1:.2f}"
            print(f"Test {name} {task:3}  {figures}  (the paper: {paper:.2f})")


def speed() -> None:
    """The same text, bare for the expert and punctuated for the tagger. They take turns, so that noise hits both."""
    punctuator, tagger, paragraphs = speado.Punctuator(experts="plain"), speado.Tagger(), iter(bare_paragraphs())
    rounds = []
    for _ in range(1 + ROUNDS):  # the first warms up
        bare: list[str] = []
        while sum(map(len, bare)) < CHARACTERS_IN_ROUND:
            bare.append(next(paragraphs))
        start = time.process_time()
        marked = punctuator(bare)
        middle = time.process_time()
        tagger(marked)
        rounds.append((sum(map(len, bare)), sum(map(len, marked)), middle - start, time.process_time() - middle))
    characters, with_marks, punctuating, tagging = map(sum, zip(*rounds[1:], strict=True))
    print(f"Punctuating with one expert: {characters / punctuating:,.0f} characters a CPU second")
    for name, count in (("marks counted", with_marks), ("marks not counted", characters)):
        print(f"Tagging, {name}: {count / tagging:,.0f}, or {count / tagging / (characters / punctuating):.0%}")


if __name__ == "__main__":
    accuracy()
    speed()
