"""Telling grey images from colour ones."""

from typing import Any

from numpy.typing import NDArray

from augforest.jit.compiling import helper, kernel, readable


@helper
def _is_grey(image: NDArray[Any], spread: float) -> bool:
    """Most colour images show it within their first few pixels."""
    channels, height, width = image.shape
    for y in range(height if channels > 1 else 0):
        for x in range(width):
            low = high = image[0, y, x]
            for channel in range(1, channels):
                low, high = min(low, image[channel, y, x]), max(high, image[channel, y, x])
            if high - low >= spread:
                return False
    return True


@kernel(*(f"{readable(kind, 4, 'A')}, f8" for kind in ("u1", "f4")))
def are_grey(images: NDArray[Any], spread: float) -> list[bool]:
    return [_is_grey(image, spread) for image in images]
