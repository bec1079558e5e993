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
    cv2.split(pixels, (planes[0], planes[1], planes[2]))
    return planes


def batch_from_planes(batch: NDArray[Any]) -> NDArray[Any]:
    """`from_planes` for a contiguous or channels-last (B, C, H, W) batch, in one call."""
    count, channels, height, width = batch.shape
    if channels == 1:
        return batch[:, 0]
    if not batch.flags.c_contiguous:
        return batch.transpose(0, 2, 3, 1)
    return cv2.merge(_rows_by_channel(batch)).reshape(count, height, width, 3)


def write_batch(pixels: NDArray[Any], batch: NDArray[Any]) -> None:
    """The reverse of `batch_from_planes`, into `batch`."""
    if batch.shape[1] == 3 and batch.flags.c_contiguous:
        cv2.split(pixels.reshape(len(batch), -1, 3), _rows_by_channel(batch))
    else:
        batch_from_planes(batch)[...] = pixels


def _rows_by_channel(batch: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    return tuple(batch.reshape(len(batch), 3, -1).swapaxes(0, 1))
