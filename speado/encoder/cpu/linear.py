"""Linear layers in int8, with a scale for each token and for each output.

AVX2 multiplies bytes twice as fast when the sums stay in 16 bits. So both sides are scaled until the numbers that share
such a sum, half of a run, are no longer as a vector than `NORM`. By the Cauchy-Schwarz inequality their products then
add up to less than 2 ** 15, for any input, and every CPU gets the same exact sum.
"""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from speado.encoder.cpu.functions import absolute, fma, interleave, inverse, maximum, sqrt
from speado.encoder.cpu.jit import FLOAT, FLOATS, INTS, LANES, Cell, Pointer, Value, constant, loop, scratch
from speado.encoder.cpu.products import BYTE_PEAK, Target, widen

LONGEST_RUN = 384  # Longer runs are faster and coarser.
NORM = 174  # Rounding can add sqrt(LONGEST_RUN / 2) / 2, and (174 + 6.93) ** 2 < 2 ** 15.


def _hadamard(vectors: list[Value]) -> list[Value]:
    if len(vectors) == 1:
        return vectors
    pairs = list(zip(_hadamard(vectors[::2]), _hadamard(vectors[1::2]), strict=True))
    return [even + odd for even, odd in pairs] + [even - odd for even, odd in pairs]


@dataclass(frozen=True)
class Linear:
    """The layout and the kernels of layers with up to `most` inputs, in whole multiples of `group`.

    A product of bytes also has terms that come from one side alone, so each sum starts from minus those. A panel of
    weights holds their bytes, then its part of each start, and then the scales. A token holds its bytes, its scale and
    its part of each start.
    """

    target: Target
    most: int
    group: int
    inputs: Any = None  # an int, or a `Value` where that is known only when the kernel runs

    def of(self, inputs: Value | int) -> "Linear":
        return replace(self, inputs=inputs)

    @property
    def token_size(self) -> int:
        return self.most // 4 + (self.most // self._run // LANES + 1) * LANES

    @property
    def output_size(self) -> Any:
        return self._depth + self._spans + 1

    @property
    def _depth(self) -> Any:
        return self.inputs // 4

    @property
    def _run(self) -> int:
        return math.gcd(self.most, self.group, LONGEST_RUN)

    @property
    def _has_short_sums(self) -> bool:
        return self.target.bytes.sums != INTS

    @property
    def _spans(self) -> Any:
        """How many sums an output takes."""
        return self.inputs // self._run if self._has_short_sums else 1

    @property
    def _span(self) -> Any:
        """How many lanes each takes in."""
        return self._run // 4 if self._has_short_sums else self._depth

    @property
    def _mixed(self) -> int:
        return math.gcd(self._run // LANES, 8)

    def quantise(self, row: Pointer, token: Pointer) -> None:
        """Write a row of floats as a token."""
        product, lanes = self.target.bytes, token.view(INTS)
        zeros = Value(FLOATS([product.zeros[lane % len(product.zeros)] for lane in range(LANES)]))
        self._round(row, token, zeros)
        if not self._has_short_sums:
            return
        nothing, evens = constant(0, INTS), [lane + lane % 2 * LANES for lane in range(LANES)]
        for span in loop(self._spans):
            total = constant(0, product.sums)
            for i in range(0, self._span, LANES):
                own = lanes[span * self._span + i]
                total = product.step(total, own, nothing, own.pick([lane ^ 1 for lane in range(LANES)]), nothing)
            terms = (constant(0, product.sums) - total).view(INTS).pick(evens, nothing)
            start = terms.reduce(lambda x, y: (x.view(product.sums) + y.view(product.sums)).view(INTS))
            lanes[span + self._depth + 1] = start

    def _round(self, row: Pointer, token: Pointer, zeros: Value) -> None:
        """Inputs and weights both go through a Hadamard transform.

        It leaves their product alone and shares each outlier among several numbers, so that a finer scale fits.
        """
        mixed, stride = scratch(self.most), self.inputs // self._mixed
        peak, norm = Cell(constant(1e-12)), Cell(constant(0.0, FLOAT))
        for i in loop(stride, LANES):
            for j, vector in enumerate(_hadamard([row[i + j * stride] for j in range(self._mixed)])):
                mixed[i + j * stride] = vector
                peak.value = maximum(peak.value, absolute(vector))
        for i in loop(self.inputs, self._run):
            squares = [constant(0.0)] * 4
            for j in range(self._run // LANES):
                squares[j % 4] = fma(vector := mixed[i + j * LANES], vector, squares[j % 4])
            for first, second in (squares[:2], squares[2:]):  # which `interleave` will put into one 16-bit sum
                norm.value = maximum(norm.value, (first + second).reduce(operator.add))
        scale = maximum(peak.value.reduce(maximum) / BYTE_PEAK, sqrt(norm.value) / NORM)
        factor = inverse(scale)
        for i in loop(self._depth, LANES):
            token[i] = interleave([mixed[i * 4 + j * LANES] for j in range(4)], factor, zeros)
        token[self._depth] = scale

    def prepare(self, weights: Pointer, outputs: Value, inputs: Value, prepared: Pointer) -> None:
        """Lay out a float matrix of `outputs` rows in panels."""
        layer, product, width = self.of(inputs), self.target.bytes, self.target.width
        depth, size, token = layer._depth, layer.output_size, scratch(self.token_size, INTS)
        zeros = [constant(zero * 0x01010101, INTS) for zero in product.zeros]
        for first in loop(outputs, width):
            panel = prepared.view(INTS) + first * size
            for column in loop(width):
                layer._round(weights + (first + column) * inputs, token, constant(0.0))
                for lane in loop(depth):
                    panel[lane * width + column] = token.scalar(lane)
                panel[column + (size - 1) * width] = token.view(FLOATS).scalar(depth) / self._mixed
            for span in loop(layer._spans):
                for column in loop(width, LANES):
                    total = Cell(nothing := constant(0, product.sums))
                    for lane in loop(layer._span, len(zeros)):
                        row = panel + ((span * layer._span + lane) * width + column)
                        operands = ((zero, row[step * width]) for step, zero in enumerate(zeros))
                        total.value = product.step(total.value, *chain(*operands))
                    panel[(span + depth) * width + column] = nothing - total.value

    def multiply(
        self, tokens: Pointer, count: Value | int, prepared: Pointer, outputs: Value | int
    ) -> Iterator[tuple[Value, Value, Value]]:
        """The layer's results, as (token, first output, vector). `count` is rounded up to whole tiles."""
        rows, width = self.target.bytes.rows, self.target.width
        for first in loop(outputs, width):
            panel = prepared.view(INTS) + first * self.output_size
            scales = panel.view(FLOATS) + (self.output_size - 1) * width
            for top in loop(count, rows):
                left = tokens.view(INTS) + top * self.token_size
                for token, column, total in self._sums(left, panel):
                    scale = left.view(FLOATS).scalar(self._depth + token * self.token_size)
                    yield top + token, first + column, total.to_floats() * scales[column] * scale

    def _sums(self, left: Pointer, panel: Pointer) -> Iterator[tuple[int, int, Value]]:
        product, width, stride = self.target.bytes, self.target.width, self.token_size

        def tile(span: Value | int) -> Iterator[tuple[int, int, Value]]:
            def start(row: int, column: int) -> Value:
                of_weights = panel.view(product.sums)[(span + self._depth) * width + column]
                if not self._has_short_sums:
                    return of_weights
                return of_weights + left.scalar(span + self._depth + (1 + row * stride)).spread().view(product.sums)

            lane = span * self._span if isinstance(span, Value) else 0
            return self.target.tile(product, start, left + lane, stride, panel + lane * width, self._span)

        if self._spans == 1:
            yield from ((row, column, widen(total)) for row, column, total in tile(0))
            return
        sums = scratch(product.rows * width, INTS)
        for i in range(0, product.rows * width, LANES):
            sums[i] = constant(0, INTS)
        for span in loop(self._spans):
            for row, column, total in tile(span):
                sums[row * width + column] += widen(total)
        for i in range(0, product.rows * width, LANES):
            yield i // width, i % width, sums[i]
