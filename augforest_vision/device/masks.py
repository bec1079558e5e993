"""Masks of any type, moved by nearest neighbour."""

import numpy as np
import torch
from torch import Tensor

from augforest.devices import to_device
from augforest_vision.device.arithmetic import send
from augforest_vision.steps import (
    ARGUMENTS,
    END,
    KIND,
    MIRRORED,
    NEAREST,
    TIE_BREAK,
    WARP,
    Programs,
    from_corner,
)

_UNMOVED = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


def move_masks_on_torch(masks: Tensor, programs: Programs, fills: Tensor) -> Tensor:
    height, width = masks.shape[-2:]
    rows, columns = (torch.arange(side, device=masks.device) for side in (height, width))
    flat = masks.reshape(len(programs), -1, height * width)
    # torch gathers no unsigned type but uint8.
    if not masks.dtype.is_signed and masks.itemsize > 1:
        flat = flat.long()
    fills = to_device(fills.to(flat.dtype), flat.device).view(-1, 1, 1)
    kinds = programs[:, :, KIND]
    warps = (kinds == WARP) & np.logical_and.accumulate(kinds != END, 1)
    turns = warps.cumsum(1) * warps
    for turn in range(1, turns.max() + 1):
        moving, at = (turns == turn).nonzero()
        affines = np.tile([*_UNMOVED, 0.0], (len(programs), 1))
        affines[moving] = programs[moving, at][:, [*range(ARGUMENTS, NEAREST), MIRRORED]]
        affines[:, [2, 5]] += TIE_BREAK
        table = [*from_corner(affines.T[:6], height, width), affines[:, 6]]
        a, b, x0, c, d, y0, mirrored = send(table, masks)[..., None, None]
        x = (a * columns + (b * rows[:, None] + x0)).round_().flatten(1)[:, None]
        y = (c * columns + (d * rows[:, None] + y0)).round_().flatten(1)[:, None]
        inner_x, inner_y = _folded(x, width), _folded(y, height)
        flat = flat.gather(2, (inner_y.long() * width + inner_x.long()).expand_as(flat))
        flat = torch.where(((x != inner_x) | (y != inner_y)) & (mirrored == 0), fills, flat)
    return flat.view(masks.shape).to(masks.dtype)


def _folded(positions: Tensor, side: int) -> Tensor:
    folded = positions % (2 * side)
    return folded.minimum(2 * side - 1 - folded)
