"""ModernBERT's layer and tagging head as kernels, over windows laid end to end without padding."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass

from speado.encoder.cpu.attention import Queries, attend
from speado.encoder.cpu.functions import fma, gelu, inverse, minimum, sqrt
from speado.encoder.cpu.jit import INTS, LANES, Cell, Pointer, Value, constant, loop, scratch, when
from speado.encoder.cpu.linear import Linear
from speado.encoder.cpu.products import Target
from speado.encoder.shortcuts import NEURON_GROUP
from speado.encoder.tagger import HEAD, MAX_TOKENS

BATCH_TOKENS = 2 * MAX_TOKENS
OVERRUN = 2 * LANES + 1  # Tiles read and write a few rows past a batch's end.
ROOM = BATCH_TOKENS + OVERRUN
# Outside attention, this many tokens go through at a time, to stay in the second-level cache.
_BLOCK = 48


def _blocks(count: Value) -> Iterator[tuple[Value, Value]]:
    for start in loop(count, _BLOCK):
        yield start, minimum(count - start, _BLOCK)


@dataclass(frozen=True)
class Network:
    target: Target
    width: int
    inner: int  # the most neurons that a layer has
    epsilon: float
    head_width: int

    @property
    def narrow(self) -> Linear:
        """The layers that read a state."""
        return Linear(self.target, self.width, self.width, self.width)

    @property
    def wide(self) -> Linear:
        """Those that read neurons."""
        return Linear(self.target, self.inner, NEURON_GROUP)

    def attention(
        self,
        states: Pointer,
        bounds: Pointer,
        windows: Value,
        active: Pointer,
        active_bounds: Pointer,
        positions: Pointer,
        is_first: Value,
        rotations: Pointer,
        reaches: Pointer,
        norm: Pointer,
        weights_in: Pointer,
        weights_out: Pointer,
    ) -> None:
        """Let the `active` states attend to all the `states`, which are the same array until a token leaves.

        The first layer has no norm of its own: it takes the embeddings', in place.
        """
        width, linear = self.width, self.narrow
        edges, active_edges = bounds.view(INTS), active_bounds.view(INTS)
        count, active_count = edges.scalar(windows).to_index(), active_edges.scalar(windows).to_index()
        row, tokens = scratch(width), scratch(_BLOCK * linear.token_size)
        heads, attended = scratch(3 * width * ROOM), scratch(width * ROOM)

        def project(source: Pointer, rows: Value, first: Value | int, outputs: Value | int) -> None:
            for start, size in _blocks(rows):
                for token in loop(size):
                    state = source + (start + token) * width
                    self._normalise(state, norm, row, width)
                    with when(is_first):
                        for i in loop(width, LANES):
                            state[i] = row[i]
                    linear.quantise(row, tokens + token * linear.token_size)
                weights = weights_in + first * linear.output_size
                for token, column, result in linear.multiply(tokens, size, weights, outputs):
                    heads[((column + first) // HEAD * ROOM + start + token) * HEAD + column % HEAD] = result

        queries_apart = minimum(count - active_count, 1) * width
        project(states, count, queries_apart, count.like(3 * width) - queries_apart)
        with when(queries_apart):
            project(active, active_count, 0, width)

        for window in loop(windows):
            start, end = edges.scalar(window).to_index(), edges.scalar(window + 1).to_index()
            first, last = active_edges.scalar(window).to_index(), active_edges.scalar(window + 1).to_index()
            with when(last - first):
                for column in loop(width, HEAD):
                    rows, reach = heads + (column * ROOM + first * HEAD), reaches.view(INTS).scalar(column // HEAD)
                    queries = Queries(rows, last - first, positions.view(INTS) + first, reach.to_index())
                    keys, values = (heads + ((column + part * width) * ROOM + start * HEAD) for part in (1, 2))
                    results = attended + (first * width + column)
                    attend(self.target, queries, keys, values, end - start, rotations, results, width)

        for start, size in _blocks(active_count):
            for token in loop(size):
                linear.quantise(attended + (start + token) * width, tokens + token * linear.token_size)
            for token, column, result in linear.multiply(tokens, size, weights_out, width):
                active[(start + token) * width + column] += result

    def mlp(
        self, states: Pointer, count: Value, neurons: Value, norm: Pointer, weights_in: Pointer, weights_out: Pointer
    ) -> None:
        linear, stride = self.wide.of(neurons), 2 * self.inner + LANES
        hidden, tokens = scratch(_BLOCK * stride), scratch(_BLOCK * linear.token_size)
        for start, size in _blocks(count):
            block = states + start * self.width
            for token, column, result in self._project(block, size, norm, weights_in, neurons * 2):
                hidden[token * stride + column] = result
            for token in loop(size):
                row = hidden + token * stride
                for i in loop(neurons, LANES):
                    row[i] = gelu(row[i]) * row[i + neurons]
                linear.quantise(row, tokens + token * linear.token_size)
            for token, column, result in linear.multiply(tokens, size, weights_out, self.width):
                block[token * self.width + column] += result

    def head(
        self,
        states: Pointer,
        count: Value,
        final_norm: Pointer,
        dense: Pointer,
        norm: Pointer,
        classifier: Pointer,
        labels: Value,
        logits: Pointer,
    ) -> None:
        """The classifier stays in floats, since nothing after it would average its rounding out."""
        width, target, hidden = self.head_width, self.target, scratch(_BLOCK * self.head_width)
        for start, size in _blocks(count):
            for token, column, result in self._project(states + start * self.width, size, final_norm, dense, width):
                hidden[token * width + column] = gelu(result)
            for token in loop(size):
                self._normalise(hidden + token * width, norm, hidden + token * width, width)
            for first in loop(labels, target.width):
                for top in loop(size, target.floats.rows):
                    left, panel = hidden + top * width, classifier + first * width
                    for row, label, total in target.tile(target.floats, constant(0.0), left, width, panel, width):
                        logits[(start + top + row) * labels + first + label] = total

    def _project(
        self, block: Pointer, size: Value, norm: Pointer, weights: Pointer, outputs: Value | int
    ) -> Iterator[tuple[Value, Value, Value]]:
        linear = self.narrow
        row, tokens = scratch(self.width), scratch(_BLOCK * linear.token_size)
        for token in loop(size):
            self._normalise(block + token * self.width, norm, row, self.width)
            linear.quantise(row, tokens + token * linear.token_size)
        return linear.multiply(tokens, size, weights, outputs)

    def _normalise(self, row: Pointer, gains: Pointer, result: Pointer, width: int) -> None:
        total, squares = Cell(constant(0.0)), Cell(constant(0.0))
        for i in loop(width, LANES):
            total.value += row[i]
        mean = total.value.reduce(operator.add) / width
        for i in loop(width, LANES):
            squares.value = fma(centred := row[i] - mean, centred, squares.value)
        factor = inverse(sqrt(squares.value.reduce(operator.add) / width + self.epsilon))
        for i in loop(width, LANES):
            result[i] = (row[i] - mean) * factor * gains[i]
