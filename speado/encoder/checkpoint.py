"""Where a base's files are, and its weights as NumPy arrays, read without torch.

A packed checkpoint holds each matrix as int8, with a scale for every `GROUP` numbers of a row. It is half the size of
bf16, which lets the package carry its encoder.
"""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, deserialize, safe_open
from safetensors.numpy import save_file

from speado.errors import SpeadoError
from speado.model import locate

PACKED = "packed.safetensors"
FORMAT_VERSION = 1
GROUP = 64


def source_of(base: str) -> str:
    """What transformers is to load. It would ask the Hub about any folder that is not there, so that stops here."""
    if locate(base).is_dir():
        return str(locate(base))
    from transformers import CONFIG_MAPPING

    # The few names without an owner begin with their architecture, as bert-base-chinese does.
    has_owner = re.fullmatch(r"\w[\w.-]*/[\w.-]+", base, re.ASCII) and not Path(base).parent.exists()
    if not has_owner and ("/" in base or not base.startswith(tuple(f"{kind}-" for kind in CONFIG_MAPPING))):
        raise SpeadoError(f"The base {base} cannot be loaded: it is no folder, and no Hugging Face OWNER/NAME")
    return base


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from error


def is_native(base: str) -> bool:
    """Whether a base is the bundled encoder or one retrained from it: only there does [SEP] stand in for [CLS]."""
    path = locate(base) / "config.json"
    config = read_json(path) if path.is_file() else {}
    return config.get("model_type") == "modernbert" and config.get("cls_token_id") == config.get("sep_token_id")


class Tensors(Mapping[str, NDArray[np.float32]]):
    """A safetensors file, packed or not. A tensor is made float32 each time it is asked for, and never kept."""

    def __init__(self, path: Path) -> None:
        try:
            with safe_open(path, "np") as file:
                version = int((file.metadata() or {}).get("format_version", FORMAT_VERSION))
            self._stored = dict(deserialize(path.read_bytes()))
        except (OSError, ValueError, SafetensorError) as error:
            raise _unreadable(path, error) from error
        if version > FORMAT_VERSION:
            raise SpeadoError(f"{path}: format version {version} is newer than this Speado reads. Upgrade Speado.")
        self._scales = {name: self._stored.pop(name) for name in list(self._stored) if name.endswith(".scales")}

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        tensor = _to_float32(**self._stored[name])
        if f"{name}.scales" in self._scales:
            tensor.reshape(-1, GROUP)[:] *= _to_float32(**self._scales[f"{name}.scales"]).reshape(-1, 1)
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)


def _to_float32(dtype: str, shape: list[int], data: bytes) -> NDArray[np.float32]:
    if dtype == "BF16":  # NumPy lacks it, and ml_dtypes takes longer to import than the encoder does to load.
        return np.left_shift(np.frombuffer(data, "<u2"), 16, dtype=np.uint32).view(np.float32).reshape(shape)
    return np.frombuffer(data, f"<{dtype[0].lower()}{int(dtype[1:]) // 8}").astype(np.float32).reshape(shape)


def _unreadable(path: Path, error: Exception) -> SpeadoError:
    cause = getattr(error, "strerror", None) or error
    return SpeadoError(f"{path}: cannot be read ({cause}). Copy or train the model again.")


def read_tensors(path: Path) -> dict[str, NDArray[np.float32]]:
    return dict(Tensors(path))


def read_weights(folder: Path) -> Tensors:
    return Tensors(folder / PACKED if (folder / PACKED).exists() else folder / "model.safetensors")


def write_packed(weights: Mapping[str, NDArray[Any]], path: Path) -> None:
    tensors: dict[str, NDArray[Any]] = {}
    for name, weight in weights.items():
        if weight.ndim == 2 and weight.shape[1] % GROUP == 0 and not name.startswith("classifier"):
            groups = weight.reshape(len(weight), -1, GROUP)
            scales = np.maximum(np.abs(groups).max(axis=2) / 127, 1e-7).astype(np.float16)
            tensors[name] = np.rint(groups / scales[..., None]).clip(-127, 127).astype(np.int8).reshape(weight.shape)
            tensors[f"{name}.scales"] = scales
        else:
            tensors[name] = weight
    save_file(tensors, path, metadata={"format_version": str(FORMAT_VERSION)})


def pack(source: Path, target: Path) -> None:
    """Write the checkpoint in the folder `source`, with every head that it has, as a packed one in a new folder."""
    weights = read_weights(source)
    target.mkdir(parents=True)
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(source / name, target / name)
    write_packed(weights, target / PACKED)
