"""Finding the image and its targets in a sample that also holds labels."""

from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision import tv_tensors

_IMAGES = (Image.Image, tv_tensors.Image, tv_tensors.Video)
_TARGETS = (tv_tensors.BoundingBoxes, tv_tensors.KeyPoints, tv_tensors.Mask)


class Parts:
    """A sample taken apart. As in torchvision, plain tensors beside an image are labels."""

    def __init__(self, sample: Any) -> None:
        self._leaves, self._structure = tree_flatten(sample)
        targets = [i for i, leaf in enumerate(self._leaves) if isinstance(leaf, _TARGETS)]
        self._positions = [_image_position(self._leaves), *targets]
        self.image, *self.targets = (self._leaves[i] for i in self._positions)

    @property
    def batch(self) -> int | None:
        """The number of samples, if the image is a batch of images or of videos."""
        single = 4 if isinstance(self.image, tv_tensors.Video) else 3
        batched = isinstance(self.image, Tensor) and self.image.ndim > single
        return len(self.image) if batched else None

    @property
    def size(self) -> tuple[int, int]:
        if isinstance(self.image, Image.Image):
            return self.image.height, self.image.width
        shape = self.image.shape[-2:] if isinstance(self.image, Tensor) else self.image.shape
        return shape[0], shape[1]

    def joined(self, image: Any, *targets: Any) -> Any:
        """The sample, with these in place of its own."""
        leaves = list(self._leaves)
        for position, leaf in zip(self._positions, (image, *targets), strict=True):
            leaves[position] = leaf
        return tree_unflatten(leaves, self._structure)


def _image_position(leaves: list[Any]) -> int:
    images = [i for i, leaf in enumerate(leaves) if isinstance(leaf, _IMAGES)]
    images += [i for i, leaf in enumerate(leaves) if _is_plain_image(leaf, bool(images))]
    if len(images) == 1:
        return images[0]
    if not images and len(leaves) == 1 and type(leaves[0]) in (Tensor, np.ndarray):
        return 0  # Its own check says what is wrong with its shape.
    raise TypeError(
        f"expected one PIL image, array or tensor, but found {len(images)} in "
        f"({', '.join(type(leaf).__name__ for leaf in leaves[:5])}); wrap a mask in "
        "tv_tensors.Mask, and stack images into a batch or a tv_tensors.Video"
    )


def _is_plain_image(leaf: Any, beside_an_image: bool) -> bool:
    if isinstance(leaf, np.ndarray):
        return leaf.ndim >= 2
    plain = isinstance(leaf, Tensor) and not isinstance(leaf, _TARGETS)
    return plain and leaf.ndim >= 3 and not beside_an_image
