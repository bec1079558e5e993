"""Ops that users write. Pickles of policies name `_ImageFunction`: keep its path and fields."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from augforest.policy.node import Magnitude
from augforest.policy.ops import Op, UserFunction, add_user_op
from augforest_vision.interop.as_ops import as_function
from augforest_vision.ops import OPS
from augforest_vision.ops.definition import Batch, ImageOp, Value


def register_op(
    name: str,
    function: Callable[..., Any],
    *,
    magnitudes: Sequence[Magnitude] = (),
    unit: str = "magnitude",
    limits: tuple[float, float] = (-math.inf, math.inf),
    symmetric: bool = False,
    moves_pixels: bool = True,
) -> None:
    """Make `function` an op that trees, files and searches can name.

    A file stores the name and never the code, so register the op before loading a policy that
    uses it. Registering a name again replaces it for transforms that are built afterwards.

    Args:
        name: The op's name. Of the built-in names, only those of the extra ops may be taken.
        function: Takes a float32 (C, H, W) tensor in [0, 1], and a magnitude if the op has any.
            Returns a tensor of the same shape, which is clipped to [0, 1]. Define it at the top
            of a module if DataLoader workers are spawned. A torchvision, kornia or albumentations
            transform will do too.
        magnitudes: The numbers or ranges that a search tries; the first is the default. Leave it
            empty for an op that takes no magnitude.
        unit: What a magnitude measures. Files record it, and loading checks it.
        limits: The lowest and highest magnitude that a tree may ask for.
        symmetric: Whether a single number gets a random sign.
        moves_pixels: Pass `False` to allow the op on samples with masks, boxes or keypoints.
    """
    call = _ImageFunction(name, as_function(function), moves_pixels)
    add_user_op(OPS, call, magnitudes, unit, limits, symmetric)


def as_image_op(op: Op) -> ImageOp:
    """A user's op, with a function that takes a batch as the built-in ones do."""
    if isinstance(op, ImageOp):
        return op

    def on_each_image(batch: Batch, *magnitudes: Value) -> Tensor:
        each = zip(batch.images, *(sizes.tolist() for sizes in magnitudes), strict=True)
        return torch.stack([op.function(*arguments) for arguments in each])

    return ImageOp(op.name, on_each_image, op.family, op.scale)


def may_move_pixels(op: Op) -> bool:
    """In a way that only its own code knows."""
    return isinstance(op.function, _ImageFunction) and op.function.moves_pixels


@dataclass(frozen=True)
class _ImageFunction(UserFunction):
    moves_pixels: bool

    def __call__(self, image: Tensor, /, *magnitude: float) -> Tensor:
        shape = image.shape
        result = self.function(image, *magnitude)
        if not (isinstance(result, Tensor) and result.is_floating_point()):
            kind = result.dtype if isinstance(result, Tensor) else type(result).__name__
            raise TypeError(f"the op {self.name!r} must return a float tensor, not {kind}")
        if result.shape != shape:
            raise ValueError(
                f"the op {self.name!r} turned shape {tuple(shape)} into {tuple(result.shape)}; "
                "it must keep the size and the channels"
            )
        return result.float()
