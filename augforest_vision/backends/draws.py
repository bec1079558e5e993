"""What was drawn for some images, in the form that both back ends read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from augforest.policy.paths import NO_OP, Floats
from augforest_vision.ops.definition import GEOMETRIC, ImageOp, Value

Rows: TypeAlias = NDArray[np.intp]

# Added before rounding to the nearest pixel. Ties would go both ways, and double every other pixel.
TIE_BREAK = 2**-11


class Settings(NamedTuple):
    """A tree's keywords as numbers, for images with certain targets. Numba reads these too."""

    nearest: Value
    mirrored: Value
    red: Value
    green: Value
    blue: Value
    grey: Value
    truncates_shifts: Value
    may_mix: Value


class Partners(NamedTuple):
    """For mixing ops: image i is mixed with `images[rows[i]]`."""

    images: Tensor
    rows: Rows


@dataclass(frozen=True)
class Paths:
    """A path for each of N images of one size.

    Attributes:
        numbers: (N, levels): a position in `ops`, or `NO_OP`.
        arguments: (N, levels, the most that an op takes).
        settings: (N, the fields of `Settings`).
    """

    ops: Sequence[ImageOp]
    numbers: NDArray[np.intp]
    arguments: Floats
    settings: Floats
    height: int
    width: int

    @cached_property
    def is_warp(self) -> NDArray[np.bool_]:
        return np.array([*(op.kind in GEOMETRIC for op in self.ops), False])[self.numbers]

    @cached_property
    def stages(self) -> NDArray[np.intp]:
        """Numbers each image's ops from 1, but gives neighbouring warps one number. No op is 0."""
        has_op, warps = self.numbers != NO_OP, self.is_warp.cumsum(1)
        is_other = has_op & ~self.is_warp
        first_warp = self.is_warp & (warps - np.maximum.accumulate(warps * is_other, 1) == 1)
        return (is_other | first_warp).cumsum(1) * has_op

    def only(self, kept: Any, rows: Any = slice(None)) -> Self:
        """These rows, with the ops at their `kept` levels and no others."""
        numbers = np.where(kept, self.numbers, NO_OP)[rows]
        return replace(
            self, numbers=numbers, arguments=self.arguments[rows], settings=self.settings[rows]
        )


# Flags that say what a draw holds: any op, a geometric op, a mixing op, an op that has no kernel,
# and a geometric op that has none.
ANY_OP, WARP, MIX, UNCOMPILED, UNCOMPILED_WARP = 1, 2, 4, 8, 16


@dataclass(slots=True)
class Draw:
    """One random path for each image, which the image and its targets then follow.

    Attributes:
        rows: What `augforest.policy.paths.walk` made of each image's uniforms.
        trees: The number of each image's tree, or one number for all.
        settings: A row of `Settings` for each tree.
        programs: The paths in the accelerator's form, if it drew them.
        flags: Without the accelerator, all are set.
    """

    rows: Floats
    trees: NDArray[np.int64]
    settings: Floats
    height: int
    width: int
    programs: Any = None
    flags: int = ANY_OP | WARP | MIX | UNCOMPILED | UNCOMPILED_WARP
