"""The bundled architecture's weights, with a LoRA adapter merged in by NumPy."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from speado.encoder.checkpoint import Tensors, is_native, read_json, read_weights
from speado.errors import SpeadoError
from speado.model import locate

HEAD = 64
MAX_TOKENS = 512
_PLAIN = {
    "attention_bias": False,
    "classifier_bias": False,
    "mlp_bias": False,
    "norm_bias": False,
    "hidden_activation": "gelu",
    "classifier_activation": "gelu",
}


def is_tuned(base: str, adapter: Path | None) -> bool:
    """Whether the tuned engines compute this model: the bundled architecture at any size, under plain LoRA."""
    if not is_native(base):
        return False
    config = read_json(locate(base) / "config.json")
    lora = read_json(adapter / "adapter_config.json") if adapter else {}
    return (
        _PLAIN.items() <= config.items()
        and set(config.get("layer_types", ())) == {"full_attention"}
        and config.get("rope_parameters", {}).get("full_attention", {}).get("rope_type") == "default"
        and config["hidden_size"] == HEAD * config["num_attention_heads"]
        and config["intermediate_size"] % HEAD == 0
        and lora.get("peft_type", "LORA") == "LORA"
        and not any(lora.get(variant) for variant in ("use_dora", "use_rslora", "alpha_pattern", "rank_pattern"))
    )


def read_hints(adapter: Path | None) -> NDArray[np.float32] | None:
    path = adapter and adapter / "hints.safetensors"
    return Tensors(path)["hints"] if path and path.exists() else None


class Tagger:
    """Every weight's shape is checked against the configuration, since a kernel would read past a smaller one."""

    def __init__(self, base: str, adapter: Path | None) -> None:
        self.config = read_json(locate(base) / "config.json")
        self.folder, self._base = adapter or locate(base), read_weights(locate(base))
        self._adapter: dict[str, NDArray[np.float32]] = {}
        if adapter:
            lora = read_json(adapter / "adapter_config.json")
            self._strength = lora["lora_alpha"] / lora["r"]
            stored = Tensors(adapter / "adapter_model.safetensors")
            self._adapter = {name.removeprefix("base_model.model."): tensor for name, tensor in stored.items()}
            self.labels = tuple(read_json(adapter / "labels.json"))
            adapted = {re.sub(r"\.lora_[AB]\.", ".", name) for name in self._adapter}
            if strays := adapted - {*self._base, "classifier.weight", "classifier.bias"}:
                raise SpeadoError(
                    f"{adapter}: its base has no {min(strays)}. Check the base, or train the model again."
                )
        else:
            names = self.config.get("id2label", {})
            self.labels = tuple(names[index] for index in sorted(names, key=int))
        self.width: int = self.config["hidden_size"]
        self.inner: int = self.config["intermediate_size"]
        self.depth: int = self.config["num_hidden_layers"]
        self.max_tokens: int = min(MAX_TOKENS, self.config["max_position_embeddings"])
        self.hints = read_hints(adapter)

    def embeddings(self) -> NDArray[np.float32]:
        return self._weight("model.embeddings.tok_embeddings", self.config["vocab_size"], self.width)

    def rotations(self) -> NDArray[np.float32]:
        """For each position, the cosines and then the sines of its rotary angles."""
        theta = self.config["rope_parameters"]["full_attention"]["rope_theta"]
        angles = np.outer(np.arange(self.max_tokens), theta ** -np.linspace(0, 1, HEAD // 2, endpoint=False))
        return np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)

    def layers(self) -> Iterator[list[NDArray[np.float32]]]:
        """Each layer's weights in the order of use. The embeddings' norm stands where the first layer has none."""
        width, inner = self.width, self.inner
        for depth in range(self.depth):
            layer = f"model.layers.{depth}"
            yield [
                self._weight(f"{layer}.attn_norm" if depth else "model.embeddings.norm", width),
                self._weight(f"{layer}.attn.Wqkv", 3 * width, width),
                self._weight(f"{layer}.attn.Wo", width, width),
                self._weight(f"{layer}.mlp_norm", width),
                self._weight(f"{layer}.mlp.Wi", 2 * inner, width),
                self._weight(f"{layer}.mlp.Wo", width, inner),
            ]

    def head(self) -> list[NDArray[np.float32]]:
        """The final norm, the dense layer, its norm, the classifier and its bias."""
        return [
            self._weight("model.final_norm", self.width),
            self._weight("head.dense", self.width, self.width),
            self._weight("head.norm", self.width),
            self._weight("classifier", len(self.labels), self.width),
            self._weight("classifier", len(self.labels), kind="bias"),
        ]

    def _weight(self, module: str, *shape: int, kind: str = "weight") -> NDArray[np.float32]:
        name, adapter = f"{module}.{kind}", self._adapter
        try:
            weight = adapter[name] if name in adapter else self._base[name]
            if len(shape) == 2 and f"{module}.lora_A.weight" in adapter:
                # In float32 the sums would round differently with BLAS's threads, and int8 would magnify that.
                up, down = (adapter[f"{module}.lora_{side}.weight"].astype(np.float64) for side in "BA")
                weight += (up * self._strength @ down).astype(np.float32)
            if weight.shape != shape:
                raise ValueError
        except (KeyError, ValueError):
            raise SpeadoError(
                f"{self.folder}: {name} is missing or has the wrong shape. Check the base, or train the model again."
            ) from None
        return weight
