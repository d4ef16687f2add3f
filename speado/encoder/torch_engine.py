"""The engine for GPUs, and for whatever the CPU kernels do not cover. It batches windows by length for a reader."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray

from speado.encoder.engine import Top, check_windows
from speado.encoder.tagger import Tagger, is_tuned
from speado.encoder.vocabulary import Vocabulary
from speado.errors import SpeadoError

CPU_BATCH_TOKENS = 2048
GPU_BATCH_TOKENS = 131_072
MAX_WINDOWS = 65_535  # CUDA's limit on the grid that attention runs in


@dataclass(frozen=True)
class Windows:
    """A batch on the device, laid end to end."""

    ids: torch.Tensor
    hints: torch.Tensor
    window: torch.Tensor  # of each token
    position: torch.Tensor  # of each token in its window
    bounds: torch.Tensor
    longest: int


class Forward(Protocol):
    labels: tuple[str, ...]
    max_tokens: int

    def __call__(self, windows: Windows) -> torch.Tensor:
        """The logits of each token."""


class TorchEngine:
    """Nothing waits for the device between the one copy in and the one copy out."""

    def __init__(self, forward: Forward, vocabulary: Vocabulary, device: torch.device) -> None:
        self.labels, self.max_tokens = forward.labels, forward.max_tokens
        self.batch_tokens = CPU_BATCH_TOKENS if device.type == "cpu" else GPU_BATCH_TOKENS
        self._forward, self._vocabulary, self._device = forward, vocabulary, device

    @classmethod
    def load(cls, base: str, adapter: Path | None, device_name: str, threads: int) -> Self:
        device, vocabulary = torch.device(device_name), Vocabulary.load(base)
        if device.type == "cpu":
            torch.set_num_threads(threads)
        # bf16 and FlashAttention both came with Ampere.
        is_modern_gpu = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
        if is_modern_gpu and is_tuned(base, adapter):
            from speado.encoder.unpadded import Unpadded

            # As fast as bf16 and eight times as fine, which keeps marks from changing with the batch.
            return cls(Unpadded(Tagger(base, adapter), device, torch.float16), vocabulary, device)

        from speado.encoder.padded import Padded

        dtype = torch.bfloat16 if is_modern_gpu else torch.float32
        return cls(Padded(base, adapter, vocabulary, device, dtype), vocabulary, device)

    @torch.inference_mode()
    def top(
        self, codes: NDArray[np.uint32], bounds: NDArray[np.int64], k: int, hints: NDArray[np.int16] | None = None
    ) -> Top:
        bounds = check_windows(bounds, len(codes), self.max_tokens)
        while True:
            try:
                return self._top(self._vocabulary.encode(codes), bounds, k, hints)
            except torch.OutOfMemoryError:
                if self.batch_tokens <= self.max_tokens:
                    raise SpeadoError("The GPU has no memory left for even one window. Run less on it.") from None
                self.batch_tokens = max(self.batch_tokens // 2, self.max_tokens)

    def _top(
        self, tokens: NDArray[np.int32], bounds: NDArray[np.int64], k: int, shown: NDArray[np.int16] | None
    ) -> Top:
        order = np.argsort(-np.diff(bounds), kind="stable")
        lengths = np.diff(bounds)[order]
        sorted_bounds = np.append(0, lengths.cumsum())
        ids, starts, edges = (torch.tensor(x, device=self._device) for x in (tokens, bounds[order], sorted_bounds))
        hints = torch.zeros_like(ids) if shown is None else torch.tensor(shown, device=self._device).int()
        labels = ids.new_empty((len(ids), k), dtype=torch.int16)
        probabilities = torch.empty_like(labels, dtype=torch.float32)
        first = 0
        while first < len(order):
            longest = int(lengths[first])
            after = min(first + min(self.batch_tokens // longest, MAX_WINDOWS), len(order))
            size = int(sorted_bounds[after] - sorted_bounds[first])
            local = edges[first : after + 1] - edges[first]
            window = torch.repeat_interleave(local.diff(), output_size=size)
            position = torch.arange(size, device=self._device) - local[window]
            rows = starts[first:after][window] + position
            logits = self._forward(Windows(ids[rows], hints[rows], window, position, local.int(), longest))
            labels[rows], probabilities[rows] = _best(logits.softmax(1, dtype=torch.float32), k)
            first = after
        # These copies land in pinned memory, at the bus's full speed.
        copies = labels.to("cpu", non_blocking=True), probabilities.to("cpu", non_blocking=True)
        if self._device.type != "cpu":
            torch.accelerator.synchronize(self._device)
        return copies[0].numpy(), copies[1].numpy()


def _best(probabilities: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The top `k` of each short row, in `k` passes that a GPU makes at the speed of its memory."""
    labels, chances = [], []
    for _ in range(k):
        chance, label = probabilities.max(1, keepdim=True)
        probabilities.scatter_(1, label, -1.0)
        labels.append(label.short())
        chances.append(chance)
    return torch.hstack(labels), torch.hstack(chances)
