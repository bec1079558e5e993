"""Converting between an image's bytes and a band: a few of its rows, as float32 planes."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from augforest.jit.compiling import helper, inlined, loop, spliced
from augforest.jit.intrinsics import CACHE_LINE, prefetch
from augforest_vision.backends.compiled.steps import GREY_FILL, RGB_FILL
from augforest_vision.backends.layouts import Layout

f32 = np.float32
# Numba tests a signed index for being negative, which can stop a loop from being vectorised.
uint = np.uintp

Bytes: TypeAlias = NDArray[np.uint8]
Floats: TypeAlias = NDArray[np.float32]
# One row of a program.
Step: TypeAlias = NDArray[np.float64]

# Adding this and taking it away again rounds a float32 to a whole number.
_NO_FRACTION_BITS = f32(1.5 * 2**23)
_ZERO = f32(0)
# A band of this size fits in the first-level cache, together with a warp's scratch memory.
_BAND_PIXELS = 1024


class Band(NamedTuple):
    """`size` pixels of an image, from number `first` on. Its channels start `span` values apart."""

    layout: Layout
    first: int
    size: int
    values: Floats
    span: int
    white: np.float32
    rounder: np.float32


@helper
def size_of(layout: Layout) -> int:
    """In bytes."""
    return max(layout.channels, layout.stride) * layout.height * layout.width * layout.itemsize


@helper
def planes_in(layout: Layout) -> int:
    return layout.channels if layout.stride == 1 else 1


@helper
def pixels_in_a_band(layout: Layout) -> int:
    return max(min(_BAND_PIXELS // layout.width, layout.height), 1) * layout.width


@helper
def span_of(layout: Layout) -> int:
    """The floats from one plane of a band to the next: whole cache lines, and one to spare."""
    return (4 * pixels_in_a_band(layout) // CACHE_LINE + 2) * CACHE_LINE // 4


@inlined
def band_of(layout: Layout, first: int, size: int, values: Floats, span: int) -> Band:
    white, rounder = (f32(255), _NO_FRACTION_BITS) if layout.itemsize == 1 else (f32(1), _ZERO)
    return Band(layout, first, size, values, span, white, rounder)


@spliced
def plane_of(band: Band, channel: int) -> Floats:
    return band.values[channel * band.span :]


@inlined
def clamped(value: np.float32, low: np.float32, high: np.float32) -> np.float32:
    """NaN becomes `low`."""
    value = value if value > low else low
    return value if value < high else high


@inlined
def quantized(value: np.float32, band: Band) -> np.float32:
    """Clamped, and rounded for uint8. Every step ends with this, so fusing them changes nothing."""
    return clamped(value, _ZERO, band.white) + band.rounder - band.rounder


@inlined
def fill_of(step: Step, channel: int, layout: Layout) -> np.float32:
    share = step[RGB_FILL + channel if layout.channels == 3 else GREY_FILL]
    return f32(np.rint(255 * share) if layout.itemsize == 1 else share)


@inlined
def byte(word: np.uint32, number: int) -> np.float32:
    return f32(np.int32((word >> (8 * number)) & 255))


@inlined
def prefetch_next_band(image: Bytes, band: Band) -> None:
    layout, stop = band.layout, band.first + band.size
    unit, pixels = layout.stride * layout.itemsize, layout.height * layout.width
    for plane in range(planes_in(layout)):
        prefetch(image, (plane * pixels + stop) * unit, min(band.size, pixels - stop) * unit)


@inlined
def channel_stride(layout: Layout) -> int:
    """The values from one channel of a pixel to the next."""
    return layout.height * layout.width if layout.stride == 1 else 1


@loop
def read(image: Bytes, band: Band) -> None:
    prefetch_next_band(image, band)
    if band.layout.channels == 3 and band.layout.stride == 4:
        words = image.view(np.uint32)[band.first :]
        red, green, blue = plane_of(band, 0), plane_of(band, 1), plane_of(band, 2)
        for i in range(band.size):
            red[i], green[i], blue[i] = byte(words[i], 0), byte(words[i], 1), byte(words[i], 2)
    elif band.layout.itemsize == 1:
        _read_values(image, band)
    else:
        _read_values(image.view(f32), band)


@loop
def write(image: Bytes, band: Band) -> None:
    prefetch_next_band(image, band)
    if band.layout.channels == 3 and band.layout.stride == 4:
        words = image.view(np.uint32)[band.first :]
        red, green, blue = plane_of(band, 0), plane_of(band, 1), plane_of(band, 2)
        for i in range(band.size):
            colour = np.int32(red[i]) | np.int32(green[i]) << 8 | np.int32(blue[i]) << 16
            words[i] = colour | 0xFF000000
    elif band.layout.itemsize == 1:
        _write_values(image, band)
    else:
        _write_values(image.view(f32), band)


@inlined
def _read_values(image: NDArray[Any], band: Band) -> None:
    stride, gap = band.layout.stride, channel_stride(band.layout)
    if band.layout.channels == 3 == stride:
        pixels = image[3 * band.first :]
        red, green, blue = plane_of(band, 0), plane_of(band, 1), plane_of(band, 2)
        for i in range(band.size):
            r, g, b = uint(3 * i), uint(3 * i + 1), uint(3 * i + 2)
            red[i], green[i], blue[i] = pixels[r], pixels[g], pixels[b]
        return
    for channel in range(band.layout.channels):
        plane, start = plane_of(band, channel), band.first * stride + channel * gap
        for i in range(band.size):  # The compiler adds a vector loop for a stride of 1.
            plane[i] = image[uint(start + i * stride)]


@spliced
def _write_values(image: NDArray[Any], band: Band) -> None:
    stride, gap = band.layout.stride, channel_stride(band.layout)
    if band.layout.channels == 3 == stride:
        pixels = image[3 * band.first :]
        red, green, blue = plane_of(band, 0), plane_of(band, 1), plane_of(band, 2)
        for i in range(band.size):
            r, g, b = uint(3 * i), uint(3 * i + 1), uint(3 * i + 2)
            pixels[r], pixels[g], pixels[b] = red[i], green[i], blue[i]
        return
    for channel in range(band.layout.channels):
        plane, start = plane_of(band, channel), band.first * stride + channel * gap
        for i in range(band.size):
            image[uint(start + i * stride)] = plane[i]
