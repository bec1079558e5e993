"""What an image op is, and the decorator that defines one. No op changes an image's shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

from augforest.devices import to_device
from augforest.lazy import LazyModule
from augforest.policy.node import Magnitude
from augforest.policy.ops import Op, Scale
from augforest.policy.paths import Floats

if TYPE_CHECKING:
    import kornia as kornia
else:
    kornia = LazyModule("kornia")

# A NumPy vector with an entry for each image; or one number, where Numba compiles the function.
Value: TypeAlias = Any
# (a, b, x0, c, d, y0): the output at (x, y) is the input at (ax + by + x0, cx + dy + y0).
Affine: TypeAlias = tuple[Value, Value, Value, Value, Value, Value]
# From (images, rows, columns) tensors of x and y to two more such tensors.
PointMap: TypeAlias = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Kind(Enum):
    """What an op's function takes and returns, and so what the op does to targets.

    A geometric op's function takes a `Frame`, and says where each output pixel is read from.
    Positions are in pixels from the image's centre, with y pointing down.
    """

    PIXELS = auto()  # takes a `Batch` and returns new images; targets stay as they are
    MIXING = auto()  # the same, with `Batch.partners`; skipped for an image that has targets
    AFFINE = auto()  # returns an `Affine`; all targets follow
    PROJECTIVE = auto()  # returns (images, 3, 3) matrices; all targets follow
    DISPLACEMENT = auto()  # returns a `PointMap` that gives shifts; boxes are refused


GEOMETRIC = (Kind.AFFINE, Kind.PROJECTIVE, Kind.DISPLACEMENT)


@dataclass(frozen=True)
class ImageOp(Op):
    """An image op.

    Attributes:
        memory: The function's peak, as a multiple of its input. Large groups are split by it.
        grey_memory: The same for images that are not RGB, if it differs.
    """

    kind: Kind = Kind.PIXELS
    memory: float = 2
    grey_memory: float | None = None


class Frame(NamedTuple):
    """The images' size, and 1 where a shift is truncated to whole pixels and not rounded."""

    height: int
    width: int
    truncates_shifts: Value


@dataclass(frozen=True)
class Batch:
    """The images that get one op together.

    Attributes:
        images: (N, C, H, W) float32 values in [0, 1]. An op must not write to them.
        fills: (N, C) or (N, 1): each image's fill colour.
        from_uint8: Whether the result will be rounded to 8 bits.
        partners: For a mixing op, another image for each.
    """

    images: Tensor
    fills: Floats
    from_uint8: bool
    partners: Tensor | None = None

    def send(self, values: Any, dtype: type = np.float32) -> Tensor:
        """NumPy values, as a tensor on the images' device."""
        return send(values, self.images, dtype)

    def then(self, images: Tensor) -> Self:
        """The batch for the next part of an op that has several."""
        return replace(self, images=rounded(images) if self.from_uint8 else images)


# Every op by name, users' included; and the library's own, which a user's may have replaced there.
OPS: dict[str, Op] = {}
BUILT_IN: dict[str, ImageOp] = {}


def image_op(
    kind: Kind,
    family: str,
    scale: Scale | None = None,
    trials: Sequence[Magnitude] = (None,),
    **fields: Any,
) -> Callable[[_Function], _Function]:
    """Define the op that has the function's name. The arguments are fields of `ImageOp`.

    After a `Batch` or a `Frame`, the function takes a `Value` for each magnitude and then for each
    of `uniforms`.
    """

    def define(function: _Function) -> _Function:
        op = ImageOp(function.__name__, function, family, scale, tuple(trials), kind=kind, **fields)
        OPS[op.name] = BUILT_IN[op.name] = op
        return function

    return define


def signed(unit: str, default: float, limit: float) -> Scale:
    return Scale(unit, default, -limit, limit, symmetric=True)


def within(*sizes: float) -> list[Magnitude]:
    return [(-size, size) for size in sizes]


def up_to(*sizes: float) -> list[Magnitude]:
    return [(0.0, size) for size in sizes]


def send(values: Any, beside: Tensor, dtype: type = np.float32) -> Tensor:
    """Copy NumPy values to a tensor's device, without waiting for the work that is queued there."""
    host = torch.from_numpy(np.array(values, dtype, order="C"))
    return to_device(host.pin_memory() if beside.is_cuda else host, beside.device)


def rounded(images: Tensor) -> Tensor:
    """To the nearest of the 256 levels. kornia's histograms and bit masks would round down."""
    return (images.detach() * 255).round_().clamp_(0, 255).div_(255)
