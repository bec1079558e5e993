"""Moving one image's points and boxes by its program's warps."""

from typing import Any

import numpy as np

from augforest.jit.compiling import helper, kernel
from augforest.policy.paths import Floats
from augforest_vision.backends.compiled import steps
from augforest_vision.backends.compiled.steps import Programs
from augforest_vision.ops.definition import Affine


@helper
def _warps(programs: Programs, height: int, width: int) -> list[Affine]:
    warps = []
    for step in programs[0]:
        if step[steps.KIND] == steps.END:
            break
        if step[steps.KIND] == steps.WARP:
            warps.append(steps.from_corner(steps.affine_of(step), height, width))
    return warps


@helper
def _moved(x: Any, y: Any, affine: Affine) -> tuple[Any, Any]:
    a, b, x0, c, d, y0 = affine
    x, y, area = x - x0, y - y0, a * d - b * c
    return (d * x - b * y) / area, (a * y - c * x) / area


@helper
def _clip(box: Floats, height: int, width: int) -> None:
    for i in range(4):
        box[i] = min(max(box[i], 0.0), float(height if i % 2 else width))


@kernel("f8[:, ::1], f8[:, :, ::1], i8, i8")
def move_points(points: Floats, programs: Programs, height: int, width: int) -> None:
    """(N, 2) points, in place."""
    for affine in _warps(programs, height, width):
        for point in points:
            point[0], point[1] = _moved(point[0], point[1], affine)


@kernel("f8[:, ::1], f8[:, :, ::1], i8, i8, b1, b1")
def move_boxes(
    boxes: Floats, programs: Programs, height: int, width: int, between: bool, at_end: bool
) -> None:
    """As `move_boxes` of the kornia back end."""
    warps = _warps(programs, height, width)
    for box in boxes:
        for number, affine in enumerate(warps):
            if number and between:
                _clip(box, height, width)
            gone = number > 0 and (box[2] <= box[0] or box[3] <= box[1])
            left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
            for corner in range(4):
                x, y = _moved(box[corner & 2] - 0.5, box[corner % 2 * 2 + 1] - 0.5, affine)
                left, right = min(left, x + 0.5), max(right, x + 0.5)
                top, bottom = min(top, y + 0.5), max(bottom, y + 0.5)
            box[0], box[1] = left, top
            box[2], box[3] = (left, top) if gone else (right, bottom)
        if at_end:
            _clip(box, height, width)
