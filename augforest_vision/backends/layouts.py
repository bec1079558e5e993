"""How each kind of image lies in memory.

Each function refuses what is no image, and returns `None` for one that must be converted first.
Looking a shape up is quicker than checking it again.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from augforest_vision import checks


class Layout(NamedTuple):
    """An image's rows have no gaps between them. Numba reads this too."""

    channels: int
    height: int
    width: int
    stride: int  # values from a pixel to the next: 1 for planes, and 4 for PIL's RGB
    itemsize: int  # bytes in a value: 1 for uint8, and 4 for float32

    def planes(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """An (N, C, H, W) view of contiguous pixels. PIL's RGB has a fourth, unused channel."""
        if self.stride == 1:
            return pixels.reshape(-1, self.channels, self.height, self.width)
        return pixels.reshape(-1, self.height, self.width, self.stride).transpose(0, 3, 1, 2)


@lru_cache(256)
def layout_of_picture(mode: str, size: tuple[int, int]) -> Layout | None:
    checks.check_picture(mode, size)
    channels, stride = (3, 4) if mode == "RGB" else (1, 1)
    return Layout(channels, size[1], size[0], stride, 1) if mode in ("RGB", "L") else None


@lru_cache(256)
def layout_of_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Layout | None:
    checks.check_array(shape, dtype)
    height, width, channels = (*shape, 1)[:3]
    usable = dtype in (np.uint8, np.float32)
    return Layout(channels, height, width, channels, dtype.itemsize) if usable else None


@lru_cache(256)
def layout_of_tensor(shape: torch.Size, dtype: torch.dtype) -> Layout | None:
    checks.check_tensor(shape, dtype)
    usable = dtype in (torch.uint8, torch.float32)
    return Layout(shape[-3], shape[-2], shape[-1], 1, dtype.itemsize) if usable else None


def in_host_memory(tensor: torch.Tensor) -> bool:
    """Whether the accelerator can take it. A tensor that is being traced has no memory."""
    return tensor.is_cpu and not tensor.requires_grad and tensor.data_ptr() != 0
