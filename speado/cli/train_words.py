"""`speado train words`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from speado.cli import options, train
from speado.errors import SpeadoError, UsageError

if TYPE_CHECKING:
    from speado.text.passages import Passages
    from speado.words.tagged import Words


def _share(text: str) -> Any:
    return Option(metavar="SHARE", help=text)


def words(
    data: Annotated[list[str], Option("--data", metavar="INPUT...", help="Files or folders of word/tag text.")],
    output: train.Output,
    more_data: train.MoreData = None,
    base: Annotated[
        str, Option(metavar="NAME|DIR", help="The encoder to start from: a Hugging Face name or a folder.")
    ] = "speado:encoder",
    skip_malformed: Annotated[
        bool, Option("--skip-malformed", help="Report malformed lines and go on without them.")
    ] = False,
    rank: Annotated[int, Option(metavar="N", help="The tagger's size (LoRA rank). 0 trains it all.")] = 40,
    crf: Annotated[bool, Option("--crf/--softmax", help="Label whole clauses, or each character.")] = False,
    fgm: Annotated[float, _share("Adversarial training, by this share of the embeddings' length: try 0.02.")] = 0,
    focal: Annotated[float, Option(metavar="GAMMA", help="Focal loss: try 2.")] = 0,
    replace: Annotated[float, _share("Replace this share of words by others of their tag: try 0.1.")] = 0,
    replaced_tags: Annotated[str, Option(metavar="TAGS", help="Replace only words with these tags, as in nr,ns.")] = "",
    masking: Annotated[float, _share("Hide this share of the characters while training.")] = 0.1,
    sections: Annotated[
        int, Option(metavar="N", help="Allow for different annotators in this many consecutive parts of the data.")
    ] = 1,
    boundary_odds: Annotated[float, Option(metavar="X", help="Above 1, the model cuts words more readily.")] = 1,
    held_out: Annotated[float, _share("Keep this share of lines, at the end, to score the tagger on.")] = 0.1,
    folds: Annotated[
        int, Option(metavar="K", help="Instead, hold out each of K parts in turn. The K taggers vote.")
    ] = 1,
    ensemble: Annotated[int, Option(metavar="N", help="Train this many taggers, which vote word by word.")] = 1,
    teacher: Annotated[
        str | None, Option(metavar="DIR", help="The word model that labels --unlabelled. Default: the bundled one.")
    ] = None,
    unlabelled: Annotated[
        list[str] | None, Option(metavar="INPUT", help="Punctuated text to learn from too. May be repeated.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="INPUT", help="A test set: unlabelled text that overlaps it is left out.")
    ] = None,
    gold_share: Annotated[float, _share("With --unlabelled, the least share of examples from --data.")] = 0.15,
    epochs: Annotated[float, Option(metavar="N", help="Passes over the examples, for each worker.")] = 5,
    steps: Annotated[int | None, Option(metavar="N", help="How long to train, in place of --epochs.")] = None,
    batch_size: Annotated[
        int, Option(metavar="N", help="Hundreds of characters that each worker learns from at once.")
    ] = 24,
    learning_rate: train.LearningRate = None,
    layer_decay: Annotated[float, _share("Each layer's learning rate, as a share of the next one's.")] = 0.9,
    averaging: Annotated[float, _share("Average the weights over this share of the steps.")] = 0.3,
    workers: train.Workers = None,
    gpu: train.Gpu = None,
    checkpoint_seconds: train.CheckpointSeconds = 60,
    seed: train.Seed = 0,
    address: options.Address = None,
) -> None:
    """Teach a model to cut text into words and tag them.

    The data has lines such as: 惠公/nr 元妃/n 孟子/nr 。/w

    If training is interrupted, run the same command again: it goes on from where it was.
    """
    from speado.pipeline.locations import local_copy
    from speado.training.destination import Destination
    from speado.training.words.methods import Methods, Recipe
    from speado.words.model import WordModel

    if (teacher or exclude) and not unlabelled:
        raise UsageError("--teacher and --exclude concern unlabelled text: name some with --unlabelled")
    if replaced_tags and not replace:
        raise UsageError("--replaced-tags does nothing alone: add the share of words to replace, as in --replace 0.1")
    replaced = tuple(replaced_tags.replace(",", " ").split())
    methods = Methods(rank, crf, fgm, focal, replace, replaced, masking, layer_decay, sections, boundary_odds)
    recipe = Recipe(
        base=local_copy(base),
        methods=methods,
        epochs=epochs,
        steps=steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        averaging=averaging,
        held_out=held_out,
        folds=folds,
        ensemble=ensemble,
        gold_share=gold_share,
        checkpoint_seconds=checkpoint_seconds,
        seed=seed,
    )
    destination, gold = Destination.new(output), _gold([*data, *(more_data or ())], skip_malformed)

    from speado.training.ray_runs import on_ray
    from speado.training.words.teaching import Lesson, without_overlap
    from speado.training.words.train import train_words, validation_scores

    lesson = None
    if unlabelled:
        text = without_overlap(_text(unlabelled), _text(exclude)) if exclude else _text(unlabelled)
        lesson = Lesson(WordModel.open(teacher and local_copy(teacher)), text)
    with on_ray(destination, workers, gpu, address) as run:
        train_words(gold, destination.folder, recipe, run, lesson)
        for name, score in validation_scores(WordModel.open(destination.folder)).items():
            print(f"{name}: {score:.2f}")
    print(f"The model is in {output}: use it with `speado tag --model`")


def _gold(inputs: list[str], skip_malformed: bool) -> "Words":
    from speado.formats.inputs import list_inputs
    from speado.pipeline.locations import local_copy
    from speado.words.tagged import Words, read_tagged

    reports: list[str] = []
    files = list_inputs(map(local_copy, inputs))
    lines = [line for file in files for line in read_tagged(file, reports.append).lines()]
    for report in reports[: None if skip_malformed else 20]:
        print(report, file=sys.stderr)
    if reports and not skip_malformed:
        raise SpeadoError(f"Malformed lines: {len(reports)}. Write each word as in 隱公/nr, or add --skip-malformed")
    return Words.of(lines)


def _text(inputs: list[str]) -> "Passages":
    """A paragraph a passage."""
    from speado.pipeline.locations import local_copy
    from speado.references.chapters import read_chapters
    from speado.text.passages import Passages

    return Passages.of(line for chapter in read_chapters(map(local_copy, inputs)) for line in chapter.text.split("\n"))
