"""Matrix products, a tile of registers at a time. This is the only file that knows one CPU from another.

A lane holds four int8, two int16 or one float, and a `Product` adds the dot product of lanes to a sum. The left matrix
lies in rows. The right one lies in panels of `Target.width` columns, in which a row of lanes follows another.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

from llvmlite import binding, ir

from speado.encoder.cpu.functions import fma
from speado.encoder.cpu.jit import INT, INTS, LANES, Cell, Pointer, Value, constant, intrinsic, loop

BYTE_PEAK = 45  # AVX2 saturates a pair of products, here of sums of two: 2 * (4 * 45) * (2 * 45) < 2 ** 15.

_BYTES, _SHORTS = ir.VectorType(ir.IntType(8), 32), ir.VectorType(ir.IntType(16), 16)
_HALF, _ALL_BYTES = ir.VectorType(INT, 8), ir.VectorType(ir.IntType(8), 4 * LANES)
ALL_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)


class Product(NamedTuple):
    step: Callable[..., Value]  # of a sum, and then the left and the right vector of each lane
    rows: int  # in a tile
    zeros: tuple[int, ...] = (0,)  # for each lane that a step takes, what stands for zero on the left
    sums: ir.VectorType = INTS


def _by_halves(name: str, result: ir.Type, operand: ir.Type, *vectors: Value) -> Value:
    """A 256-bit instruction on each half of the vectors."""
    low, high = (
        intrinsic(name, result, *[vector.view(INTS).pick(list(half)).view(operand) for vector in vectors]).view(_HALF)
        for half in (range(8), range(8, 16))
    )
    return low.pick(list(range(LANES)), high)


def _avx2_bytes(total: Value, x: Value, v: Value, y: Value, w: Value) -> Value:
    """Winograd's inner product: (x + w)(y + v) is xv + yw, and terms of one side alone, which the caller takes off.

    It trades a multiplication for an addition, and more of a core's units can add.
    """
    factors = x.view(_ALL_BYTES) + w.view(_ALL_BYTES), y.view(_ALL_BYTES) + v.view(_ALL_BYTES)
    return total + _by_halves("x86.avx2.pmadd.ub.sw", _SHORTS, _BYTES, *factors).view(ALL_SHORTS)


def _avx2_shorts(total: Value, left: Value, right: Value) -> Value:
    return total + _by_halves("x86.avx2.pmadd.wd", _HALF, _SHORTS, left, right)


def widen(total: Value) -> Value:
    """Sums of 32 bits, from the pairs of 16-bit sums that AVX2 keeps."""
    if total.raw.type == INTS:
        return total
    return _by_halves("x86.avx2.pmadd.wd", _HALF, _SHORTS, total, constant(1, ALL_SHORTS))


@dataclass(frozen=True, eq=False)
class Target:
    width: int
    bytes: Product  # unsigned on the left, signed on the right
    shorts: Product

    @property
    def floats(self) -> Product:
        return Product(lambda total, left, right: fma(left, right, total), self.shorts.rows)

    def tile(
        self,
        product: Product,
        start: Callable[[int, int], Value] | Value,
        left: Pointer,
        stride: int,
        panel: Pointer,
        depth: Value | int,
    ) -> Iterator[tuple[int, int, Value]]:
        """The products of a tile's rows with a panel, `depth` lanes deep, as (row, column, vector of sums)."""
        columns, steps = range(0, self.width, LANES), range(len(product.zeros))
        sums = [[Cell(start(row, at) if callable(start) else start) for at in columns] for row in range(product.rows)]
        for lane in loop(depth, len(steps)):
            right = [[panel[(lane + step) * self.width + column] for step in steps] for column in columns]
            for row, cells in enumerate(sums):
                repeated = [left.scalar(lane + (step + row * stride)).spread() for step in steps]
                for cell, vectors in zip(cells, right, strict=True):
                    cell.value = product.step(cell.value, *chain(*zip(repeated, vectors, strict=True)))
        for row, cells in enumerate(sums):
            for column, cell in zip(columns, cells, strict=True):
                yield row, column, cell.value


TARGETS = {
    "avx512vnni": Target(
        32,
        Product(partial(intrinsic, "x86.avx512.vpdpbusd.512", INTS), 12, (128,)),
        Product(partial(intrinsic, "x86.avx512.vpdpwssd.512", INTS), 12),
    ),
    "avxvnni": Target(
        16,
        Product(partial(_by_halves, "x86.avx512.vpdpbusd.256", _HALF, _HALF), 6, (128,)),
        Product(partial(_by_halves, "x86.avx512.vpdpwssd.256", _HALF, _HALF), 6),
    ),
    "avx2": Target(16, Product(_avx2_bytes, 4, (2 * BYTE_PEAK, 0), ALL_SHORTS), Product(_avx2_shorts, 6)),
}


def host_targets() -> list[Target]:
    """Those that this CPU can run, fastest first."""
    features = binding.get_host_cpu_features()
    return [target for feature, target in TARGETS.items() if features.get(feature)]
