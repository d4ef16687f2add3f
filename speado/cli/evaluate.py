"""`speado evaluate`: scores against a gold file."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from speado.cli import options
from speado.errors import SpeadoError, UsageError

if TYPE_CHECKING:
    from speado.scoring import Score
    from speado.text.passages import Passages


def evaluate(
    gold: Annotated[str, typer.Argument(metavar="GOLD", help="Correctly punctuated text, or word/tag text.")],
    predicted: Annotated[
        str | None,
        typer.Argument(metavar="PREDICTED", help="The same text to score. Default: the model's reading of GOLD."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A model or a tagger that `speado train` made. Default: the bundled one."),
    ] = None,
    experts: options.Experts = None,
    references: options.References = None,
    encoding: options.Encoding = None,
    lines: options.Lines = None,
    column: options.Column = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score punctuation or words against a correct text.

    Prints precision (P), recall (R) and F1. seg counts the pauses, whatever their mark, and punc each mark.
    For word/tag text, WS counts the words, and POS the words with their tags.
    """
    from speado.formats.document import ReadOptions
    from speado.formats.inputs import read_file
    from speado.scoring import score, without_marks
    from speado.text.passages import Passages
    from speado.words.tagged import is_tagged

    if predicted is not None and (model or experts or references):
        raise UsageError("Give PREDICTED, or --model, --experts and --references to make a prediction, not both")
    reading = ReadOptions(encoding, lines, column)
    passages = read_file(gold, reading).passages
    expected = passages.texts()
    if is_tagged("\n".join(expected[:100])):
        if experts or references:
            raise UsageError(f"{gold} is word/tag text, which is scored without --experts and --references")
        if gold == "-":
            raise UsageError("Word/tag GOLD cannot come from standard input: name its file")
        _print(_score_words(gold, predicted, model, encoding), as_json)
        return
    bare = list(map(without_marks, expected))
    if bare == expected:
        raise SpeadoError(f"{gold}: it has no marks to score against. The punctuated file comes first")
    if predicted is None:
        from speado.pipeline.local import LocalRunner
        from speado.pipeline.settings import Settings

        runner = LocalRunner(Settings(model, options.expert_names(experts), references))
        found = Passages.of(bare, passages.kinds.tolist())
        found = found.with_marks(runner.marks(found))
    else:
        found = read_file(predicted, reading).passages
    _print(score(_notes_last(passages), _notes_last(found)), as_json)


def _notes_last(passages: "Passages") -> list[str]:
    """Notes follow their paragraph, and marks can change where a reader takes that to end."""
    from speado.text.passages import Kind

    return passages.only((passages.kinds == Kind.NOTE).argsort(kind="stable")).texts()


def _score_words(gold: str, predicted: str | None, model: str | None, encoding: str | None) -> "dict[str, Score]":
    from speado.words.model import WordModel
    from speado.words.scoring import score_words
    from speado.words.tagged import read_tagged
    from speado.words.tagger import WordTagger

    expected = read_tagged(gold, encoding=encoding)
    if predicted is None:
        found = WordTagger(WordModel.open(model)).tag(expected.passages)
    else:
        found = read_tagged(predicted, encoding=encoding)
    scores = score_words(expected, found)
    return {"WS": scores.segmentation, "POS": scores.tagging}


def _print(scores: "dict[str, Score]", as_json: bool) -> None:
    scores = {name: each for name, each in scores.items() if each.gold or each.predicted or len(name) > 1}
    if as_json:
        fields = ("precision", "recall", "f1", "right", "predicted", "gold")
        report = {name: {field: getattr(each, field) for field in fields} for name, each in scores.items()}
        print(json.dumps(report, ensure_ascii=False))
        return

    from rich.console import Console
    from rich.table import Column, Table

    table = Table("", *(Column(title, justify="right") for title in ("P", "R", "F1", "In gold")), box=None)
    for name, each in scores.items():
        table.add_row(name, *(f"{value:.2f}" for value in (each.precision, each.recall, each.f1)), f"{each.gold:,}")
    Console().print(table)
