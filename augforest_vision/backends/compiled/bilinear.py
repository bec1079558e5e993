"""Bilinear warps.

Each pixel is mixed from a 2 x 2 block that always lies inside the image. For a position outside the
image, the block gets less weight, and the fill colour gets the rest.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from augforest.jit.compiling import helper, inlined, loop, spliced
from augforest_vision.backends.compiled import bands
from augforest_vision.backends.compiled.bands import Band, Bytes, Floats, Step, f32, uint
from augforest_vision.backends.compiled.coordinates import locate, reflected
from augforest_vision.backends.compiled.steps import MIRRORED, affine_of, from_corner
from augforest_vision.backends.layouts import Layout

_Two: TypeAlias = tuple[np.float32, np.float32]

# A warp's scratch memory is this many planes of a band, and two more for each channel.
SCRATCH_PLANES = 7


@helper
def as_words(layout: Layout) -> Layout:
    """Four bytes a pixel, in packed RGB or a plane of floats. One load fetches two neighbours."""
    if _is_packed(layout):
        return Layout(3, layout.height, layout.width, 4, 1)
    return Layout(layout.channels, layout.height, layout.width, 1, 4)


@spliced
def interpolate(step: Step, image: Bytes, band: Band, scratch: Floats) -> None:
    """Fill a band from an image in the layout `as_words`. If it is 1 wide, zeros must follow it."""
    _, b, _, c, _, _ = affine_of(step)
    if b == 0 == c:
        _axis_aligned(step, image, band, scratch)
    else:
        _general(step, image, band, scratch)


@loop
def _general(step: Step, image: Bytes, band: Band, scratch: Floats) -> None:
    layout, count, span = band.layout, band.size, band.span
    height, width = layout.height, layout.width
    xs, ys, places = scratch, scratch[span:], scratch[2 * span :].view(np.uint32)
    upper, lower, words = scratch[3 * span :], scratch[5 * span :], image.view(np.uint32)
    locate(step, layout, band.first // width, count, xs, ys, 0.0)
    for i in range(count):
        x, y = _first_of_two(xs[i], width), _first_of_two(ys[i], height)
        places[i] = np.int32(y) * np.int32(width) + np.int32(x)
        xs[i], ys[i] = xs[i] - x, ys[i] - y
    for plane in range(1 if _is_packed(layout) else layout.channels):
        first = words[plane * height * width :]
        second = first[width if height > 1 else 0 :]
        upper_pairs, lower_pairs = upper.view(np.uint64), lower.view(np.uint64)
        for i in range(count):
            upper_pairs[i] = _load_pair(first, places[i])
            lower_pairs[i] = _load_pair(second, places[i])
        if _is_packed(layout):
            fills = _rgb_fill(step, layout)
            upper_words, lower_words = upper.view(np.uint32), lower.view(np.uint32)
            for i in range(count):
                across, down = _weights(xs[i], width), _weights(ys[i], height)
                high, low = _pair(upper_words, i), _pair(lower_words, i)
                for channel in range(3):
                    above = _mix(_bytes(high, channel), across, fills[channel])
                    below = _mix(_bytes(low, channel), across, fills[channel])
                    value = _mix((above, below), down, fills[channel])
                    band.values[uint(channel * span + i)] = bands.quantized(value, band)
        else:
            fill, values = bands.fill_of(step, plane, layout), bands.plane_of(band, plane)
            for i in range(count):
                across, down = _weights(xs[i], width), _weights(ys[i], height)
                above = _mix(_pair(upper, i), across, fill)
                below = _mix(_pair(lower, i), across, fill)
                values[i] = bands.quantized(_mix((above, below), down, fill), band)


@loop
def _axis_aligned(step: Step, image: Bytes, band: Band, scratch: Floats) -> None:
    """All rows read the same columns, so each source row is resampled once, and kept for reuse."""
    layout, span, top = band.layout, band.span, band.first // band.layout.width
    channels, height, width, _, _ = layout
    xs, kept, places = scratch, scratch[span:], scratch[2 * span :].view(np.uint32)
    pairs, lines = scratch[3 * span :], scratch[SCRATCH_PLANES * span :]
    if top == 0:
        locate(step, layout, 0, width, xs, kept, 0.0)
        for i in range(width):
            x = _first_of_two(xs[i], width)
            places[i], xs[i] = np.int32(x), xs[i] - x
        kept[0] = kept[1] = -1
    _, _, _, _, d, y0 = from_corner(affine_of(step), height, width)
    words, loaded = image.view(np.uint32), pairs.view(np.uint64)
    for row in range(band.size // width):
        y = f32(y0 + d * (top + row))
        y = reflected(y, f32(height)) if step[MIRRORED] else y
        first = int(_first_of_two(y, height))
        for number in range(first, first + 2):
            if kept[number & 1] != number:
                kept[number & 1] = number
                for plane in range(1 if _is_packed(layout) else channels):
                    source = words[(plane * height + min(number, height - 1)) * width :]
                    for i in range(width):
                        loaded[i] = _load_pair(source, places[i])
                    line = lines[((number & 1) * channels + plane) * span :]
                    _resample_row(step, layout, plane, pairs, xs, line, span)
        down = _weights(y - f32(first), height)
        for channel in range(channels):
            above = ((first & 1) * channels + channel) * span
            below = ((~first & 1) * channels + channel) * span
            fill, to = bands.fill_of(step, channel, layout), channel * span + row * width
            for i in range(width):
                pair = lines[uint(above + i)], lines[uint(below + i)]
                band.values[uint(to + i)] = bands.quantized(_mix(pair, down, fill), band)


@spliced
def _resample_row(
    step: Step, layout: Layout, plane: int, pairs: Floats, xs: Floats, line: Floats, span: int
) -> None:
    if _is_packed(layout):
        fills, words = _rgb_fill(step, layout), pairs.view(np.uint32)
        for i in range(layout.width):
            across, pair = _weights(xs[i], layout.width), _pair(words, i)
            for channel in range(3):
                value = _mix(_bytes(pair, channel), across, fills[channel])
                line[uint(channel * span + i)] = value
    else:
        fill = bands.fill_of(step, plane, layout)
        for i in range(layout.width):
            line[i] = _mix(_pair(pairs, i), _weights(xs[i], layout.width), fill)


@inlined
def _is_packed(layout: Layout) -> bool:
    return layout.channels == 3 and layout.itemsize == 1


@inlined
def _rgb_fill(step: Step, layout: Layout) -> tuple[f32, f32, f32]:
    red, green = bands.fill_of(step, 0, layout), bands.fill_of(step, 1, layout)
    return red, green, bands.fill_of(step, 2, layout)


@inlined
def _first_of_two(position: np.float32, side: int) -> np.float32:
    return bands.clamped(np.floor(position), f32(0), f32(max(side - 2, 0)))


@inlined
def _weights(offset: np.float32, side: int) -> _Two:
    """The weights of two neighbours, for a position that is `offset` past the first."""
    first, second = f32(1) - abs(offset), f32(side > 1) - abs(offset - f32(1))
    return first if first > f32(0) else f32(0), second if second > f32(0) else f32(0)


@inlined
def _mix(values: _Two, weights: _Two, fill: np.float32) -> np.float32:
    return (
        fill * (f32(1) - weights[0] - weights[1]) + values[0] * weights[0] + values[1] * weights[1]
    )


@inlined
def _load_pair(words: NDArray[np.uint32], index: int) -> np.uint64:
    """The compiler merges these two loads into one."""
    return np.uint64(words[index]) | np.uint64(words[uint(index + 1)]) << np.uint64(32)


@inlined
def _pair(pairs: NDArray[Any], number: int) -> tuple[Any, Any]:
    return pairs[uint(2 * number)], pairs[uint(2 * number + 1)]


@inlined
def _bytes(words: tuple[np.uint32, np.uint32], number: int) -> _Two:
    return bands.byte(words[0], number), bands.byte(words[1], number)
