"""Reversing and transposing blocks of pixels, with LLVM's portable vector shuffles.

The compiler does not find these in loops over arrays, so flips and turns are slower without them.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from llvmlite import ir
from numba import types

from augforest.jit.compiling import instruction
from augforest.jit.intrinsics import address_in

# The pixels along one side of a block.
BLOCK, LONG_BLOCK = 16, 64
# The sizes of a pixel, in bytes, for which `reverse_block` and `transpose_block` have code.
REVERSIBLE = (1, 3, 4, 8, 12)
TRANSPOSABLE = (1, 3, 4)

_BYTE = ir.IntType(8)


@instruction
def reverse_block(
    typing: Any, target: Any, to: Any, source: Any, start: Any, unit: Any, count: Any
) -> Any:
    """Copy `BLOCK` pixels of `unit` bytes in reverse order, or `LONG_BLOCK` of one byte."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for size in _cases(builder, values[4], REVERSIBLE):
            for length in _cases(builder, values[5], (BLOCK, LONG_BLOCK) if size == 1 else [BLOCK]):
                order = [i * size + byte for i in range(length)[::-1] for byte in range(size)]
                read = _vector(context, builder, source, values[2], values[3], length * size)
                written = _vector(context, builder, target, values[0], values[1], length * size)
                row = builder.load(read, align=1)
                builder.store(_shuffle(builder, row, row, order), written, align=1)
        return context.get_dummy_value()

    return types.none(target, types.intp, source, *[types.intp] * 3), build


@instruction
def transpose_block(
    typing: Any, target: Any, to: Any, down: Any, source: Any, start: Any, across: Any, unit: Any
) -> Any:
    """Transpose a square of pixels. Its rows are `across` bytes apart, and the result's `down`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def rows_of(kind: Any, arguments: Any, size: int) -> Iterator[Any]:
            array, first, apart = arguments
            for i in range(BLOCK):
                index = builder.add(first, builder.mul(apart, apart.type(i)))
                yield _vector(context, builder, kind, array, index, BLOCK * size)

        for size in _cases(builder, values[6], TRANSPOSABLE):
            lane = 4 if size == 3 else size
            widen = [i // lane * size + min(i % lane, size - 1) for i in range(BLOCK * lane)]
            narrow = [i // size * lane + i % size for i in range(BLOCK * size)]
            rows = [builder.load(row, align=1) for row in rows_of(source, values[3:6], size)]
            lanes = ir.VectorType(ir.IntType(8 * lane), BLOCK)
            rows = [builder.bitcast(_shuffle(builder, row, row, widen), lanes) for row in rows]
            # Each round of interleaving swaps one bit of the row number with one of the column's.
            half = BLOCK // 2
            zips = [[start + i // 2 + i % 2 * BLOCK for i in range(BLOCK)] for start in (0, half)]
            for _ in range(half.bit_length()):
                pairs = zip(rows[:half], rows[half:], strict=True)
                rows = [_shuffle(builder, *pair, order) for pair in pairs for order in zips]
            for place, row in zip(rows_of(target, values[:3], size), rows, strict=True):
                row = builder.bitcast(row, ir.VectorType(_BYTE, BLOCK * lane))
                builder.store(_shuffle(builder, row, row, narrow), place, align=1)
        return context.get_dummy_value()

    return types.none(target, *[types.intp] * 2, source, *[types.intp] * 3), build


def _cases(builder: Any, unit: Any, sizes: Iterable[int]) -> Iterator[int]:
    """Code that is built in a loop over this runs only if `unit` equals the size."""
    for size in sizes:
        with builder.if_then(builder.icmp_signed("==", unit, unit.type(size))):
            yield size


def _vector(context: Any, builder: Any, kind: Any, value: Any, index: Any, size: int) -> Any:
    place = address_in(context, builder, kind, value, index, index.type(size))
    return builder.bitcast(place, ir.VectorType(_BYTE, size).as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(first, second, mask)
