"""Where a trained model goes: a folder, or a place in an object store."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from speado.errors import UsageError
from speado.pipeline.locations import Location, is_remote, naming

CHECKPOINTS = ".checkpoints"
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


@dataclass(frozen=True)
class Destination:
    location: Location
    folder: Path  # on this machine: the location itself, or where the model waits to be uploaded

    @classmethod
    def new(cls, output: str) -> "Destination":
        location = Location.of(output)
        refuse_existing(location)
        if not is_remote(output):
            return cls(location, Path(location.url))
        return cls(location, Path(tempfile.mkdtemp(prefix="speado-")) / "model")

    def publish(self) -> None:
        if not is_remote(self.location.url):
            return
        names = Location.of(self.folder).walk()
        with naming(self.location, f"The model is in {self.folder}"):
            for name in sorted(names, key=lambda name: name in MANIFESTS):
                (self.location / name).write((self.folder / name).read_bytes(), self.location)
        shutil.rmtree(self.folder.parent)
