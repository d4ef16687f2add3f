"""ModernBERT's layer and tagging head as kernels, over windows laid end to end without padding."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass

from speado.encoder.cpu.attention import attend
from speado.encoder.cpu.functions import fma, gelu, inverse, minimum, sqrt
from speado.encoder.cpu.jit import INTS, LANES, Cell, Pointer, Value, constant, loop, scratch, when
from speado.encoder.cpu.linear import Linear
from speado.encoder.cpu.products import Target
from speado.encoder.tagger import HEAD, MAX_TOKENS

# A batch has `MAX_TOKENS` at most. Tiles read and write a little past its end.
ROOM = MAX_TOKENS + 2 * LANES + 1
# Outside attention, this many tokens go through at a time, to stay in the second-level cache.
_BLOCK = 48


def _blocks(count: Value) -> Iterator[tuple[Value, Value]]:
    for start in loop(count, _BLOCK):
        yield start, minimum(count - start, _BLOCK)


@dataclass(frozen=True)
class Network:
    target: Target
    width: int
    inner: int
    epsilon: float

    def layer(
        self,
        states: Pointer,
        bounds: Pointer,
        windows: Value,
        rotations: Pointer,
        is_first: Value,
        attention_norm: Pointer,
        attention_in: Pointer,
        attention_out: Pointer,
        mlp_norm: Pointer,
        mlp_in: Pointer,
        mlp_out: Pointer,
    ) -> None:
        """Advance `states` by a layer. The first has no norm of its own: it takes the embeddings', in place."""
        width, linear, edges = self.width, Linear(self.target, self.width), bounds.view(INTS)
        count = edges.scalar(windows).to_index()
        row, tokens = scratch(width), scratch(_BLOCK * linear.token_size)
        heads, attended = scratch(3 * width * ROOM), scratch(width * ROOM)

        for start, size in _blocks(count):
            for token in loop(size):
                state = states + (start + token) * width
                self._normalise(state, attention_norm, row)
                with when(is_first):
                    for i in loop(width, LANES):
                        state[i] = row[i]
                linear.quantise(row, tokens + token * linear.token_size)
            for token, column, result in linear.multiply(tokens, size, attention_in, 3 * width):
                heads[(column // HEAD * ROOM + start + token) * HEAD + column % HEAD] = result

        for window in loop(windows):
            start, end = edges.scalar(window).to_index(), edges.scalar(window + 1).to_index()
            for column in loop(width, HEAD):
                parts = [heads + ((column + part * width) * ROOM + start * HEAD) for part in range(3)]
                attend(self.target, parts, end - start, rotations, attended + (start * width + column), width)

        for start, size in _blocks(count):
            block = states + start * width
            for token in loop(size):
                linear.quantise(attended + (start + token) * width, tokens + token * linear.token_size)
            for token, column, result in linear.multiply(tokens, size, attention_out, width):
                block[token * width + column] += result
            self._mlp(block, size, mlp_norm, mlp_in, mlp_out)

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
        width, target, hidden = self.width, self.target, scratch(_BLOCK * self.width)
        for start, size in _blocks(count):
            for token, column, result in self._project(states + start * width, size, final_norm, dense, width):
                hidden[token * width + column] = gelu(result)
            for token in loop(size):
                self._normalise(hidden + token * width, norm, hidden + token * width)
            for first in loop(labels, target.width):
                for top in loop(size, target.rows):
                    left, panel = hidden + top * width, classifier + first * width
                    for row, label, total in target.tile(
                        lambda total, x, weight: fma(x, weight, total), constant(0.0), left, width, panel, width
                    ):
                        logits[(start + top + row) * labels + first + label] = total

    def _mlp(self, block: Pointer, size: Value, norm: Pointer, weights_in: Pointer, weights_out: Pointer) -> None:
        linear, stride = Linear(self.target, self.inner), 2 * self.inner + LANES
        hidden, tokens = scratch(_BLOCK * stride), scratch(_BLOCK * linear.token_size)
        for token, column, result in self._project(block, size, norm, weights_in, 2 * self.inner):
            hidden[token * stride + column] = result
        for token in loop(size):
            row = hidden + token * stride
            for i in loop(self.inner, LANES):
                row[i] = gelu(row[i]) * row[i + self.inner]
            linear.quantise(row, tokens + token * linear.token_size)
        for token, column, result in linear.multiply(tokens, size, weights_out, self.width):
            block[token * self.width + column] += result

    def _project(
        self, block: Pointer, size: Value, norm: Pointer, weights: Pointer, outputs: int
    ) -> Iterator[tuple[Value, Value, Value]]:
        linear = Linear(self.target, self.width)
        row, tokens = scratch(self.width), scratch(_BLOCK * linear.token_size)
        for token in loop(size):
            self._normalise(block + token * self.width, norm, row)
            linear.quantise(row, tokens + token * linear.token_size)
        return linear.multiply(tokens, size, weights, outputs)

    def _normalise(self, row: Pointer, gains: Pointer, result: Pointer) -> None:
        total, squares = Cell(constant(0.0)), Cell(constant(0.0))
        for i in loop(self.width, LANES):
            total.value += row[i]
        mean = total.value.reduce(operator.add) / self.width
        for i in loop(self.width, LANES):
            squares.value = fma(centred := row[i] - mean, centred, squares.value)
        factor = inverse(sqrt(squares.value.reduce(operator.add) / self.width + self.epsilon))
        for i in loop(self.width, LANES):
            result[i] = (row[i] - mean) * factor * gains[i]
