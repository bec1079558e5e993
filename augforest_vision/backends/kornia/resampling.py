"""Merging neighbouring geometric ops into one map, and moving images and targets by it."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from augforest.devices import to_device
from augforest.policy.paths import NO_OP, Floats
from augforest_vision.backends.draws import TIE_BREAK, Paths, Rows, Settings
from augforest_vision.ops.definition import Batch, Frame, Kind, PointMap, kornia, send

# Each takes at least a fifth off the error in undoing a displacement, and usually most of it.
_INVERSE_ITERATIONS = 20


class Resampling:
    """The geometric ops of some paths, as matrices with any displacements between them.

    Positions are (images, rows, columns) tensors, in pixels from the image's centre.
    """

    def __init__(self, paths: Paths) -> None:
        identity = np.tile(np.eye(3), (len(paths.numbers), 1, 1))
        self.matrices = [identity.copy()]
        self.displacements: list[tuple[Rows, PointMap]] = []
        truncates = Settings(*paths.settings.T).truncates_shifts
        for level, numbers in enumerate(paths.numbers.T):
            for number in sorted(set(numbers.tolist()) - {NO_OP}):
                op, (rows,) = paths.ops[number], (numbers == number).nonzero()
                frame = Frame(paths.height, paths.width, truncates[rows])
                own = op.function(frame, *paths.arguments[rows, level].T[: op.arity])
                if op.kind is Kind.DISPLACEMENT:
                    self.displacements.append((rows, own))
                    self.matrices.append(identity.copy())
                    continue
                if op.kind is Kind.AFFINE:
                    own = np.stack(np.broadcast_arrays(*own, 0, 0, 1), -1).reshape(-1, 3, 3)
                self.matrices[-1][rows] @= own

    def sources(self, beside: Tensor, then: Floats) -> tuple[Tensor, Tensor]:
        """Where each pixel of an image like `beside` is read from, times the matrix `then`."""
        y, x = (
            torch.arange(side, dtype=torch.float32, device=beside.device) - (side - 1) / 2
            for side in beside.shape[-2:]
        )
        x, y = x.view(1, 1, -1), y.view(1, -1, 1)
        pairs = zip(self.matrices[1:], self.displacements, strict=True)
        for matrix, displacement in reversed(list(pairs)):
            x, y = _displaced(*_projected(x, y, matrix), *displacement, undo=False)
        return _projected(x, y, then @ self.matrices[0])

    def nearest_sources(self, beside: Tensor) -> tuple[Tensor, Tensor]:
        """The column and row of the pixel that is nearest to each source."""
        x, y = self.sources(beside, _from_corner(*beside.shape[-2:], margin=TIE_BREAK))
        return x.round_(), y.round_()

    def destinations(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Where points of the input appear in the output."""
        for matrix, displacement in zip(self.matrices, self.displacements, strict=False):
            x, y = _displaced(*_projected(x, y, np.linalg.inv(matrix)), *displacement, undo=True)
        return _projected(x, y, np.linalg.inv(self.matrices[-1]))


def resamplings(paths: Paths) -> Iterator[Resampling]:
    """Each image's first resampling, then its second, and so on. Those without one stay."""
    pending = paths.is_warp
    while pending.any():
        first = np.where(pending, paths.stages, paths.stages.max()).min(1, keepdims=True)
        now = pending & (paths.stages == first)
        pending = pending & ~now
        yield Resampling(paths.only(now))


def resample(batch: Batch, stage: Paths) -> Tensor:
    """The images must share their interpolation and padding."""
    resampling, settings = Resampling(stage), Settings(*stage.settings[0])
    corner = _from_corner(stage.height, stage.width)
    matrices = corner @ resampling.matrices[0] @ np.linalg.inv(corner)
    whole_pixels = not (resampling.displacements or (matrices % 1).any())
    # `warp_affine` and `warp_perspective` make their grid by a matrix product, which TF32 blurs.
    if settings.nearest and not whole_pixels:
        x, y = resampling.nearest_sources(batch.images)
        x, y = x.add_(0.5).mul_(2 / stage.width).sub_(1), y.add_(0.5).mul_(2 / stage.height).sub_(1)
    else:
        x, y = resampling.sources(batch.images, np.diag([2 / stage.width, 2 / stage.height, 1]))
    fills = batch.send(batch.fills)[..., None, None] if batch.fills.any() else None
    warped = kornia.geometry.remap(
        batch.images if fills is None else batch.images - fills,
        x,
        y,
        mode="nearest" if settings.nearest or whole_pixels else "bilinear",
        padding_mode="reflection" if settings.mirrored else "zeros",
        align_corners=False,
        normalized_coordinates=True,
    )
    return warped if fills is None else warped.add_(fills)


