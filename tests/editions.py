"""Made-up punctuated text for the tests of references."""

import random

from speado.references.chapters import Chapter
from speado.text.characters import Characters
from speado.text.marks import MARKS
from speado.text.passages import Passages

GLYPHS = [chr(code) for code in range(0x4E00, 0x5A00)]
FORMULA = "大赦天下改元賜民爵一級女子百戶牛酒"


def prose(seed, clauses):
    rng = random.Random(seed)
    text = "".join("".join(rng.choices(GLYPHS, k=rng.randint(3, 7))) + rng.choice("，，。") for _ in range(clauses))
    return text[:-1] + "。"


def library(books=6):
    """Short and long paragraphs, and a formula that overfills its buckets."""
    return [
        Chapter(
            f"book {n}",
            "\n".join(
                [prose(f"{n} {clauses}", clauses) for clauses in (1, 3, 20, 150)]
                + [f"{prose(f'{n} {k} a', 2)}{FORMULA}，{prose(f'{n} {k} b', 2)}" for k in range(5)]
            ),
        )
        for n in range(books)
    ]


def bare(text):
    return "".join(symbol for symbol in text if symbol not in MARKS)


def parse(*lines):
    return Characters.of(Passages.of(lines))


def plain(matches):
    return (
        matches.labels.tolist(),
        matches.spans.start.tolist(),
        matches.spans.end.tolist(),
        matches.books,
        matches.texts,
    )
