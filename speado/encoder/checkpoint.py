"""Where a base's files are, and its weights as NumPy arrays, read without torch.

A packed checkpoint holds each matrix as int8, with a scale for every `GROUP` numbers of a row. It is half the size of
bf16, which lets the package carry its encoder.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, deserialize, safe_open
from safetensors.numpy import save_file

from speado.errors import SpeadoError

BUNDLED = "speado:encoder"
PACKED = "packed.safetensors"
FORMAT_VERSION = 1
GROUP = 64

Weights = dict[str, NDArray[np.float32]]


def locate(base: str) -> Path:
    """The folder of a base. For a Hugging Face name, it does not exist."""
    return Path(__file__).parents[1] / "default_model" / "encoder" if base == BUNDLED else Path(base)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise SpeadoError(f"{path}: cannot be read ({error}). Copy or train the model again.") from error


def is_native(base: str) -> bool:
    """Whether a base is the bundled encoder or one retrained from it: only there does [SEP] stand in for [CLS]."""
    path = locate(base) / "config.json"
    config = read_json(path) if path.is_file() else {}
    return config.get("model_type") == "modernbert" and config.get("cls_token_id") == config.get("sep_token_id")


def _to_float32(dtype: str, shape: list[int], data: bytes) -> NDArray[np.float32]:
    if dtype == "BF16":  # NumPy lacks it, and ml_dtypes takes longer to import than the encoder does to load.
        return np.left_shift(np.frombuffer(data, "<u2"), 16, dtype=np.uint32).view(np.float32).reshape(shape)
    return np.frombuffer(data, f"<{dtype[0].lower()}{int(dtype[1:]) // 8}").astype(np.float32).reshape(shape)


def read_tensors(path: Path) -> Weights:
    """The tensors of a safetensors file, packed or not, as float32."""
    try:
        with safe_open(path, "np") as file:
            version = int((file.metadata() or {}).get("format_version", FORMAT_VERSION))
            if version > FORMAT_VERSION:
                raise SpeadoError(f"{path}: format version {version} is newer than this Speado reads. Upgrade Speado.")
        tensors = {name: _to_float32(**stored) for name, stored in deserialize(path.read_bytes())}
    except (OSError, SafetensorError) as error:
        raise SpeadoError(f"{path}: cannot be read ({error}). Copy or train the model again.") from error
    for name in [name for name in tensors if name.endswith(".scales")]:
        scales = tensors.pop(name)
        groups = tensors[name.removesuffix(".scales")].reshape(*scales.shape, -1)
        groups *= scales[..., None]
    return tensors


def read_weights(folder: Path) -> Weights:
    return read_tensors(folder / PACKED if (folder / PACKED).exists() else folder / "model.safetensors")


def pack(source: Path, target: Path) -> None:
    """Write the checkpoint in the folder `source`, with every head that it has, as a packed one in a new folder."""
    tensors: dict[str, NDArray[Any]] = {}
    for name, weight in read_weights(source).items():
        if weight.ndim == 2 and weight.shape[1] % GROUP == 0 and not name.startswith("classifier"):
            groups = weight.reshape(len(weight), -1, GROUP)
            scales = np.maximum(np.abs(groups).max(axis=2) / 127, 1e-7).astype(np.float16)
            tensors[name] = np.rint(groups / scales[..., None]).clip(-127, 127).astype(np.int8).reshape(weight.shape)
            tensors[f"{name}.scales"] = scales
        else:
            tensors[name] = weight
    target.mkdir(parents=True)
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(source / name, target / name)
    save_file(tensors, target / PACKED, metadata={"format_version": str(FORMAT_VERSION)})
