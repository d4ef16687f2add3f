"""The `speado` command."""

import os
import sys
from typing import Annotated

import typer

from speado.cli.apply import apply
from speado.cli.evaluate import evaluate
from speado.cli.help import PlainCommand
from speado.cli.index import index
from speado.cli.punctuate import punctuate
from speado.cli.review import review
from speado.cli.streams import checked_streams
from speado.cli.strip import strip
from speado.cli.tag import tag
from speado.cli.train import backbone, experts, shortcuts
from speado.cli.train_words import words
from speado.errors import SpeadoError, UsageError

app = typer.Typer(
    help="Punctuates, segments and tags ancient Chinese. It never alters a character of your text.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["--help", "-h"]},
    rich_markup_mode=None,  # plain help starts three times as fast
    pretty_exceptions_enable=False,  # they would print local variables, passwords among them
)
train = typer.Typer(help="Train a model on your own texts.", no_args_is_help=True, rich_markup_mode=None)

for command in (punctuate, tag, review, apply, strip, index, evaluate):
    app.command(cls=PlainCommand)(command)
for training in (experts, backbone, words, shortcuts):
    train.command(cls=PlainCommand)(training)
app.add_typer(train, name="train")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"speado {version('speado')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        with checked_streams():
            app(prog_name="speado")
    except OSError as error:  # one that no command foresaw, such as a full disk behind standard output
        cause = os.strerror(error.errno) if error.errno else " ".join(str(error).split())
        print(f"speado: {error.filename}: {cause}" if error.filename else f"speado: {cause}", file=sys.stderr)
        sys.exit(1)
    except SpeadoError as error:
        print(f"speado: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
