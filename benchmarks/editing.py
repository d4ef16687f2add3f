"""What an editor meets: text that has marks already, and whether confidence means anything.

python benchmarks/editing.py [--every N]    on every Nth paragraph of the evaluation books
"""

import argparse
import random
import re
from collections import Counter
from itertools import pairwise

import numpy as np
from accuracy import SHARED, lines_of

import speado
from speado.scoring import score, without_marks
from speado.text.marks import MARKS, STOPS


def marks_by_gap(text: str) -> list[str]:
    return re.split(f"[^{MARKS}]", text)


def stopped_gaps(texts: list[str]) -> set[tuple[int, int]]:
    return {
        (number, gap)
        for number, text in enumerate(texts)
        for gap, marks in enumerate(marks_by_gap(text))
        if set(marks) & set(STOPS)
    }


def confidence(gold: list[str], rows: list[dict]) -> None:
    given, right, gaps = [], [], []
    for expected, row in zip(map(marks_by_gap, gold), rows, strict=True):
        sureness = np.ones(len(expected))
        for item in row["marks"] + row["doubts"]:
            sureness[item["offset"]] = min(sureness[item["offset"]], item["confidence"])
        given += [mark["confidence"] for mark in row["marks"]]
        right += [mark["mark"] in expected[mark["offset"]] for mark in row["marks"]]
        is_wrong = [Counter(a) != Counter(b) for a, b in zip(expected, marks_by_gap(row["punctuated"]), strict=True)]
        gaps += zip(sureness, is_wrong, strict=True)

    print("| Confidence | Marks | Right |\n|---|---|---|")
    for low, high in pairwise([0, 0.45, 0.55, 0.65, 0.75, 0.85, 0.88, 0.92, 0.95, 1.001]):
        chosen = np.array(right)[(np.array(given) >= low) & (np.array(given) < high)]
        print(f"| {low:.2f} to {high:.2f} | {len(chosen):,} | {chosen.mean():.1%} |")
    errors = np.array([is_wrong for _, is_wrong in sorted(gaps, key=lambda gap: gap[0])])
    print(f"\n{errors.mean():.1%} of {len(errors):,} gaps differ from the edition.")
    for share in (0.02, 0.05, 0.1):
        print(
            f"The least sure {share:.0%} hold {errors[: int(share * len(errors))].sum() / errors.sum():.0%} of those."
        )


def existing_marks(gold: list[str], from_bare: list[str]) -> None:
    print(f"\nPunctuated text against itself: Punc F1 {score(gold, speado.punctuate(gold))['punc'].f1:.2f}")

    coin = random.Random(0)
    half = ["".join(c for c in text if c not in MARKS or (c in STOPS and coin.random() < 0.5)) for text in gold]
    kept = stopped_gaps(half)
    missing = stopped_gaps(gold) - kept
    for name, texts in (("bare text", from_bare), ("text with the other half", speado.punctuate(half))):
        found = stopped_gaps(texts) - kept
        print(f"Half of the pauses, from {name}: Seg F1 {200 * len(found & missing) / (len(found) + len(missing)):.2f}")

    old_style = [re.sub(f"[{MARKS}]+", lambda run: "。" * bool(set(run[0]) & set(STOPS)), text) for text in gold]
    for name, texts in (
        ("bare text", from_bare),
        ("。 at each pause", speado.Punctuator(existing="upgrade")(old_style)),
    ):
        scores = score(gold, texts)
        print(f"From {name}: {scores['seg'].f1:.2f} / {scores['punc'].f1:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=3)
    gold = lines_of(list((SHARED / "eval").glob("*.txt")))[:: parser.parse_args().every]
    rows = speado.Punctuator().explain(map(without_marks, gold)).to_pylist()
    confidence(gold, rows)
    existing_marks(gold, [row["punctuated"] for row in rows])
