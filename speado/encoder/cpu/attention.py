"""One head's attention over one window, with both products in int16.

The scales come from that head and window alone. The scores of a tile of queries never leave the first-level cache.
A query may be limited to the keys near it, and a token may have a key but no query.
"""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from speado.encoder.cpu.functions import absolute, exp2, interleave, inverse, maximum, minimum
from speado.encoder.cpu.jit import INTS, LANES, Cell, Pointer, Value, constant, loop, scratch
from speado.encoder.cpu.products import Target
from speado.encoder.shortcuts import KEY_BLOCK
from speado.encoder.tagger import HEAD, MAX_TOKENS

_PAIRS = HEAD // 2
# The largest numbers that keep the sums within int32. Rotation can lengthen a query or key's number by sqrt(2).
_KEY_PEAK, _VALUE_PEAK, _WEIGHT_PEAK = 4000, 1023, 4000
_STRIDE = MAX_TOKENS + 2 * LANES


class Queries(NamedTuple):
    rows: Pointer
    number: Value
    positions: Pointer  # in the window, rising
    reach: Value  # how many blocks of keys they see on either side of their own

    def position(self, query: Value) -> Value:
        """A tile's rows past the last query repeat it."""
        return self.positions.scalar(minimum(query, self.number - 1)).to_index()

    def keys_seen(self, query: Value, length: Value) -> tuple[Value, Value]:
        block = self.position(query) // KEY_BLOCK
        return maximum(block - self.reach, 0) * KEY_BLOCK, minimum((block + self.reach + 1) * KEY_BLOCK, length)


def _pairs(keys: Value) -> Value:
    """The lanes that so many keys' weights take."""
    return (keys + (2 * LANES - 1)) // (2 * LANES) * LANES


def _scale(rows: Pointer, length: Value, limit: int) -> Value:
    peak = Cell(constant(1e-12))
    for i in loop(length * HEAD, 2 * LANES):
        peak.value = maximum(peak.value, maximum(absolute(rows[i]), absolute(rows[i + LANES])))
    return peak.value.reduce(maximum) / limit


def _rotate(rows: Pointer, length: Value, angles_of: Callable[[Value], Pointer], rotated: Pointer) -> Value:
    """Apply the rotary positions, and round. The two numbers that turn together share a lane. Returns the scale."""
    scale = _scale(rows, length, _KEY_PEAK)
    factor = inverse(scale)
    for token in loop(length):
        row, angles = rows + token * HEAD, angles_of(token)
        for i in range(0, _PAIRS, LANES):
            x, y, cos, sin = row[i], row[i + _PAIRS], angles[i], angles[i + _PAIRS]
            rotated[token * _PAIRS + i] = interleave([x * cos - y * sin, y * cos + x * sin], factor)
    return scale


def _softmax(scores: Pointer, length: Value, weights: Pointer) -> Value:
    """Write the weights of one query, not yet divided by their sum, which is returned. Keys 16 apart share a lane."""
    scores[length] = scores[length + LANES] = lowest = constant(-(2.0**100))
    peak, total = Cell(lowest), Cell(constant(0.0))
    for key in loop(length, 2 * LANES):
        peak.value = maximum(peak.value, maximum(scores[key], scores[key + LANES]))
    shift = peak.value.reduce(maximum) - math.log2(_WEIGHT_PEAK)
    for key in loop(length, 2 * LANES):
        first, second = exp2(scores[key] - shift), exp2(scores[key + LANES] - shift)
        total.value += first + second
        weights[key // 2] = interleave([first, second])
    return total.value.reduce(operator.add)


def attend(
    target: Target,
    asked: Queries,
    key_rows: Pointer,
    value_rows: Pointer,
    length: Value,
    rotations: Pointer,
    result: Pointer,
    result_stride: int,
) -> None:
    """Queries, keys and values lie in rows of `HEAD`. It writes whole tiles of rows, past the last query."""
    rows, width, zero = target.shorts.rows, target.width, constant(0, INTS)
    queries, keys, key_panels, value_panels = (scratch(_STRIDE * _PAIRS, INTS) for _ in range(4))
    scores, weights = scratch(rows * _STRIDE), scratch(rows * _STRIDE, INTS)
    shares = scratch(rows)

    score_scale = _rotate(asked.rows, asked.number, lambda query: rotations + asked.position(query) * HEAD, queries)
    score_scale *= _rotate(key_rows, length, lambda key: rotations + key * HEAD, keys)
    score_scale *= math.log2(math.e) / math.sqrt(HEAD)
    for key in loop(length):
        column_start = key_panels + (key // width * width * _PAIRS + key % width)
        for lane in range(_PAIRS):
            column_start[lane * width] = keys.scalar(key * _PAIRS + lane)

    value_scale = _scale(value_rows, length, _VALUE_PEAK)
    factor, depth = inverse(value_scale), _pairs(length)
    for pair in loop(depth):
        row = value_rows + (pair + pair // LANES * LANES) * HEAD
        for i in range(0, HEAD, LANES):
            place = pair * width + (i // width * width * _STRIDE // 2 + i % width)
            value_panels[place] = interleave([row[i], row[i + LANES * HEAD]], factor)

    for top in loop(asked.number, rows):
        start, end = asked.keys_seen(top, length)[0], asked.keys_seen(top + (rows - 1), length)[1]
        depth = _pairs(end - start)
        for first in loop(end - start, width):
            left, panel = queries + top * _PAIRS, key_panels + (start + first) * _PAIRS
            for query, column, total in target.tile(target.shorts, zero, left, _PAIRS, panel, _PAIRS):
                scores[first + (query * _STRIDE + column)] = total.to_floats() * score_scale
        for index in loop(rows):
            own_scores, own_weights = scores + index * _STRIDE, weights + index * _STRIDE
            for pair in loop(depth, LANES):
                own_weights[pair] = zero
            near, far = asked.keys_seen(top + index, length)
            skipped = near - start
            shares[index] = value_scale / _softmax(own_scores + skipped, far - near, own_weights + skipped // 2)
        for first in loop(HEAD, width):
            panel = value_panels + (first * (_STRIDE // 2) + start // 2 * width)
            corner = result + (top * result_stride + first)
            for query, column, total in target.tile(target.shorts, zero, weights, _STRIDE, panel, depth):
                corner[query * result_stride + column] = total.to_floats() * shares.scalar(query)
