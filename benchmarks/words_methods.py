"""The EvaHan 2022 paper's Table 2 on the bundled encoder: python benchmarks/words_methods.py FOLDER

It trains eight taggers in FOLDER, which takes a few minutes on a GPU and hours without one.
"""

import sys
from dataclasses import replace
from pathlib import Path

from speado.references.chapters import Chapter
from speado.training.backbone.train import train_backbone
from speado.training.task import Config
from speado.training.words.methods import Methods, Recipe
from speado.training.words.train import train_words
from speado.words.model import WordModel
from speado.words.scoring import score_words
from speado.words.tagged import Words, read_tagged
from speado.words.tagger import WordTagger

EVAHAN = Path(__file__).parents[2] / "shared" / "evahan2022"
HELD_OUT = 0.12
PLAIN = Methods(rank=0, masking=0, layer_decay=1)
ROWS = {
    "softmax": PLAIN,
    "focal": replace(PLAIN, focal=2),
    "augmentation": replace(PLAIN, replace=0.1),
    "crf": replace(PLAIN, crf=True),
    "fgm": replace(PLAIN, fgm=0.03),
    "sections": replace(PLAIN, sections=16),
    "continued-softmax": PLAIN,
    "continued-crf-fgm": replace(PLAIN, crf=True, fgm=0.03),
}
ENSEMBLE = ("softmax", "continued-softmax", "continued-crf-fgm")


def continue_pretraining(gold: Words, folder: Path, steps: int = 200) -> None:
    lines = gold.passages.texts()
    chapters = [Chapter("zuozhuan", "\n".join(lines[first : first + 100])) for first in range(0, len(lines), 100)]
    train_backbone("speado:encoder", chapters, Config(steps, 4, learning_rate=1e-4), folder / "continued", shown=1.0)


def recipe_of(name: str, folder: Path) -> Recipe:
    base = str(folder / "continued") if name.startswith("continued") else Recipe.base
    return Recipe(base, ROWS[name], epochs=4, learning_rate=1.5e-4, averaging=0, held_out=HELD_OUT)


def main(folder: Path) -> None:
    gold = read_tagged(EVAHAN / "zuozhuan_train_utf8.txt", print)
    lines = [line for line in gold.lines() if line]
    tests = [Words.of(lines[-int(len(lines) * HELD_OUT) :])]
    tests += [read_tagged(EVAHAN / f"EvaHan_test{letter}_gold.txt") for letter in "ab"]
    continue_pretraining(gold, folder)
    for name in ROWS:
        train_words(gold, folder / name, recipe_of(name, folder))
    models = {name: WordModel.open(folder / name) for name in ROWS}
    models["ensemble"] = replace(models["softmax"], folder=folder, members=tuple(f"{n}/tagger-1" for n in ENSEMBLE))
    print(f"{'WS / POS F1':20}{'held out':>15}{'Test A':>15}{'Test B':>15}")
    for name, model in models.items():
        tagger = WordTagger(model)
        scores = [score_words(test, tagger.tag(test.passages)) for test in tests]
        print(f"{name:20}" + "".join(f"{ws.f1:7.2f} / {pos.f1:5.2f}" for ws, pos in scores))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
