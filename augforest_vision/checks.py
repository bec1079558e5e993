"""Refusing images that the ops would get wrong. No check depends on the path that is drawn."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

DEEP_WHITE = 2**16 - 1
# How far a float may lie outside [0, 1]: room for the rounding of half-precision resizes.
# Numba compiles it into the kernels.
SLACK = 0.01


def check_picture(mode: str, size: tuple[int, int]) -> None:
    if mode not in ("RGB", "L", "I;16", "I;16B"):
        deep = mode.startswith(("I", "F"))
        cure = "scale it to floats in [0, 1]" if deep else "call image.convert('RGB')"
        raise ValueError(f"PIL mode {mode!r} is not supported, only 'RGB', 'L' and 'I;16'; {cure}")
    _check_size(size)


def check_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if len(shape) not in (2, 3) or not _look_like_channels(*(*shape, 1)[2::-1]):
        raise ValueError(
            f"an array must be (H, W) or (H, W, C), not {shape}; put the channels last, and pass "
            "batches as (B, C, H, W) tensors"
        )
    _check_size(shape[:2])
    if dtype.kind != "f" and (dtype.kind != "u" or dtype.itemsize > 2):
        raise _unsupported(dtype)


def check_tensor(shape: torch.Size, dtype: torch.dtype) -> None:
    if len(shape) not in (3, 4) or not _look_like_channels(*shape[-3:]):
        raise ValueError(
            f"a tensor must be (C, H, W) or (B, C, H, W), not {tuple(shape)}; "
            "put the channels first"
        )
    _check_size((shape[-2], shape[-1]))
    if dtype not in (torch.uint8, torch.uint16) and not dtype.is_floating_point:
        raise _unsupported(dtype)


def _look_like_channels(channels: int, side: int, other_side: int) -> bool:
    """Many channels on a narrow image more likely mean that the axes are in the wrong order."""
    return (
        channels in (1, 3)
        or 0 < channels < min(side, other_side)
        or side == other_side > 0 < channels
    )


def check_values(values: NDArray[Any]) -> None:
    """Refuse floats outside [0, 1], and NaN."""
    if values.dtype.kind == "f" and not (values.min() >= -SLACK and values.max() <= 1 + SLACK):
        raise out_of_range(values.min(), values.max())


def white_level_of(brightest: int) -> int:
    """White at the least of 8, 10, 12, 14 and 16 bits that holds this value."""
    return next(2**bits - 1 for bits in range(8, 17, 2) if brightest < 2**bits)


def check_white_level(shares: NDArray[Any], white: Any) -> None:
    """`shares` are uint16 values over `white`. The ops would clip those above 1."""
    if np.min(white, initial=DEEP_WHITE) < DEEP_WHITE and shares.max(initial=0) > 1:
        brightest = round(float((shares * white).max()))
        raise ValueError(
            f"the image reaches {brightest}, above the policy's white level; raise that with "
            f"policy.with_settings(white_level={white_level_of(brightest)})"
        )


class DeviceValueCheck:
    """`check_values` for tensors, without stalling a CUDA stream at every batch.

    The first float batch is checked at once, which catches a misplaced `Normalize`. Later CUDA
    batches are checked in the background, and a fault is raised by a following call.
    """

    def __init__(self) -> None:
        self._passed_once = False
        self._pending: deque[tuple[torch.cuda.Event, Tensor]] = deque()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def __call__(self, images: Tensor) -> None:
        while self._pending and self._pending[0][0].query():
            self._judge(self._pending.popleft()[1], "an earlier batch")
        if images.dtype == torch.uint8 or images.is_meta:
            return
        ends = torch.stack(torch.aminmax(images.detach()))
        if not (images.is_cuda and self._passed_once):
            self._judge(ends, "this input")
            return
        on_host = ends.to("cpu", non_blocking=True)
        self._pending.append((torch.cuda.current_stream(images.device).record_event(), on_host))

    def _judge(self, ends: Tensor, which: str) -> None:
        low, high = ends.tolist()
        self._passed_once = low >= -SLACK and high <= 1 + SLACK
        if not self._passed_once:
            self._pending.clear()
            raise out_of_range(low, high, which)


def _check_size(sides: Sequence[int]) -> None:
    # A warp numbers the pixels with 32-bit integers.
    if not (0 < sides[0] < 2**15 - 1 and 0 < sides[1] < 2**15 - 1):
        raise ValueError(
            f"each side must be 1 to {2**15 - 2:,} pixels, not {tuple(sides)}; resize the image"
        )


def _unsupported(dtype: object) -> ValueError:
    return ValueError(
        f"images must be uint8, uint16 or float, not {dtype}; cast 8-bit levels to uint8, "
        "or scale others to floats in [0, 1]"
    )


def out_of_range(low: float, high: float, which: str = "this input") -> ValueError:
    if np.isnan(low) or np.isnan(high):
        return ValueError(f"{which} holds NaN; replace it before the policy")
    return ValueError(
        f"float images must lie in [0, 1], but {which} spans {low:.3g} to {high:.3g}; put the "
        "policy before Normalize. (Divide 0..255 values by 255, and clamp after a bicubic resize.)"
    )
