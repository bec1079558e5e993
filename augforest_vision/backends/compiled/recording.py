"""Drawing each image's path, and writing it down as a program of steps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from augforest.jit.compiling import helper, kernel
from augforest.policy import paths
from augforest.policy.compiled_walk import walk
from augforest.policy.paths import Floats
from augforest_vision.backends.compiled import steps
from augforest_vision.backends.compiled.kernels import KERNELS, Steps, step
from augforest_vision.backends.compiled.steps import ARGUMENTS, KIND, WARP, Programs, affine_of
from augforest_vision.backends.draws import Settings
from augforest_vision.ops import BUILT_IN
from augforest_vision.ops.definition import Affine, Frame, Kind

NO_KERNEL = -1
_TRUNCATES_SHIFTS, _MAY_MIX = map(Settings._fields.index, ("truncates_shifts", "may_mix"))
_TABLE = "f8[:, ::1]"


@helper
def _add_steps(program: Floats, length: int, new: Steps) -> int:
    for kind, first, second, third, fourth in new:
        program[length, KIND] = kind
        program[length, ARGUMENTS], program[length, ARGUMENTS + 1] = first, second
        program[length, ARGUMENTS + 2], program[length, ARGUMENTS + 3] = third, fourth
        length += 1
    return length


@helper
def _add_warp(program: Floats, length: int, affine: Affine) -> int:
    """Neighbouring warps become one step, and so one resampling."""
    if length and program[length - 1, KIND] == WARP:
        length -= 1
        a, b, x0, c, d, y0 = affine_of(program[length])
        e, f, x1, g, h, y1 = affine
        x2, y2 = a * x1 + b * y1 + x0, c * x1 + d * y1 + y0
        affine = a * e + b * g, a * f + b * h, x2, c * e + d * g, c * f + d * h, y2
    program[length, KIND] = WARP
    for column in range(len(affine)):
        program[length, ARGUMENTS + column] = affine[column]
    return length + 1


def _dispatcher() -> Any:
    """A chain of `if`s with a call of each kernel, since Numba cannot index a list of functions."""
    lines = ["def add_op(number, program, length, frame, path, at):"]
    for number, name in enumerate(KERNELS):
        add = "_add_warp" if BUILT_IN[name].kind is Kind.AFFINE else "_add_steps"
        arguments = "".join(f", path[at + {i}]" for i in range(BUILT_IN[name].arity))
        call = f"{add}(program, length, {name}(frame{arguments}))"
        lines.append(f"    if number == {number}: return {call}")
    lines.append(f"    return _add_steps(program, length, step({steps.CALL}))")
    names = {**globals(), **KERNELS}
    exec("\n".join(lines), names)
    return helper(names["add_op"])


_add_op = _dispatcher()


# It allocates nothing, so `_nrt` can turn off the reference counts, which would double its time.
@kernel(
    f"{_TABLE}, i8[::1], {_TABLE}, i8, i8, b1, i8[:, ::1], {_TABLE}, i8, i8, f8[:, :, ::1]",
    _nrt=False,
)
def record(
    table: Floats,
    trees: NDArray[np.int64],
    uniforms: Floats,
    stride: int,
    axes: int,
    walked: bool,
    ops: NDArray[np.int64],
    settings: Floats,
    height: int,
    width: int,
    programs: Programs,
) -> int:
    """Turn `uniforms` into paths, unless they are `walked` already, and fill `programs`.

    `ops` has each op's position in `KERNELS`, and its flags. Returns the drawn ops' flags, joined.
    """
    flags = 0
    for row in range(len(uniforms)):
        tree, path, program, length = trees[row % len(trees)], uniforms[row], programs[row], 0
        if not walked:
            walk(table, tree, path, stride, axes)
        frame = Frame(height, width, settings[tree, _TRUNCATES_SHIFTS])
        for at in range(0, len(path), stride):
            op = int(path[at + paths.OP])
            if op == paths.NO_OP:
                continue
            flags |= ops[op, 1]
            length = _add_op(ops[op, 0], program, length, frame, path, at + paths.ARGUMENTS)
            if program[length - 1, KIND] == steps.PAIR and not settings[tree, _MAY_MIX]:
                # A step that changes nothing takes its place, and keeps the warps around it apart.
                length = _add_steps(program, length - 1, step(steps.RESCALE, 1.0))
        program[length, KIND] = steps.END
        for number in range(length):
            for column in range(steps.NEAREST, steps.COLUMNS):
                program[number, column] = settings[tree, column - steps.NEAREST]
    return flags
