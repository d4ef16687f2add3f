"""The encoder's forward pass: windows of characters in, each character's likeliest labels out."""

import ctypes
import os
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from speado.encoder.shortcuts import read_cuts
from speado.encoder.tagger import Tagger, is_tuned
from speado.encoder.vocabulary import Vocabulary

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
    base: str, adapter: Path | None = None, *, threads: int | None = None, device: str | None = None, exits: bool = True
) -> Engine:
    """The fastest engine that this machine has for a base, with a LoRA adapter merged in.

    Without `exits` every token goes through every layer, whatever shortcuts the adapter has.
    """
    device = device or ("cuda" if has_gpu() else "cpu")
    threads = threads or usable_cpus()
    if device == "cpu" and is_tuned(base, adapter):
        from speado.encoder.cpu.engine import CpuEngine
        from speado.encoder.cpu.products import host_targets

        if targets := host_targets():
            tagger = Tagger(base, adapter)
            cuts = [own if exits else replace(own, exit=None) for own in read_cuts(tagger)]
            return CpuEngine(tagger, cuts, Vocabulary.load(base), targets[0], threads)

    from speado.encoder.torch_engine import TorchEngine

    return TorchEngine.load(base, adapter, device, threads)


def has_gpu() -> bool:
    """Whether torch can use a GPU. It is imported only where the driver sees one."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    if driver.cuInit(0) != 0:
        return False
    import torch

    return torch.cuda.is_available()


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_windows(bounds: NDArray[np.int64], tokens: int, max_tokens: int) -> NDArray[np.int64]:
    """The bounds without their empty windows. Kernels trust them, so wrong ones stop here."""
    lengths = np.diff(bounds)
    if bounds[0] != 0 or bounds[-1] != tokens or not ((lengths >= 0) & (lengths <= max_tokens)).all():
        raise ValueError(f"Windows must cover the {tokens} tokens in order, with {max_tokens} at most in each.")
    return bounds[np.append(True, lengths > 0)]
