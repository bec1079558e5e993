"""Other libraries' transforms, as functions of a float (C, H, W) tensor."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


def as_function(transform: Callable[..., Any]) -> Callable[..., Tensor]:
    """torchvision's transforms and plain functions are such already."""
    # Whoever holds a library's transform has imported that library.
    library = sys.modules.get("albumentations")
    if library and isinstance(transform, library.BasicTransform | library.BaseCompose):
        return _Albumentations(transform)
    if any(kind.__module__.startswith("kornia.") for kind in type(transform).__mro__):
        return _Kornia(transform)
    return transform


@dataclass(frozen=True)
class _Albumentations:
    transform: Any

    def __call__(self, image: Tensor) -> Tensor:
        # Its own generator would ignore a search's seed, and repeat in each worker.
        self.transform.set_random_seed(int(torch.randint(2**31, (), device="cpu")))
        pixels = image.detach().movedim(0, 2).contiguous().cpu().numpy()
        result = self.transform(image=pixels)["image"]
        return torch.atleast_3d(torch.from_numpy(result.copy())).movedim(2, 0).to(image.device)


@dataclass(frozen=True)
class _Kornia:
    transform: Any

    def __call__(self, image: Tensor) -> Tensor:
        return self.transform(image[None])[0]
