"""Bilinear warps.

The block of 2 x 2 that a pixel is read from always lies inside the image. A position beyond the
block takes less from it, and the rest from the fill.
"""

from typing import TypeAlias

import numpy as np

from augforest.jit.compiling import helper, inlined, loop, spliced
from augforest.jit.pointers import Pointer, after, pointer, word_at
from augforest_vision.backends.compiled.bands import (
    Band,
    Raster,
    between,
    byte,
    f32,
    fill_of,
    plane_of,
    settled,
)
from augforest_vision.backends.compiled.positions import folded, locate
from augforest_vision.backends.compiled.steps import MIRRORED, affine_of, from_corner

_Two: TypeAlias = tuple[np.float32, np.float32]

# The planes of a band that a warp works in, besides two for each channel.
ROOM = 7


@helper
def as_words(raster: Raster) -> Raster:
    """The layout that a warp reads: one load there brings two neighbouring pixels."""
    if _is_packed(raster):
        return Raster(3, raster.height, raster.width, 4, 1)
    return Raster(raster.channels, raster.height, raster.width, 1, 4)


@spliced
def interpolate(
    step: Pointer, raster: Raster, words: Pointer, top: int, band: Band, room: Pointer
) -> None:
    """Fill a band from an image in the layout `as_words`. If that is 1 wide, a zero must follow."""
    _, b, _, c, _, _ = affine_of(step)
    if b == 0 == c:
        _along_the_axes(step, raster, pointer(words, np.uint32), top, band, room)
    else:
        _in_any_direction(step, raster, pointer(words, np.uint32), top, band, room)


@loop
def _in_any_direction(
    step: Pointer, raster: Raster, words: Pointer, top: int, band: Band, room: Pointer
) -> None:
    count, span, height, width = band.size, band.span, raster.height, raster.width
    xs, ys, places = room, after(room, span), pointer(after(room, 2 * span), np.int32)
    upper, lower = after(room, 3 * span), after(room, 5 * span)
    locate(step, raster, top, count, xs, ys, 0.0)
    for i in range(count):
        x, y = _first_of_two(xs[i], width), _first_of_two(ys[i], height)
        places[i] = np.int32(y) * np.int32(width) + np.int32(x)
        xs[i], ys[i] = xs[i] - x, ys[i] - y
    for plane in range(1 if _is_packed(raster) else raster.channels):
        first = after(words, plane * height * width)
        second = after(first, width if height > 1 else 0)
        for i in range(count):
            pointer(upper, np.uint64)[i] = word_at(first, places[i])
            pointer(lower, np.uint64)[i] = word_at(second, places[i])
        if _is_packed(raster):
            fills = fill_of(step, 0, raster), fill_of(step, 1, raster), fill_of(step, 2, raster)
            for i in range(count):
                across, down = _weights(xs[i], width), _weights(ys[i], height)
                high, low = _words_at(upper, i), _words_at(lower, i)
                for channel in range(3):
                    above = _mix(_bytes(high, channel), across, fills[channel])
                    below = _mix(_bytes(low, channel), across, fills[channel])
                    value = _mix((above, below), down, fills[channel])
                    plane_of(band, channel)[i] = settled(value, band)
        else:
            fill, values = fill_of(step, plane, raster), plane_of(band, plane)
            for i in range(count):
                across, down = _weights(xs[i], width), _weights(ys[i], height)
                above = _mix((upper[2 * i], upper[2 * i + 1]), across, fill)
                below = _mix((lower[2 * i], lower[2 * i + 1]), across, fill)
                values[i] = settled(_mix((above, below), down, fill), band)


@loop
def _along_the_axes(
    step: Pointer, raster: Raster, words: Pointer, top: int, band: Band, room: Pointer
) -> None:
    """All rows read the same columns, so each row of the source is stretched once, and kept."""
    span, height, width, channels = band.span, raster.height, raster.width, raster.channels
    xs, kept, places = room, after(room, span), pointer(after(room, 2 * span), np.int32)
    pairs, lines = after(room, 3 * span), after(room, ROOM * span)
    if top == 0:
        locate(step, raster, 0, width, xs, kept, 0.0)
        for i in range(width):
            x = _first_of_two(xs[i], width)
            places[i], xs[i] = np.int32(x), xs[i] - x
        kept[0] = kept[1] = -1
    _, _, _, _, d, y0 = from_corner(affine_of(step), height, width)
    for row in range(band.size // width):
        y = f32(y0 + d * (top + row))
        y = folded(y, f32(height)) if step[MIRRORED] else y
        first = int(_first_of_two(y, height))
        for own in range(first, first + 2):
            if kept[own & 1] != own:
                kept[own & 1], line = own, after(lines, (own & 1) * channels * span)
                for plane in range(1 if _is_packed(raster) else channels):
                    source = after(words, (plane * height + min(own, height - 1)) * width)
                    for i in range(width):
                        pointer(pairs, np.uint64)[i] = word_at(source, places[i])
                    _stretch(step, raster, plane, pairs, xs, after(line, plane * span), span)
        down = _weights(y - f32(first), height)
        for channel in range(channels):
            above = after(lines, ((first & 1) * channels + channel) * span)
            below = after(lines, ((~first & 1) * channels + channel) * span)
            fill, values = (
                fill_of(step, channel, raster),
                after(plane_of(band, channel), row * width),
            )
            for i in range(width):
                values[i] = settled(_mix((above[i], below[i]), down, fill), band)


@inlined
def _stretch(
    step: Pointer, raster: Raster, plane: int, pairs: Pointer, xs: Pointer, line: Pointer, span: int
) -> None:
    if _is_packed(raster):
        fills = fill_of(step, 0, raster), fill_of(step, 1, raster), fill_of(step, 2, raster)
        for i in range(raster.width):
            across, own = _weights(xs[i], raster.width), _words_at(pairs, i)
            for channel in range(3):
                line[channel * span + i] = _mix(_bytes(own, channel), across, fills[channel])
    else:
        fill = fill_of(step, plane, raster)
        for i in range(raster.width):
            line[i] = _mix((pairs[2 * i], pairs[2 * i + 1]), _weights(xs[i], raster.width), fill)


@inlined
def _is_packed(raster: Raster) -> bool:
    return raster.channels == 3 and raster.depth == 1


@inlined
def _first_of_two(position: np.float32, side: int) -> np.float32:
    return between(np.floor(position), f32(0), f32(max(side - 2, 0)))


@inlined
def _weights(offset: np.float32, side: int) -> _Two:
    """Of two neighbours, for a position that is `offset` past the first."""
    first, second = f32(1) - abs(offset), f32(side > 1) - abs(offset - f32(1))
    return first if first > f32(0) else f32(0), second if second > f32(0) else f32(0)


@inlined
def _mix(values: _Two, weights: _Two, fill: np.float32) -> np.float32:
    return (
        fill * (f32(1) - weights[0] - weights[1]) + values[0] * weights[0] + values[1] * weights[1]
    )


@inlined
def _words_at(pairs: Pointer, index: int) -> tuple[np.uint32, np.uint32]:
    return pointer(pairs, np.uint32)[2 * index], pointer(pairs, np.uint32)[2 * index + 1]


@inlined
def _bytes(words: tuple[np.uint32, np.uint32], number: int) -> _Two:
    return byte(words[0], number), byte(words[1], number)
