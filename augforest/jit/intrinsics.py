"""What Numba's arrays cannot do, or not quickly enough. `docs/architecture.md` has the figures."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from augforest.jit.compiling import inlined, instruction

CACHE_LINE = 64


def address_in(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: Any) -> Any:
    """The LLVM address of `count` items from `array[index]` on. `NUMBA_BOUNDSCHECK` checks them."""
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, count)):
            cgutils.do_boundscheck(context, builder, end, builder.add(fields.nitems, end.type(1)))
    return builder.gep(fields.data, [index])


@instruction
def copy_range(typing: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """`target[to : to + count] = source[start : start + count]`, where those do not overlap.

    This calls `memcpy`. Numba's loop is slower, most of all on short rows.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        written = address_in(context, builder, target, values[0], values[1], values[4])
        read = address_in(context, builder, source, *values[2:])
        cgutils.raw_memcpy(builder, written, read, values[4], target.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(target, types.intp, source, types.intp, types.intp), build


@instruction
def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.gep(context.make_array(array)(context, builder, values[0]).data, values[1:])
        for_reading, into_every_cache, data = map(cgutils.int32_t, (0, 3, 1))
        arguments = [place, for_reading, into_every_cache, data]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), arguments)
        return context.get_dummy_value()

    return types.none(array, types.intp), build


@inlined
def prefetch(array: Any, start: int, size: int) -> None:
    """Have the CPU fetch bytes ahead of their use, which no loop can do. Any index is harmless."""
    for index in range(start, start + size, CACHE_LINE):
        _prefetch(array, index)


@instruction
def allocate(typing: Any, size: Any) -> Any:
    """`np.empty(size, np.uint8)` for a kernel that counts no references. It must call `release`."""
    kind = types.uint8[::1]

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.subtarget(enable_nrt=True).nrt.allocate(builder, values[0])
        array, one = context.make_array(kind)(context, builder), cgutils.intp_t(1)
        context.populate_array(
            array, data=start, shape=values, strides=[one], itemsize=one, meminfo=None
        )
        return array._getvalue()

    return kind(types.intp), build


@instruction
def release(typing: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        context.subtarget(enable_nrt=True).nrt.free(builder, start)
        return context.get_dummy_value()

    return types.none(array), build
