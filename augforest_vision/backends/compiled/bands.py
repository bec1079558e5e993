"""Between an image in memory and a band of its rows as float32 planes."""

from typing import NamedTuple

import numpy as np

from augforest.jit.compiling import helper, inlined, loop
from augforest.jit.pointers import Pointer, after, pointer, warm
from augforest_vision.backends.compiled.steps import GREY_FILL, RGB_FILL

f32 = np.float32

# Adding this and taking it away again rounds a float32 to a whole number.
_NO_FRACTION_BITS = f32(1.5 * 2**23)
_ZERO = f32(0)
# With what a warp works in, a band stays in the first-level cache.
_BAND_PIXELS = 1024
_LINE = 16


class Raster(NamedTuple):
    """How an image lies in memory. Its rows have no gaps between them."""

    channels: int
    height: int
    width: int
    step: int  # values from a pixel to the next: 1 for planes, and 4 for PIL's RGB
    depth: int  # bytes in a value: 1 for uint8, and 4 for float32


class Band(NamedTuple):
    """`size` values of each channel, `span` apart. They lie between 0 and `white`."""

    values: Pointer
    span: int
    size: int
    channels: int
    white: np.float32
    rounder: np.float32


@helper
def size_of(raster: Raster) -> int:
    """In bytes."""
    return max(raster.channels, raster.step) * raster.height * raster.width * raster.depth


@helper
def planes_in(raster: Raster) -> int:
    return raster.channels if raster.step == 1 else 1


@helper
def rows_in_a_band(raster: Raster) -> int:
    return max(min(_BAND_PIXELS // raster.width, raster.height), 1)


@helper
def span_of(raster: Raster) -> int:
    """The floats from one plane of a band to the next: whole cache lines, and one to spare."""
    return (rows_in_a_band(raster) * raster.width // _LINE + 2) * _LINE


@helper
def band_at(values: Pointer, span: int, count: int, raster: Raster) -> Band:
    white, rounder = (f32(255), _NO_FRACTION_BITS) if raster.depth == 1 else (f32(1), _ZERO)
    return Band(values, span, count, raster.channels, white, rounder)


@inlined
def plane_of(band: Band, channel: int) -> Pointer:
    return after(band.values, channel * band.span)


@inlined
def between(value: np.float32, low: np.float32, high: np.float32) -> np.float32:
    """NaN becomes `low`."""
    value = value if value > low else low
    return value if value < high else high


@inlined
def settled(value: np.float32, band: Band) -> np.float32:
    """A value that the image's own type can hold. Each step ends so, fused or not."""
    return between(value, _ZERO, band.white) + band.rounder - band.rounder


@inlined
def fill_of(step: Pointer, channel: int, raster: Raster) -> np.float32:
    share = step[RGB_FILL + channel if raster.channels == 3 else GREY_FILL]
    return f32(np.rint(255 * share) if raster.depth == 1 else share)


@inlined
def warm_after(raster: Raster, image: Pointer, first: int, count: int) -> None:
    """Fetch the band after this one while this one is worked on."""
    unit, pixels = raster.step * raster.depth, raster.height * raster.width
    for plane in range(planes_in(raster)):
        warm(
            after(image, (plane * pixels + first + count) * unit),
            min(count, pixels - first - count) * unit,
        )


@loop
def read(raster: Raster, image: Pointer, first: int, band: Band) -> None:
    """The pixels from number `first` on."""
    warm_after(raster, image, first, band.size)
    plane, step = raster.height * raster.width, raster.step
    floats = pointer(image, f32)
    if raster.channels == 3 and step == 4:
        words = after(pointer(image, np.uint32), first)
        red, green, blue = plane_of(band, 0), plane_of(band, 1), plane_of(band, 2)
        for i in range(band.size):
            red[i], green[i], blue[i] = byte(words[i], 0), byte(words[i], 1), byte(words[i], 2)
    elif raster.channels == 3 == step and raster.depth == 1:
        _split(after(image, 3 * first), band)
    elif raster.channels == 3 == step:
        _split(after(floats, 3 * first), band)
    else:
        for channel in range(raster.channels):
            own = plane_of(band, channel)
            start = first * step + channel * (plane if step == 1 else 1)
            if raster.depth == 1:
                _convert(own, 1, after(image, start), step, band.size)
            else:
                _convert(own, 1, after(floats, start), step, band.size)


@loop
def write(raster: Raster, image: Pointer, first: int, band: Band) -> None:
    warm_after(raster, image, first, band.size)
    plane, step = raster.height * raster.width, raster.step
    floats = pointer(image, f32)
    if raster.channels == 3 and step == 4:
        words = after(pointer(image, np.uint32), first)
        red, green, blue = plane_of(band, 0), plane_of(band, 1), plane_of(band, 2)
        for i in range(band.size):
            colour = np.int32(red[i]) | np.int32(green[i]) << 8 | np.int32(blue[i]) << 16
            words[i] = colour | 0xFF000000
    elif raster.channels == 3 == step and raster.depth == 1:
        _merge(after(image, 3 * first), band)
    elif raster.channels == 3 == step:
        _merge(after(floats, 3 * first), band)
    else:
        for channel in range(raster.channels):
            own = plane_of(band, channel)
            start = first * step + channel * (plane if step == 1 else 1)
            if raster.depth == 1:
                _convert(after(image, start), step, own, 1, band.size)
            else:
                _convert(after(floats, start), step, own, 1, band.size)


@inlined
def byte(word: np.uint32, number: int) -> np.float32:
    return f32(np.int32((word >> (8 * number)) & 255))


@inlined
def _split(pixels: Pointer, band: Band) -> None:
    red, green, blue = plane_of(band, 0), plane_of(band, 1), plane_of(band, 2)
    for i in range(band.size):
        red[i], green[i], blue[i] = pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]


@inlined
def _merge(pixels: Pointer, band: Band) -> None:
    red, green, blue = plane_of(band, 0), plane_of(band, 1), plane_of(band, 2)
    for i in range(band.size):
        pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2] = red[i], green[i], blue[i]


@inlined
def _convert(target: Pointer, apart: int, source: Pointer, source_apart: int, count: int) -> None:
    # The compiler adds a vector loop for steps of 1.
    for i in range(count):
        target[i * apart] = source[i * source_apart]
