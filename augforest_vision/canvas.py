"""The primitives that ops are written in, and that each back end implements."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

# A number on the one-image back end; an array with an entry for each image on the batched one.
Value: TypeAlias = Any

# (a, b, x0, c, d, y0): the output at (x, y) is the input at (ax + by + x0, cx + dy + y0).
# Coordinates are pixels from the image's centre, with y pointing down.
Affine: TypeAlias = tuple[Value, Value, Value, Value, Value, Value]

# (numpy or torch, values, the value of white, an argument) -> new values; whole levels stay whole
Curve: TypeAlias = Callable[..., Any]

LUMA = (0.299, 0.587, 0.114)
_NO_FRACTION_BITS = 1.5 * 2**52


class Canvas(Protocol):
    """Images being augmented. No primitive changes their size or their channels."""

    height: int
    width: int

    def warp(self, affine: Affine) -> None:
        """Resample. Neighbouring warps are composed and resampled once."""

    def rescale(self, gain: Value, offset: Value = 0.0, *, about_mean: bool = False) -> None:
        """Multiply about black or the mean grey, then add `offset` times white."""

    def curve(self, curve: Curve, argument: Value) -> None:
        """Map each value. On uint8, neighbouring curves and rescalings become one table."""

    def stretch(self) -> None:
        """Rescale each channel so that it spans black to white."""

    def equalize(self) -> None:
        """Map each channel through the table that flattens its histogram."""

    def saturate(self, factor: Value) -> None:
        """Scale each colour's distance from its grey."""

    def shift_hue(self, turns: Value) -> None:
        """Turn the hue of HSV."""

    def sharpen(self, amount: Value) -> None:
        """Add a multiple of each pixel's excess over its 3x3 mean. The border stays."""

    def blur(self, sigma: Value) -> None:
        """Convolve with a Gaussian, reflecting at the border."""

    def blend_edges(self, weight: Value) -> None:
        """Blend with the Sobel gradient's length, scaled so that a full step is white."""

    def blend_partner(self, weight: Value) -> None:
        """Blend with another sample."""

    def erase(self, top: Value, left: Value, height: Value, width: Value) -> None:
        """Paint a box of whole pixels in the fill colour."""

    def add_noise(self, sigma: Value, seed: Value) -> None:
        """Add Gaussian noise. `seed` is in [0, 1)."""

    def call(self, function: Callable[..., Any], *arguments: Value) -> None:
        """Replace each image by `function(image, *arguments)`, as float CHW tensors."""


def compose(first: Affine, second: Affine) -> Affine:
    """The one warp that does `first` and then `second`."""
    a, b, x0, c, d, y0 = first
    e, f, x1, g, h, y1 = second
    x2, y2 = a * x1 + b * y1 + x0, c * x1 + d * y1 + y0
    return a * e + b * g, a * f + b * h, x2, c * e + d * g, c * f + d * h, y2


def from_corner(affine: Affine, height: int, width: int) -> Affine:
    """The same warp, with coordinates counted from the top left pixel."""
    a, b, x0, c, d, y0 = affine
    x, y = (width - 1) / 2, (height - 1) / 2
    return a, b, x0 + x - a * x - b * y, c, d, y0 + y - c * x - d * y


def nearest(value: Value) -> Value:
    """Round half to even, like `np.rint`, whose results would slow all later scalar arithmetic."""
    return value + _NO_FRACTION_BITS - _NO_FRACTION_BITS
