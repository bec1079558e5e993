"""A program's warps, applied to masks, points and boxes."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from augforest.jit.compiling import helper, kernel
from augforest.jit.pointers import after, pointer
from augforest_vision.backends.compiled.painting import MASKS, paint
from augforest_vision.device.masks import move_masks_on_torch
from augforest_vision.steps import (
    ARGUMENTS,
    COLUMNS,
    END,
    KIND,
    NEAREST,
    WARP,
    Affine,
    Programs,
    affine_of,
    from_corner,
)

Points: TypeAlias = NDArray[np.float64]


def stages_of(programs: Programs, height: int, width: int) -> list[Affine]:
    """The first image's resamplings, from the top left pixel. Each loses what leaves the frame."""
    kinds = programs[0, :, KIND].tolist()
    rows = (row for row in range(kinds.index(END)) if kinds[row] == WARP)
    return [from_corner(programs[0, r, ARGUMENTS:NEAREST].tolist(), height, width) for r in rows]


def move_masks(masks: Tensor, programs: Programs, fills: Tensor) -> Tensor:
    """(N, ..., H, W) masks of any type, by nearest neighbour. N may be left out if it is 1.

    `fills` is on the CPU, and has a value of the masks' type for each of N.
    """
    height, width = masks.shape[-2:]
    if not masks.numel():
        return masks
    if not masks.is_cpu or masks.requires_grad or not masks.data_ptr():
        return move_masks_on_torch(masks, programs, fills)
    masks = masks.contiguous()
    moved, planes = torch.empty_like(masks), masks.numel() // (len(programs) * height * width)
    a, b, c = (x.contiguous().view(-1).view(torch.uint8).numpy() for x in (masks, moved, fills))
    paint(programs, a, b, c, MASKS, planes, height, width, 1, masks.itemsize)
    return moved


def move_points(points: Points, stages: Sequence[Affine]) -> Points:
    """(..., 2) points, where (0, 0) is the centre of the top left pixel."""
    x, y = points[..., 0], points[..., 1]
    for affine in stages:
        x, y = _moved(x, y, affine)
    return np.stack([x, y], -1)


def move_rotated_boxes(corners: Points, stages: Sequence[Affine]) -> Points:
    """(N, 4, 2) corners, clockwise. A sheared box becomes the rectangle on its first side."""
    for affine in stages:
        # A box counts from the corner of the top left pixel.
        corners = move_points(corners - 0.5, [affine]) + 0.5
        if affine[0] * affine[4] < affine[1] * affine[3]:
            corners = corners[:, [1, 0, 3, 2]]
    angles = np.arctan2(*(corners[:, 1] - corners[:, 0]).T[::-1])
    axes = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]])
    along = np.einsum("nkj,ijn->nki", corners, axes)
    ends = np.concatenate([along.min(1), along.max(1)], 1)
    return np.einsum("nki,ijn->nkj", ends[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], axes)


@helper
def _moved(x: Any, y: Any, affine: Affine) -> tuple[Any, Any]:
    a, b, x0, c, d, y0 = affine
    x, y, area = x - x0, y - y0, a * d - b * c
    return (d * x - b * y) / area, (a * y - c * x) / area


@helper
def _clip(box: Any, height: int, width: int) -> None:
    for i in range(4):
        box[i] = min(max(box[i], 0.0), float(height if i % 2 else width))


@kernel("f8[:, ::1], f8[:, :, ::1], i8, i8, b1, b1")
def move_boxes(
    boxes: Points, programs: Programs, height: int, width: int, between: bool, at_the_end: bool
) -> None:
    """(N, 4) upright XYXY boxes, in place. The flags say when to cut them to the frame."""
    for number in range(len(boxes)):
        box = after(pointer(boxes, np.float64), number * boxes.shape[1])
        step, first = pointer(programs, np.float64), True
        while step[KIND] != END:
            if step[KIND] == WARP:
                if between and not first:
                    _clip(box, height, width)
                # A turn would give an area back to a box that has left the frame.
                gone = not first and (box[2] <= box[0] or box[3] <= box[1])
                affine = from_corner(affine_of(step), height, width)
                left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
                for corner in range(4):
                    x, y = _moved(box[corner & 2] - 0.5, box[corner % 2 * 2 + 1] - 0.5, affine)
                    left, right = min(left, x + 0.5), max(right, x + 0.5)
                    top, bottom = min(top, y + 0.5), max(bottom, y + 0.5)
                box[0], box[1] = left, top
                box[2], box[3] = (left, top) if gone else (right, bottom)
                first = False
            step = after(step, COLUMNS)
        if at_the_end:
            _clip(box, height, width)
