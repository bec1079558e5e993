"""The steps that measure the whole image, and then map each channel's values."""

import numpy as np

from augforest.jit.compiling import inlined, loop, reduction, spliced
from augforest.jit.pointers import Pointer, after, pointer
from augforest_vision.backends.compiled.bands import (
    Band,
    Raster,
    band_at,
    between,
    f32,
    plane_of,
    read,
    warm_after,
)
from augforest_vision.backends.compiled.pointwise import rescale
from augforest_vision.backends.compiled.steps import (
    ARGUMENTS,
    CONTRAST,
    EQUALIZE,
    KIND,
    LUMA,
    STRETCH,
    equalized,
    stretching_line,
)

LEVELS = 256
_RED, _GREEN, _BLUE = LUMA


@spliced
def measure(
    step: Pointer, raster: Raster, image: Pointer, room: Band, maps: Pointer, spare: Pointer
) -> None:
    """Fill `LEVELS` floats for each channel: with its table, or with its gain and offset.

    `spare` has room for a band.
    """
    pixels = raster.height * raster.width
    for first in range(0, pixels, room.size):
        band = band_at(room.values, room.span, min(room.size, pixels - first), raster)
        if needs_floats(step, raster):
            read(raster, image, first, band)
        _take_in(step, raster, image, first, band, maps, spare)
    _conclude(step, raster, room.white, maps)


@inlined
def needs_floats(step: Pointer, raster: Raster) -> bool:
    """Otherwise the step looks the image's own bytes up."""
    return step[KIND] != EQUALIZE or raster.depth > 1


@loop
def remap(
    step: Pointer,
    raster: Raster,
    image: Pointer,
    first: int,
    band: Band,
    maps: Pointer,
    spare: Pointer,
) -> None:
    if step[KIND] == EQUALIZE:
        levels, apart, gap = _levels(raster, image, first, band, spare)
        for channel in range(band.channels):
            values, table = plane_of(band, channel), after(maps, channel * LEVELS)
            own = after(levels, channel * gap)
            for i in range(band.size):
                values[i] = table[own[i * apart]]
    else:
        for channel in range(band.channels):
            own_map = after(maps, channel * LEVELS)
            rescale(plane_of(band, channel), band, own_map[0], own_map[1])


@loop
def _take_in(
    step: Pointer,
    raster: Raster,
    image: Pointer,
    first: int,
    band: Band,
    maps: Pointer,
    spare: Pointer,
) -> None:
    if step[KIND] == EQUALIZE:
        counts = pointer(maps, np.int32)
        if first == 0:
            for i in range(raster.channels * LEVELS):
                counts[i] = 0
        levels, apart, gap = _levels(raster, image, first, band, spare)
        # Neighbours often share a count, and would wait for each other. Channels need not.
        if raster.channels == 3 and apart == 1:
            _count(counts, levels, 1, gap, band.size, 3)
        elif raster.channels == 3:
            _count(counts, levels, apart, 1, band.size, 3)
        else:
            _count(counts, levels, apart, gap, band.size, raster.channels)
        return
    for channel in range(raster.channels):
        values, own = plane_of(band, channel), after(maps, channel * LEVELS)
        if step[KIND] == CONTRAST:
            total = pointer(own, np.float64)
            total[0] = (total[0] if first else 0.0) + _sum(values, band.size)
        else:
            if first == 0:
                own[0] = own[1] = values[0]
            _widen(own, values, band.size)


@loop
def _conclude(step: Pointer, raster: Raster, white: np.float32, maps: Pointer) -> None:
    pixels, mean = raster.height * raster.width, 0.0
    if step[KIND] == CONTRAST:
        for channel in range(raster.channels):
            luma = _RED if channel == 0 else _GREEN if channel == 1 else _BLUE
            share = luma if raster.channels == 3 else 1 / raster.channels
            mean += pointer(after(maps, channel * LEVELS), np.float64)[0] * share / pixels
    for channel in range(raster.channels):
        own = after(maps, channel * LEVELS)
        if step[KIND] == CONTRAST:
            own[0], own[1] = step[ARGUMENTS], mean * (1 - step[ARGUMENTS])
        elif step[KIND] == STRETCH:
            own[0], own[1] = stretching_line(own[0], own[1], white)
        else:
            _flatten(own, pixels, white)


@reduction
def _sum(values: Pointer, count: int) -> np.float32:
    total = f32(0)
    for i in range(count):
        total += values[i]
    return total


@inlined
def _widen(ends: Pointer, values: Pointer, count: int) -> None:
    """The lowest and highest value, by their bits: only minima of integers are vectorised."""
    bits, own = pointer(values, np.int32), pointer(ends, np.int32)
    low, high = _in_order(own[0]), _in_order(own[1])
    for i in range(count):
        low, high = min(low, _in_order(bits[i])), max(high, _in_order(bits[i]))
    own[0], own[1] = _in_order(low), _in_order(high)


@inlined
def _in_order(bits: np.int32) -> np.int32:
    """Between a float's bits and an integer that sorts as it does."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inlined
def _levels(
    raster: Raster, image: Pointer, first: int, band: Band, spare: Pointer
) -> tuple[Pointer, int, int]:
    """The band's 8-bit levels, with the bytes from a pixel to the next, and from a channel."""
    if raster.depth == 1:
        warm_after(raster, image, first, band.size)
        gap = raster.height * raster.width if raster.step == 1 else 1
        return after(image, first * raster.step), raster.step, gap
    for channel in range(band.channels):
        values, levels = (
            plane_of(band, channel),
            after(pointer(spare, np.uint8), channel * band.span),
        )
        for i in range(band.size):
            levels[i] = np.rint(between(values[i] * f32(255), f32(0), f32(255)))
    return pointer(spare, np.uint8), 1, band.span


@inlined
def _count(
    counts: Pointer, levels: Pointer, apart: int, gap: int, count: int, channels: int
) -> None:
    for i in range(count):
        for channel in range(channels):
            after(counts, channel * LEVELS)[levels[i * apart + channel * gap]] += 1


@inlined
def _flatten(table: Pointer, pixels: int, white: np.float32) -> None:
    """Turn a histogram into the table that equalizes it."""
    counts, brightest, darker = pointer(table, np.int32), LEVELS - 1, 0
    while not counts[brightest]:
        brightest -= 1
    below = pixels - counts[brightest]
    for level in range(LEVELS):
        counts[level], darker = darker, darker + counts[level]
    for level in range(LEVELS):
        new = min(np.floor(equalized(counts[level], below)), 255) if below >= 255 else level
        table[level] = f32(new) / (f32(255) / white)
