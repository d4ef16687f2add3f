"""The engine for x86 CPUs: each thread takes a batch of whole windows through the kernels."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from speado.encoder.cpu.layers import Head, Layer, Tokens
from speado.encoder.cpu.network import BATCH_TOKENS, Network
from speado.encoder.cpu.products import Target
from speado.encoder.engine import Top, check_windows
from speado.encoder.shortcuts import Cuts, leaving
from speado.encoder.tagger import MAX_TOKENS, Tagger
from speado.encoder.vocabulary import Vocabulary
from speado.text.arrays import Floats, Indices, Labels


class CpuEngine:
    def __init__(
        self, tagger: Tagger, cuts: Sequence[Cuts], vocabulary: Vocabulary, target: Target, threads: int
    ) -> None:
        self.labels, self.max_tokens = tagger.labels, tagger.max_tokens
        self._vocabulary, self._threads = vocabulary, threads
        self._embeddings, self._hints, rotations = tagger.embeddings(), tagger.hints, tagger.rotations()
        network = Network(target, tagger.width, tagger.inner, tagger.config["norm_eps"], tagger.width)
        self._layers = [Layer(network, *own, rotations) for own in zip(tagger.layers(), cuts, strict=True)]
        self._exits = {depth: (own.exit, Head(network, own.exit.head)) for depth, own in enumerate(cuts) if own.exit}
        self._head = Head(network, tagger.head())

    def top(self, codes: NDArray[np.uint32], bounds: Indices, k: int, hints: Labels | None = None) -> Top:
        labels, probabilities = np.empty((len(codes), k), np.int16), np.empty((len(codes), k), np.float32)

        def run(span: slice, tokens: Tokens) -> None:
            chances = self._probabilities(tokens)
            labels[span] = best = np.argsort(-chances, axis=1)[:, :k]
            probabilities[span] = np.take_along_axis(chances, best, axis=1)

        self._for_each_batch(run, self._vocabulary.encode(codes), bounds, hints)
        return labels, probabilities

    def states_at_exits(self, ids: NDArray[np.int32], bounds: Indices) -> tuple[Floats, Floats]:
        """What exits learn from: the tokens' states at each, and their probabilities in the end, when none leaves."""
        states = np.empty((len(self._exits), len(ids), self._embeddings.shape[1]), np.float32)
        chances = np.empty((len(ids), len(self.labels)), np.float32)

        def run(span: slice, tokens: Tokens) -> None:
            for depth, layer in enumerate(self._layers):
                if depth in self._exits:
                    states[list(self._exits).index(depth), span] = tokens.states
                layer(tokens, tokens, depth == 0)
            chances[span] = self._head(tokens)

        self._for_each_batch(run, ids, bounds, None)
        return states, chances

    def _for_each_batch(
        self, run: Callable[[slice, Tokens], None], ids: NDArray[np.int32], bounds: Indices, hints: Labels | None
    ) -> None:
        def embed_and_run(edges: Indices) -> None:
            span = slice(edges[0], edges[-1])
            embedded = self._embeddings[ids[span]]
            if self._hints is not None:
                embedded += self._hints[0 if hints is None else hints[span]]
            run(span, Tokens.of(embedded, edges - edges[0]))

        # Large batches cost less, and small ones keep every thread busy to the end.
        size = np.clip(len(ids) // (8 * self._threads), MAX_TOKENS, BATCH_TOKENS)
        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(embed_and_run, _batches(check_windows(bounds, len(ids), self.max_tokens), size)))

    def _probabilities(self, every: Tokens) -> Floats:
        active, chances = every, np.empty((len(every.states), len(self.labels)), np.float32)
        for depth, layer in enumerate(self._layers):
            exit, head = self._exits.get(depth, (None, None))
            if exit and head:
                chances[active.places] = early = head(active)
                is_sure = early.max(axis=1) > exit.threshold
                active = active.only(~leaving(is_sure, active.places, active.positions, layer is self._layers[-1]))
                if not len(active.places):
                    return chances
            layer(every, active, depth == 0)
            if active is not every:
                every.states[:] += exit.drift if exit else 0
                every.states[active.places] = active.states
        chances[active.places] = self._head(active)
        return chances


def _batches(bounds: Indices, size: int) -> Iterator[Indices]:
    """The bounds of runs of windows, each run with `size` tokens at most."""
    first = 0
    while first < len(bounds) - 1:
        after = int(np.searchsorted(bounds, bounds[first] + size, "right"))
        yield bounds[first:after]
        first = after - 1
