"""Where a trained model goes: a folder, or a place in an object store."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from speado.errors import UsageError
from speado.pipeline.cluster import refuse_transient
from speado.pipeline.locations import Location, is_remote, naming
from speado.storage import atomic

CHECKPOINTS = ".speado-checkpoints"  # deleted at the end, so not a name that a user would choose
# What makes a folder a model or a base. Uploaded last, so that a part of one is never taken for the whole.
MANIFESTS = ("speado.json", "words.json", "config.json")


def refuse_existing(output: Path | Location) -> None:
    location = Location.of(output)
    with naming(output):
        if location.is_file() or location.names():
            raise UsageError(f"{output} exists already, and training overwrites nothing: name a new folder")


def work_folder(output: Path) -> Path:
    """Holds the checkpoints until `output` is complete."""
    return Path(f"{Location.of(output)}{CHECKPOINTS}")


@contextmanager
def assembled(output: Path, trained: Mapping[str, Path]) -> Iterator[Path]:
    """Yields a draft of `output` that holds the finished runs under their names, and lacks only a manifest."""
    with atomic(output) as draft:
        for name, folder in trained.items():
            shutil.copytree(folder, draft / name)
        yield draft
    shutil.rmtree(work_folder(output))


@dataclass(frozen=True)
class Destination:
    location: Location
    folder: Path  # on this machine: the location itself, or where the model waits to be uploaded

    @classmethod
    def new(cls, output: str) -> "Destination":
        location = Location.of(output)
        refuse_existing(location)
        refuse_transient(location)
        if not is_remote(output):
            folder = Path(location.url)
            if folder.is_symlink() or folder.is_mount():  # a finished model could not be renamed onto it
                raise UsageError(f"{output} is a link or a mount point: name a new folder inside it")
            with naming(output, "Choose a folder that you may write to"):
                folder.parent.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder.parent).close()
            return cls(location, folder)
        return cls(location, Path(tempfile.mkdtemp(prefix="speado-")) / "model")

    def publish(self) -> None:
        if not is_remote(self.location.url):
            return
        names = Location.of(self.folder).walk()
        with naming(self.location, f"The model is in {self.folder}"):
            for name in sorted(names, key=lambda name: name in MANIFESTS):
                (self.location / name).write((self.folder / name).read_bytes(), self.location)
        shutil.rmtree(self.folder.parent)
