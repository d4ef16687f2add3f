"""Matrix products, a tile of registers at a time. This is the only file that knows one CPU from another.

A lane holds four int8, two int16 or one float, and a `Step` adds the dot product of two lanes to a sum. The left matrix
lies in rows. The right one lies in panels of `Target.width` columns, in which a row of lanes follows another.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from llvmlite import binding, ir

from speado.encoder.cpu.jit import INT, INTS, LANES, Cell, Pointer, Value, constant, intrinsic, loop

Step = Callable[[Value, Value, Value], Value]

_BYTES, _SHORTS = ir.VectorType(ir.IntType(8), 32), ir.VectorType(ir.IntType(16), 16)
_HALF, ALL_SHORTS = ir.VectorType(INT, 8), ir.VectorType(ir.IntType(16), 2 * LANES)


def _by_halves(name: str, result: ir.Type, operand: ir.Type, *vectors: Value) -> Value:
    """A 256-bit instruction on each half of the vectors."""
    low, high = (
        intrinsic(name, result, *[vector.view(INTS).pick(list(half)).view(operand) for vector in vectors]).view(_HALF)
        for half in (range(8), range(8, 16))
    )
    return low.pick(list(range(LANES)), high)


def _avx2_bytes(total: Value, left: Value, right: Value) -> Value:
    return total + _by_halves("x86.avx2.pmadd.ub.sw", _SHORTS, _BYTES, left, right).view(ALL_SHORTS)


def _avx2_shorts(total: Value, left: Value, right: Value) -> Value:
    return total + _by_halves("x86.avx2.pmadd.wd", _HALF, _SHORTS, left, right)


def widen(total: Value) -> Value:
    """Sums of 32 bits, from the pairs of 16-bit sums that AVX2 keeps."""
    if total.raw.type == INTS:
        return total
    return _by_halves("x86.avx2.pmadd.wd", _HALF, _SHORTS, total, constant(1, ALL_SHORTS))


@dataclass(frozen=True, eq=False)
class Target:
    rows: int
    width: int
    bytes: Step  # unsigned on the left, signed on the right
    shorts: Step
    byte_sums: ir.VectorType  # what `bytes` adds into

    def tile(
        self, step: Step, starts: Pointer | Value, left: Pointer, stride: int, panel: Pointer, depth: Value | int
    ) -> Iterator[tuple[int, int, Value]]:
        """The products of `self.rows` rows with a panel, `depth` lanes deep, as (row, column, vector of sums)."""
        columns = range(0, self.width, LANES)
        firsts = [starts[column] if isinstance(starts, Pointer) else starts for column in columns]
        sums = [[Cell(first) for first in firsts] for _ in range(self.rows)]
        for lane in loop(depth):
            right = [panel[lane * self.width + column] for column in columns]
            for row, cells in enumerate(sums):
                repeated = left.scalar(lane + row * stride).spread()
                for cell, vector in zip(cells, right, strict=True):
                    cell.value = step(cell.value, repeated, vector)
        for row, cells in enumerate(sums):
            for column, cell in zip(columns, cells, strict=True):
                yield row, column, cell.value


TARGETS = {
    "avx512vnni": Target(
        12,
        32,
        lambda *vectors: intrinsic("x86.avx512.vpdpbusd.512", INTS, *vectors),
        lambda *vectors: intrinsic("x86.avx512.vpdpwssd.512", INTS, *vectors),
        INTS,
    ),
    "avxvnni": Target(
        6,
        16,
        lambda *vectors: _by_halves("x86.avx512.vpdpbusd.256", _HALF, _HALF, *vectors),
        lambda *vectors: _by_halves("x86.avx512.vpdpwssd.256", _HALF, _HALF, *vectors),
        INTS,
    ),
    "avx2": Target(6, 16, _avx2_bytes, _avx2_shorts, ALL_SHORTS),
}


def host_targets() -> list[Target]:
    """Those that this CPU can run, fastest first."""
    features = binding.get_host_cpu_features()
    return [target for feature, target in TARGETS.items() if features.get(feature)]
