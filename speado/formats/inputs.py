"""Inputs on this machine: files, the readable files under folders, and standard input."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from speado.errors import SpeadoError
from speado.formats.document import Document, ReadOptions
from speado.formats.limits import MAX_BYTES
from speado.formats.reading import SUFFIXES, read_document, suffix_of

STDIN = "-"


class Input(NamedTuple):
    path: Path
    name: str  # relative, and unique among the inputs


def is_readable(relative_name: str) -> bool:
    """Whether a file that is found under a folder is an input."""
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(relative_name).parts)
    return suffix_of(relative_name) in SUFFIXES and not is_hidden


def list_inputs(paths: Iterable[str | Path]) -> list[Input]:
    """Each file once, named from the folder that was given. A missing file is listed, and fails when it is read."""
    names: dict[Path, str] = {}
    for given in (Path(os.path.abspath(path)) for path in paths):  # noqa: PTH100 (links keep their own names)
        if given.is_dir():
            found = {path: path.relative_to(given).as_posix() for path in sorted(given.rglob("*"))}
            names |= {path: name for path, name in found.items() if is_readable(name) and not path.is_dir()}
        else:
            names.setdefault(given, given.name)
    if len(set(names.values())) < len(names):
        root = os.path.commonpath(list(names))
        names = {path: path.relative_to(root).as_posix() for path in names}
    return [Input(path, name) for path, name in names.items()]


def read_file(path: str | Path, options: ReadOptions | None = None) -> Document:
    name = "standard input" if str(path) == STDIN else str(path)
    try:
        if str(path) == STDIN:
            content = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpeadoError(f"{name}: {error.strerror}") from None
    return read_document(name, content, options)
