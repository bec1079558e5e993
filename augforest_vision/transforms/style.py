"""An image transform's settings: how it resamples, and what it fills uncovered pixels with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from numbers import Integral, Real
from typing import Any

from augforest.arguments import check_choice
from augforest_vision.backends.draws import Settings
from augforest_vision.checks import DEEP_WHITE
from augforest_vision.ops.color import LUMA

_ALWAYS_SAVED = ("interpolation", "fill", "padding_mode")


class Targets(IntEnum):
    """What must follow an image. `LOCATIONS` are boxes or keypoints, with or without masks."""

    NONE = 0
    MASKS = 1
    LOCATIONS = 2


@dataclass
class Style:
    """The keywords of `TreeTransform`, checked and turned into JSON values."""

    interpolation: Any = "bilinear"
    fill: Any = 0.0
    padding_mode: str = "constant"
    mask_fill: float | None = None
    white_level: int = DEEP_WHITE
    shift_rounding: str = "nearest"

    def __post_init__(self) -> None:
        if isinstance(self.interpolation, Enum):
            self.interpolation = self.interpolation.value
        check_choice("interpolation", self.interpolation, ["bilinear", "nearest"])
        check_choice("padding_mode", self.padding_mode, ["constant", "symmetric"])
        check_choice("shift_rounding", self.shift_rounding, ["nearest", "truncate"])
        if not (isinstance(self.white_level, Integral) and 0 < self.white_level <= DEEP_WHITE):
            raise ValueError(
                f"white_level must be a whole number from 1 to {DEEP_WHITE}, such as 4095 for "
                f"12 bits, not {self.white_level!r}"
            )
        self.white_level = int(self.white_level)
        self.fill, self.mask_fill = _checked_fill(self.fill), _checked_mask_fill(self.mask_fill)

    @property
    def settings(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value := getattr(self, name), list) else value
            for name in self.__dataclass_fields__
            if name in _ALWAYS_SAVED or getattr(self, name) != getattr(Style, name)
        }

    def numbers(self, targets: Targets) -> Settings:
        mirrored = self.padding_mode == "symmetric"
        if targets is Targets.MASKS and self.mask_fill is None:
            mirrored = True  # Any fill that we chose would be a label that nobody gave.
        elif targets is Targets.LOCATIONS:
            mirrored = False  # A mirror image would show objects that nothing marks.
        colour = self.fill if isinstance(self.fill, list) else [self.fill] * 3
        luma = sum(weight * part for weight, part in zip(LUMA, colour, strict=True))
        grey = colour[0] if len(set(colour)) == 1 else luma
        nearest, truncates = self.interpolation == "nearest", self.shift_rounding == "truncate"
        return Settings._make([nearest, mirrored, *colour, grey, truncates, not targets])


def _checked_fill(fill: Any) -> float | list[float]:
    parts = list(fill) if isinstance(fill, Sequence) else [fill] * 3
    if len(parts) != 3 or not all(isinstance(v, Real) and 0 <= float(v) <= 1 for v in parts):
        raise ValueError(
            f"fill must be one number or three, from 0 (black) to 1 (white), not {fill!r}; "
            "divide 8-bit levels by 255"
        )
    return list(map(float, parts)) if isinstance(fill, Sequence) else float(fill)


def _checked_mask_fill(fill: Any) -> float | None:
    if fill is None:
        return None
    if not (isinstance(fill, Real) and math.isfinite(fill)):
        raise ValueError(f"mask_fill must be a number, such as 255, not {fill!r}")
    return float(fill) if fill % 1 else int(float(fill))
