"""Making a copy of a model, or of a word model, that runs faster on CPUs."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from speado.encoder.cpu.products import host_targets
from speado.encoder.reading import tokens_of
from speado.encoder.shortcuts import SHORTCUTS, read_cuts, write_cuts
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
from speado.training.shortcuts.exits import refine
from speado.training.shortcuts.task import ShortcutsTask, windows_in
from speado.training.task import Config
from speado.words import model as words
from speado.words.layout import Layout

PRICE_UNIT = 1e-4  # nats for each microsecond
BATCH = 4  # windows
MEASURED, HELD_OUT = 400, 100  # windows
EXITS_MULTIPLE = 3  # of the text that the whole network learns from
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
    if not host_targets():
        raise UsageError("Shortcuts are for x86 CPUs with AVX2, and must be trained on one")
    if output.resolve().is_relative_to(model.resolve()):
        raise UsageError(f"{output} lies inside the model that it would be a copy of: name a folder elsewhere")
    adapters, windows_of = _readers(model)
    lines = _shuffled(chapters, plan.seed)
    if (size := sum(map(len, lines))) < FEWEST_CHARACTERS:
        raise SpeadoError(f"The data has {size:,} characters: give {FEWEST_CHARACTERS:,} or more, with marks or not")
    examples, for_exits = (
        windows_of(Passages.of(lines[:count]))
        for count in (plan.steps * BATCH + MEASURED + HELD_OUT, plan.steps * BATCH * EXITS_MULTIPLE)
    )

    runs = [_train(base, adapter, examples, work_folder(output), plan) for base, adapter in adapters]
    with assembled(output, {}) as draft:
        shutil.copytree(model, draft, copy_function=shutil.copyfile, dirs_exist_ok=True)
        for (base, adapter), run in zip(adapters, runs, strict=True):
            to_stderr(f"Teaching the exits of {adapter.name}")
            path = shutil.copyfile(run / SHORTCUTS, draft / adapter.name / SHORTCUTS)
            tagger = Tagger(base, path.parent)
            write_cuts(refine(tagger, Vocabulary.load(base), read_cuts(tagger), for_exits), adapter, path)


def _shuffled(chapters: Iterable[Chapter], seed: int) -> list[str]:
    """Paragraphs, those of small books likelier to come early: a few long histories would teach too few labels."""
    rows = [(chapter.book, line) for chapter in chapters for line in chapter.text.split("\n") if line]
    sizes = Counter(book for book, _ in rows)
    waits = np.random.default_rng(seed).exponential(np.sqrt([sizes[book] for book, _ in rows]))
    return [rows[number][1] for number in waits.argsort().tolist()]


def _readers(model: Path) -> tuple[list[tuple[str, Path]], Callable[[Passages], pa.Table]]:
    """The adapters that are worth shortcuts, with their bases, and the windows that they would see in a text."""
    if (model / words.MANIFEST).is_file():
        tagger = words.WordModel.open(model)
        adapters = [tagger.base_and_adapter(member) for member in tagger.members]
        text_of, size, context = _as_tagged, tagger.window, tagger.context
    else:
        opened = Model.open(model)
        manifest = opened.manifest  # Its first expert reads everything, and the others next to nothing.
        adapters = [(manifest.base, opened.adapter(first)) for first in manifest.experts[:1] if first != REFERENCE]
        text_of, size, context = _as_punctuated, manifest.window, manifest.context
    if not (tuned := [(base, adapter) for base, adapter in adapters if adapter and is_tuned(base, adapter)]):
        raise UsageError(f"{model} can have no shortcuts: they need plain, weighted or a tagger on Speado's encoder")
    return tuned, lambda passages: _windows(text_of(passages), size, context)


def _as_tagged(passages: Passages) -> Characters:
    return Layout.of(passages).text


def _as_punctuated(passages: Passages) -> Characters:
    text = Characters.of(passages)
    return replace(text, labels=np.where(owners(text.bounds) % SHOWN_EVERY == 0, text.labels, 0))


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
