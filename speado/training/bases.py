"""What `--base` names."""

from pathlib import Path

from transformers import PretrainedConfig

from speado.encoder.checkpoint import locate
from speado.errors import SpeadoError
from speado.model import BUNDLED_ENCODER


def absolute(base: str) -> str:
    """Workers, and the model's later users, are in other folders."""
    return str(Path(base).absolute()) if Path(base).is_dir() else base


def is_causal(base: str) -> bool:
    """Also refuses a base that is not there, before any worker starts."""
    try:
        config, _ = PretrainedConfig.get_config_dict(locate(base) if base == BUNDLED_ENCODER else base)
    except (OSError, ValueError):
        config = {}
    if not config:
        raise SpeadoError(f"{base} is neither a model's folder nor a Hugging Face name that can be fetched: check it")
    return any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in config.get("architectures") or ())
