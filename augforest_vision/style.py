"""How a transform resamples, and what it paints where there is no image."""

import math
from collections.abc import Sequence
from enum import Enum
from numbers import Real

from augforest_vision.steps import LUMA


class Style:
    def __init__(
        self,
        interpolation: str | Enum,
        fill: float | Sequence[float],
        padding_mode: str,
        mask_fill: float,
    ) -> None:
        if not (isinstance(mask_fill, Real) and math.isfinite(mask_fill)):
            raise ValueError(f"mask_fill must be a number, such as 255, not {mask_fill!r}")
        self.mask_fill: float = float(mask_fill) if mask_fill % 1 else int(float(mask_fill))
        if padding_mode not in ("constant", "symmetric"):
            raise ValueError(
                f"padding_mode must be 'constant', for the fill colour, or 'symmetric', for a "
                f"mirror image, not {padding_mode!r}"
            )
        self.padding_mode: str = padding_mode
        name = interpolation.value if isinstance(interpolation, Enum) else interpolation
        if name not in ("bilinear", "nearest"):
            raise ValueError(f"interpolation must be 'bilinear' or 'nearest', not {name!r}")
        parts = list(fill) if isinstance(fill, Sequence) else [fill] * 3
        if len(parts) != 3 or not all(isinstance(v, Real) and 0 <= float(v) <= 1 for v in parts):
            raise ValueError(
                f"fill must be one number or three, from 0 (black) to 1 (white), not {fill!r}; "
                "divide 8-bit levels by 255"
            )
        colour = tuple(map(float, parts))
        self.interpolation: str = name
        self.fill: float | list[float] = list(colour) if isinstance(fill, Sequence) else colour[0]
        grey = sum(weight * part for weight, part in zip(LUMA, colour, strict=True))
        self._fills: tuple[float, ...] = (*colour, colour[0] if len(set(colour)) == 1 else grey)

    def columns(self, may_mirror: bool) -> list[float]:
        """The end of a step's row."""
        mirrored = may_mirror and self.padding_mode == "symmetric"
        return [self.interpolation == "nearest", mirrored, *self._fills]
