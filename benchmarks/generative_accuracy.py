"""The paper's ablation for a generative model: the constraint on and off, each expert, the vote, and references.

python benchmarks/generative_accuracy.py [--model DIR] [--characters N] [copy] [constraint] [experts]

`experts` needs a model from `speado train experts`.
"""

import argparse
from pathlib import Path

from generative import ON_GPU, SHARED, System, generate, sample

from speado.scoring import score, without_marks


def f1(gold: list[str], predicted: list[str]) -> str:
    scores = score(gold, predicted)
    return f"Seg {scores['seg'].f1:.2f}, Punc {scores['punc'].f1:.2f}"


def copy(model: Path, shared: Path, characters: int) -> None:
    texts = [without_marks(line) for line in sample(sorted(shared.glob("eval/*.txt")), characters, longest=10_000)]
    texts += (shared / "samples" / "hard-lines.txt").read_text("utf-8").split("\n")
    answers = System(model)(texts)
    changed = sum(without_marks(text) != without_marks(answer) for text, answer in zip(texts, answers, strict=True))
    print(f"copy: {changed} of {len(texts):,} paragraphs changed, in {sum(map(len, texts)):,} characters")


def constraint(model: Path, shared: Path, characters: int) -> None:
    gold = sample(sorted(shared.glob("eval/*.txt")), characters)
    texts, system = [without_marks(line) for line in gold], System(model)
    expert, constrained = system.expert, system(texts)
    answers = expert.base.tokenizer.batch_decode(
        generate(system.peer(), expert, texts, 512 if ON_GPU else 32), skip_special_tokens=True
    )
    free = [answer.removeprefix(expert.template.lead) for answer in answers]
    intact = [row for row, answer in enumerate(free) if without_marks(answer) == texts[row]]
    print(f"free generation changes {len(texts) - len(intact)} of {len(texts):,} paragraphs")
    for name, predicted in (("off", free), ("on", constrained)):
        print(
            f"constraint {name}, intact paragraphs:", f1(*([side[row] for row in intact] for side in (gold, predicted)))
        )
    print("constraint on, all paragraphs:", f1(gold, constrained))


def experts(model: Path, shared: Path, characters: int) -> None:
    gold = sample([shared / "eval" / "zuozhuan.txt"], characters, longest=10_000)
    texts, edition = [without_marks(line) for line in gold], str(shared / "references" / "zuozhuan-other-edition.txt")
    print(f"zuozhuan, {sum(map(len, texts)):,} characters")
    for names, references in [
        *((name, None) for name in ("plain", "weighted", "reference")),
        ("reference", edition),
        *((names, references) for names in ("", "plain,reference,weighted") for references in (None, edition)),
    ]:
        title = f"{names or 'the default vote'}{', other edition indexed' if references else ''}"
        print(f"{title}: {f1(gold, System(model, names, references)(texts))}", flush=True)


def main() -> None:
    checks = {check.__name__: check for check in (copy, constraint, experts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=["copy", "constraint"])
    parser.add_argument("--model", type=Path, default=SHARED / "checkpoints" / "causal")
    parser.add_argument("--shared", type=Path, default=SHARED)
    parser.add_argument("--characters", type=int, default=50_000 if ON_GPU else 5_000)
    options = parser.parse_args()
    for name in options.checks:
        checks[name](options.model, options.shared, options.characters)


if __name__ == "__main__":
    main()
