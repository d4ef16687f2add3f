"""`speado index`: adds punctuated text to the reference index in Redis."""

from typing import Annotated

import typer

from speado.cli import options
from speado.cli.streams import tell


def index(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT",
            help="Punctuated files, folders of them, or a folder that `speado punctuate -o` wrote and you corrected.",
        ),
    ],
    redis: Annotated[
        str,
        typer.Option(
            "--redis",
            metavar="URL",
            help="Where the index is kept, as in redis://localhost:6379/0. "
            "Put any password in the environment variable SPEADO_REDIS_PASSWORD.",
        ),
    ],
    chunk_size: Annotated[
        int, typer.Option(metavar="N", min=32, max=4096, help="Texts are stored in chunks of up to N characters.")
    ] = 256,
    chunk_overlap: Annotated[
        int, typer.Option(metavar="N", min=0, help="Characters that neighbouring chunks share.")
    ] = 128,
    encoding: options.Encoding = None,
    lines: options.Lines = None,
    column: options.Column = None,
    address: options.Address = None,
) -> None:
    """Store punctuated texts to use as references.

    They are kept in a Redis server, for `speado punctuate --references URL` to consult. Adding a text twice is
    harmless. A few books need no index: give their folder to --references.
    """
    from speado.formats.document import ReadOptions
    from speado.pipeline.indexing import build_index
    from speado.text.chunking import Chunking

    chunking, reading = Chunking(chunk_size, chunk_overlap), ReadOptions(encoding, lines, column)
    report = build_index(inputs, redis, chunking, reading, address, tell)
    print(
        f"Read {report.files:,} of {report.files + len(report.failures):,} inputs. "
        f"Chunks added: {report.new_chunks:,}. In the index: {report.chunks:,} (fingerprint {report.fingerprint})."
    )
    raise typer.Exit(1 if report.failures else 0)
