"""The encoder's forward pass: windows of characters in, each character's likeliest labels out."""

from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Top = tuple[NDArray[np.int16], NDArray[np.float32]]


class Engine(Protocol):
    labels: tuple[str, ...]
    max_tokens: int

    def top(
        self, codes: NDArray[np.uint32], bounds: NDArray[np.int64], k: int, hints: NDArray[np.int16] | None = None
    ) -> Top:
        """Each token's `k` likeliest labels and their probabilities, best first.

        `codes` holds the code points of windows laid end to end, and window i is `codes[bounds[i]:bounds[i + 1]]`.
        A line feed is a true paragraph edge. A hint is 0, or 1 + the label that a reference has at that token.
        """


def load_engine(
    base: str, adapter: Path | None = None, *, threads: int | None = None, device: str | None = None
) -> Engine:
    """The fastest engine that this machine has for a base, with a LoRA adapter merged in."""
    from speado.encoder.torch_engine import TorchEngine

    return TorchEngine(base, adapter, threads, device or "cpu")
