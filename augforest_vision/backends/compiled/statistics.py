"""The steps that take statistics of the whole image, and then map each channel's values.

`maps` has `LEVELS` floats for each channel. They first collect its statistics, and then hold its
lookup table, or its gain and offset.
"""

from typing import Any

import numpy as np

from augforest.jit.compiling import inlined, loop, reduction, spliced
from augforest_vision.backends.compiled import bands
from augforest_vision.backends.compiled.bands import Band, Bytes, Floats, Step, f32, uint
from augforest_vision.backends.compiled.pointwise import rescale
from augforest_vision.backends.compiled.steps import ARGUMENTS, CONTRAST, EQUALIZE, KIND
from augforest_vision.backends.layouts import Layout
from augforest_vision.ops.color import FLAT, LUMA

LEVELS = 256
_RED, _GREEN, _BLUE = LUMA


@inlined
def needs_floats(step: Step, layout: Layout) -> bool:
    """Equalizing uint8 needs no band as its input: it looks the image's bytes up directly."""
    return step[KIND] != EQUALIZE or layout.itemsize > 1


@loop
def accumulate(step: Step, image: Bytes, band: Band, maps: Floats, spare: Bytes) -> None:
    """Add a band to the statistics. `spare` has a byte for each of the band's values."""
    layout, first = band.layout, band.first
    if step[KIND] == EQUALIZE:
        counts = maps.view(np.int32)
        if first == 0:
            for i in range(layout.channels * LEVELS):
                counts[i] = 0
        levels, apart, gap = _levels(image, band, spare)
        # Constant arguments let the compiler unroll these loops.
        if layout.channels == 3 and apart == 1:
            _count(counts, levels, 1, gap, band.size, 3)
        elif layout.channels == 3:
            _count(counts, levels, apart, 1, band.size, 3)
        else:
            _count(counts, levels, apart, gap, band.size, layout.channels)
        return
    for channel in range(layout.channels):
        values, own = bands.plane_of(band, channel), maps[channel * LEVELS :]
        if step[KIND] == CONTRAST:
            total = own.view(np.float64)
            total[0] = (total[0] if first else 0.0) + _sum(values, band.size)
        else:
            if first == 0:
                own[0] = own[1] = values[0]
            _update_range(own, values, band.size)


@loop
def make_maps(step: Step, layout: Layout, maps: Floats) -> None:
    """Replace the statistics with each channel's map."""
    pixels, white, mean = layout.height * layout.width, f32(255 if layout.itemsize == 1 else 1), 0.0
    if step[KIND] == CONTRAST:
        for channel in range(layout.channels):
            luma = _RED if channel == 0 else _GREEN if channel == 1 else _BLUE
            share = luma if layout.channels == 3 else 1 / layout.channels
            mean += maps[channel * LEVELS :].view(np.float64)[0] * share / pixels
    for channel in range(layout.channels):
        own = maps[channel * LEVELS :]
        if step[KIND] == CONTRAST:
            own[0], own[1] = step[ARGUMENTS], mean * (1 - step[ARGUMENTS])
        elif step[KIND] == EQUALIZE:
            _equalizing_table(own, pixels, white)
        elif own[1] - own[0] <= white * FLAT:
            own[0], own[1] = 1, 0
        else:
            gain = white / (own[1] - own[0])
            own[0], own[1] = gain, -own[0] * gain


@loop
def remap(step: Step, image: Bytes, band: Band, maps: Floats, spare: Bytes) -> None:
    if step[KIND] == EQUALIZE:
        levels, apart, gap = _levels(image, band, spare)
        for channel in range(band.layout.channels):
            values, table = bands.plane_of(band, channel), maps[channel * LEVELS :]
            for i in range(band.size):
                values[i] = table[levels[uint(channel * gap + i * apart)]]
    else:
        for channel in range(band.layout.channels):
            gain, offset = maps[channel * LEVELS], maps[channel * LEVELS + 1]
            rescale(bands.plane_of(band, channel), band, gain, offset)


@reduction
def _sum(values: Floats, count: int) -> np.float32:
    total = f32(0)
    for i in range(count):
        total += values[i]
    return total


@spliced
def _update_range(ends: Floats, values: Floats, count: int) -> None:
    """Compares floats by their bits, because the compiler vectorises only minima of integers."""
    bits, own = values.view(np.int32), ends.view(np.int32)
    low, high = _sortable(own[0]), _sortable(own[1])
    for i in range(count):
        low, high = min(low, _sortable(bits[i])), max(high, _sortable(bits[i]))
    own[0], own[1] = _sortable(low), _sortable(high)


@inlined
def _sortable(bits: np.int32) -> np.int32:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inlined
def _levels(image: Bytes, band: Band, spare: Bytes) -> tuple[Bytes, int, int]:
    """The band's 8-bit levels, with the strides between its pixels and between its channels."""
    if band.layout.itemsize == 1:
        bands.prefetch_next_band(image, band)
        stride = band.layout.stride
        return image[band.first * stride :], stride, bands.channel_stride(band.layout)
    for channel in range(band.layout.channels):
        values, levels = bands.plane_of(band, channel), spare[channel * band.span :]
        for i in range(band.size):
            levels[i] = np.rint(bands.clamped(values[i] * f32(255), f32(0), f32(255)))
    return spare, 1, band.span


@inlined
def _count(counts: Any, levels: Bytes, apart: int, gap: int, count: int, channels: int) -> None:
    # Channels take turns, because neighbours with equal levels would wait for the same counter.
    for i in range(count):
        for channel in range(channels):
            counts[uint(channel * LEVELS + levels[uint(i * apart + channel * gap)])] += 1


@spliced
def _equalizing_table(table: Floats, pixels: int, white: np.float32) -> None:
    """Turn a histogram into the table that equalizes it, in place."""
    counts, brightest, darker = table.view(np.int32), LEVELS - 1, 0
    while not counts[brightest]:
        brightest -= 1
    # Pillow's formula. It leaves alone a channel with under 255 pixels below its top level.
    bucket = (pixels - counts[brightest]) // 255
    for level in range(LEVELS):
        counts[level], darker = darker, darker + counts[level]
    for level in range(LEVELS):
        new = min(np.floor((counts[level] + bucket // 2) / bucket), 255) if bucket else level
        table[level] = f32(new) / (f32(255) / white)
