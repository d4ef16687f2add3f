"""A model folder: a manifest that names a base, and a PEFT adapter for each expert."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from speado.errors import SpeadoError
from speado.storage import check_format, write_atomically

FORMAT = 1
MANIFEST = "speado.json"
DEFAULT_MODEL = Path(__file__).with_name("default_model")
BUNDLED_ENCODER = "speado:encoder"
PLAIN, REFERENCE, WEIGHTED = EXPERTS = ("plain", "reference", "weighted")


@dataclass(frozen=True)
class Manifest:
    base: str = BUNDLED_ENCODER  # or a Hugging Face name, or a folder: absolute, or relative to the model's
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
        if "ForCausalLM" in (folder / "config.json").read_text("utf-8"):
            return cls(folder, Manifest(str(folder), "generative", (PLAIN,), window=256, context=16), False)
        return cls(folder, Manifest(str(folder), "tagging", (PLAIN,)), False)

    @classmethod
    def _from_manifest(cls, folder: Path) -> "Model":
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            check_format(f"The model {folder}", fields.pop("format", None), FORMAT)
            manifest = Manifest(**fields)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise SpeadoError(f"{folder / MANIFEST} cannot be read: {error}") from error
        base = str(folder / manifest.base) if (folder / manifest.base).is_dir() else manifest.base
        model = cls(folder, replace(manifest, base=base, experts=tuple(manifest.experts)))
        for expert in manifest.experts:
            if not (folder / expert / "adapter_model.safetensors").is_file():
                raise SpeadoError(f"The model {folder} lacks {expert}/adapter_model.safetensors: copy the whole folder")
        return model

    def adapter(self, expert: str) -> Path | None:
        return self.folder / expert if self.has_adapters else None

    def fingerprint(self, expert: str) -> str:
        """Changes with whatever decides the expert's answers, and not with where the folder lies."""
        base = DEFAULT_MODEL / "encoder" if self.manifest.base == BUNDLED_ENCODER else Path(self.manifest.base)
        digest = hashlib.sha256(repr(replace(self.manifest, base="" if base.is_dir() else str(base))).encode())
        for folder in filter(None, (base, self.adapter(expert))):
            for path in sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")]):
                with path.open("rb") as file:
                    digest.update(file.read(1 << 25))  # a large base is told apart by the start of each shard
        return digest.hexdigest()
