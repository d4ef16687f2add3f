"""Files and folders, on a file system or in an object store."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from pyarrow import fs

from speado.errors import SpeadoError, UsageError
from speado.formats.inputs import files_under
from speado.storage import atomic, write_atomically

SCHEMES = ("s3://", "gs://")


def is_remote(location: str | Path) -> bool:
    return str(location).startswith(SCHEMES)


@dataclass(frozen=True)
class Location:
    """An absolute path, or a URL such as s3://bucket/key."""

    url: str

    @staticmethod
    def of(location: "str | Path | Location") -> "Location":
        url = str(location)
        if not is_remote(url):
            return Location(os.path.abspath(url))  # noqa: PTH100 (links keep their own names)
        if "@" in url.split("/")[2]:
            raise UsageError("Keys do not belong in a URL: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        return _Remote(url.rstrip("/"))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
        return type(self)(f"{self.url.rstrip('/')}/{name}")

    def lies_in(self, folder: "Location") -> bool:
        return f"{self._resolved()}/".startswith(f"{folder._resolved().rstrip('/')}/")

    def _resolved(self) -> str:
        return os.path.realpath(self.url)

    def is_file(self) -> bool:
        return Path(self.url).is_file()

    def is_folder(self) -> bool:
        return Path(self.url).is_dir()

    def size(self) -> int:
        return Path(self.url).stat().st_size

    def names(self) -> list[str]:
        """What lies directly in this folder, if there is one."""
        return sorted(path.name for path in Path(self.url).glob("*"))

    def walk(self) -> list[str]:
        """The files under this folder, by their relative names. A folder that cannot be listed is an error."""
        return files_under(self.url) if self.is_folder() else []

    def open(self) -> IO[bytes]:
        return Path(self.url).open("rb")

    def read(self, limit: int | None = None) -> bytes:
        with self.open() as file:
            return file.read(limit)  # type: ignore[arg-type]

    def write(self, content: bytes, drafts: "Location") -> None:
        """All or nothing. Until it is whole the file lies among `drafts`, where no reader meets it."""
        draft = Path(drafts.url, uuid.uuid4().hex)
        write_atomically(draft, content)
        Path(self.url).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(self.url)

    def delete(self) -> None:
        Path(self.url).unlink(missing_ok=True)


class _Remote(Location):
    @property
    def store(self) -> fs.FileSystem:
        return _store("/".join(self.url.split("/")[:3]))

    @property
    def key(self) -> str:
        return self.url.partition("://")[2]

    def _resolved(self) -> str:
        return self.url

    def is_file(self) -> bool:
        return self.store.get_file_info(self.key).type == fs.FileType.File

    def is_folder(self) -> bool:
        return self.store.get_file_info(self.key).type == fs.FileType.Directory

    def size(self) -> int:
        return self.store.get_file_info(self.key).size

    def entries(self, recursive: bool) -> list[fs.FileInfo]:
        return self.store.get_file_info(fs.FileSelector(self.key, allow_not_found=True, recursive=recursive))

    def names(self) -> list[str]:
        return sorted(entry.base_name for entry in self.entries(recursive=False))

    def walk(self) -> list[str]:
        return sorted(entry.path[len(self.key) + 1 :] for entry in self.entries(recursive=True) if entry.is_file)

    def open(self) -> IO[bytes]:
        return self.store.open_input_file(self.key)

    def read(self, limit: int | None = None) -> bytes:
        with self.store.open_input_file(self.key) as file:
            return file.read(min(file.size(), limit or file.size()))

    def write(self, content: bytes, drafts: Location) -> None:
        with self.store.open_output_stream(self.key, compression=None) as file:  # an object appears when it is closed
            file.write(content)

    def delete(self) -> None:
        if self.is_file():
            self.store.delete_file(self.key)


@cache
def _store(bucket_url: str) -> fs.FileSystem:
    if bucket_url.startswith("s3://") and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
        return fs.S3FileSystem(endpoint_override=endpoint)
    return fs.FileSystem.from_uri(bucket_url)[0]


@contextmanager
def naming(location: object, advice: str = "") -> Iterator[None]:
    """Turns a failure of storage into one line that says where it was."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else " ".join(str(error).split())
        raise SpeadoError(f"{location}: {cause}{advice and f'. {advice}'}") from error


def local_copy(location: str) -> str:
    """A path as it is. A file or a folder in an object store is fetched, once on each machine."""
    remote = Location.of(location)
    if not isinstance(remote, _Remote):
        return location
    with naming(location):
        entries = [remote.store.get_file_info(remote.key)] if remote.is_file() else remote.entries(recursive=True)
        if not entries:
            raise SpeadoError(f"{location}: No such file or directory")
        version = hashlib.sha256(repr(sorted((e.path, e.size, e.mtime_ns) for e in entries if e.is_file)).encode())
        cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        copy = cache_home / "speado" / version.hexdigest()[:32] / Path(remote.key).name
        if not copy.exists():
            try:
                with atomic(copy) as draft:
                    if not remote.is_file():
                        draft.mkdir()
                    fs.copy_files(remote.key, str(draft), source_filesystem=remote.store)
            except OSError:
                if not copy.exists():  # else another worker of this machine was quicker
                    raise
    return str(copy)
