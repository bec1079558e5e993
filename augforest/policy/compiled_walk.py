"""`paths.walk`, compiled. On a few samples it is many times quicker than NumPy."""

import numpy as np
from numpy.typing import NDArray

from augforest.jit.compiling import helper, kernel
from augforest.policy import paths
from augforest.policy.paths import Floats

walk = helper(paths.walk)


@kernel("f8[:, ::1], i8[::1], f8[:, ::1], i8, i8", _nrt=False)
def walk_each(
    table: Floats, trees: NDArray[np.int64], uniforms: Floats, stride: int, axes: int
) -> None:
    for row in range(len(uniforms)):
        walk(table, trees[row % len(trees)], uniforms[row], stride, axes)
