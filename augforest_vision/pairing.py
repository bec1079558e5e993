"""Finding `sample_pairing` a second image when images arrive one at a time."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class PreviousImage:
    """Remembers one image. A copy of the transform, or a new seed, starts with none."""

    def __init__(self) -> None:
        self._image: Tensor | None = None
        self._seed: int | None = None
        self._first_draw = -1.0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def swap(self, image: Tensor, draw: Any) -> Tensor:
        """Remember this (C, H, W) image, and return a partner of its size and type.

        `draw` is one of the call's uniforms. Meeting the first one again means that the same seed
        was set again, and the results must then repeat.
        """
        previous, self._image = self._image, image.detach().clone()
        if torch.initial_seed() != self._seed or draw == self._first_draw:
            previous, self._seed, self._first_draw = None, torch.initial_seed(), draw
        if previous is None or _kind(previous) != _kind(image):
            return self._image.flip(1, 2)
        if previous.shape == image.shape:
            return previous
        resized = F.interpolate(previous[None].float(), image.shape[1:], mode="bilinear")[0]
        return resized if image.is_floating_point() else resized.round_().to(image.dtype)


def _kind(image: Tensor) -> tuple[object, ...]:
    return len(image), image.dtype, image.device
