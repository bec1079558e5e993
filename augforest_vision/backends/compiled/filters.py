"""The steps that read a pixel's neighbours. Rows pass through a ring, so each is read once."""

import math
from typing import NamedTuple

import numpy as np

from augforest.jit.compiling import helper, inlined, loop
from augforest.jit.pointers import Pointer, after, copy_items
from augforest_vision.backends.compiled.bands import (
    Band,
    Raster,
    band_at,
    f32,
    plane_of,
    read,
    settled,
)
from augforest_vision.backends.compiled.steps import (
    ARGUMENTS,
    BLUR,
    EDGES,
    KIND,
    SHARPEN,
    blur_radius,
)

# A row's loops run on to a multiple of this, so that they have no scalar remainder.
_VECTOR = 64


class Ring(NamedTuple):
    """Rows of `length` floats, each with every channel, and `radius` pixels around each channel."""

    rows: Pointer
    radius: int
    span: int
    length: int
    slots: int  # a power of two


@helper
def ring_at(room: Pointer, step: Pointer, raster: Raster) -> Ring:
    radius = 1
    if step[KIND] == BLUR:
        radius = int(blur_radius(step[ARGUMENTS], min(raster.height, raster.width)))
    span = raster.width + 2 * radius
    length = (raster.channels * span + _VECTOR - 1) // _VECTOR * _VECTOR
    slots = 4
    while slots <= 2 * radius:
        slots *= 2
    return Ring(after(room, length), radius, span, length, slots)


@helper
def floats_in(ring: Ring) -> int:
    """The ring's rows, two to work in, the taps, and slack for the ends of loops to read."""
    return (ring.slots + 6) * ring.length


@loop
def filter_rows(
    step: Pointer, raster: Raster, image: Pointer, top: int, band: Band, ring: Ring
) -> None:
    """Fill the band, whose first row is `top`. Bands must come in order."""
    kind, size, radius, length = step[KIND], f32(step[ARGUMENTS]), ring.radius, ring.length
    height, width, slots = raster.height, raster.width, ring.slots
    down, line = after(ring.rows, (slots + 1) * length), after(ring.rows, (slots + 3) * length)
    taps = after(line, length)
    if top == 0:
        # What is never written is still computed on, and must not be NaN or subnormal.
        for i in range(-length, floats_in(ring) - length):
            ring.rows[i] = 0
        for y in range(-radius, radius):
            _admit(kind, raster, image, y, ring)
        if kind == BLUR:
            _bell(taps, radius, step[ARGUMENTS])
    for y in range(top, top + band.size // width):
        _admit(kind, raster, image, y + radius, ring)
        above, own, below = _row(ring, y - 1), _row(ring, y), _row(ring, y + 1)
        if kind == BLUR:
            for k in range(1, max(radius, 1) + 1, 2):
                i, j = min(k, radius), min(k + 1, radius)
                near = _row(ring, y - i), _row(ring, y + i), _row(ring, y - j), _row(ring, y + j)
                _add_taps(down, own, near, taps, k, length)
            for k in range(1, max(radius, 1) + 1, 2):
                near = after(down, -k), after(down, k), after(down, -k - 1), after(down, k + 1)
                _add_taps(line, down, near, taps, k, length)
            for i in range(length):
                line[i] = settled(line[i], band)
        elif kind == EDGES:
            for i in range(length):
                left = above[i - 1] + f32(2) * own[i - 1] + below[i - 1]
                across = above[i + 1] + f32(2) * own[i + 1] + below[i + 1] - left
                upper = above[i - 1] + f32(2) * above[i] + above[i + 1]
                along = below[i - 1] + f32(2) * below[i] + below[i + 1] - upper
                edge = np.sqrt(across * across + along * along) * f32(0.25)
                line[i] = settled(own[i] + size * (edge - own[i]), band)
        elif 0 < y < height - 1:
            for i in range(length):
                total = above[i - 1] + above[i] + above[i + 1] + own[i - 1] + own[i] + own[i + 1]
                total += below[i - 1] + below[i] + below[i + 1]
                line[i] = settled(own[i] + size * (own[i] - total * f32(1 / 9)), band)
        else:
            copy_items(line, own, length)
        for channel in range(raster.channels):
            start = channel * ring.span + radius
            result = after(plane_of(band, channel), (y - top) * width)
            copy_items(result, after(line, start), width)
            if kind == SHARPEN:
                result[0], result[width - 1] = own[start], own[start + width - 1]


@inlined
def _row(ring: Ring, y: int) -> Pointer:
    return after(ring.rows, (y & (ring.slots - 1)) * ring.length)


@loop
def _admit(kind: float, raster: Raster, image: Pointer, y: int, ring: Ring) -> None:
    """Read row y. Beyond the border, a blur sees a reflection and the others see the border."""
    row, width = after(_row(ring, y), ring.radius), raster.width
    reach, last = 1 if kind == BLUR else 0, raster.height - 1
    inside = -y * reach if y < 0 else last - (y - last) * reach if y > last else y
    read(raster, image, inside * width, band_at(row, ring.span, width, raster))
    for channel in range(raster.channels):
        own = after(row, channel * ring.span)
        for k in range(1, ring.radius + 1):
            own[-k], own[width - 1 + k] = own[k * reach], own[width - 1 - k * reach]


@inlined
def _bell(taps: Pointer, radius: int, sigma: float) -> None:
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
    total: Pointer, centre: Pointer, near: tuple[Pointer, ...], taps: Pointer, k: int, count: int
) -> None:
    """Add the lines that are k and k + 1 away on either side. The first call starts the total."""
    (a, b, c, d), first, second, middle = near, taps[k], taps[k + 1], taps[0]
    if k == 1:
        for i in range(count):
            total[i] = middle * centre[i] + first * (a[i] + b[i]) + second * (c[i] + d[i])
    else:
        for i in range(count):
            total[i] = total[i] + first * (a[i] + b[i]) + second * (c[i] + d[i])
