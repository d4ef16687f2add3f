"""A model folder: a manifest that names a base, and a PEFT adapter for each expert."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from speado.errors import SpeadoError
from speado.storage import check_format, write_atomically
from speado.text.marks import parse_label

FORMAT = 1
MANIFEST = "speado.json"
DEFAULT_MODEL = Path(__file__).with_name("default_model")
BUNDLED_ENCODER = "speado:encoder"
PLAIN, REFERENCE, WEIGHTED = EXPERTS = ("plain", "reference", "weighted")


@dataclass(frozen=True)
class Manifest:
    base: str = BUNDLED_ENCODER  # or a Hugging Face name, or a folder: absolute, or as in ./base
    family: Literal["tagging", "generative"] = "tagging"
    experts: tuple[str, ...] = EXPERTS  # each has its adapter in the folder of that name
    window: int = 512  # the most that an expert reads at once
    context: int = 24  # how much of that, on each side, is read only as context
    chunk_size: int = 256  # β1 and β2, which the experts were trained with
    chunk_overlap: int = 128
    prompt: dict[str, str] | None = None  # the generative family's template
    # Points (an expert's probability, how often such marks are right), measured on unseen text.
    calibration: tuple[tuple[float, float], ...] = ((0.0, 0.0), (1.0, 1.0))

    def write(self, folder: Path) -> None:
        content = json.dumps({"format": FORMAT, **asdict(self)}, ensure_ascii=False, indent=2)
        write_atomically(folder / MANIFEST, f"{content}\n".encode())


@dataclass(frozen=True)
class Model:
    folder: Path
    manifest: Manifest
    has_adapters: bool = True

    @classmethod
    def open(cls, folder: str | Path | None = None) -> "Model":
        """A Hugging Face checkpoint that punctuates by itself also opens, as a model with `plain` alone."""
        folder = DEFAULT_MODEL if folder is None else Path(folder).absolute()
        if (folder / MANIFEST).is_file():
            return cls._from_manifest(folder)
        if not (folder / "config.json").is_file():
            raise SpeadoError(f"{folder} is not a model: it has no {MANIFEST}. `speado train experts` makes one")
        try:
            config = json.loads((folder / "config.json").read_bytes())
        except (OSError, ValueError) as error:
            raise SpeadoError(f"{folder / 'config.json'} cannot be read: {error}") from error
        if describes_causal(config):
            return cls(folder, Manifest(str(folder), "generative", (PLAIN,), window=256, context=16), False)
        if not any(map(parse_label, config.get("id2label", {}).values())):
            raise SpeadoError(f"{folder} has no head for marks: make it the --base of `speado train experts`")
        return cls(folder, Manifest(str(folder), "tagging", (PLAIN,)), False)

    @classmethod
    def _from_manifest(cls, folder: Path) -> "Model":
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            check_format(f"The model {folder}", fields.pop("format", None), FORMAT)
            manifest = Manifest(**fields)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise SpeadoError(f"{folder / MANIFEST} cannot be read: {error}") from error
        model = cls(folder, replace(manifest, base=base_of(folder, manifest.base), experts=tuple(manifest.experts)))
        for expert in manifest.experts:
            if not (folder / expert / "adapter_model.safetensors").is_file():
                raise SpeadoError(f"The model {folder} lacks {expert}/adapter_model.safetensors: copy the whole folder")
        return model

    def adapter(self, expert: str) -> Path | None:
        return self.folder / expert if self.has_adapters else None

    def fingerprint(self, expert: str) -> str:
        """Changes with whatever decides the expert's answers, and not with where the folder lies."""
        base = locate(self.manifest.base)
        manifest = replace(self.manifest, base="" if base.is_dir() else str(base))
        return digest_of(filter(None, (base, self.adapter(expert))), repr(manifest))


def locate(base: str) -> Path:
    """The folder of a base. For a Hugging Face name, it does not exist."""
    return DEFAULT_MODEL / "encoder" if base == BUNDLED_ENCODER else Path(base)


def describes_causal(config: dict[str, Any]) -> bool:
    return any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in config.get("architectures") or ())


def base_of(folder: Path, named: str) -> str:
    """The base that the manifest in `folder` names."""
    if (folder / named).is_dir():
        return str(folder / named)
    if named.startswith((".", "/")):
        raise SpeadoError(
            f"The base {named} cannot be loaded: that folder is gone, and {folder} needs it. "
            'Put it back, or write its new place as "base" in the model\'s manifest'
        )
    return named


def digest_of(folders: Iterable[Path], settings: str = "") -> str:
    """Tells apart the bases or adapters in these folders by their content."""
    digest = hashlib.sha256(settings.encode())
    for folder in folders:
        for path in sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")]):
            with path.open("rb") as file:
                digest.update(file.read(1 << 25))  # a large base is told apart by the start of each shard
    return digest.hexdigest()
