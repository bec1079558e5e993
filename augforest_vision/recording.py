"""Drawing each image's path, and writing it down as a program of steps."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from augforest.jit.compiling import instruction, kernel, readable
from augforest.jit.pointers import after, pointer
from augforest.policy import paths
from augforest.policy.paths import Floats, walk
from augforest_vision.ops import BUILT_IN
from augforest_vision.steps import CALL, COLUMNS, END, KIND, Canvas, Programs, add

_FIRST_OF_USERS = len(BUILT_IN)
_TABLE = readable("f8", 2)


@instruction
def _run_built_in(typing: Any, number: Any, canvas: Any, arguments: Any) -> Any:
    """`BUILT_IN[number].function(canvas, *arguments)`, which Numba cannot compile as it stands."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for own, op in enumerate(BUILT_IN):
            with builder.if_then(builder.icmp_signed("==", values[0], values[0].type(own))):
                places = (builder.gep(values[2], [values[0].type(i)]) for i in range(op.arity))
                function = typing.resolve_value_type(op.function)
                call = function.get_call_type(typing, (canvas, *[types.float64] * op.arity), {})
                context.get_function(function, call)(
                    builder, [values[1], *map(builder.load, places)]
                )
        return context.get_dummy_value()

    return types.none(number, canvas, arguments), build


@kernel(f"{_TABLE}, f8[:, ::1], i8, i8[::1], {_TABLE}, i8, i8, f8[:, :, ::1]")
def record(
    table: Floats,
    uniforms: Floats,
    stride: int,
    trees: NDArray[np.int64],
    styles: Floats,
    height: int,
    width: int,
    programs: Programs,
) -> int:
    """Fill `programs`, and write over `uniforms`. Returns a bit for each kind of step in them."""
    (count, draws), kinds = uniforms.shape, 0
    for row in range(count):
        tree, path = trees[row % len(trees)], after(pointer(uniforms, np.float64), row * draws)
        walk(pointer(table, np.float64), tree, path, draws, stride)
        program = after(pointer(programs, np.float64), row * programs.shape[1] * COLUMNS)
        program[KIND] = END
        style = after(pointer(styles, np.float64), tree * styles.shape[1])
        canvas = Canvas(height, width, program, style)
        for at in range(0, draws, stride):
            number, arguments = int(path[at + paths.OP]), after(path, at + paths.ARGUMENTS)
            if number >= _FIRST_OF_USERS:
                magnitude = arguments[0] if path[at + paths.ARITY] else 0.0
                add(canvas, CALL, float(number), magnitude)
            else:
                _run_built_in(number, canvas, arguments)
        while program[KIND] != END:
            kinds, program = kinds | 1 << int(program[KIND]), after(program, COLUMNS)
    return kinds
