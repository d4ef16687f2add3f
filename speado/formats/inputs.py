"""Inputs on this machine: files, the readable files under folders, and standard input."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from speado.errors import SpeadoError
from speado.formats.compression import unpacked
from speado.formats.decoding import decode_text
from speado.formats.document import Document, ReadOptions
from speado.formats.limits import MAX_BYTES, check_size
from speado.formats.reading import SUFFIXES, read_document, suffix_of

STDIN = "-"


def is_readable(relative_name: str) -> bool:
    """Whether a file that is found under a folder is an input."""
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(relative_name).parts)
    return suffix_of(relative_name) in SUFFIXES and not is_hidden


def files_under(folder: str | Path) -> list[str]:
    """By their relative names. Links are followed, to each folder once, and one that cannot be listed is an error."""

    def refuse(error: OSError) -> None:
        raise error

    names, seen = [], {os.path.realpath(folder)}
    for parent, children, files in os.walk(folder, onerror=refuse, followlinks=True):
        within = Path(parent).relative_to(folder)
        names += [(within / name).as_posix() for name in files]
        real = {os.path.realpath(Path(parent, child)): child for child in sorted(children, reverse=True)}
        children[:] = sorted(child for path, child in real.items() if path not in seen)
        seen.update(real)
    return sorted(names)


def list_inputs(paths: Iterable[str | Path]) -> list[Path]:
    """Each file once. A missing file is listed, and fails when it is read."""
    files = []
    for given in (Path(path).absolute() for path in paths):
        files += [given / name for name in files_under(given) if is_readable(name)] if given.is_dir() else [given]
    return list(dict.fromkeys(files))


def name_of(path: str | Path) -> str:
    return "standard input" if str(path) == STDIN else str(path)


def read_file(path: str | Path, options: ReadOptions | None = None) -> Document:
    return read_document(name_of(path), _read_bytes(path), options)


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """The whole text of a file whose format is not one of passages."""
    content = _read_bytes(path)
    try:
        check_size(len(content))
        return decode_text(unpacked(content), encoding)[0].removeprefix("\ufeff")
    except SpeadoError as error:
        raise SpeadoError(f"{name_of(path)}: {error}") from None


def _read_bytes(path: str | Path) -> bytes:
    try:
        if str(path) == STDIN:
            return sys.stdin.buffer.read(MAX_BYTES + 1)
        with Path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpeadoError(f"{name_of(path)}: {error.strerror}") from None
