"""The steps that read a pixel's neighbours. A ring buffer of rows lets each be converted once."""

import math
from typing import NamedTuple

import numpy as np

from augforest.jit.compiling import helper, inlined, loop, spliced
from augforest.jit.intrinsics import copy_range
from augforest_vision.backends.compiled import bands
from augforest_vision.backends.compiled.bands import Band, Bytes, Floats, Step, f32, uint
from augforest_vision.backends.compiled.steps import ARGUMENTS, BLUR, EDGES, KIND, SHARPEN
from augforest_vision.backends.layouts import Layout
from augforest_vision.ops import filters

# Rows are padded to a multiple of this, so that their loops need no scalar remainder.
_VECTOR = 64
blur_radius = helper(filters.blur_radius)


class _Ring(NamedTuple):
    """The buffer's layout. A row has `length` floats: each channel, padded by `radius` pixels."""

    radius: int
    span: int  # from one channel of a row to the next
    length: int
    slots: int  # how many rows it holds: a power of two


@helper
def _ring_for(step: Step, layout: Layout) -> _Ring:
    radius = 1
    if step[KIND] == BLUR:
        radius = int(blur_radius(step[ARGUMENTS], min(layout.height, layout.width)))
    span = layout.width + 2 * radius
    length = (layout.channels * span + _VECTOR - 1) // _VECTOR * _VECTOR
    slots = 4
    while slots <= 2 * radius:
        slots *= 2
    return _Ring(radius, span, length, slots)


@helper
def buffer_size(step: Step, layout: Layout) -> int:
    """In floats: the ring, two rows of results, a blur's weights, and gaps that loops read into."""
    ring = _ring_for(step, layout)
    return (ring.slots + 6) * ring.length


@loop
def filter_rows(step: Step, image: Bytes, band: Band, buffer: Floats) -> None:
    """Fill the band. Bands must come in order, with the same buffer."""
    layout, top = band.layout, band.first // band.layout.width
    kind, amount, ring = step[KIND], f32(step[ARGUMENTS]), _ring_for(step, layout)
    height, width, radius, length = layout.height, layout.width, ring.radius, ring.length
    down, result = (ring.slots + 2) * length, (ring.slots + 4) * length
    line, taps = buffer[result:], buffer[result + length :]
    if top == 0:
        # The loops also compute on the padding, where NaN or subnormal numbers would slow them.
        for i in range(len(buffer)):
            buffer[i] = 0
        if kind == BLUR:
            _gaussian_taps(taps, radius, step[ARGUMENTS])
    for y in range(top, top + band.size // width):
        for new in range(y + radius if y else -radius, y + radius + 1):
            _load_row(kind, layout, image, new, buffer, ring)
        above, centre, below = _row(ring, y - 1), _row(ring, y), _row(ring, y + 1)
        if kind == BLUR:
            for k in range(1, max(radius, 1) + 1, 2):
                i, j = min(k, radius), min(k + 1, radius)
                near = _row(ring, y - i), _row(ring, y + i), _row(ring, y - j), _row(ring, y + j)
                _add_taps(buffer, down, centre, near, taps, k, length)
            for k in range(1, max(radius, 1) + 1, 2):
                near = down - k, down + k, down - k - 1, down + k + 1
                _add_taps(buffer, result, down, near, taps, k, length)
            for i in range(length):
                line[i] = bands.quantized(line[i], band)
        elif kind == EDGES:
            for i in range(length):
                a, b, c = _three(buffer, above + i)
                d, own, e = _three(buffer, centre + i)
                f, g, h = _three(buffer, below + i)
                across = c + f32(2) * e + h - (a + f32(2) * d + f)
                along = f + f32(2) * g + h - (a + f32(2) * b + c)
                edge = np.sqrt(across * across + along * along) * f32(0.25)
                line[i] = bands.quantized(own + amount * (edge - own), band)
        elif 0 < y < height - 1:
            for i in range(length):
                a, b, c = _three(buffer, above + i)
                d, own, e = _three(buffer, centre + i)
                f, g, h = _three(buffer, below + i)
                total = a + b + c + d + own + e + (f + g + h)
                line[i] = bands.quantized(own + amount * (own - total * f32(1 / 9)), band)
        else:
            copy_range(line, 0, buffer, centre, length)
        for channel in range(layout.channels):
            start, to = channel * ring.span + radius, channel * band.span + (y - top) * width
            copy_range(band.values, to, line, start, width)
            if kind == SHARPEN:
                for x in (0, width - 1):
                    band.values[uint(to + x)] = buffer[uint(centre + start + x)]


@inlined
def _three(buffer: Floats, index: int) -> tuple[f32, f32, f32]:
    return buffer[uint(index - 1)], buffer[uint(index)], buffer[uint(index + 1)]


@inlined
def _row(ring: _Ring, y: int) -> int:
    """Where row y starts in the buffer."""
    return (1 + (y & (ring.slots - 1))) * ring.length


@spliced
def _load_row(
    kind: float, layout: Layout, image: Bytes, y: int, buffer: Floats, ring: _Ring
) -> None:
    """Beyond the image's border, a blur reflects the image, and the others repeat the border."""
    start, width = _row(ring, y) + ring.radius, layout.width
    reflects, last = 1 if kind == BLUR else 0, layout.height - 1
    inside = -y * reflects if y < 0 else last - (y - last) * reflects if y > last else y
    bands.read(image, bands.band_of(layout, inside * width, width, buffer[start:], ring.span))
    for channel in range(layout.channels):
        left = start + channel * ring.span
        right = left + width - 1
        for k in range(1, ring.radius + 1):
            buffer[uint(left - k)] = buffer[uint(left + k * reflects)]
            buffer[uint(right + k)] = buffer[uint(right - k * reflects)]


@inlined
def _gaussian_taps(taps: Floats, radius: int, sigma: float) -> None:
    total = 0.0
    for k in range(radius + 1):
        distance = k / max(sigma, 1e-3)
        # Tiny taps would make subnormal numbers, which are slow.
        taps[k] = math.exp(-0.5 * distance * distance) if distance < 7 else 0.0
        total += taps[k] * (2 if k else 1)
    for k in range(radius + 1):
        taps[k] /= total


@inlined
def _add_taps(
    buffer: Floats, to: int, centre: int, near: tuple[int, ...], taps: Floats, k: int, count: int
) -> None:
    """Add the lines that are k and k + 1 away on either side. The first call starts the total."""
    (a, b, c, d), middle, first, second = near, taps[0], taps[k], taps[k + 1]
    if k == 1:
        for i in range(count):
            own, ab, cd = buffer[uint(centre + i)], _sum(buffer, a, b, i), _sum(buffer, c, d, i)
            buffer[uint(to + i)] = middle * own + first * ab + second * cd
    else:
        for i in range(count):
            total, ab, cd = buffer[uint(to + i)], _sum(buffer, a, b, i), _sum(buffer, c, d, i)
            buffer[uint(to + i)] = total + first * ab + second * cd


@inlined
def _sum(buffer: Floats, first: int, second: int, i: int) -> f32:
    return buffer[uint(first + i)] + buffer[uint(second + i)]
