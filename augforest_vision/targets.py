"""torchvision's masks, boxes and keypoints, moved as their image was."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F

from augforest_vision import geometry
from augforest_vision.canvas import Affine
from augforest_vision.style import Style

_UPRIGHT, _CORNERS = tv_tensors.BoundingBoxFormat.XYXY, tv_tensors.BoundingBoxFormat.XYXYXYXY


def check_target(target: Any, size: tuple[int, int], batch: int | None, style: Style) -> None:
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
    if is_mask:
        check_mask_fill(style.mask_fill, target.dtype)


def check_mask_fill(fill: float, dtype: torch.dtype) -> None:
    if fill and not dtype.is_floating_point:
        limits = None if dtype is torch.bool else torch.iinfo(dtype)
        if fill % 1 or not ((limits.min <= fill <= limits.max) if limits else fill == 1):
            raise ValueError(f"a {dtype} mask cannot hold mask_fill={fill}; change one of them")


def moved(target: Any, stages: Sequence[Sequence[Affine]], style: Style) -> Any:
    """`stages` has a list for each sample."""
    if not any(stages):
        return target
    values: Tensor = target.as_subclass(Tensor)
    if isinstance(target, tv_tensors.Mask):
        values = geometry.move_masks(values, stages, style.mask_fill, style.mirrored)
        return tv_tensors.wrap(values, like=target)
    exact = values.detach().cpu().double()
    if isinstance(target, tv_tensors.KeyPoints):
        exact = torch.from_numpy(geometry.move_points(exact.numpy(), stages[0]))
    elif len(exact):
        exact = _moved_boxes(exact, target, stages[0])
    exact = exact if values.is_floating_point() else exact.round()
    return tv_tensors.wrap(exact.to(values), like=target)


def _moved_boxes(values: Tensor, like: Any, stages: Sequence[Affine]) -> Tensor:
    rotated = tv_tensors.is_rotated_bounding_format(like.format)
    usual = _CORNERS if rotated else _UPRIGHT
    boxes = F.convert_bounding_box_format(values, like.format, usual).numpy()
    if rotated:
        boxes = geometry.move_rotated_boxes(boxes.reshape(-1, 4, 2), stages).reshape(-1, 8)
    else:
        height, width = like.canvas_size
        boxes = geometry.move_boxes(boxes, stages, height, width, clip=bool(like.clamping_mode))
    result = torch.from_numpy(np.ascontiguousarray(boxes))
    result = F.clamp_bounding_boxes(result, usual, like.canvas_size, like.clamping_mode)
    return F.convert_bounding_box_format(result, usual, like.format)
