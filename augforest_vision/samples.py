"""Finding the image in a sample that also holds labels."""

from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

_TARGETS = (tv_tensors.BoundingBoxes, tv_tensors.KeyPoints, tv_tensors.Mask, tv_tensors.Video)


def image_position(leaves: list[Any]) -> int:
    """Where the one image is. As in torchvision, plain tensors beside an image are labels."""
    for leaf in leaves:
        if isinstance(leaf, _TARGETS):
            raise TypeError(
                f"{type(leaf).__name__} is not supported; pass an image alone or with its labels"
            )
    images = [
        i for i, leaf in enumerate(leaves) if isinstance(leaf, Image.Image | tv_tensors.Image)
    ]
    images += [i for i, leaf in enumerate(leaves) if _is_plain_image(leaf, bool(images))]
    if len(images) == 1:
        return images[0]
    if not images and len(leaves) == 1 and isinstance(leaves[0], Tensor | np.ndarray):
        return 0  # Its own check says what is wrong with its shape.
    raise TypeError(
        f"expected one PIL image, array or tensor, but found {len(images)} in "
        f"({', '.join(type(leaf).__name__ for leaf in leaves[:5])}); "
        "call the policy once for each image, or stack them into a batch"
    )


def _is_plain_image(leaf: Any, beside_an_image: bool) -> bool:
    if isinstance(leaf, np.ndarray):
        return leaf.ndim >= 2
    return isinstance(leaf, Tensor) and leaf.ndim >= 3 and not beside_an_image
