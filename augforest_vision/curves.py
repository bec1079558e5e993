"""The arithmetic that both back ends share, written once for NumPy and torch.

`xp` is either module. `x` is pixels, or the 256 entries of a lookup table.
"""

from typing import Any, TypeAlias

from augforest_vision.canvas import Value

Array: TypeAlias = Any


def stretching_line(low: Value, high: Value, white: float) -> tuple[Value, Value]:
    """The gain and offset that take `low` to black and `high` to white."""
    # A flat channel stays as it is. Resampling leaves float dust on one, which is no contrast.
    flat, varied = high - low <= white * 1e-5, high - low > white * 1e-5
    gain = white / ((high - low) * varied + white * flat)
    return gain, -low * gain * varied


def solarize(xp: Any, x: Array, white: float, threshold: Value) -> Array:
    # The margin puts k / 255 on the same side of the threshold as the integer k.
    return xp.where(x >= (threshold - 1e-6) * white, white - x, x)


def posterize(xp: Any, x: Array, white: float, levels_per_band: Value) -> Array:
    band = levels_per_band * (white / 255)
    return xp.floor(x / band + 0.5 / levels_per_band) * band


def equalizing_line(below_brightest: Value) -> tuple[Value, Value]:
    """The gain and offset that take a count of darker pixels to PIL's level, once rounded.

    PIL leaves a channel alone if `below_brightest`, the count under its top level, is below 255.
    """
    step = below_brightest // 255
    return 1 / step, (step // 2 - (step - 1) / 2) / step


def blur_radius(sigma: Value, side: int) -> Value:
    """Three sigmas, or as far as `side` pixels can be reflected."""
    radius = -(-3 * sigma // 1)
    return radius - (radius >= side) * (radius - side + 1)
