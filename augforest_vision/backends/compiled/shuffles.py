"""Reversing and transposing blocks of pixels in vector registers.

The compiler finds neither by itself. These are LLVM's portable shuffles, so they suit any CPU.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from augforest.jit.compiling import instruction

# Pixels along a block.
BLOCK, LONG_BLOCK = 16, 64
# The sizes of a pixel, in bytes, that reversing and transposing know. They skip others.
REVERSIBLE = (1, 3, 4, 8, 12)
TRANSPOSABLE = (1, 3, 4)

_BYTE = ir.IntType(8)


@instruction
def reverse_block(typing: Any, target: Any, source: Any, unit: Any, count: Any) -> Any:
    """Copy `BLOCK` pixels in reverse order, or `LONG_BLOCK` of one byte each."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for size in _cases(builder, values[2], REVERSIBLE):
            for length in _cases(builder, values[3], (BLOCK, LONG_BLOCK) if size == 1 else [BLOCK]):
                order = [i * size + byte for i in range(length)[::-1] for byte in range(size)]
                row = _load(builder, values[1], length * size)
                _store(builder, values[0], _shuffle(builder, row, row, order))
        return context.get_dummy_value()

    return types.none(target, source, types.intp, types.intp), build


@instruction
def transpose_block(
    typing: Any, target: Any, down: Any, source: Any, across: Any, unit: Any
) -> Any:
    """Write a square's rows, which are `across` bytes apart, as the columns of another."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def rows_at(start: Any, apart: Any) -> list[Any]:
            return [builder.gep(start, [builder.mul(apart, apart.type(i))]) for i in range(BLOCK)]

        for size in _cases(builder, values[4], TRANSPOSABLE):
            lane = 4 if size == 3 else size
            widen = [i // lane * size + min(i % lane, size - 1) for i in range(BLOCK * lane)]
            narrow = [i // size * lane + i % size for i in range(BLOCK * size)]
            rows = [_load(builder, place, BLOCK * size) for place in rows_at(*values[2:4])]
            lanes = ir.VectorType(ir.IntType(8 * lane), BLOCK)
            rows = [builder.bitcast(_shuffle(builder, row, row, widen), lanes) for row in rows]
            # Each round of interleaving swaps one bit of the row with one of the column.
            half = BLOCK // 2
            zips = [[start + i // 2 + i % 2 * BLOCK for i in range(BLOCK)] for start in (0, half)]
            for _ in range(half.bit_length()):
                pairs = zip(rows[:half], rows[half:], strict=True)
                rows = [_shuffle(builder, *pair, order) for pair in pairs for order in zips]
            for place, row in zip(rows_at(*values[:2]), rows, strict=True):
                row = builder.bitcast(row, ir.VectorType(_BYTE, BLOCK * lane))
                _store(builder, place, _shuffle(builder, row, row, narrow))
        return context.get_dummy_value()

    return types.none(target, types.intp, source, types.intp, types.intp), build


@instruction
def copy_pixel(typing: Any, target: Any, source: Any, unit: Any) -> Any:
    """A usual size takes one or two moves. The compiler makes a loop for each of them."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        other, done = builder.append_basic_block(), builder.append_basic_block()
        switch = builder.switch(values[2], other)
        for size in (*map(values[2].type, REVERSIBLE), None):
            builder.position_at_end(other if size is None else builder.append_basic_block())
            if size is not None:
                switch.add_case(size, builder.block)
            cgutils.raw_memcpy(builder, values[0], values[1], size or values[2], 1)
            builder.branch(done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return types.none(target, source, types.intp), build


def _cases(builder: Any, unit: Any, sizes: Iterable[int]) -> Iterator[int]:
    for size in sizes:
        with builder.if_then(builder.icmp_signed("==", unit, unit.type(size))):
            yield size


def _load(builder: Any, place: Any, count: int) -> Any:
    return builder.load(builder.bitcast(place, ir.VectorType(_BYTE, count).as_pointer()), align=1)


def _store(builder: Any, place: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(place, vector.type.as_pointer()), align=1)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(first, second, mask)
