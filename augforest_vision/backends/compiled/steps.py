"""The primitive steps that the kernels carry out.

An image's path becomes a program: rows of `COLUMNS` floats, up to one whose kind is `END`. A row
holds a step's kind, its arguments and its tree's settings.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from augforest.jit.compiling import helper, inlined
from augforest_vision.ops.definition import Affine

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
# A step that is not compiled.
CALL = 8  # `execute.run` stops here, for an op that has no kernel
# Steps that need only the pixel itself.
RESCALE = 9  # gain, offset: multiply, then add `offset` times white
SOLARIZE = 10  # threshold: invert the values from this share of white up
POSTERIZE = 11  # band: round down to a multiple of this many 8-bit levels
SATURATE = 12  # factor: scale each colour's distance from its grey
HUE = 13  # turns: turn the hue of HSV
ERASE = 14  # top, left, bottom, right: paint a box of whole pixels in the fill colour
NOISE = 15  # sigma, seed in [0, 1): add Gaussian noise
PAIR = 16  # weight: blend with another sample
LAST_FILTER, FIRST_POINTWISE = EDGES, RESCALE

# A row's columns. The fill has three for RGB images, and one for the others.
KIND, ARGUMENTS, NEAREST, MIRRORED, RGB_FILL, GREY_FILL, COLUMNS = 0, 1, 7, 8, 9, 12, 13


@inlined
def affine_of(step: Any) -> Affine:
    at = ARGUMENTS
    return step[at], step[at + 1], step[at + 2], step[at + 3], step[at + 4], step[at + 5]


@helper
def from_corner(affine: Any, height: int, width: int) -> Affine:
    """The same warp, with coordinates counted from the top left pixel."""
    a, b, x0, c, d, y0 = affine
    x, y = (width - 1) / 2, (height - 1) / 2
    return a, b, x0 + x - a * x - b * y, c, d, y0 + y - c * x - d * y
