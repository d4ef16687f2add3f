"""Making a copy of a model, or of a word model, that runs faster on CPUs."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from speado.encoder.reading import tokens_of
from speado.encoder.shortcuts import SHORTCUTS
from speado.encoder.tagger import Tagger, is_tuned
from speado.encoder.vocabulary import Vocabulary
from speado.errors import SpeadoError, UsageError
from speado.model import REFERENCE, Model
from speado.references.chapters import Chapter
from speado.text.arrays import Spans, decode, owners
from speado.text.characters import Characters
from speado.text.passages import Passages
from speado.text.windows import windows
from speado.training.curves import to_stderr
from speado.training.destination import assembled, refuse_existing, work_folder
from speado.training.limits import NOT_NEGATIVE
from speado.training.local import run_name, train_here
from speado.training.shortcuts import costs
from speado.training.shortcuts.task import ShortcutsTask, windows_in
from speado.training.task import Config
from speado.words import model as words
from speado.words.layout import Layout

PRICE_UNIT = 1e-4  # nats for each microsecond
BATCH = 4  # windows
MEASURED, HELD_OUT = 400, 100  # windows
FEWEST_CHARACTERS = 100_000  # Exits that have seen less are sure of the wrong things.
SHOWN_EVERY = 8  # An expert also reads text that has marks, so one paragraph in so many keeps them.


@dataclass(frozen=True)
class Plan:
    price: float = 1.0
    steps: int = 1200
    seed: int = 0

    def __post_init__(self) -> None:
        NOT_NEGATIVE.check(self, "price")


def train_shortcuts(model: Path, chapters: Iterable[Chapter], output: Path, plan: Plan) -> None:
    refuse_existing(output)
    if output.resolve().is_relative_to(model.resolve()):
        raise UsageError(f"{output} lies inside the model that it would be a copy of: name a folder elsewhere")
    passages = _sample(chapters, plan)
    if (model / words.MANIFEST).is_file():
        tagger = words.WordModel.open(model)
        adapters = [tagger.base_and_adapter(member) for member in tagger.members]
        examples = _windows(Layout.of(passages).text, tagger.window, tagger.context)
    else:
        opened, text = Model.open(model), Characters.of(passages)
        manifest = opened.manifest  # Its first expert reads everything, and the others next to nothing.
        adapters = [(manifest.base, opened.adapter(first)) for first in manifest.experts[:1] if first != REFERENCE]
        shown = np.where(owners(text.bounds) % SHOWN_EVERY == 0, text.labels, 0)
        examples = _windows(replace(text, labels=shown), manifest.window, manifest.context)
    tuned = [(base, adapter) for base, adapter in adapters if adapter and is_tuned(base, adapter)]
    if not tuned:
        raise UsageError(
            f"{model} can have no shortcuts: they are for plain, weighted or a tagger, on Speado's encoder"
        )

    runs = {adapter.name: _train(base, adapter, examples, work_folder(output), plan) for base, adapter in tuned}
    with assembled(output, {}) as draft:
        shutil.copytree(model, draft, copy_function=shutil.copyfile, dirs_exist_ok=True)
        for name, run in runs.items():
            shutil.copyfile(run / SHORTCUTS, draft / name / SHORTCUTS)


def _sample(chapters: Iterable[Chapter], plan: Plan) -> Passages:
    """Paragraphs in a random order, no more than the run can use."""
    lines: Sequence[str] = [line for chapter in chapters for line in chapter.text.split("\n") if line]
    order = np.random.default_rng(plan.seed).permutation(len(lines))[: plan.steps * BATCH + MEASURED + HELD_OUT]
    if (size := sum(map(len, lines))) < FEWEST_CHARACTERS:
        raise SpeadoError(f"The data has {size:,} characters: give {FEWEST_CHARACTERS:,} or more, with marks or not")
    return Passages.of(lines[number] for number in order.tolist())


def _windows(text: Characters, size: int, context: int) -> pa.Table:
    tokens, bounds, _ = tokens_of(text.codes, text.labels, text.bounds)
    seen, _ = windows(Spans.between(bounds), bounds, size, context)
    return pa.table({"window": [decode(tokens[start:end]) for start, end in zip(*seen, strict=True)]})


def _train(base: str, adapter: Path, examples: pa.Table, work: Path, plan: Plan) -> Path:
    held_out = min(HELD_OUT, len(examples) // 10)
    validation, examples = examples.slice(0, held_out), examples.slice(held_out)
    to_stderr(f"Measuring what {adapter.name} can do without")
    vocabulary, measured = Vocabulary.load(base), examples.slice(0, min(MEASURED, plan.steps * BATCH))
    batches = (windows_in(measured.slice(first, BATCH), vocabulary) for first in range(0, len(measured), BATCH))
    cuts = costs.choose(costs.measure(Tagger(base, adapter), batches), plan.price * PRICE_UNIT)
    to_stderr(f"Neurons kept in each layer: {' '.join(str(own.is_kept.sum()) for own in cuts)}")

    task = ShortcutsTask(base, adapter, plan.price, cuts, validation)
    config = Config(plan.steps, BATCH, learning_rate=8e-4, warm_up=0.02, validations=3, seed=plan.seed)
    folder = work / run_name(task, config, examples)
    if not folder.exists():
        train_here(task, config, examples, folder, gpu=False)
    return folder
