"""`speado punctuate`: one file to the screen, or a corpus to a folder."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speado.cli import options
from speado.cli.streams import print_bytes, read_input
from speado.errors import UsageError

if TYPE_CHECKING:
    from speado.formats.document import ReadOptions
    from speado.pipeline.settings import Settings


def punctuate(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="INPUT", help="A file, or - for standard input. With -o: files and folders."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="DIR", help="The folder to write. Run the command again to resume."),
    ] = None,
    model: options.Model = None,
    experts: options.Experts = None,
    references: options.References = None,
    encoding: options.Encoding = None,
    lines: options.Lines = None,
    column: options.Column = None,
    repunctuate: options.Repunctuate = False,
    upgrade: options.Upgrade = False,
    marks: options.Marks = "all",
    quotes: options.Quotes = "curly",
    words: options.Words = False,
    engine: options.Engine = "auto",
    tensor_parallel: options.TensorParallel = 1,
    address: options.Address = None,
    gpus: Annotated[
        int, typer.Option(metavar="N", min=0, show_default=False, help="With --address: ask for this many GPUs.")
    ] = 0,
) -> None:
    """Add punctuation to a file or a whole corpus.

    Prints one file in its own format: plain text, Kanripo, TEI, JSONL, CSV or Parquet. With -o, writes any number
    of files to a folder, which `speado review` can show. The inputs are never changed.
    """
    from speado.experts.loading import Runtime
    from speado.formats.document import ReadOptions
    from speado.pipeline.settings import Settings

    reading = ReadOptions(encoding, lines, column)
    settings = Settings(
        model=model,
        experts=options.expert_names(experts),
        references=references,
        existing=options.existing(repunctuate, upgrade),
        marks=marks,
        quotes=quotes,
        words=words,
        runtime=Runtime(engine=engine, tensor_parallel=tensor_parallel),
    )
    if output is None:
        if words or address or gpus:
            raise UsageError("--words, --address and --gpus need -o DIR. To print words, use `speado tag`")
        _print(inputs or ["-"], reading, settings)
        return
    if not output or not inputs or "-" in inputs or "" in inputs:
        raise UsageError("With -o DIR, name the files or folders to punctuate: standard input can only be printed")

    from speado.formats.reading import SUFFIXES, suffix_of
    from speado.pipeline.job.run import run_job

    # `-o text.parquet` is let through: a folder is a usual form of Parquet.
    if suffix_of(output) in SUFFIXES.keys() - {".parquet"} and not output.endswith("/") and not Path(output).is_dir():
        raise UsageError(f"-o names a folder. For a file, write `> {output}` instead; for a folder, `-o {output}/`")
    summary = run_job(inputs, output, settings, reading, address=address, gpus=gpus)
    raise typer.Exit(0 if summary.is_clean else 1)


def _print(inputs: list[str], reading: "ReadOptions", settings: "Settings") -> None:
    from speado.formats.compression import COMPRESSIONS
    from speado.pipeline.local import LocalRunner

    if len(inputs) > 1 or Path(inputs[0]).is_dir() or "://" in inputs[0]:
        raise UsageError("Several files, a folder or a URL need a folder to write to: add -o DIR")
    document = read_input(inputs[0], reading)
    if sys.stdout.isatty() and (document.format == "parquet" or Path(inputs[0]).suffix in COMPRESSIONS):
        raise UsageError(f"{inputs[0]} is not text that a screen can show: add `> FILE`, or -o DIR")
    print_bytes(document.render(LocalRunner(settings).marks(document.passages)))
