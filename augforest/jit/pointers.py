"""Memory access that Numba's arrays do not offer, or not quickly enough.

`pointer`, `after` and `copy_items` work on raw pointers. Nothing checks their bounds, and whoever
owns the memory must keep it alive. The other functions work on flat arrays.
"""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from augforest.jit.compiling import inlined, instruction

Pointer: TypeAlias = Any

CACHE_LINE = 64


@instruction
def pointer(typing: Any, place: Any, kind: Any) -> Any:
    """`pointer(place, np.float32)`, for an array, another pointer or an address."""
    result = types.CPointer(kind.instance_type)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, wanted = values[0], context.get_value_type(result)
        if isinstance(place, types.Integer):
            return builder.inttoptr(start, wanted)
        if isinstance(place, types.Array):
            start = context.make_array(place)(context, builder, start).data
        return builder.bitcast(start, wanted)

    return result(place, kind), build


@instruction
def after(typing: Any, start: Any, count: Any) -> Any:
    """The pointer to `start[count]`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return start(start, types.intp), build


@instruction
def copy_items(typing: Any, target: Any, source: Any, count: Any) -> Any:
    """Copy `count` items to a place that they do not overlap."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        to, start, items = values
        cgutils.raw_memcpy(builder, to, start, items, target.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(target, target, types.intp), build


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
