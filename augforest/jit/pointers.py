"""Plain memory in kernels.

Indexing a pointer needs no test for a negative index and no reference count, so loops vectorise and
compile quickly. Nothing checks bounds, and whoever owns the memory must outlive its pointers.
"""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from augforest.jit.compiling import inlined, instruction

Pointer: TypeAlias = Any

_CACHE_LINE = 64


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
    """The pointer `count` items on."""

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


@instruction
def word_at(typing: Any, start: Any, index: Any) -> Any:
    """The 8 bytes from item `index` on, wherever they are aligned."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.gep(values[0], [values[1]], inbounds=True)
        return builder.load(builder.bitcast(place, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(start, types.intp), build


@instruction
def _prefetch(typing: Any, place: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for_reading, into_every_cache, data = map(cgutils.int32_t, (0, 3, 1))
        arguments = [values[0], for_reading, into_every_cache, data]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), arguments)
        return context.get_dummy_value()

    return types.none(place), build


@inlined
def warm(start: Pointer, size: int) -> None:
    """Ask for bytes that will soon be needed, without waiting for them. Any address will do."""
    for offset in range(0, size, _CACHE_LINE):
        _prefetch(after(start, offset))


@instruction
def _touch(typing: Any, place: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # A plain load whose value is unused would be optimised away.
        builder.load_atomic(values[0], "monotonic", 1)
        return context.get_dummy_value()

    return types.none(place), build


@inlined
def touch(start: Pointer, size: int) -> None:
    """Read bytes into the cache. A CPU drops requests when `warm` makes so many."""
    for offset in range(0, size, _CACHE_LINE):
        _touch(after(start, offset))


@instruction
def allocate(typing: Any, size: Any) -> Any:
    """Bytes for `release` to free. Numba would free an array at its last use by name."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.nrt.allocate(builder, builder.add(values[0], values[0].type(_CACHE_LINE)))

    return types.CPointer(types.uint8)(types.intp), build


@instruction
def release(typing: Any, memory: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.nrt.free(builder, values[0])
        return context.get_dummy_value()

    return types.none(memory), build


@instruction
def aligned(typing: Any, memory: Any) -> Any:
    """The first cache line of what `allocate` gave. The size that was asked for fits from there."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.ptrtoint(values[0], cgutils.intp_t)
        gap = builder.and_(builder.neg(address), address.type(_CACHE_LINE - 1))
        return builder.gep(values[0], [gap])

    return memory(memory), build
