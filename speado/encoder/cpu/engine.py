"""The engine for x86 CPUs: each thread takes a batch of whole windows through the kernels."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speado.encoder.cpu.jit import Kernel, aligned
from speado.encoder.cpu.linear import Linear
from speado.encoder.cpu.network import ROOM, Network
from speado.encoder.cpu.products import Target
from speado.encoder.engine import Top, check_windows
from speado.encoder.tagger import MAX_TOKENS, Tagger
from speado.encoder.vocabulary import Vocabulary


@cache
def _compile(owner: Network | Linear, name: str) -> Kernel:
    """Experts of one shape share their machine code."""
    return Kernel(getattr(owner, name))


class CpuEngine:
    def __init__(self, tagger: Tagger, vocabulary: Vocabulary, target: Target, threads: int) -> None:
        config = tagger.config
        self.labels, self.max_tokens = tagger.labels, tagger.max_tokens
        self._vocabulary, self._target, self._threads = vocabulary, target, threads
        self._network = Network(target, config["hidden_size"], config["intermediate_size"], config["norm_eps"])
        self._layer, self._head = _compile(self._network, "layer"), _compile(self._network, "head")

        self._embeddings, self._hints = tagger.embeddings(), tagger.hints
        self._rotations = tagger.rotations()
        self._layers = [[self._prepare(weight) for weight in layer] for layer in tagger.layers()]
        *head, classifier, self._bias = tagger.head()
        classifier = np.pad(classifier, [(0, -len(classifier) % target.width), (0, 0)])
        panels = classifier.reshape(-1, target.width, tagger.width).transpose(0, 2, 1).copy()
        self._head_weights, self._outputs = [*map(self._prepare, head), panels], len(classifier)

    def top(
        self, codes: NDArray[np.uint32], bounds: NDArray[np.int64], k: int, hints: NDArray[np.int16] | None = None
    ) -> Top:
        bounds = check_windows(bounds, len(codes), self.max_tokens)
        ids = self._vocabulary.encode(codes)
        labels, probabilities = np.empty((len(codes), k), np.int16), np.empty((len(codes), k), np.float32)

        def run(edges: NDArray[np.int64]) -> None:
            span = slice(edges[0], edges[-1])
            embedded = self._embeddings[ids[span]]
            if self._hints is not None:
                embedded += self._hints[0 if hints is None else hints[span]]
            labels[span], probabilities[span] = _top(self._logits(embedded, edges - edges[0]), k)

        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(run, _batches(bounds)))
        return labels, probabilities

    def _logits(self, embedded: NDArray[np.float32], edges: NDArray[np.int64]) -> NDArray[np.float32]:
        count, bounds = len(embedded), edges.astype(np.int32)
        states, logits = aligned(ROOM * self._network.width), np.empty((ROOM, self._outputs), np.float32)
        states[: embedded.size] = embedded.ravel()
        for depth, weights in enumerate(self._layers):
            self._layer(states, bounds, len(bounds) - 1, self._rotations, depth == 0, *weights)
        self._head(states, count, *self._head_weights, self._outputs, logits)
        return logits[:count, : len(self.labels)] + self._bias

    def _prepare(self, weight: NDArray[np.float32]) -> NDArray[np.float32]:
        if weight.ndim == 1:
            return weight
        linear = Linear(self._target, weight.shape[1])
        prepared = aligned(len(weight) * linear.output_size)
        _compile(linear, "prepare")(weight, len(weight), prepared)
        return prepared


def _batches(bounds: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """The bounds of runs of windows, each run with `MAX_TOKENS` at most."""
    first = 0
    while first < len(bounds) - 1:
        after = int(np.searchsorted(bounds, bounds[first] + MAX_TOKENS, "right"))
        yield bounds[first:after]
        first = after - 1


def _top(logits: NDArray[np.float32], k: int) -> tuple[NDArray[Any], NDArray[np.float32]]:
    labels = np.argsort(-logits, axis=1)[:, :k]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return labels, np.take_along_axis(odds, labels, axis=1) / odds.sum(axis=1, keepdims=True)
