"""Ops that cover an image with the fill colour, or with another image."""

import numpy as np
import torch
from torch import Tensor

from augforest.policy.ops import Scale
from augforest_vision.ops.definition import Batch, Kind, Value, image_op, kornia, up_to


def cutout_span(side: int, share: Value, position: Value) -> tuple[Value, Value]:
    """Where the box starts and stops along one axis. Numba compiles this too."""
    length = np.rint(share * side)
    start = np.floor(position * (side - length + 1))
    return start, start + length


@image_op(
    Kind.PIXELS,
    "occlusion",
    Scale("share of the side", 0.25, 0, 1),
    [0.2, 0.3, 0.4, 0.5],
    uniforms=2,
    memory=1.3,
)
def cutout(batch: Batch, share: Value, x: Value, y: Value) -> Tensor:
    """In plain torch: kornia erases only through a class that draws its own boxes."""
    height, width = batch.images.shape[2:]
    spans = [*cutout_span(height, share, y), *cutout_span(width, share, x)]
    top, bottom, left, right = batch.send(spans)[..., None, None, None]
    rows, columns = (torch.arange(side, device=top.device) for side in (height, width))
    inside = (
        (rows[:, None] >= top) & (rows[:, None] < bottom) & ((columns >= left) & (columns < right))
    )
    return torch.where(inside, batch.send(batch.fills)[..., None, None], batch.images)


@image_op(Kind.MIXING, "occlusion", Scale("weight", 0.2, 0, 1), up_to(0.2, 0.4), memory=4)
def sample_pairing(batch: Batch, weight: Value) -> Tensor:
    assert batch.partners is not None
    own, other = batch.send([1 - weight, weight])[..., None, None, None]
    return kornia.enhance.add_weighted(batch.images, own, batch.partners, other, 0.0)
