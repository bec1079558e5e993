"""Finding the image and its targets in a sample that also holds labels."""

from enum import Enum, auto
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_is_leaf, tree_leaves, tree_map
from torchvision import tv_tensors

TARGET_TYPES = tv_tensors.BoundingBoxes | tv_tensors.KeyPoints | tv_tensors.Mask
_LABELS = frozenset({int, float, str, type(None)})


class _Role(Enum):
    IMAGE = auto()
    TARGET = auto()
    TENSOR = auto()
    ARRAY = auto()
    OTHER = auto()


_IMAGE, _TARGET, _TENSOR, _ARRAY, _OTHER = _Role


class Parts:
    """A sample taken apart. As in torchvision, plain tensors beside an image are labels.

    Plain containers are walked here, since torch's pytree takes longer than a small image.
    """

    __slots__ = ("_images", "_sample", "_tensors", "image", "targets")

    def __init__(self, sample: Any) -> None:
        self._sample = sample
        self._images: list[Any] = []
        self._tensors: list[Tensor] = []
        self.targets: list[Any] = []
        self._gather((sample,))
        images = self._images
        if self._tensors and (not images or isinstance(images[0], np.ndarray)):
            images += self._tensors
        self.image = images[0] if len(images) == 1 else _lone_leaf(sample, len(images))

    @property
    def batch(self) -> int | None:
        """The number of samples, if the image is a batch of images or of videos."""
        single = 4 if isinstance(self.image, tv_tensors.Video) else 3
        batched = isinstance(self.image, Tensor) and self.image.ndim > single
        return len(self.image) if batched else None

    @property
    def size(self) -> tuple[int, int]:
        if isinstance(self.image, Image.Image):
            self.image.load()
            return self.image.size[::-1]
        shape = self.image.shape
        return (
            (shape[0], shape[1]) if isinstance(self.image, np.ndarray) else (shape[-2], shape[-1])
        )

    def joined(self, image: Any, *targets: Any) -> Any:
        """The sample, with these in place of its own."""
        new = dict(zip(map(id, self.targets), targets, strict=True)) if targets else {}
        new[id(self.image)] = image
        return _replaced(self._sample, new)

    def _gather(self, nodes: Any) -> None:
        for node in nodes:
            kind: Any = type(node)
            if kind is tuple or kind is list or kind is dict:
                self._gather(node.values() if kind is dict else node)
            elif kind in _LABELS:
                continue
            elif (role := _role_of(kind)) is _TARGET:
                self.targets.append(node)
            elif role is _IMAGE or (role is _ARRAY and node.ndim >= 2):
                self._images.append(node)
            elif role is _TENSOR and node.ndim >= 3:
                self._tensors.append(node)
            elif role is _OTHER and not tree_is_leaf(node):
                self._gather(tree_leaves(node))


@lru_cache(256)
def _role_of(kind: Any) -> _Role:
    if issubclass(kind, TARGET_TYPES):
        return _TARGET
    if issubclass(kind, Image.Image | tv_tensors.Image | tv_tensors.Video):
        return _IMAGE
    return (
        _TENSOR if issubclass(kind, Tensor) else _ARRAY if issubclass(kind, np.ndarray) else _OTHER
    )


def _replaced(node: Any, new: dict[int, Any]) -> Any:
    kind: Any = type(node)
    if kind is tuple or kind is list:
        return kind([_replaced(item, new) for item in node])
    if kind is dict:
        return {key: _replaced(item, new) for key, item in node.items()}
    if id(node) in new:
        return new[id(node)]
    if kind in _LABELS or _role_of(kind) is not _OTHER:
        return node
    return tree_map(lambda leaf: new.get(id(leaf), leaf), node)


def _lone_leaf(sample: Any, images: int) -> Any:
    leaves = tree_leaves(sample)
    if not images and len(leaves) == 1 and type(leaves[0]) in (Tensor, np.ndarray):
        return leaves[0]  # Its own check says what is wrong with its shape.
    raise TypeError(
        f"expected one PIL image, array or tensor, but found {images} in "
        f"({', '.join(type(leaf).__name__ for leaf in leaves[:5])}); wrap a mask in "
        "tv_tensors.Mask, and stack images into a batch or a tv_tensors.Video"
    )
