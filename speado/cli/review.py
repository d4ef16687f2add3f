"""`speado review`: a proof sheet for an editor."""

import re
from pathlib import Path
from typing import Annotated

import typer

from speado.cli import options
from speado.cli.streams import tell
from speado.errors import UsageError


def review(
    path: Annotated[
        str,
        typer.Argument(
            metavar="DIR|FILE",
            help="A folder that `speado punctuate -o` wrote, or a file in it. Any other file is punctuated first.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PAGE.html", help="The page to write.")],
    books: Annotated[
        list[str] | None,
        typer.Option("--book", metavar="NAME", help="Only this file or folder of DIR. * stands for anything."),
    ] = None,
    passages: Annotated[
        str | None, typer.Option(metavar="FIRST-LAST", help="Only these passages of one file, counted from 0.")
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
) -> None:
    """Make a proof sheet on which to correct the marks.

    It is one page that opens in a browser, offline, and holds up to 2,000,000 characters.
    `speado apply` puts its edits into the text.
    """
    from speado.formats.document import ReadOptions
    from speado.pipeline.settings import Settings
    from speado.review.selection import enclosing_job, sheet_of_job
    from speado.review.sheet import check_target
    from speado.review.single import sheet_of_file

    check_target(output)
    reading = ReadOptions(encoding, lines, column)
    settings = Settings(
        model=model,
        experts=options.expert_names(experts),
        references=references,
        existing=options.existing(repunctuate, upgrade),
        marks=marks,
        quotes=quotes,
    )
    if job := enclosing_job(path):
        if (reading, settings) != (ReadOptions(), Settings()):
            raise UsageError(f"{path} has its marks already: only --book and --passages apply to a job's output")
        sheet = sheet_of_job(*job, books or (), None if passages is None else _range(passages))
    elif Path(path).is_dir() or books or passages:
        raise UsageError(f"{path} is not the output of a job: `speado punctuate {path} -o DIR` makes one to review")
    else:
        sheet = sheet_of_file(path, reading, settings)
    sheet.write(output)
    tell(*sheet.notes, f"Wrote {output}: open it in a browser.")


def _range(passages: str) -> range:
    if not (match := re.fullmatch(r"(\d{1,15})(?:-(\d{1,15}))?", passages)):
        raise UsageError(f"--passages is a range such as 0-4999, not {passages!r}")
    return range(int(match[1]), int(match[2] or match[1]) + 1)
