"""Where a warp reads each pixel from."""

import numpy as np

from augforest.jit.compiling import inlined, loop
from augforest.jit.pointers import Pointer
from augforest_vision.backends.compiled.bands import Raster, between, f32
from augforest_vision.backends.compiled.steps import MIRRORED, affine_of, from_corner


@loop
def locate(
    step: Pointer, raster: Raster, top: int, count: int, xs: Pointer, ys: Pointer, bias: float
) -> None:
    """The source of `count` pixels from row `top` on. A mirrored warp's are inside the image."""
    a, b, x0, c, d, y0 = from_corner(affine_of(step), raster.height, raster.width)
    width, height, per_pixel = f32(raster.width), f32(raster.height), f32(1 / raster.width)
    x_start, y_start = f32(x0 + b * top + bias), f32(y0 + d * top + bias)
    for i in range(count):
        number = f32(np.int32(i))
        row = np.floor((number + f32(0.5)) * per_pixel)
        column = number - row * width
        xs[i] = x_start + f32(a) * column + f32(b) * row
        ys[i] = y_start + f32(c) * column + f32(d) * row
    if step[MIRRORED]:
        for i in range(count):
            xs[i], ys[i] = folded(xs[i], width), folded(ys[i], height)


@inlined
def folded(position: np.float32, side: np.float32) -> np.float32:
    """The position that a mirror image shows."""
    edge, period = position + f32(0.5), f32(2) * side
    away = abs(edge - period * np.rint(edge * (f32(1) / period)))
    return between(away - f32(0.5), f32(0), side - f32(1))
