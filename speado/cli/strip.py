"""`speado strip`: the way back to the source."""

from pathlib import Path
from typing import Annotated

import typer

from speado.cli.streams import print_bytes, tell
from speado.errors import SpeadoError, UsageError


def strip(
    path: Annotated[
        str,
        typer.Argument(metavar="DIR|FILE", help="A folder that `speado punctuate -o` wrote, or a file in its files/."),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder for the stripped files.")
    ] = None,
) -> None:
    """Remove the marks that Speado added.

    Prints one file, or with -o writes them all to a folder. The source's own marks stay, and any that were
    replaced come back.
    """
    from speado.pipeline.locations import is_remote
    from speado.review.selection import enclosing_job, sources_at
    from speado.review.stripping import stripped, write_stripped

    if not (job := enclosing_job(path)):
        if not is_remote(path) and not Path(path).exists():
            raise SpeadoError(f"{path}: No such file or directory")
        raise SpeadoError(
            f"{path} is not in a job's output, and only a job knows which marks it added: "
            "name the folder that `speado punctuate -o` wrote, or a file in its files/"
        )
    folder, within = job
    sources = sources_at(folder, within)
    names = sources & folder.mirrors.names()
    no_file = "unfinished, or a table, whose text is in the `text` column of parquet/"
    if not names:
        raise SpeadoError(f"{path} has no punctuated file to strip: each input is {no_file}")
    if output is not None:
        write_stripped(folder, names, output)
        tell(f"Stripped files in {output}: {len(names):,}.")
    elif within.removeprefix("files/") in names and (folder.root / within).is_file():
        print_bytes(next(stripped(folder, names))[1])
    else:
        raise UsageError(f"{path} is a folder, so its files need a folder to go to: add -o DIR")
    if sources - names:
        tell(f"Inputs left out, each {no_file}: {len(sources - names):,}.")
