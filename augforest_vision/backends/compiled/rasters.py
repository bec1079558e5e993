"""The layout of each kind of image.

Each function refuses what is no image, and returns `None` for one that must be converted first.
Looking a shape up is quicker than checking it again.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image

from augforest_vision import checks
from augforest_vision.backends.compiled.bands import Raster

NUMPY_TYPES = {torch.uint8: np.uint8, torch.float32: np.float32}


def raster_of_picture(picture: Image.Image) -> Raster | None:
    picture.load()  # Some formats change their size or mode when they are read.
    pixels = picture.im
    return _raster_of_mode(pixels.mode, pixels.size)


@lru_cache(256)
def _raster_of_mode(mode: str, size: tuple[int, int]) -> Raster | None:
    checks.check_picture(mode, size)
    channels, step = (3, 4) if mode == "RGB" else (1, 1)
    return Raster(channels, size[1], size[0], step, 1) if mode in ("RGB", "L") else None


@lru_cache(256)
def raster_of_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Raster | None:
    checks.check_array(shape, dtype)
    height, width, channels = (*shape, 1)[:3]
    usable = dtype in (np.uint8, np.float32)
    return Raster(channels, height, width, channels, dtype.itemsize) if usable else None


@lru_cache(256)
def raster_of_tensor(shape: torch.Size, dtype: torch.dtype) -> Raster | None:
    checks.check_tensor(shape, dtype)
    return (
        Raster(shape[-3], shape[-2], shape[-1], 1, dtype.itemsize) if dtype in NUMPY_TYPES else None
    )
