"""Groups of images that a forest can tell apart by itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from augforest.policy.groups import Group, Grouper
from augforest_vision import checks
from augforest_vision.samples import Parts

# In 8-bit levels. JPEG leaves the channels of a grey picture a little apart.
_GREY_SPREAD = 3.5


@dataclass(frozen=True)
class ColourOrGrey(Grouper):
    """An image is grey if it has one channel, or its channels are within 3 levels everywhere."""

    name = "colour_or_grey"
    groups = ("colour", "grey")

    def __call__(self, inputs: Any) -> list[Group]:
        if not isinstance(inputs, Tensor | Image.Image | np.ndarray):
            inputs = Parts(inputs).image
        if isinstance(inputs, tv_tensors.Video):
            inputs = inputs.select(-4, 0)
        if isinstance(inputs, Tensor):
            checks.check_tensor(inputs.shape, inputs.dtype)
            images = inputs.detach() if inputs.ndim == 4 else inputs.detach()[None]
            white = 1 if inputs.is_floating_point() else 256**inputs.itemsize - 1
            images = images.int() if inputs.dtype == torch.uint16 else images
            spreads = (images.amax(1) - images.amin(1)).amax((1, 2)).tolist()
        else:
            pixels = np.atleast_3d(np.asarray(inputs))
            checks.check_array(pixels.shape, pixels.dtype)
            white = 1 if pixels.dtype.kind == "f" else 256**pixels.itemsize - 1
            spreads = [float(np.ptp(np.ascontiguousarray(pixels.transpose(2, 0, 1)), 0).max())]
        return ["grey" if spread * 255 / white < _GREY_SPREAD else "colour" for spread in spreads]
