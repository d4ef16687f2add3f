"""What `--base` names."""

import shutil
from pathlib import Path

from transformers import PretrainedConfig

from speado.encoder.checkpoint import source_of
from speado.errors import SpeadoError
from speado.model import describes_causal


def absolute(base: str) -> str:
    """Workers, and the model's later users, are in other folders."""
    return str(Path(base).absolute()) if Path(base).is_dir() else base


def copied(base: str, model: Path) -> str:
    """Puts an encoder's folder into a model, which can then be moved and outlive it. Returns its name there."""
    if not Path(base).is_dir():
        return base
    (model / "base").mkdir()
    for path in Path(base).iterdir():
        if path.is_file():
            shutil.copyfile(path, model / "base" / path.name)
    return "./base"


def is_causal(base: str) -> bool:
    """Also refuses a base that is not there, before any worker starts."""
    try:
        config, _ = PretrainedConfig.get_config_dict(source_of(base))
    except (OSError, ValueError):
        config = {}
    if not config:
        raise SpeadoError(f"{base} is neither a model's folder nor a Hugging Face name that can be fetched: check it")
    return describes_causal(config)
