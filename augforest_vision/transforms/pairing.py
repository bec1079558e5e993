"""Finding `sample_pairing` a second image."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor


def partners_in(trees: NDArray[np.int64], count: int) -> NDArray[np.intp]:
    """For each image of a batch, the one before it among those of its tree, cyclically."""
    order = np.broadcast_to(trees, count).argsort(kind="stable")
    own = np.broadcast_to(trees, count)[order]
    first, stop = own.searchsorted(own), own.searchsorted(own, "right")
    partners = np.empty(count, np.intp)
    partners[order] = order[first + (np.arange(count) - first - 1) % (stop - first)]
    return partners


class PreviousImage:
    """The partner of an image that arrives alone. A copy, or a new seed, starts with none."""

    def __init__(self) -> None:
        self._image: Tensor | None = None
        self._seed: int | None = None
        self._first_draw = -1.0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def swap(self, image: Tensor, draw: float, wanted: bool) -> Tensor | None:
        """Remember this (C, H, W) image, and return a partner of its size and type.

        `draw` is one of the uniforms that were drawn for it.
        """
        # The first draw comes again if its seed is set again, and results must then repeat.
        if torch.initial_seed() != self._seed or draw == self._first_draw:
            self._image, self._seed, self._first_draw = None, torch.initial_seed(), draw
        previous, self._image = self._image, (own := image.detach().clone())
        if not wanted:
            return None
        if previous is None or _kind(previous) != _kind(own):
            previous = own.flip(1, 2)
        elif previous.shape != own.shape:
            resized = F.interpolate(previous[None].float(), own.shape[1:], mode="bilinear")[0]
            previous = resized if own.is_floating_point() else resized.round_().to(own.dtype)
        return previous


def _kind(image: Tensor) -> tuple[object, ...]:
    return len(image), image.dtype, image.device
