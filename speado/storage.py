"""Atomic writes, and the format version that everything stored carries."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from speado.errors import SpeadoError


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yields a hidden path at which to make a file or a folder, which becomes `target` only when it is complete.

    A file replaces a file. A folder replaces nothing but an empty folder.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_atomically(target: Path, content: bytes) -> None:
    with atomic(target) as draft:
        draft.write_bytes(content)


def check_format(what: str, found: object, current: int) -> None:
    if found != current:
        raise SpeadoError(f"{what} has format {found!r} and this Speado reads format {current}: upgrade Speado")