def memory_to_resample(stage: Paths, channels: int) -> float:
    """The peak of `resample`, over the size of its input."""
    kinds = {stage.ops[number].kind for number in np.unique(stage.numbers[stage.is_warp])}
    settings = Settings(*stage.settings.T)
    return 1 + settings.grey.any() + (4 if kinds == {Kind.AFFINE} else 11) / channels


def move_masks(masks: Tensor, paths: Paths, fills: Tensor) -> Tensor:
    """In plain torch: kornia resamples floats only, and they cannot hold every label."""
    height, width = masks.shape[-2:]
    flat = masks.reshape(len(paths.numbers), -1, height * width)
    # torch gathers no unsigned type but uint8.
    if not masks.dtype.is_signed and masks.itemsize > 1:
        flat = flat.long()
    fills = to_device(fills.to(flat.dtype), flat.device).view(-1, 1, 1)
    filled = send(Settings(*paths.settings.T).mirrored == 0, masks, np.bool_).view(-1, 1, 1)
    for resampling in resamplings(paths):
        x, y = (positions.flatten(1)[:, None] for positions in resampling.nearest_sources(masks))
        inner_x, inner_y = _mirrored(x, width), _mirrored(y, height)
        flat = flat.gather(2, (inner_y.long() * width + inner_x.long()).expand_as(flat))
        flat = torch.where(((x != inner_x) | (y != inner_y)) & filled, fills, flat)
    return flat.view(masks.shape).to(masks.dtype)


def move_points(points: Tensor, paths: Paths) -> Tensor:
    """(images, N, 2) points, where (0, 0) is the centre of the top left pixel."""
    centre_x, centre_y = (paths.width - 1) / 2, (paths.height - 1) / 2
    x, y = points[..., :1] - centre_x, points[..., 1:] - centre_y
    for resampling in resamplings(paths):
        x, y = resampling.destinations(x, y)
    return torch.cat([x + centre_x, y + centre_y], -1)


def move_boxes(boxes: Floats, paths: Paths, clip_between: bool, clip_at_end: bool) -> None:
    """One image's (N, 4) upright XYXY boxes, in place. The flags say when to clip to the frame."""
    sides = np.array([paths.width, paths.height] * 2)
    for number, resampling in enumerate(resamplings(paths)):
        if number and clip_between:
            boxes.clip(0, sides, boxes)
        # A turn would give an area back to a box that has left the frame.
        gone = (boxes[:, 2:] <= boxes[:, :2]).any(1) & (number > 0)
        centred = torch.from_numpy(boxes - sides / 2)[None]
        x, y = resampling.destinations(centred[..., [0, 2, 2, 0]], centred[..., [1, 1, 3, 3]])
        boxes[:] = torch.cat([x.amin(2), y.amin(2), x.amax(2), y.amax(2)]).numpy().T + sides / 2
        boxes[gone, 2:] = boxes[gone, :2]
    if clip_at_end:
        boxes.clip(0, sides, boxes)


def forward_matrices(paths: Paths) -> Floats:
    """From input to output, counted from the top left pixel. Displacements are left out."""
    corner = _from_corner(paths.height, paths.width)
    backward = reduce(np.matmul, Resampling(paths.only(paths.is_warp)).matrices)
    return corner @ np.linalg.inv(corner @ backward)


def _from_corner(height: int, width: int, *, margin: float = 0) -> Floats:
    x, y = (width - 1) / 2 + margin, (height - 1) / 2 + margin
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def _projected(x: Tensor, y: Tensor, matrices: Any) -> tuple[Tensor, Tensor]:
    dtype = np.float64 if x.dtype == torch.float64 else np.float32
    rows = send(matrices.transpose(1, 2, 0)[..., None, None], x, dtype)
    moved = (torch.addcmul(offset, per_y, y).addcmul(per_x, x) for per_x, per_y, offset in rows)
    new_x, new_y = next(moved), next(moved)
    if (matrices[:, 2] == (0, 0, 1)).all():
        return new_x, new_y
    depth = next(moved).clamp_min(0.01)  # What lies beyond the horizon goes far out of the frame.
    return new_x / depth, new_y / depth


def _displaced(
    x: Tensor, y: Tensor, rows: Rows, shifts: PointMap, undo: bool
) -> tuple[Tensor, Tensor]:
    index, sign = send(rows, x, np.int64), -1 if undo else 1
    start_x, start_y = new_x, new_y = x.index_select(0, index), y.index_select(0, index)
    for _ in range(_INVERSE_ITERATIONS if undo else 1):
        right, down = shifts(new_x, new_y)
        new_x, new_y = start_x.add(right, alpha=sign), start_y.add(down, alpha=sign)
    return x.index_copy(0, index, new_x), y.index_copy(0, index, new_y)


def _mirrored(positions: Tensor, side: int) -> Tensor:
    folded = positions % (2 * side)
    return folded.minimum(2 * side - 1 - folded)
