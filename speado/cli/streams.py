"""Standard input, output and error, as the commands use them."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING

from speado.errors import SpeadoError

if TYPE_CHECKING:
    from speado.formats.document import Document, ReadOptions


@contextmanager
def checked_streams() -> Iterator[None]:
    """Within it, text that cannot be read or printed whole raises OSError, and notes never land in the text."""
    # Python leaves a closed stream as None. In its place goes one that faces the wrong way, and so fails when used.
    sys.stdin = sys.stdin or os.fdopen(os.open(os.devnull, os.O_WRONLY))
    descriptor = sys.stdout.fileno() if sys.stdout else os.open(os.devnull, os.O_RDONLY)
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", errors="backslashreplace")
    # With PYTHONUNBUFFERED, Python's own stdout drops in silence what a full disk does not take.
    output = os.fdopen(descriptor, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
    try:
        with redirect_stdout(output):
            yield
    finally:
        with suppress(OSError):  # whatever is left has failed once already
            output.close()


def read_input(path: str, options: "ReadOptions") -> "Document":
    """Reads the one file of a command, and passes on the reader's notes."""
    from speado.formats.inputs import STDIN, read_file
    from speado.text.arrays import encode
    from speado.text.symbols import is_han

    if path and is_han(encode(path)).all() and not os.path.lexists(path):
        raise SpeadoError(f"{path}: No such file. To give the text itself, begin the command with `echo {path} |`")
    if path == STDIN and sys.stdin.isatty():
        tell("Type or paste the text, and end it with Ctrl-D.")
    document = read_file(path, options)
    tell(*document.notes)
    return document


def print_bytes(content: bytes) -> None:
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except OSError as error:
        error.filename = "standard output"
        raise


def tell(*notes: str) -> None:
    for note in notes:
        print(note, file=sys.stderr)
