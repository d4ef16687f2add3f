"""The ablation: each expert, the default vote and the full vote, with and without references, and what each costs.

python benchmarks/accuracy.py [--validation] [--model DIR]

The cost is CPU time in the experts, against `plain` alone. An expert that reads everything is run once and reused.
The peer is the original checkpoint, with its own head, through transformers in float32.
"""

import argparse
import shutil
import tempfile
import time
from functools import cache
from pathlib import Path
from unittest.mock import patch

from peers import VALIDATION

from speado.encoder.shortcuts import SHORTCUTS
from speado.model import DEFAULT_MODEL, EXPERTS
from speado.pipeline.settings import Settings
from speado.pipeline.stages import Ask, Batch, stages_for
from speado.scoring import score, without_marks
from speado.text.passages import Passages

SHARED = VALIDATION.parent
OTHER_EDITION = SHARED / "references" / "zuozhuan-other-edition.txt"


def lines_of(paths: list[Path]) -> list[str]:
    return [line for path in sorted(paths) for line in path.read_text("utf-8").split("\n") if line]


class Book:
    def __init__(self, gold: list[str]) -> None:
        self.gold, self.passages = gold, Passages.of(map(without_marks, gold))
        self.answers: dict[tuple, tuple] = {}

    def run(self, settings: Settings) -> tuple[str, float]:
        """Seg / Punc F1, and the experts' time."""
        batch, seconds = Batch(self.passages), 0.0
        for stage in _stages(settings):
            if not isinstance(stage, Ask):
                stage(batch)
                continue
            references = settings.references if stage.spec.reads_references or not settings.experts else None
            key = settings.model, stage.name, stage.about_everything, references, _takes_exits(stage)
            if key not in self.answers:
                stage.load()
                start = time.process_time()
                stage(batch)
                self.answers[key] = batch.proposals[stage.name], time.process_time() - start
            batch.proposals[stage.name], spent = self.answers[key]
            seconds += spent
        scores = score(self.gold, batch.passages.with_marks(batch.outcome.marks).texts())
        return f"{scores['seg'].f1:.2f} / {scores['punc'].f1:.2f}", seconds


def _takes_exits(stage: Ask) -> bool:
    adapter = stage.spec.model.adapter(stage.spec.role)
    return stage.spec.is_alone and bool(adapter and (adapter / SHORTCUTS).exists())


_stages = cache(stages_for)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validation", action="store_true", help="score the text on which settings are chosen")
    parser.add_argument("--model")
    options = parser.parse_args()

    rows = {name: Settings(options.model, (name,)) for name in EXPERTS}
    rows |= {"default vote": Settings(options.model), "full vote": Settings(options.model, EXPERTS)}
    whole = tempfile.TemporaryDirectory()
    source, ignore = options.model or DEFAULT_MODEL, shutil.ignore_patterns(SHORTCUTS)
    shutil.copytree(source, whole.name, ignore=ignore, dirs_exist_ok=True)
    rows["plain, without shortcuts"] = Settings(whole.name, ("plain",))
    rows["the encoder in floats"] = peer = Settings(str(SHARED / "checkpoints" / "encoder"))
    with patch("speado.encoder.engine.is_tuned", return_value=False):
        _stages(peer)[1].load()
    if options.validation:
        _table("validation", Book(lines_of(list(VALIDATION.glob("*.txt")))), rows)
        return
    zuozhuan = SHARED / "eval" / "zuozhuan.txt"
    six = Book(lines_of([path for path in zuozhuan.parent.glob("*.txt") if path != zuozhuan]))
    _table("the other six, pooled", six, rows)
    for label, path in (("the other edition", OTHER_EDITION), ("unrelated books", VALIDATION)):
        for name, experts in (("reference", ("reference",)), ("default vote", ()), ("full vote", EXPERTS)):
            rows[f"{name}, with {label}"] = Settings(options.model, experts, str(path))
    _table("Zuozhuan", Book(lines_of([zuozhuan])), rows)


def _table(title: str, book: Book, rows: dict[str, Settings]) -> None:
    print(f"\n| {title} | Seg / Punc F1 | Cost |\n|---|---|---|")
    _, unit = book.run(rows["plain"])
    for name, settings in rows.items():
        scores, seconds = book.run(settings)
        print(f"| {name} | {scores} | {seconds / unit:.2f} |", flush=True)


if __name__ == "__main__":
    main()
