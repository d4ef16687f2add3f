"""Linear layers in int8, with a scale for each token and for each output.

AVX2 multiplies bytes twice as fast when the sums stay in 16 bits. So both sides are scaled until no `RUN` consecutive
numbers are longer, as a vector, than their `Limits.norm`. By the Cauchy-Schwarz inequality the products of a run then
add up to less than 2 ** 15, for any input, and every CPU gets the same exact sum.
"""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from speado.encoder.cpu.functions import absolute, fma, interleave, inverse, maximum, sqrt
from speado.encoder.cpu.jit import FLOAT, FLOATS, INTS, LANES, Cell, Pointer, Value, constant, loop, scratch
from speado.encoder.cpu.products import Target, widen

RUN = 2 * LANES


class Limits(NamedTuple):
    peak: int
    norm: int  # Rounding can add sqrt(RUN) / 2: (218 + 2.83) * (145 + 2.83) < 2 ** 15.
    zero: int


INPUTS = Limits(peak=127, norm=218, zero=128)
WEIGHTS = Limits(peak=64, norm=145, zero=0)  # AVX2 saturates a pair of products: 2 * 255 * 64 < 2 ** 15.


def _hadamard(vectors: list[Value]) -> list[Value]:
    if len(vectors) == 1:
        return vectors
    pairs = list(zip(_hadamard(vectors[::2]), _hadamard(vectors[1::2]), strict=True))
    return [even + odd for even, odd in pairs] + [even - odd for even, odd in pairs]


@dataclass(frozen=True)
class Linear:
    """The layout and the kernels of layers with `inputs` inputs.

    A panel of weights holds their bytes, then what each span's sum starts from, to cancel the inputs' zero point, and
    then the scales. A token holds its bytes and then its scale.
    """

    target: Target
    inputs: int

    @property
    def token_size(self) -> int:
        return self._depth + LANES

    @property
    def output_size(self) -> int:
        return self._depth + self._depth // self._span + 1

    @property
    def _depth(self) -> int:
        return self.inputs // 4

    @property
    def _span(self) -> int:
        """How many lanes a sum may take in before it is widened."""
        return self._depth if self.target.byte_sums == INTS else RUN // 2

    @property
    def _mixed(self) -> int:
        return math.gcd(self.inputs // LANES, 8)

    def quantise(self, row: Pointer, token: Pointer, limits: Limits = INPUTS) -> None:
        """Write a row of floats as a token.

        Inputs and weights both go through a Hadamard transform. It leaves their product alone and shares each outlier
        among several numbers, so that a finer scale fits.
        """
        mixed, stride = scratch(self.inputs), self.inputs // self._mixed
        peak, norm = Cell(constant(1e-12)), Cell(constant(0.0, FLOAT))
        for i in loop(stride, LANES):
            for j, vector in enumerate(_hadamard([row[i + j * stride] for j in range(self._mixed)])):
                mixed[i + j * stride] = vector
                peak.value = maximum(peak.value, absolute(vector))
        for i in loop(self.inputs, RUN):
            first, second = mixed[i], mixed[i + LANES]
            norm.value = maximum(norm.value, fma(first, first, second * second).reduce(operator.add))
        scale = maximum(peak.value.reduce(maximum) / limits.peak, sqrt(norm.value) / limits.norm)
        factor = inverse(scale)
        for i in loop(self._depth, LANES):
            token[i] = interleave([mixed[i * 4 + j * LANES] for j in range(4)], factor, limits.zero)
        token[self._depth] = scale

    def prepare(self, weights: Pointer, outputs: Value, prepared: Pointer) -> None:
        """Lay out a float matrix of `outputs` rows in panels."""
        width, token = self.target.width, scratch(self.token_size, INTS)
        for first in loop(outputs, width):
            panel = prepared.view(INTS) + first * self.output_size
            for column in loop(width):
                self.quantise(weights + (first + column) * self.inputs, token, WEIGHTS)
                for lane in loop(self._depth):
                    panel[lane * width + column] = token.scalar(lane)
                panel[column + (self.output_size - 1) * width] = token.view(FLOATS).scalar(self._depth) / self._mixed
            zero_points = constant(INPUTS.zero * 0x01010101, INTS)
            for span in loop(self._depth // self._span):
                for column in loop(width, LANES):
                    total = Cell(nothing := constant(0, self.target.byte_sums))
                    for lane in loop(self._span):
                        weight = panel[(span * self._span + lane) * width + column]
                        total.value = self.target.bytes(total.value, zero_points, weight)
                    panel[(span + self._depth) * width + column] = nothing - total.value

    def multiply(
        self, tokens: Pointer, count: Value | int, prepared: Pointer, outputs: int
    ) -> Iterator[tuple[Value, Value, Value]]:
        """The layer's results, as (token, first output, vector). `count` is rounded up to whole tiles."""
        rows, width = self.target.rows, self.target.width
        sums = scratch(rows * width, INTS)
        for first in loop(outputs, width):
            panel = prepared.view(INTS) + first * self.output_size
            scales = panel.view(FLOATS) + (self.output_size - 1) * width
            for top in loop(count, rows):
                left = tokens.view(INTS) + top * self.token_size
                self._sum(left, panel, sums)
                for token in loop(rows):
                    scale = left.view(FLOATS).scalar(token * self.token_size + self._depth)
                    for column in range(0, width, LANES):
                        result = sums[token * width + column].to_floats() * scales[column] * scale
                        yield top + token, first + column, result

    def _sum(self, left: Pointer, panel: Pointer, sums: Pointer) -> None:
        target, width, stride = self.target, self.target.width, self.token_size
        starts = panel.view(target.byte_sums) + self._depth * width
        if self._span == self._depth:
            for row, column, total in target.tile(target.bytes, starts, left, stride, panel, self._depth):
                sums[row * width + column] = widen(total)
        else:
            for i in range(0, target.rows * width, LANES):
                sums[i] = constant(0, INTS)
            for span in loop(self._depth // self._span):
                lane = span * self._span
                operands = starts + span * width, left + lane, stride, panel + lane * width
                for row, column, total in target.tile(target.bytes, *operands, self._span):
                    sums[row * width + column] += widen(total)
