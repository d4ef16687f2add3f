"""The work that a CPU may skip for one adapter. Other engines compute the whole model.

A layer may do without its least useful neurons, and a head without distant keys. A token whose label is already plain
may leave before the last layers: the others still attend to it.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speado.encoder.checkpoint import Tensors, write_packed
from speado.encoder.tagger import HEAD, MAX_TOKENS, Tagger
from speado.errors import SpeadoError
from speado.text.arrays import Flags, Indices

SHORTCUTS = "shortcuts.safetensors"
KEY_BLOCK = 32  # A head's reach is counted in blocks of so many tokens, from the start of the window.
WHOLE_WINDOW = MAX_TOKENS // KEY_BLOCK
NEURON_GROUP = 128  # A layer drops a multiple of this.
EXIT_WIDTH = 32

Weights = list[NDArray[np.float32]]


@dataclass(frozen=True)
class Exit:
    """A small head before a layer."""

    head: Weights  # as in `Tagger.head`
    threshold: float  # how likely a token's best label must be for it to count as sure
    drift: NDArray[np.float32]  # what the layer adds to the states of the tokens that have left


@dataclass(frozen=True)
class Cuts:
    """Those of one layer."""

    is_kept: Flags  # for each neuron
    reaches: NDArray[np.int32]  # for each head
    repairs: Weights  # the two factors, [rank, side], of a correction to the output of attention, and of the MLP
    exit: Exit | None = None

    def apply(self, layer: Weights) -> Weights:
        """To one of `Tagger.layers`."""
        attention_norm, attention_in, attention_out, mlp_norm, mlp_in, mlp_out = layer
        mlp_in, mlp_out = mlp_in[np.tile(self.is_kept, 2)], mlp_out.compress(self.is_kept, 1)
        for matrix, up, down in zip((attention_out, mlp_out), self.repairs[::2], self.repairs[1::2], strict=False):
            matrix += (up.T.astype(np.float64) @ down).astype(np.float32)  # as in `Tagger`, for the same bits anywhere
        return [attention_norm, attention_in, attention_out, mlp_norm, mlp_in, mlp_out]


def leaving(is_sure: Flags, places: Indices, positions: NDArray[np.integer], is_last_layer: bool) -> Flags:
    """Which of the remaining tokens leave, given their places in the batch and their positions in their windows.

    The token after an open gap stays while the one before can still learn from it: both sides decide a gap.
    """
    follows_doubt = np.append(False, ~is_sure[:-1] & (np.diff(places) == 1)) & (positions > 0)
    return is_sure if is_last_layer else is_sure & ~follows_doubt


def no_cuts(tagger: Tagger) -> list[Cuts]:
    return [Cuts(np.ones(tagger.inner, bool), np.full(tagger.width // HEAD, WHOLE_WINDOW, np.int32), [])] * tagger.depth


def write_cuts(layers: Sequence[Cuts], adapter: Path, path: Path) -> None:
    tensors: dict[str, NDArray[Any]] = {"adapter": _digest(adapter)}
    for depth, cuts in enumerate(layers):
        own: dict[str, NDArray[Any]] = {"is_kept": cuts.is_kept.astype(np.uint8), "reaches": cuts.reaches}
        own |= {f"repair.{number}": factor for number, factor in enumerate(cuts.repairs)}
        if cuts.exit:
            own |= {f"exit.{number}": weight for number, weight in enumerate(cuts.exit.head)}
            own |= {"threshold": np.array([cuts.exit.threshold], np.float32), "drift": cuts.exit.drift}
        tensors |= {f"{depth}.{name}": tensor for name, tensor in own.items()}
    write_packed(tensors, path)


def read_cuts(tagger: Tagger) -> list[Cuts]:
    """An adapter that was changed since its shortcuts were found has none."""
    path = tagger.folder / SHORTCUTS
    if not path.exists():
        return no_cuts(tagger)
    tensors = Tensors(path)
    try:
        if not np.array_equal(tensors["adapter"], _digest(tagger.folder)):
            return no_cuts(tagger)
        return [_read_layer(tensors, depth, tagger) for depth in range(tagger.depth)]
    except (KeyError, ValueError):
        raise SpeadoError(f"{path} is damaged. Copy the model again, or delete this file: it only saves time") from None


def _read_layer(tensors: Tensors, depth: int, tagger: Tagger) -> Cuts:
    """Sizes are checked, since the kernels trust them."""

    def read(name: str, *shape: int) -> NDArray[np.float32]:
        return tensors[f"{depth}.{name}"].reshape(shape)

    width, labels, is_kept = tagger.width, len(tagger.labels), read("is_kept", tagger.inner) > 0
    neurons = int(is_kept.sum())
    if not neurons or (tagger.inner - neurons) % NEURON_GROUP:
        raise ValueError
    reaches = read("reaches", width // HEAD).astype(np.int32).clip(0, WHOLE_WINDOW)
    rank = len(tensors[f"{depth}.repair.0"])
    repairs = [read(f"repair.{number}", rank, side) for number, side in enumerate((width, width, width, neurons))]
    if not depth or f"{depth}.threshold" not in tensors:
        return Cuts(is_kept, reaches, repairs)
    shapes = (width,), (EXIT_WIDTH, width), (EXIT_WIDTH,), (labels, EXIT_WIDTH), (labels,)
    head = [read(f"exit.{number}", *shape) for number, shape in enumerate(shapes)]
    return Cuts(is_kept, reaches, repairs, Exit(head, read("threshold").item(), read("drift", width)))


def _digest(adapter: Path) -> NDArray[np.uint8]:
    return np.frombuffer(hashlib.sha256((adapter / "adapter_model.safetensors").read_bytes()).digest(), np.uint8)
