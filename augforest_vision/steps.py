"""The primitives that ops are written in, and that each back end carries out.

An image's path becomes a program: rows of `COLUMNS` floats, up to one whose kind is `END`. A row
holds a step's kind, its arguments and its tree's style. No step changes the size or the channels.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from augforest.jit.compiling import helper
from augforest.jit.pointers import Pointer, after, copy_items

# A number for one image; on the torch back end, an array or tensor with an entry for each image.
Value: TypeAlias = Any

# (a, b, x0, c, d, y0): the output at (x, y) is the input at (ax + by + x0, cx + dy + y0).
Affine: TypeAlias = tuple[Value, Value, Value, Value, Value, Value]

# (images, steps, COLUMNS). What follows an image's END is undefined.
Programs: TypeAlias = NDArray[np.float64]

END = 0
# Steps that read other pixels than the one that they write.
WARP = 1  # an affine map, in pixels from the image's centre, with y pointing down
SHARPEN = 2  # amount: add this multiple of the excess over the 3x3 mean. The border stays.
BLUR = 3  # sigma: convolve with a Gaussian, reflecting at the border
EDGES = 4  # weight: blend with the Sobel gradient's length, where a full step is white
# Steps that first measure the whole image.
CONTRAST = 5  # gain: multiply about the mean grey
STRETCH = 6  # rescale each channel so that it spans black to white
EQUALIZE = 7  # map each channel through the table that flattens its histogram
# A user's op.
CALL = 8  # the op's number, and its magnitude if it has one
# Steps that need only the pixel itself.
RESCALE = 9  # gain, offset: multiply, then add `offset` times white
SOLARIZE = 10  # threshold: invert the values from this share of white up
POSTERIZE = 11  # band: round down to a multiple of this many 8-bit levels
SATURATE = 12  # factor: scale each colour's distance from its grey
HUE = 13  # turns: turn the hue of HSV
ERASE = 14  # top, left, bottom, right: paint a box of whole pixels in the fill colour
NOISE = 15  # sigma, seed in [0, 1): add Gaussian noise
PAIR = 16  # weight: blend with another sample
LAST_TO_READ_AROUND, FIRST_POINTWISE = EDGES, RESCALE

# A row's columns. The fill has three for RGB images, and one for the others.
KIND, ARGUMENTS, NEAREST, MIRRORED, RGB_FILL, GREY_FILL, COLUMNS = 0, 1, 7, 8, 9, 12, 13
# A style is the columns from NEAREST on, and then this one, which only ops read.
TRUNCATES_SHIFTS = COLUMNS - NEAREST

# How far a float may lie outside [0, 1]: room for the rounding of half-precision resizes.
SLACK = 0.01
# Added before rounding to the nearest pixel. Ties would go both ways, and double every other pixel.
TIE_BREAK = 2**-11
LUMA = (0.299, 0.587, 0.114)


class Canvas(NamedTuple):
    """An image's size, the program that is being written for it, and the style of its steps."""

    height: int
    width: int
    program: Pointer
    style: Pointer


@helper
def add(canvas: Canvas, kind: int, first: float, second: float) -> Pointer:
    """Append a step with up to two arguments. Returns the place of its arguments."""
    step = _end(canvas.program)
    step[KIND], step[COLUMNS + KIND] = kind, END
    step[ARGUMENTS], step[ARGUMENTS + 1] = first, second
    copy_items(after(step, NEAREST), canvas.style, COLUMNS - NEAREST)
    return after(step, ARGUMENTS)


@helper
def warp(canvas: Canvas, affine: Affine) -> None:
    """Neighbouring warps become one step, and so one resampling."""
    last = after(_end(canvas.program), -COLUMNS)
    if canvas.program[KIND] != END and last[KIND] == WARP:
        affine, own = _compose(affine_of(last), affine), after(last, ARGUMENTS)
    else:
        own = add(canvas, WARP, 0.0, 0.0)
    own[0], own[1], own[2], own[3], own[4], own[5] = affine


@helper
def affine_of(step: Pointer) -> Affine:
    own = after(step, ARGUMENTS)
    return own[0], own[1], own[2], own[3], own[4], own[5]


@helper
def from_corner(affine: Any, height: int, width: int) -> Affine:
    """The same warp, with coordinates counted from the top left pixel."""
    a, b, x0, c, d, y0 = affine
    x, y = (width - 1) / 2, (height - 1) / 2
    return a, b, x0 + x - a * x - b * y, c, d, y0 + y - c * x - d * y


@helper
def stretching_line(low: Value, high: Value, white: Value) -> tuple[Value, Value]:
    """The gain and offset that take `low` to black and `high` to white."""
    # A flat channel stays as it is. Resampling leaves float dust on one, which is no contrast.
    flat, varied = high - low <= white * 1e-5, high - low > white * 1e-5
    gain = white / ((high - low) * varied + white * flat)
    return gain, -low * gain * varied


@helper
def equalized(darker: Value, below_brightest: Value) -> Value:
    """PIL's new level, before rounding down and clipping, from the count of darker pixels.

    PIL leaves a channel alone if `below_brightest`, the count under its top level, is below 255.
    """
    step = below_brightest // 255 + (below_brightest < 255)
    return (darker + step // 2) / step


@helper
def blur_radius(sigma: Value, side: int) -> Value:
    """Three sigmas, or as far as `side` pixels can be reflected."""
    radius = -(-3 * sigma // 1)
    return radius - (radius >= side) * (radius - side + 1)


@helper
def _end(step: Pointer) -> Pointer:
    while step[KIND] != END:
        step = after(step, COLUMNS)
    return step


@helper
def _compose(first: Affine, second: Affine) -> Affine:
    """The one warp that does `first` and then `second`."""
    a, b, x0, c, d, y0 = first
    e, f, x1, g, h, y1 = second
    x2, y2 = a * x1 + b * y1 + x0, c * x1 + d * y1 + y0
    return a * e + b * g, a * f + b * h, x2, c * e + d * g, c * f + d * h, y2
