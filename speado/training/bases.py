"""What `--base` names."""

import shutil
from pathlib import Path

from transformers import PretrainedConfig

from speado.encoder.checkpoint import source_of
from speado.errors import SpeadoError, UsageError
from speado.model import BUNDLED_ENCODER, MANIFEST, Model, describes_causal

# Beside safetensors, these are the same weights again or a trainer's state: large, and mostly pickles.
SPARE = (".bin", ".pt", ".pth", ".ckpt", ".pkl", ".h5", ".msgpack", ".onnx", ".gguf")


def absolute(base: str) -> str:
    """Workers, and the model's later users, are in other folders."""
    return str(Path(base).absolute()) if Path(base).is_dir() else base


def starting_encoder(base: str | None) -> str:
    """A model's folder stands for its base."""
    if base and (Path(base) / MANIFEST).is_file():
        base = Model.open(base).manifest.base
    if is_causal(base := absolute(base or BUNDLED_ENCODER)):
        raise UsageError(f"{base} writes text, and this command needs an encoder: name one such as BERT, or no --base")
    return base


def copied(base: str, model: Path) -> str:
    """Puts a base's folder into a model, which can then be moved and outlive it. Returns its name there."""
    if not Path(base).is_dir():
        return base
    spare = SPARE if any(Path(base).glob("model*.safetensors")) else ()
    (model / "base").mkdir()
    for path in Path(base).iterdir():
        if path.is_file() and path.suffix not in spare:
            shutil.copyfile(path, model / "base" / path.name)
    return "./base"


def is_causal(base: str) -> bool:
    """Also refuses a base that is not there, before any worker starts."""
    try:
        config, _ = PretrainedConfig.get_config_dict(source_of(base))
    except (OSError, ValueError):
        config = {}
    if not config and Path(base).is_dir():
        raise SpeadoError(f"The base {base} has no config.json that can be read: name the folder of a whole model")
    if not config:
        raise SpeadoError(f"The base {base} cannot be fetched from Hugging Face: check the name, or give a folder")
    return describes_causal(config)
