"""One head's attention over one window, with both products in int16.

The scales come from that head and window alone. The scores of a tile of queries never leave the first-level cache.
"""

import math
import operator

from speado.encoder.cpu.functions import absolute, exp2, interleave, inverse, maximum
from speado.encoder.cpu.jit import INTS, LANES, Cell, Pointer, Value, constant, loop, scratch
from speado.encoder.cpu.products import Target
from speado.encoder.tagger import HEAD, MAX_TOKENS

_PAIRS = HEAD // 2
# The largest numbers that keep the sums within int32. Rotation can lengthen a query or key's number by sqrt(2).
_KEY_PEAK, _VALUE_PEAK, _WEIGHT_PEAK = 4000, 1023, 4000
_STRIDE = MAX_TOKENS + 2 * LANES


def _scale(rows: Pointer, length: Value, limit: int) -> Value:
    peak = Cell(constant(1e-12))
    for i in loop(length * HEAD, 2 * LANES):
        peak.value = maximum(peak.value, maximum(absolute(rows[i]), absolute(rows[i + LANES])))
    return peak.value.reduce(maximum) / limit


def _rotate(rows: Pointer, length: Value, rotations: Pointer, rotated: Pointer) -> Value:
    """Apply the rotary positions, and round. The two numbers that turn together share a lane. Returns the scale."""
    scale = _scale(rows, length, _KEY_PEAK)
    factor = inverse(scale)
    for token in loop(length):
        row, angles = rows + token * HEAD, rotations + token * HEAD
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
    target: Target, heads: list[Pointer], length: Value, rotations: Pointer, result: Pointer, result_stride: int
) -> None:
    """`heads` holds the queries, keys and values, in rows of `HEAD`. It writes whole tiles of rows, past `length`."""
    width, zero = target.width, constant(0, INTS)
    queries, keys, key_panels, value_panels = (scratch(_STRIDE * _PAIRS, INTS) for _ in range(4))
    scores, weights = scratch(target.rows * _STRIDE), scratch(target.rows * _STRIDE, INTS)
    shares = scratch(target.rows)

    score_scale = _rotate(heads[0], length, rotations, queries) * _rotate(heads[1], length, rotations, keys)
    score_scale *= math.log2(math.e) / math.sqrt(HEAD)
    for key in loop(length):
        column_start = key_panels + (key // width * width * _PAIRS + key % width)
        for lane in range(_PAIRS):
            column_start[lane * width] = keys.scalar(key * _PAIRS + lane)

    value_scale = _scale(heads[2], length, _VALUE_PEAK)
    factor, depth = inverse(value_scale), (length + (2 * LANES - 1)) // (2 * LANES) * LANES
    for pair in loop(depth):
        row = heads[2] + (pair + pair // LANES * LANES) * HEAD
        for i in range(0, HEAD, LANES):
            place = pair * width + (i // width * width * _STRIDE // 2 + i % width)
            value_panels[place] = interleave([row[i], row[i + LANES * HEAD]], factor)

    for top in loop(length, target.rows):
        for first in loop(length, width):
            left, panel = queries + top * _PAIRS, key_panels + first * _PAIRS
            for query, column, total in target.tile(target.shorts, zero, left, _PAIRS, panel, _PAIRS):
                scores[first + (query * _STRIDE + column)] = total.to_floats() * score_scale
        for index in loop(target.rows):
            shares[index] = value_scale / _softmax(scores + index * _STRIDE, length, weights + index * _STRIDE)
        for first in loop(HEAD, width):
            panel, corner = value_panels + first * (_STRIDE // 2), result + (top * result_stride + first)
            for query, column, total in target.tile(target.shorts, zero, weights, _STRIDE, panel, depth):
                corner[query * result_stride + column] = total.to_floats() * shares.scalar(query)
