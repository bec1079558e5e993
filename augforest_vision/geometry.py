"""A path's geometry without its pixels, applied to masks, points and boxes."""

from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from augforest.policy.ops import Op
from augforest_vision.canvas import Affine, compose, from_corner
from augforest_vision.ops import GEOMETRIC_FAMILIES

Path: TypeAlias = list[tuple[Op, list[float]]]
Points: TypeAlias = NDArray[np.float64]

_UNMOVED = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


class Warps:
    """A canvas with no pixels, for ops that only warp."""

    __slots__ = ("affine", "height", "width")

    def __init__(self, path: Any, height: int, width: int) -> None:
        self.height, self.width = height, width
        self.affine: Any = None
        for op, arguments in path:
            op.function(self, *arguments)

    def warp(self, affine: Affine) -> None:
        self.affine = affine if self.affine is None else compose(self.affine, affine)


def stages_of(path: Path, height: int, width: int) -> list[Affine]:
    """The image's resamplings, from the top left pixel. Each loses what leaves the frame."""
    runs = groupby(path, lambda step: step[0].family in GEOMETRIC_FAMILIES)
    affines = (Warps(run, height, width).affine for geometric, run in runs if geometric)
    return [from_corner(affine, height, width) for affine in affines]


def move_masks(
    masks: Tensor, stages: Sequence[Sequence[Affine]], fill: float, mirrored: bool
) -> Tensor:
    """(N, ..., H, W) masks of any type, by nearest neighbour. `stages` has a list for each of N."""
    height, width = masks.shape[-2:]
    if not masks.numel():
        return masks
    rows, columns = (torch.arange(side, device=masks.device) for side in (height, width))
    flat = masks.reshape(len(stages), -1, height * width)
    # torch gathers no unsigned type but uint8.
    if not masks.dtype.is_signed and masks.itemsize > 1:
        flat = flat.long()
    for affines in zip_longest(*stages, fillvalue=_UNMOVED):
        table = torch.tensor(affines, dtype=torch.float32).to(masks.device, non_blocking=True)
        a, b, x0, c, d, y0 = table.T[..., None, None]
        x = (a * columns + (b * rows[:, None] + x0)).round_().flatten(1)[:, None]
        y = (c * columns + (d * rows[:, None] + y0)).round_().flatten(1)[:, None]
        inner_x, inner_y = _inside(x, width, mirrored), _inside(y, height, mirrored)
        flat = flat.gather(2, (inner_y.long() * width + inner_x.long()).expand_as(flat))
        if not mirrored:
            flat.masked_fill_((x != inner_x) | (y != inner_y), fill)
    return flat.view(masks.shape).to(masks.dtype)


def move_points(points: Points, stages: Sequence[Affine]) -> Points:
    """(..., 2) points, where (0, 0) is the centre of the top left pixel."""
    for a, b, x0, c, d, y0 in stages:
        points = (points - (x0, y0)) @ np.array([[d, -c], [-b, a]]) / (a * d - b * c)
    return points


def move_boxes(
    boxes: Points, stages: Sequence[Affine], height: int, width: int, *, clip: bool = True
) -> Points:
    """(N, 4) upright XYXY boxes. `clip` cuts them to the frame between stages, not at the end."""
    for number, affine in enumerate(stages):
        if number and clip:
            boxes = boxes.clip(0, (width, height) * 2)
        gone = (boxes[:, 2:] <= boxes[:, :2]).any(1)
        corners = _move_corners(boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], affine)
        boxes = np.concatenate([corners.min(1), corners.max(1)], 1)
        # A turn would give an area back to a box that has left the frame.
        boxes[gone & (number > 0), 2:] = boxes[gone & (number > 0), :2]
    return boxes


def move_rotated_boxes(corners: Points, stages: Sequence[Affine]) -> Points:
    """(N, 4, 2) corners, clockwise. A sheared box becomes the rectangle on its first side."""
    for affine in stages:
        corners = _move_corners(corners, affine)
        if affine[0] * affine[4] < affine[1] * affine[3]:
            corners = corners[:, [1, 0, 3, 2]]
    angles = np.arctan2(*(corners[:, 1] - corners[:, 0]).T[::-1])
    axes = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]])
    along = np.einsum("nkj,ijn->nki", corners, axes)
    ends = np.concatenate([along.min(1), along.max(1)], 1)
    return np.einsum("nki,ijn->nkj", ends[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], axes)


def _move_corners(corners: Points, affine: Affine) -> Points:
    # A box counts from the corner of the top left pixel.
    return move_points(corners - 0.5, [affine]) + 0.5


def _inside(positions: Tensor, side: int, mirrored: bool) -> Tensor:
    if not mirrored:
        return positions.clamp(0, side - 1)
    folded = positions % (2 * side)
    return folded.minimum(2 * side - 1 - folded)
