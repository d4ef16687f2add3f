"""Training a word model: one tagger, or one for each fold and seed."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pyarrow as pa

from speado.errors import SpeadoError
from speado.training.bases import copied, starting_encoder
from speado.training.curves import to_stderr
from speado.training.destination import assembled, refuse_existing, work_folder
from speado.training.local import Runner, run_name, train_here
from speado.training.task import Config
from speado.training.words.examples import gold_examples
from speado.training.words.methods import Recipe
from speado.training.words.task import WordsTask
from speado.training.words.teaching import Lesson
from speado.words.labels import MOST_TAGS
from speado.words.layout import Layout
from speado.words.model import WordModel
from speado.words.tagged import Words

ADAPTER_RATE, ENCODER_RATE = 1.2e-3, 1.5e-4


def train_words(
    gold: Words, output: Path, recipe: Recipe, run: Runner = train_here, lesson: Lesson | None = None
) -> None:
    """Makes the word model `output`. Called again after a crash, it keeps the taggers that were finished."""
    refuse_existing(output)
    tags, mark_tag = _tags(gold, recipe, lesson.teacher.tags if lesson else ())
    base, splits = starting_encoder(recipe.base), list(_splits(gold, recipe))
    taught = lesson.examples() if lesson else None
    trained = {}
    for number, ((training, held_out), _) in enumerate(product(splits, range(recipe.ensemble))):
        examples = gold_examples(training, tags, recipe.methods.sections)
        if not len(examples):
            raise SpeadoError("No Han characters are left to train on: give more lines, or hold fewer out")
        if taught is not None:
            copies = round(len(taught) / len(examples) * recipe.gold_share / (1 - recipe.gold_share))
            examples = pa.concat_tables([taught, *[examples] * max(copies, 1)])
        task, config = WordsTask(base, tags, mark_tag, recipe.methods, held_out), _config(recipe, examples, number)
        folder = trained[f"tagger-{number + 1}"] = work_folder(output) / run_name(task, config, examples)
        if not folder.exists():
            to_stderr(f"Tagger {number + 1} of {recipe.folds * recipe.ensemble}: {len(examples):,} examples")
            run(task, config, examples, folder)

    with assembled(output, trained) as draft:
        model = task.word_model(draft, tuple(trained))
        replace(model, base=model.base and copied(model.base, draft)).write()


def _tags(gold: Words, recipe: Recipe, taught_tags: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    """The tag set, and the tag that most marks have. Refuses data that cannot be trained on."""
    layout, tags = Layout.of(gold.passages), tuple(dict.fromkeys(taught_tags + gold.tag_set))
    if not layout.is_han.any():
        raise SpeadoError("The training files hold no Han characters: give word/tag text, as in 隱公/nr 立/v 。/w")
    if len(tags) > MOST_TAGS:
        raise SpeadoError(f"The training files have {len(tags)} tags, and a tagger {MOST_TAGS} at most: merge some")
    if unknown := [tag for tag in recipe.methods.replaced_tags if tag not in tags]:
        raise SpeadoError(f"No word has the tag {unknown[0]!r}, which is to be replaced: choose from {' '.join(tags)}")
    of_marks = gold.tags[np.isin(gold.bounds[:-1], layout.mark_starts)]
    return tags, gold.tag_set[np.bincount(of_marks).argmax()] if len(of_marks) else WordModel.mark_tag


def validation_scores(model: WordModel) -> dict[str, float]:
    """The last scores of the model's taggers on their held-out lines, averaged. Empty if none were held out."""
    logs = [json.loads((model.folder / member / "training.json").read_bytes()) for member in model.members]
    lasts = [log["history"][-1] for log in logs]
    return {name: float(np.mean([last[name] for last in lasts])) for name in lasts[0] if name.startswith("validation")}


def _splits(gold: Words, recipe: Recipe) -> Iterator[tuple[Words, Words | None]]:
    """Held-out lines are consecutive: lines drawn at random would share their names with the training lines."""
    lines = [line for line in gold.lines() if line]
    if len(lines) < recipe.folds:
        raise SpeadoError(f"{len(lines)} lines cannot be cut into {recipe.folds} folds: give more, or ask for fewer")
    edges = [len(lines) * fold // recipe.folds for fold in range(recipe.folds + 1)]
    if recipe.folds == 1:
        edges[0] = len(lines) - int(len(lines) * recipe.held_out)
    for first, last in pairwise(edges):
        yield Words.of(lines[:first] + lines[last:]), Words.of(lines[first:last]) if last > first else None


def _config(recipe: Recipe, examples: pa.Table, number: int) -> Config:
    steps = recipe.steps or math.ceil(recipe.epochs * len(examples) / recipe.batch_size)
    return Config(
        steps=steps,
        batch_size=recipe.batch_size,
        learning_rate=recipe.learning_rate or (ADAPTER_RATE if recipe.methods.rank else ENCODER_RATE),
        averaging=1 - 1 / max(recipe.averaging * steps, 1),
        validations=3,
        checkpoint_seconds=recipe.checkpoint_seconds,
        seed=recipe.seed + number,
    )
