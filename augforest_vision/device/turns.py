"""Running a batch's programs, a kind of step at a time."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from augforest.policy.ops import Op
from augforest_vision import steps
from augforest_vision.device.arithmetic import STEPS, Group, appetite, send
from augforest_vision.steps import ARGUMENTS, END, KIND, MIRRORED, NEAREST, Programs

Rows = NDArray[np.intp]

_ARGUMENT_COUNTS = {steps.WARP: 6, steps.ERASE: 4}
# In multiples of the batch's size as float32. A turn that would need more is taken in two halves.
_MOST_MEMORY = 3.8


def run_on_torch(
    images: Tensor,
    programs: Programs,
    ops: Mapping[int, Op],
    partners: Tensor,
    partner_rows: Rows | None,
) -> Tensor:
    """Run programs on a uint8 or float32 batch, which stays as it is."""
    turns = list(_turns(programs, images))
    if not turns:
        return images
    # Two transfers serve every step.
    counts = [len(rows) for rows, _ in turns]
    everyone, table = map(np.concatenate, zip(*turns, strict=True))
    others = everyone if partner_rows is None else partner_rows[everyone]
    indices = send(np.stack([everyone, others]), images, np.int64).split(counts, 1)
    columns = send(table.T[..., None, None, None], images).split(counts, 1)
    pixels, white = images, 255.0 if images.dtype == torch.uint8 else 1.0
    for (rows, own), (index, other), on_device in zip(turns, indices, columns, strict=True):
        whole = len(rows) == len(images)
        group = Group(own, on_device, white, ops, partners, other)
        values = STEPS[int(own[0, KIND])](pixels if whole else pixels.index_select(0, index), group)
        if values.is_floating_point():
            values = values.clamp(0, white) if values.requires_grad else values.clamp_(0, white)
            values = values if white == 1 else values.round_().to(torch.uint8)
        if whole:
            pixels = values
        elif pixels is images or pixels.requires_grad or values.requires_grad:
            pixels = pixels.index_copy(0, index, values)
        else:
            pixels.index_copy_(0, index, values)
        del values
    return pixels


def _turns(programs: Programs, images: Tensor) -> Iterator[tuple[Rows, NDArray[np.float64]]]:
    """The images that take a step together, and their steps."""
    everyone = np.arange(len(programs))
    lengths = (programs[:, :, KIND] == END).argmax(1)
    taken = np.zeros_like(lengths)
    while (left := lengths - taken).any():
        heads = programs[everyone, taken]
        kinds, warps = heads[:, KIND], heads[:, KIND] == steps.WARP
        keys = 4 * kinds + warps * (2 * (heads[:, NEAREST] == 1) + (heads[:, MIRRORED] == 1))
        # Serving the longest programs first lets the others join them later.
        (rows,) = (keys == keys[left.argmax()]).nonzero()
        share, kind = len(rows) / len(programs), int(kinds[rows[0]])
        copies = (taken.any() + (share if share < 1 else 0)) * images.itemsize / 4
        if copies + share * appetite(kind, images.shape[1]) > _MOST_MEMORY:
            rows = rows[: -(-len(rows) // 2)]
        taken[rows] += 1
        own = heads[rows]
        # The unused columns are undefined.
        own[:, ARGUMENTS + _ARGUMENT_COUNTS.get(kind, 2) : NEAREST] = 0
        yield rows, own
