"""Images in a preview."""

from itertools import islice
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from augforest_vision.domain import as_planes, unit_floats
from augforest_vision.transforms.samples import Parts


def first(samples: Any, count: int) -> list[Tensor]:
    """The images of the first samples, without their labels or targets."""
    if isinstance(samples, Image.Image | dict) or getattr(samples, "ndim", 4) < 4:
        samples = [samples]
    elif isinstance(samples, tuple | list) and any(map(np.isscalar, samples[:2])):
        samples = [samples]  # one image and its label
    elif isinstance(samples, tuple | list) and samples and getattr(samples[0], "ndim", 0) == 4:
        samples = samples[0]  # a loader's images and labels
    rows = islice(range(len(samples)), count)
    return [as_planes(Parts(samples[row]).image) for row in rows]


def draw(axes: Any, image: Tensor) -> None:
    """A multispectral image shows its first three channels."""
    values = unit_floats(image).clamp(0, 1)
    pixels = values[:3] if len(values) >= 3 else values[:1].expand(3, -1, -1)
    axes.imshow(
        pixels.movedim(0, 2).numpy(), interpolation="nearest" if image.shape[2] < 128 else None
    )
