"""Where a warp reads each pixel from."""

import numpy as np

from augforest.jit.compiling import inlined, loop
from augforest_vision.backends.compiled.bands import Floats, Step, clamped, f32
from augforest_vision.backends.compiled.steps import MIRRORED, affine_of, from_corner
from augforest_vision.backends.layouts import Layout


@loop
def locate(
    step: Step, layout: Layout, top: int, count: int, xs: Floats, ys: Floats, bias: float
) -> None:
    """Fill `xs` and `ys` with the source positions of `count` pixels, from row `top` on."""
    a, b, x0, c, d, y0 = from_corner(affine_of(step), layout.height, layout.width)
    width, height, per_pixel = f32(layout.width), f32(layout.height), f32(1 / layout.width)
    x_start, y_start = f32(x0 + b * top + bias), f32(y0 + d * top + bias)
    for i in range(count):
        number = f32(np.int32(i))
        row = np.floor((number + f32(0.5)) * per_pixel)
        column = number - row * width
        xs[i] = x_start + f32(a) * column + f32(b) * row
        ys[i] = y_start + f32(c) * column + f32(d) * row
    if step[MIRRORED]:
        for i in range(count):
            xs[i], ys[i] = reflected(xs[i], width), reflected(ys[i], height)


@inlined
def reflected(position: np.float32, side: np.float32) -> np.float32:
    """A position outside the image, reflected at the borders until it is inside."""
    edge, period = position + f32(0.5), f32(2) * side
    away = abs(edge - period * np.rint(edge * (f32(1) / period)))
    return clamped(away - f32(0.5), f32(0), side - f32(1))
