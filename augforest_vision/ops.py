"""The image ops, each defined once in a canvas's primitives.

An op's arguments are numbers for one image and arrays for a batch, so ops never branch on them.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from augforest.policy.node import Magnitude
from augforest.policy.ops import Op, Scale
from augforest_vision import curves
from augforest_vision.canvas import Canvas, Value, nearest

OPS: dict[str, Op] = {}

# Ops of these families only warp, so their neighbours among them share one resampling.
GEOMETRIC_FAMILIES = frozenset({"flip", "shift", "tilt"})
# These leave a grey image as it is, and mean nothing for other numbers of channels than 1 and 3.
RGB_FAMILY = "colour"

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
        return function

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
    canvas.warp((-1.0, 0.0, 0.0, 0.0, 1.0, 0.0))


@_op("flip")
def vertical_flip(canvas: Canvas) -> None:
    canvas.warp((1.0, 0.0, 0.0, 0.0, -1.0, 0.0))


@_op("flip", uniforms=1)
def rotate90(canvas: Canvas, which: Value) -> None:
    sin = 1 - 3 * which // 1  # 1, 0 or -1: one, two or three quarter turns
    cos = abs(sin) - 1
    canvas.warp((cos, -sin, 0.0, sin, cos, 0.0))


@_op("shift", _SHIFT, _SHIFTS, axes=2)
def translate(canvas: Canvas, right: Value, down: Value) -> None:
    # Whole pixels, as in torchvision, so that a shift does not also blur.
    x0, y0 = -nearest(right * canvas.width), -nearest(down * canvas.height)
    canvas.warp((1.0, 0.0, x0, 0.0, 1.0, y0))


@_op("shift", _SHIFT, _SHIFTS)
def translate_x(canvas: Canvas, right: Value) -> None:
    translate(canvas, right, 0.0)


@_op("shift", _SHIFT, _SHIFTS)
def translate_y(canvas: Canvas, down: Value) -> None:
    translate(canvas, 0.0, down)


@_op(
    "shift",
    Scale("share of the area removed", (0.0, 0.92), 0, 0.999),
    _up_to(0.2, 0.35, 0.5, 0.7, 0.92),
    uniforms=3,
)
def random_resized_crop(canvas: Canvas, removed: Value, shape: Value, x: Value, y: Value) -> None:
    area = 1 - removed
    # The aspect changes by up to 4:3 either way, and by less where the crop would not fit.
    widest = 1 / area + (area < 0.75) * (4 / 3 - 1 / area)
    stretch = widest ** (2 * shape - 1)
    width, height = (area * stretch) ** 0.5, (area / stretch) ** 0.5
    # The outermost samples stay on pixel centres, so no fill shows at the border.
    x0 = (x - 0.5) * (1 - width) * (canvas.width - 1)
    y0 = (y - 0.5) * (1 - height) * (canvas.height - 1)
    canvas.warp((width, 0.0, x0, 0.0, height, y0))


@_op("tilt", _signed("degrees", 15.0, 360), _within(5, 10, 20, 30, 60, 180))
def rotate(canvas: Canvas, degrees: Value) -> None:
    turn = 1j ** (degrees / 90)
    cos, sin = turn.real, turn.imag
    canvas.warp((cos, -sin, 0.0, sin, cos, 0.0))


# AutoAugment shears about the top left corner.
@_op("tilt", _SLOPE, _within(0.1, 0.2, 0.3, 0.5))
def shear_x(canvas: Canvas, slope: Value) -> None:
    canvas.warp((1.0, slope, slope * (canvas.height / 2), 0.0, 1.0, 0.0))


@_op("tilt", _SLOPE, _within(0.1, 0.2, 0.3, 0.5))
def shear_y(canvas: Canvas, slope: Value) -> None:
    canvas.warp((1.0, 0.0, 0.0, slope, 1.0, slope * (canvas.width / 2)))


@_op("tone", _FACTOR, _FACTORS)
def brightness(canvas: Canvas, change: Value) -> None:
    canvas.rescale(1 + change)


@_op("tone", _FACTOR, _FACTORS)
def contrast(canvas: Canvas, change: Value) -> None:
    canvas.rescale(1 + change, about_mean=True)


@_op("tone")
def autocontrast(canvas: Canvas) -> None:
    canvas.stretch()


@_op("tone")
def equalize(canvas: Canvas) -> None:
    canvas.equalize()


@_op("tone")
def invert(canvas: Canvas) -> None:
    canvas.rescale(-1.0, 1.0)


@_op("tone", Scale("threshold in 0..1", 0.5, 0, 1), [(0.75, 1.0), (0.5, 1.0), (0.0, 1.0)])
def solarize(canvas: Canvas, threshold: Value) -> None:
    canvas.curve(curves.solarize, threshold)


@_op("tone", Scale("bits kept", 4.0, 0, 8), [(4.0, 6.0), (2.0, 5.0)])
def posterize(canvas: Canvas, bits: Value) -> None:
    canvas.curve(curves.posterize, 2 ** (8 - nearest(bits)))


@_op("colour", _FACTOR, _FACTORS)
def color(canvas: Canvas, change: Value) -> None:
    canvas.saturate(1 + change)


@_op("colour")
def grayscale(canvas: Canvas) -> None:
    canvas.saturate(0.0)


@_op("colour", _signed("turns", 0.05, 0.5), _within(0.02, 0.05, 0.1, 0.25))
def hue(canvas: Canvas, turns: Value) -> None:
    canvas.shift_hue(turns)


@_op("colour", Scale("strength", 0.5, 0, 1.25), [0.125, 0.25, 0.5, 1.0], uniforms=4)
def color_distortion(
    canvas: Canvas, strength: Value, light: Value, spread: Value, vivid: Value, turn: Value
) -> None:
    brightness(canvas, 1.6 * strength * (light - 0.5))
    contrast(canvas, 1.6 * strength * (spread - 0.5))
    color(canvas, 1.6 * strength * (vivid - 0.5))
    hue(canvas, 0.4 * strength * (turn - 0.5))


@_op("texture", _FACTOR, _within(0.5, 1.0))
def sharpness(canvas: Canvas, change: Value) -> None:
    # PIL's smoothing kernel is 9/13 of the 3x3 mean plus 4/13 of the pixel itself.
    canvas.sharpen(change * (9 / 13))


@_op("texture", Scale("sigma in pixels", (0.1, 2.0), 0, 100), _up_to(0.6, 1.0, 2.0))
def gaussian_blur(canvas: Canvas, sigma: Value) -> None:
    canvas.blur(sigma)


@_op("texture", Scale("sigma in 0..1", 0.05, 0, 1), _up_to(0.03, 0.06, 0.12), uniforms=1)
def gaussian_noise(canvas: Canvas, sigma: Value, seed: Value) -> None:
    canvas.add_noise(sigma, seed)


@_op("texture", Scale("weight", 1.0, 0, 1), _up_to(0.25, 0.5, 1.0))
def sobel(canvas: Canvas, weight: Value) -> None:
    canvas.blend_edges(weight)


@_op("occlusion", Scale("share of the side", 0.25, 0, 1), [0.2, 0.3, 0.4, 0.5], uniforms=2)
def cutout(canvas: Canvas, share: Value, x: Value, y: Value) -> None:
    height, width = nearest(share * canvas.height), nearest(share * canvas.width)
    top, left = y * (canvas.height - height + 1) // 1, x * (canvas.width - width + 1) // 1
    canvas.erase(top, left, height, width)


@_op("occlusion", Scale("weight", 0.2, 0, 1), _up_to(0.2, 0.4))
def sample_pairing(canvas: Canvas, weight: Value) -> None:
    canvas.blend_partner(weight)
