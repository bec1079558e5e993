"""torchvision's masks, boxes and keypoints, moved as their image was."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F

from augforest.policy.paths import Floats
from augforest_vision.backends.draws import Draw
from augforest_vision.transforms.runner import Runner
from augforest_vision.transforms.style import Style

_XYXY, _CORNERS = tv_tensors.BoundingBoxFormat.XYXY, tv_tensors.BoundingBoxFormat.XYXYXYXY


def check_target(target: Any, size: tuple[int, int], batch: int | None) -> None:
    """`batch` is the number of samples, if the image is a batch of them."""
    name, is_mask = type(target).__name__, isinstance(target, tv_tensors.Mask)
    own = tuple(target.shape[-2:] if is_mask else target.canvas_size)
    if own != size:
        raise ValueError(f"the {name} is for {own} pixels, but the image has {size}; resize both")
    if batch is not None and not is_mask:
        raise TypeError(
            f"each image of a batch draws its own path, so the {name} cannot follow; "
            "apply the policy to each sample, before collation"
        )
    if batch is not None and (target.ndim < 3 or len(target) != batch):
        raise ValueError(f"a batch of {batch} needs a mask for each, not {tuple(target.shape)}")


def mask_fills(
    styles: Sequence[Style], trees: NDArray[np.int64], count: int, dtype: torch.dtype
) -> Tensor:
    """The fill for each of `count` samples' masks."""
    if count == 1:
        return _held_in((styles[trees.item()].mask_fill or 0,), dtype)
    present, places = np.unique(trees, return_inverse=True)
    fills = _held_in(tuple(styles[tree].mask_fill or 0 for tree in present), dtype)
    return fills[torch.from_numpy(np.resize(places, count))]


@lru_cache(64)
def _held_in(fills: tuple[float, ...], dtype: torch.dtype) -> Tensor:
    for fill in fills:
        if fill and not dtype.is_floating_point:
            limits = None if dtype is torch.bool else torch.iinfo(dtype)
            if fill % 1 or not ((limits.min <= fill <= limits.max) if limits else fill == 1):
                raise ValueError(f"a {dtype} mask cannot hold mask_fill={fill}; change one of them")
    return torch.tensor(fills, dtype=dtype, device="cpu")


def moved_locations(target: Any, runner: Runner, draw: Draw) -> Any:
    """Boxes or keypoints."""
    plain = target.is_cpu and target.dtype is torch.float32
    values = (target if plain else target.cpu().double()).numpy(force=True)
    if isinstance(target, tv_tensors.KeyPoints):
        exact = runner.move_points(values, draw)
    elif values.shape[-1] == 4:  # upright boxes
        exact = _converted(values.astype(np.float64, "C"), target.format, _XYXY)
        runner.move_boxes(exact, draw, clip := bool(target.clamping_mode), clip)
        exact = _converted(exact, _XYXY, target.format)
    elif len(values):
        exact = _moved_rotated_boxes(values.astype(np.float64), target, runner, draw)
    else:
        return target
    if plain:
        return tv_tensors.wrap(torch.from_numpy(exact.astype(np.float32)), like=target)
    exact = exact if target.is_floating_point() else exact.round()
    return tv_tensors.wrap(torch.from_numpy(exact).to(target.dtype).to(target.device), like=target)


def _converted(boxes: Floats, old: Any, new: Any) -> Floats:
    if old is new:
        return boxes
    return F.convert_bounding_box_format(torch.from_numpy(boxes), old, new).numpy()


def _moved_rotated_boxes(values: Floats, like: Any, runner: Runner, draw: Draw) -> Floats:
    """A box that is no rectangle afterwards becomes the one around it, along its first side."""
    corners = _converted(values, like.format, _CORNERS)
    # A box counts from the corner of the top left pixel, and a point from its centre.
    corners = runner.move_points(corners.reshape(-1, 4, 2) - 0.5, draw) + 0.5
    # The corners go clockwise, which a flip reverses.
    flipped = np.linalg.det(corners[:, [1, 3]] - corners[:, :1]) < 0
    corners[flipped] = corners[flipped][:, [1, 0, 3, 2]]
    angles = np.arctan2(*(corners[:, 1] - corners[:, 0]).T[::-1])
    axes = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]])
    along = np.einsum("nkj,ijn->nki", corners, axes)
    ends = np.concatenate([along.min(1), along.max(1)], 1)
    corners = np.einsum("nki,ijn->nkj", ends[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], axes)
    result = torch.from_numpy(np.ascontiguousarray(corners.reshape(-1, 8)))
    result = F.clamp_bounding_boxes(result, _CORNERS, like.canvas_size, like.clamping_mode)
    return _converted(result.numpy(), _CORNERS, like.format)
