"""A word model's folder: a manifest, and a folder for each tagger of its ensemble."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from speado.errors import SpeadoError
from speado.model import BUNDLED_ENCODER, DEFAULT_MODEL, base_of, digest_of
from speado.storage import check_format, write_atomically

FORMAT = 1
MANIFEST = "words.json"
TRANSITIONS = "transitions.safetensors"  # in the folder of a tagger with a CRF
BUNDLED_WORDS = DEFAULT_MODEL / "words"


@dataclass(frozen=True)
class WordModel:
    folder: Path
    tags: tuple[str, ...]
    members: tuple[str, ...]  # their folders
    base: str | None = BUNDLED_ENCODER  # of the members' adapters; None where each member is a whole checkpoint
    mark_tag: str = "w"
    boundary_odds: float = 1.0  # what the probability that a character begins a word is multiplied by
    window: int = 192  # about as long as the examples, and faster than longer ones
    context: int = 8

    @classmethod
    def open(cls, folder: str | Path | None = None) -> "WordModel":
        folder = BUNDLED_WORDS if folder is None else Path(folder).absolute()
        if not (folder / MANIFEST).is_file():
            raise SpeadoError(f"{folder} is not a word model: it has no {MANIFEST}. `speado train words` makes one")
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            check_format(f"The word model {folder}", fields.pop("format", None), FORMAT)
            model = cls(folder, **fields)
            model = replace(model, tags=tuple(model.tags), members=tuple(model.members))
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise SpeadoError(f"{folder / MANIFEST} cannot be read: {error}") from error
        for member in model.members:
            if not any((folder / member).glob("*model.safetensors")):
                raise SpeadoError(f"The word model {folder} lacks the weights of {member}: copy the whole folder")
        return model

    def write(self) -> None:
        fields = {name: value for name, value in asdict(self).items() if name != "folder"}
        content = json.dumps({"format": FORMAT, **fields}, ensure_ascii=False)
        write_atomically(self.folder / MANIFEST, f"{content}\n".encode())

    def base_and_adapter(self, member: str) -> tuple[str, Path | None]:
        folder = self.folder / member
        return (str(folder), None) if self.base is None else (base_of(self.folder, self.base), folder)

    def fingerprint(self) -> str:
        """Changes with whatever decides the words, and not with where the folder lies."""
        return digest_of([self.folder, *(self.folder / member for member in self.members)])
