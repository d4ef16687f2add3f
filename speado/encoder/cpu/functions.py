"""Elementwise functions for kernels."""

import math

from speado.encoder.cpu.jit import FLOATS, INDEX, INTS, Operand, Value, constant, emit, intrinsic

# Adding this to a small float rounds it, and leaves the integer in the low bits of the sum.
ROUND = 1.5 * 2**23


def fma(factor: Value, other: Operand, addend: Operand) -> Value:
    return intrinsic("fma.v16f32", FLOATS, factor, factor.like(other), factor.like(addend))


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt.f32", x.raw.type, x)


def absolute(x: Value) -> Value:
    return intrinsic("fabs.v16f32", FLOATS, x)


def _choose(comparison: str, x: Value, y: Value) -> Value:
    compare = emit().icmp_signed if x.raw.type == INDEX else emit().fcmp_ordered
    return Value(emit().select(compare(comparison, x.raw, y.raw), x.raw, y.raw))


def maximum(x: Value, other: Operand) -> Value:
    return _choose(">", x, x.like(other))


def minimum(x: Value, other: Operand) -> Value:
    return _choose("<", x, x.like(other))


def inverse(x: Value) -> Value:
    return x.like(1.0) / x


def exp2(x: Value) -> Value:
    """2 ** x for x below 100, to 1 part in 10,000: a cubic for the fraction, with the whole part as its exponent."""
    x = maximum(x, -40.0)
    rounded = x + ROUND
    fraction = x - (rounded - ROUND)
    power = fma(fma(fma(fraction, 0.05517165, 0.24261113), fraction, 0.69326099), fraction, 0.99992807)
    return (power.view(INTS) + (rounded.view(INTS) << 23)).view(FLOATS)


def gelu(x: Value) -> Value:
    """In its tanh form, which is within 0.0005."""
    slope = -2 * math.sqrt(2 / math.pi) / math.log(2)
    return x / (exp2(minimum(x * fma(x * x, slope * 0.044715, slope), 40.0)) + 1.0)


def interleave(parts: list[Value], factor: Operand = 1.0, zero: Operand = 0.0) -> Value:
    """Scale and round two vectors to 16 bits, or four to 8 bits, and lay them side by side in each lane."""
    bits = 32 // len(parts)
    lanes = constant(0, INTS)
    for place, part in enumerate(parts):
        lanes |= (fma(part, factor, zero + ROUND).view(INTS) & (1 << bits) - 1) << place * bits
    return lanes
