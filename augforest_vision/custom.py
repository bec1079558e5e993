"""Ops that users write."""

import math
from collections.abc import Callable, Sequence

from torch import Tensor

from augforest.policy.node import Magnitude
from augforest.policy.ops import UserFunction, add_user_op
from augforest_vision.canvas import Canvas, Value
from augforest_vision.ops import OPS


def register_op(
    name: str,
    function: Callable[..., Tensor],
    *,
    magnitudes: Sequence[Magnitude] = (),
    unit: str = "magnitude",
    limits: tuple[float, float] = (-math.inf, math.inf),
    symmetric: bool = False,
) -> None:
    """Make `function` an op that trees, files and searches can name.

    A file stores the name and never the code, so register the op before loading a policy that
    uses it. Registering a name again replaces it for transforms that are built afterwards.

    Args:
        name: The op's name.
        function: Takes a float32 (C, H, W) tensor in [0, 1], and a magnitude if the op has any.
            Returns a tensor of the same shape, which is clipped to [0, 1]. Define it at the top
            of a module if DataLoader workers are spawned.
        magnitudes: The numbers or ranges that a search tries; the first is the default. Leave it
            empty for an op that takes no magnitude.
        unit: What a magnitude measures. Files record it, and loading checks it.
        limits: The lowest and highest magnitude that a tree may ask for.
        symmetric: Whether a single number gets a random sign.
    """
    add_user_op(OPS, _ImageFunction(name, function), magnitudes, unit, limits, symmetric)


class _ImageFunction(UserFunction):
    def __call__(self, canvas: Canvas, *magnitude: Value) -> None:
        canvas.call(self._checked, *magnitude)

    def _checked(self, image: Tensor, *magnitude: float) -> Tensor:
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
