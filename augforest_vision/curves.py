"""Tone curves and filter taps, written once for NumPy and torch.

`xp` is either module. `x` is pixels, or the 256 entries of a lookup table.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from augforest_vision.canvas import Value

Array: TypeAlias = Any


def invert(xp: Any, x: Array, white: float) -> Array:
    return white - x


def brighten(xp: Any, x: Array, white: float, factor: Value) -> Array:
    return x * factor


def contrast(xp: Any, x: Array, white: float, factor: Value, mean: Value) -> Array:
    return x * factor + mean * (1 - factor)


def stretch(xp: Any, x: Array, white: float, low: Value, high: Value) -> Array:
    # A flat channel stays as it is. Resampling leaves float dust on one, which is no contrast.
    flat = high - low <= white * 1e-5
    return (x - low * ~flat) * (white / xp.where(flat, white, high - low))


def solarize(xp: Any, x: Array, white: float, threshold: Value) -> Array:
    # The margin puts k / 255 on the same side of the threshold as the integer k.
    return xp.where(x >= (threshold - 1e-6) * white, white - x, x)


def posterize(xp: Any, x: Array, white: float, levels_per_band: Value) -> Array:
    band = levels_per_band * (white / 255)
    return xp.floor(x / band + 0.5 / levels_per_band) * band


def equalizing_table(xp: Any, histogram: Array, levels: Array) -> Array:
    """PIL's table for integer histograms on the last axis. `levels` is 0 to 255."""
    darker = histogram.cumsum(-1) - histogram
    step = xp.amax(darker * (histogram > 0), -1)[..., None] // 255
    return xp.where(step > 0, (darker + step // 2) // (step + (step == 0)), levels)


def gaussian_taps(sigma: Value, side: int) -> NDArray[np.float32]:
    """Normalised taps on the last axis, out to three sigmas or as far as `side` can reflect."""
    sigma = np.maximum(sigma, 1e-3)[..., None]
    radius = np.minimum(np.ceil(3 * sigma), side - 1)
    reach = radius.max()
    offsets = np.arange(-reach, reach + 1)
    taps = np.exp(-0.5 * (offsets / sigma) ** 2) * (abs(offsets) <= radius)
    return (taps / taps.sum(-1, keepdims=True)).astype(np.float32)
