"""Where a warp reads each pixel from, and bilinear interpolation there."""

import numpy as np

from augforest.jit.compiling import helper, inlined, loop
from augforest.jit.pointers import Pointer, after, pointer, word_at
from augforest_vision.cpu.bands import Band, Raster, between, byte, f32, fill_of, plane_of, settled
from augforest_vision.steps import MIRRORED, affine_of, from_corner

# The floats that `interpolate` works in, for each pixel of a band.
ROOM = 7


@helper
def as_words(raster: Raster) -> Raster:
    """The layout that `interpolate` reads: one load there brings two neighbouring pixels."""
    if raster.channels == 3 and raster.depth == 1:
        return Raster(3, raster.height, raster.width, 4, 1)
    return Raster(raster.channels, raster.height, raster.width, 1, 4)


@loop
def locate(step: Pointer, raster: Raster, top: int, count: int, xs: Pointer, ys: Pointer) -> None:
    """The source of `count` pixels from row `top` on. A mirrored warp's are inside the image."""
    a, b, x0, c, d, y0 = from_corner(affine_of(step), raster.height, raster.width)
    width, height, per_pixel = f32(raster.width), f32(raster.height), f32(1 / raster.width)
    x_start, y_start = f32(x0 + b * top), f32(y0 + d * top)
    for i in range(count):
        number = f32(np.int32(i))
        row = np.floor((number + f32(0.5)) * per_pixel)
        column = number - row * width
        xs[i] = x_start + f32(a) * column + f32(b) * row
        ys[i] = y_start + f32(c) * column + f32(d) * row
    if step[MIRRORED]:
        for i in range(count):
            xs[i], ys[i] = _folded(xs[i], width), _folded(ys[i], height)


@loop
def interpolate(
    step: Pointer, raster: Raster, words: Pointer, top: int, band: Band, room: Pointer
) -> None:
    """Fill the band from an image in the layout `as_words`. If it is 1 wide, a zero must follow."""
    count, span = band.size, band.span
    xs, ys, places = room, after(room, span), pointer(after(room, 2 * span), np.int32)
    upper = pointer(after(room, 3 * span), np.uint64)
    lower = pointer(after(room, 5 * span), np.uint64)
    locate(step, raster, top, count, xs, ys)
    # The block of 2 x 2 that is read stays inside. A position beyond it takes less from it.
    width, height = raster.width, raster.height
    last_x, last_y = f32(max(width - 2, 0)), f32(max(height - 2, 0))
    for i in range(count):
        x, y = between(np.floor(xs[i]), f32(0), last_x), between(np.floor(ys[i]), f32(0), last_y)
        places[i] = np.int32(y) * np.int32(width) + np.int32(x)
        xs[i], ys[i] = xs[i] - x, ys[i] - y
    reach = f32(width > 1), f32(height > 1)
    packed = raster.channels == 3 and raster.depth == 1
    for plane in range(1 if packed else raster.channels):
        first = after(pointer(words, np.uint32), plane * height * width)
        second = after(first, width if height > 1 else 0)
        for i in range(count):
            upper[i], lower[i] = word_at(first, places[i]), word_at(second, places[i])
        if packed:
            fills = fill_of(step, 0, raster), fill_of(step, 1, raster), fill_of(step, 2, raster)
            _blend_colours(
                pointer(upper, np.uint32), pointer(lower, np.uint32), xs, ys, reach, fills, band
            )
        else:
            fill, values = fill_of(step, plane, raster), plane_of(band, plane)
            high, low = pointer(upper, f32), pointer(lower, f32)
            for i in range(count):
                corners = high[2 * i], high[2 * i + 1], low[2 * i], low[2 * i + 1]
                values[i] = settled(_blend(corners, _weights(xs[i], ys[i], reach), fill), band)


_Four = tuple[np.float32, np.float32, np.float32, np.float32]


@inlined
def _blend_colours(
    upper: Pointer,
    lower: Pointer,
    xs: Pointer,
    ys: Pointer,
    reach: tuple[np.float32, np.float32],
    fills: tuple[np.float32, np.float32, np.float32],
    band: Band,
) -> None:
    red, green, blue = plane_of(band, 0), plane_of(band, 1), plane_of(band, 2)
    for i in range(band.size):
        words = upper[2 * i], upper[2 * i + 1], lower[2 * i], lower[2 * i + 1]
        weights = _weights(xs[i], ys[i], reach)
        red[i] = settled(_blend(_bytes(words, 0), weights, fills[0]), band)
        green[i] = settled(_blend(_bytes(words, 1), weights, fills[1]), band)
        blue[i] = settled(_blend(_bytes(words, 2), weights, fills[2]), band)


@inlined
def _bytes(words: tuple[np.uint32, np.uint32, np.uint32, np.uint32], number: int) -> _Four:
    a, b, c, d = words
    return byte(a, number), byte(b, number), byte(c, number), byte(d, number)


@inlined
def _weights(x: np.float32, y: np.float32, reach: tuple[np.float32, np.float32]) -> _Four:
    left, right = _tent(x), _tent(x - f32(1)) * reach[0]
    high, low = _tent(y), _tent(y - f32(1)) * reach[1]
    return high * left, high * right, low * left, low * right


@inlined
def _blend(corners: _Four, weights: _Four, fill: np.float32) -> np.float32:
    (a, b, c, d), (u, v, w, z) = corners, weights
    return fill * (f32(1) - (u + v + w + z)) + a * u + b * v + c * w + d * z


@inlined
def _tent(distance: np.float32) -> np.float32:
    weight = f32(1) - abs(distance)
    return weight if weight > f32(0) else f32(0)


@inlined
def _folded(position: np.float32, side: np.float32) -> np.float32:
    edge, period = position + f32(0.5), f32(2) * side
    away = abs(edge - period * np.rint(edge * (f32(1) / period)))
    return between(away - f32(0.5), f32(0), side - f32(1))
