"""A network's layers and heads, each with its weights laid out for its kernels."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from speado.encoder.cpu.jit import Kernel, aligned
from speado.encoder.cpu.linear import Linear
from speado.encoder.cpu.network import OVERRUN, Network
from speado.encoder.shortcuts import Cuts, Weights
from speado.text.arrays import bounds_of


@cache
def _compile(owner: Network | Linear, name: str) -> Kernel:
    """Experts of one shape share their machine code."""
    return Kernel(getattr(owner, name))


def _prepare(linear: Linear, weight: NDArray[np.float32]) -> NDArray[np.float32]:
    outputs, inputs = weight.shape
    prepared = aligned(outputs * linear.of(inputs).output_size)
    _compile(linear, "prepare")(weight, outputs, inputs, prepared)
    return prepared


@dataclass(frozen=True)
class Tokens:
    """Those of a batch, or some of them."""

    states: NDArray[np.float32]  # the start of an array with `OVERRUN` more rows
    places: NDArray[np.intp]  # in the batch
    positions: NDArray[np.int32]  # in their windows
    bounds: NDArray[np.int32]  # of the windows, among these tokens

    @classmethod
    def of(cls, states: NDArray[np.float32], bounds: NDArray[np.int64]) -> "Tokens":
        places = np.arange(len(states))
        positions = places - np.repeat(bounds[:-1], np.diff(bounds))
        return cls(_with_room(states), places, positions.astype(np.int32), bounds.astype(np.int32))

    def only(self, is_kept: NDArray[np.bool_]) -> "Tokens":
        bounds = bounds_of(is_kept)[self.bounds].astype(np.int32)
        return Tokens(_with_room(self.states[is_kept]), self.places[is_kept], self.positions[is_kept], bounds)


def _with_room(states: NDArray[np.float32]) -> NDArray[np.float32]:
    copy = aligned(states.size + OVERRUN * states.shape[1])[: states.size].reshape(states.shape)
    copy[:] = states
    return copy


class Head:
    def __init__(self, network: Network, weights: Weights) -> None:
        final_norm, dense, norm, classifier, self._bias = weights
        target, width = network.target, len(dense)
        classifier = np.pad(classifier, [(0, -len(classifier) % target.width), (0, 0)])
        panels = classifier.reshape(-1, target.width, width).transpose(0, 2, 1).copy()
        self._kernel, self._outputs = _compile(replace(network, head_width=width), "head"), len(classifier)
        self._weights = final_norm, _prepare(network.narrow, dense), norm, panels

    def __call__(self, tokens: Tokens) -> NDArray[np.float32]:
        """The probability of each label."""
        count = len(tokens.states)
        room = np.empty((count + OVERRUN, self._outputs), np.float32)
        self._kernel(tokens.states, count, *self._weights, self._outputs, room)
        logits = room[:count, : len(self._bias)] + self._bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


class Layer:
    def __init__(self, network: Network, weights: Weights, cuts: Cuts, rotations: NDArray[np.float32]) -> None:
        attention_norm, attention_in, attention_out, mlp_norm, mlp_in, mlp_out = cuts.apply(weights)
        narrow, wide = network.narrow, network.wide
        self._attention, self._mlp = _compile(network, "attention"), _compile(network, "mlp")
        projections = _prepare(narrow, attention_in), _prepare(narrow, attention_out)
        self._attention_weights = rotations, cuts.reaches, attention_norm, *projections
        self._mlp_weights = mlp_out.shape[1], mlp_norm, _prepare(narrow, mlp_in), _prepare(wide, mlp_out)

    def __call__(self, every: Tokens, active: Tokens, is_first: bool) -> None:
        """Advances the states of the `active` tokens."""
        context, windows = (every.states, every.bounds), len(every.bounds) - 1
        own = active.states, active.bounds, active.positions
        self._attention(*context, windows, *own, is_first, *self._attention_weights)
        self._mlp(active.states, len(active.states), *self._mlp_weights)
