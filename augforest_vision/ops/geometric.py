"""Ops that move pixels. Each gives its map, so that neighbouring ones are resampled once.

Numba also compiles this file's affine ops, for one image at a time. So write those with arithmetic
and NumPy's ufuncs only, which work on numbers and on vectors alike.
"""

import numpy as np
import torch
from torch import Tensor

from augforest.policy.ops import Scale
from augforest.policy.paths import Floats
from augforest_vision.ops.definition import (
    Affine,
    Frame,
    Kind,
    PointMap,
    Value,
    image_op,
    kornia,
    send,
    signed,
    up_to,
    within,
)

_SLOPE = signed("slope", 0.2, 10), within(0.1, 0.2, 0.3, 0.5)
_SHIFT = signed("share of the side", 0.125, 1), within(0.0625, 0.125, 0.1875, 0.25)


@image_op(Kind.AFFINE, "flip")
def horizontal_flip(frame: Frame) -> Affine:
    return -1.0, 0.0, 0.0, 0.0, 1.0, 0.0


@image_op(Kind.AFFINE, "flip")
def vertical_flip(frame: Frame) -> Affine:
    return 1.0, 0.0, 0.0, 0.0, -1.0, 0.0


@image_op(Kind.AFFINE, "flip", uniforms=1)
def rotate90(frame: Frame, which: Value) -> Affine:
    sin = 1 - np.floor(3 * which)  # 1, 0 or -1: one, two or three quarter turns
    cos = np.abs(sin) - 1
    return cos, -sin, 0.0, sin, cos, 0.0


@image_op(Kind.AFFINE, "shift", *_SHIFT, axes=2)
def translate(frame: Frame, right: Value, down: Value) -> Affine:
    # Whole pixels, as in torchvision, so that a shift does not also blur.
    x, y, truncates = right * frame.width, down * frame.height, frame.truncates_shifts
    # The margin keeps a whole number of pixels whole, after its trip through a share.
    x = np.trunc(x * (1 + 1e-9)) * truncates + np.rint(x) * (1 - truncates)
    y = np.trunc(y * (1 + 1e-9)) * truncates + np.rint(y) * (1 - truncates)
    return 1.0, 0.0, -x, 0.0, 1.0, -y


@image_op(Kind.AFFINE, "shift", *_SHIFT)
def translate_x(frame: Frame, right: Value) -> Affine:
    return translate(frame, right, 0.0)


@image_op(Kind.AFFINE, "shift", *_SHIFT)
def translate_y(frame: Frame, down: Value) -> Affine:
    return translate(frame, 0.0, down)


@image_op(
    Kind.AFFINE,
    "shift",
    Scale("share of the area removed", (0.0, 0.92), 0, 0.999),
    up_to(0.2, 0.35, 0.5, 0.7, 0.92),
    uniforms=3,
)
def random_resized_crop(frame: Frame, removed: Value, shape: Value, x: Value, y: Value) -> Affine:
    area = 1 - removed
    # The aspect changes by up to 4:3 either way, and by less where the crop would not fit.
    stretch = np.minimum(1 / area, 4 / 3) ** (2 * shape - 1)
    width, height = np.sqrt(area * stretch), np.sqrt(area / stretch)
    # The outermost samples stay on pixel centres, so no fill shows at the border.
    x0 = (x - 0.5) * (1 - width) * (frame.width - 1)
    y0 = (y - 0.5) * (1 - height) * (frame.height - 1)
    return width, 0.0, x0, 0.0, height, y0


@image_op(Kind.AFFINE, "tilt", signed("degrees", 15.0, 360), within(5, 10, 20, 30, 60, 180))
def rotate(frame: Frame, degrees: Value) -> Affine:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    # Quarter turns are made exact, so that they only move whole pixels.
    quarter = degrees == 90 * np.rint(degrees / 90)
    cos, sin = cos + quarter * (np.rint(cos) - cos), sin + quarter * (np.rint(sin) - sin)
    return cos, -sin, 0.0, sin, cos, 0.0


# AutoAugment shears about the top left corner.
@image_op(Kind.AFFINE, "tilt", *_SLOPE)
def shear_x(frame: Frame, slope: Value) -> Affine:
    return 1.0, slope, slope * (frame.height / 2), 0.0, 1.0, 0.0


@image_op(Kind.AFFINE, "tilt", *_SLOPE)
def shear_y(frame: Frame, slope: Value) -> Affine:
    return 1.0, 0.0, 0.0, slope, 1.0, slope * (frame.width / 2)


@image_op(
    Kind.AFFINE, "shift", signed("log2 of the factor", 0.3, 3), within(0.15, 0.3, 0.6), extra=True
)
def zoom(frame: Frame, doublings: Value) -> Affine:
    return 2.0**-doublings, 0.0, 0.0, 0.0, 2.0**-doublings, 0.0


@image_op(
    Kind.PROJECTIVE,
    "tilt",
    # Beyond two thirds, the corners might no longer make a convex shape.
    Scale("largest corner shift, over half the side", 0.3, 0, 0.6),
    [0.1, 0.2, 0.3, 0.5],
    uniforms=8,
    extra=True,
)
def perspective(frame: Frame, largest: Value, *shifts: Value) -> Floats:
    """Each corner moves inwards, as in torchvision's `RandomPerspective`."""
    corners = np.tile([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]], (len(largest), 1, 1))
    moved = corners * (1 - largest * shifts).T.reshape(-1, 4, 2)
    matrices = kornia.geometry.get_perspective_transform(*map(torch.from_numpy, (moved, corners)))
    half_sides = np.array([frame.width / 2, frame.height / 2, 1])
    return matrices.numpy() * half_sides[:, None] / half_sides


# How many times each of `elastic`'s waves fits into the shorter side.
_WAVES = np.array([[1], [1.5], [2], [3]])


@image_op(
    Kind.DISPLACEMENT,
    "tilt",
    # From 0.1 on, the image might fold over itself.
    Scale("largest shift, over the shorter side", 0.05, 0, 0.08),
    up_to(0.02, 0.05, 0.08),
    uniforms=3 * len(_WAVES),
    extra=True,
)
def elastic(frame: Frame, largest: Value, *uniforms: Value) -> PointMap:
    """A sum of sine waves, each with a random heading, phase and direction of its shift.

    kornia's blurred noise is known on the pixel grid only, so other warps could not be merged with
    it, and keypoints could not follow.
    """
    side = min(frame.height, frame.width)
    heading, phase, push = 2 * np.pi * np.reshape(uniforms, (3, len(_WAVES), -1))
    rate, reach = 2 * np.pi * _WAVES / side, largest * side / _WAVES / (1 / _WAVES).sum()
    angles = [rate * np.cos(heading), rate * np.sin(heading), phase]
    waves = np.stack([*angles, reach * np.cos(push), reach * np.sin(push)], 1)[..., None, None]

    def shifts(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        right = down = x.new_zeros(())
        for per_x, per_y, start, to_right, to_bottom in send(waves, x):
            wave = torch.addcmul(start, per_y, y).addcmul(per_x, x).sin()
            right, down = right.addcmul(wave, to_right), down.addcmul(wave, to_bottom)
        return right, down

    return shifts
