"""The image ops, each defined once as the steps that it adds to a program. They are compiled."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from augforest.jit.compiling import helper
from augforest.policy.node import Magnitude
from augforest.policy.ops import Op, Scale
from augforest_vision import steps
from augforest_vision.steps import Canvas, add, warp

OPS: dict[str, Op] = {}

# These leave a grey image as it is, and mean nothing for other numbers of channels than 1 and 3.
RGB_FAMILY = "colour"
# The ops that add more than one step.
STEP_COUNTS = {"color_distortion": 4}

_Function = TypeVar("_Function", bound=Callable[..., None])


def _op(
    family: str,
    scale: Scale | None = None,
    trials: Sequence[Magnitude] = (None,),
    *,
    axes: int = 1,
    uniforms: int = 0,
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        name = function.__name__
        OPS[name] = Op(name, function, family, scale, tuple(trials), axes, uniforms)
        return helper(function)

    return register


def _signed(unit: str, default: float, limit: float) -> Scale:
    return Scale(unit, default, -limit, limit, symmetric=True)


def _within(*sizes: float) -> list[Magnitude]:
    return [(-size, size) for size in sizes]


def _up_to(*sizes: float) -> list[Magnitude]:
    return [(0.0, size) for size in sizes]


_SLOPE = _signed("slope", 0.2, 10)
_SHIFT = _signed("share of the side", 0.125, 1)
_SHIFTS = _within(0.0625, 0.125, 0.1875, 0.25)
_FACTOR = _signed("factor minus 1", 0.3, 1)
_FACTORS = _within(0.2, 0.4, 0.6, 0.9)


@_op("flip")
def horizontal_flip(canvas: Canvas) -> None:
    warp(canvas, (-1.0, 0.0, 0.0, 0.0, 1.0, 0.0))


@_op("flip")
def vertical_flip(canvas: Canvas) -> None:
    warp(canvas, (1.0, 0.0, 0.0, 0.0, -1.0, 0.0))


@_op("flip", uniforms=1)
def rotate90(canvas: Canvas, which: float) -> None:
    sin = 1 - np.floor(3 * which)  # 1, 0 or -1: one, two or three quarter turns
    cos = abs(sin) - 1
    warp(canvas, (cos, -sin, 0.0, sin, cos, 0.0))


@_op("shift", _SHIFT, _SHIFTS, axes=2)
def translate(canvas: Canvas, right: float, down: float) -> None:
    # Whole pixels, as in torchvision, so that a shift does not also blur.
    x, y = right * canvas.width, down * canvas.height
    if canvas.style[steps.TRUNCATES_SHIFTS]:
        # The margin keeps a whole number of pixels whole, after its trip through a share.
        x, y = np.trunc(x * (1 + 1e-9)), np.trunc(y * (1 + 1e-9))
    warp(canvas, (1.0, 0.0, -np.rint(x), 0.0, 1.0, -np.rint(y)))


@_op("shift", _SHIFT, _SHIFTS)
def translate_x(canvas: Canvas, right: float) -> None:
    translate(canvas, right, 0.0)


@_op("shift", _SHIFT, _SHIFTS)
def translate_y(canvas: Canvas, down: float) -> None:
    translate(canvas, 0.0, down)


@_op(
    "shift",
    Scale("share of the area removed", (0.0, 0.92), 0, 0.999),
    _up_to(0.2, 0.35, 0.5, 0.7, 0.92),
    uniforms=3,
)
def random_resized_crop(canvas: Canvas, removed: float, shape: float, x: float, y: float) -> None:
    area = 1 - removed
    # The aspect changes by up to 4:3 either way, and by less where the crop would not fit.
    widest = min(1 / area, 4 / 3)
    stretch = widest ** (2 * shape - 1)
    width, height = math.sqrt(area * stretch), math.sqrt(area / stretch)
    # The outermost samples stay on pixel centres, so no fill shows at the border.
    x0 = (x - 0.5) * (1 - width) * (canvas.width - 1)
    y0 = (y - 0.5) * (1 - height) * (canvas.height - 1)
    warp(canvas, (width, 0.0, x0, 0.0, height, y0))


@_op("tilt", _signed("degrees", 15.0, 360), _within(5, 10, 20, 30, 60, 180))
def rotate(canvas: Canvas, degrees: float) -> None:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    if degrees == 90 * np.rint(degrees / 90):
        cos, sin = np.rint(cos), np.rint(sin)
    warp(canvas, (cos, -sin, 0.0, sin, cos, 0.0))


# AutoAugment shears about the top left corner.
@_op("tilt", _SLOPE, _within(0.1, 0.2, 0.3, 0.5))
def shear_x(canvas: Canvas, slope: float) -> None:
    warp(canvas, (1.0, slope, slope * (canvas.height / 2), 0.0, 1.0, 0.0))


@_op("tilt", _SLOPE, _within(0.1, 0.2, 0.3, 0.5))
def shear_y(canvas: Canvas, slope: float) -> None:
    warp(canvas, (1.0, 0.0, 0.0, slope, 1.0, slope * (canvas.width / 2)))


@_op("tone", _FACTOR, _FACTORS)
def brightness(canvas: Canvas, change: float) -> None:
    add(canvas, steps.RESCALE, 1 + change, 0.0)


@_op("tone", _FACTOR, _FACTORS)
def contrast(canvas: Canvas, change: float) -> None:
    add(canvas, steps.CONTRAST, 1 + change, 0.0)


@_op("tone")
def autocontrast(canvas: Canvas) -> None:
    add(canvas, steps.STRETCH, 0.0, 0.0)


@_op("tone")
def equalize(canvas: Canvas) -> None:
    add(canvas, steps.EQUALIZE, 0.0, 0.0)


@_op("tone")
def invert(canvas: Canvas) -> None:
    add(canvas, steps.RESCALE, -1.0, 1.0)


@_op("tone", Scale("threshold in 0..1", 0.5, 0, 1), [(0.75, 1.0), (0.5, 1.0), (0.0, 1.0)])
def solarize(canvas: Canvas, threshold: float) -> None:
    # The margin puts k / 255 on the same side of the threshold as the integer k.
    add(canvas, steps.SOLARIZE, threshold - 1e-6, 0.0)


@_op("tone", Scale("bits kept", 4.0, 0, 8), [(4.0, 6.0), (2.0, 5.0)])
def posterize(canvas: Canvas, bits: float) -> None:
    add(canvas, steps.POSTERIZE, 2 ** (8 - np.rint(bits)), 0.0)


@_op("colour", _FACTOR, _FACTORS)
def color(canvas: Canvas, change: float) -> None:
    add(canvas, steps.SATURATE, 1 + change, 0.0)


@_op("colour")
def grayscale(canvas: Canvas) -> None:
    add(canvas, steps.SATURATE, 0.0, 0.0)


@_op("colour", _signed("turns", 0.05, 0.5), _within(0.02, 0.05, 0.1, 0.25))
def hue(canvas: Canvas, turns: float) -> None:
    add(canvas, steps.HUE, turns, 0.0)


@_op("colour", Scale("strength", 0.5, 0, 1.25), [0.125, 0.25, 0.5, 1.0], uniforms=4)
def color_distortion(
    canvas: Canvas, strength: float, light: float, spread: float, vivid: float, turn: float
) -> None:
    brightness(canvas, 1.6 * strength * (light - 0.5))
    contrast(canvas, 1.6 * strength * (spread - 0.5))
    color(canvas, 1.6 * strength * (vivid - 0.5))
    hue(canvas, 0.4 * strength * (turn - 0.5))


@_op("texture", _FACTOR, _within(0.5, 1.0))
def sharpness(canvas: Canvas, change: float) -> None:
    # PIL's smoothing kernel is 9/13 of the 3x3 mean plus 4/13 of the pixel itself.
    add(canvas, steps.SHARPEN, change * (9 / 13), 0.0)


@_op("texture", Scale("sigma in pixels", (0.1, 2.0), 0, 100), _up_to(0.6, 1.0, 2.0))
def gaussian_blur(canvas: Canvas, sigma: float) -> None:
    add(canvas, steps.BLUR, sigma, 0.0)


@_op("texture", Scale("sigma in 0..1", 0.05, 0, 1), _up_to(0.03, 0.06, 0.12), uniforms=1)
def gaussian_noise(canvas: Canvas, sigma: float, seed: float) -> None:
    add(canvas, steps.NOISE, sigma, seed)


@_op("texture", Scale("weight", 1.0, 0, 1), _up_to(0.25, 0.5, 1.0))
def sobel(canvas: Canvas, weight: float) -> None:
    add(canvas, steps.EDGES, weight, 0.0)


@_op("occlusion", Scale("share of the side", 0.25, 0, 1), [0.2, 0.3, 0.4, 0.5], uniforms=2)
def cutout(canvas: Canvas, share: float, x: float, y: float) -> None:
    height, width = np.rint(share * canvas.height), np.rint(share * canvas.width)
    top, left = np.floor(y * (canvas.height - height + 1)), np.floor(x * (canvas.width - width + 1))
    box = add(canvas, steps.ERASE, top, left)
    box[2], box[3] = top + height, left + width


@_op("occlusion", Scale("weight", 0.2, 0, 1), _up_to(0.2, 0.4))
def sample_pairing(canvas: Canvas, weight: float) -> None:
    add(canvas, steps.PAIR, weight, 0.0)


# Users' ops come after these.
BUILT_IN = tuple(OPS.values())
