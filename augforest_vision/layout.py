"""Between torch's planes (C, H, W) and OpenCV's pixels (H, W) or (H, W, 3).

OpenCV transposes channels 10 to 40 times faster than NumPy or torch.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray


def from_planes(planes: NDArray[Any]) -> NDArray[Any]:
    """The same image as pixels; a view where the memory is already in that order."""
    if len(planes) == 1:
        return planes[0]
    if planes.strides[0] == planes.itemsize:
        return planes.transpose(1, 2, 0)
    return cv2.merge((planes[0], planes[1], planes[2]))


def to_planes(pixels: NDArray[Any]) -> NDArray[Any]:
    """The same image as planes; a view if it is grey."""
    if pixels.ndim == 2:
        return pixels[None]
    planes = np.empty((3, *pixels.shape[:2]), pixels.dtype)
    write_planes(pixels, planes)
    return planes


def write_planes(pixels: NDArray[Any], planes: NDArray[Any]) -> None:
    """Copy pixels into planes that are contiguous or channels-last."""
    if pixels.ndim == 2:
        planes[0] = pixels
    elif planes.flags.c_contiguous:
        cv2.split(pixels, (planes[0], planes[1], planes[2]))
    else:
        planes.transpose(1, 2, 0)[...] = pixels
