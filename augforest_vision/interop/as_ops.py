"""Other libraries' transforms, as functions of a float (C, H, W) tensor.

Pickles of policies name these classes: keep their path and fields.
"""

import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


def as_function(transform: Callable[..., Any]) -> Callable[..., Tensor]:
    # Whoever holds a library's transform has imported that library.
    library = sys.modules.get("albumentations")
    if library and isinstance(transform, library.BasicTransform | library.BaseCompose):
        return _Albumentations(transform)
    if any(kind.__module__.startswith("kornia.") for kind in type(transform).__mro__):
        return _Kornia(transform)
    return _FloatsOrBytes(transform) if callable(transform) else transform


@dataclass(frozen=True)
class _FloatsOrBytes:
    """Some of torchvision's transforms take 8 bits only: JPEG, and several of those in v1."""

    transform: Any

    def __call__(self, image: Tensor, *magnitude: float) -> Tensor:
        state = torch.get_rng_state()
        try:
            return self.transform(image.clone(), *magnitude)
        except (RuntimeError, TypeError, ValueError) as error:
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            in_torchvision = frame.f_globals.get("__name__", "").startswith("torchvision.")
            if not (in_torchvision or "uint8" in str(error)):
                raise
        torch.set_rng_state(state)  # so that it makes the same draws again
        result = self.transform((image.detach().cpu() * 255).round().byte(), *magnitude)
        return (result / 255 if result.dtype == torch.uint8 else result).to(image.device)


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
