"""Groups of images that a forest can tell apart by itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_leaves

from augforest.policy.groups import Group, Grouper
from augforest_vision import checks
from augforest_vision.samples import image_position

# In 8-bit levels. JPEG leaves the channels of a grey picture a little apart.
_GREY_SPREAD = 3.5


@dataclass(frozen=True)
class ColourOrGrey(Grouper):
    """An image is grey if it has one channel, or its channels are within 3 levels everywhere."""

    name = "colour_or_grey"
    groups = ("colour", "grey")

    def __call__(self, inputs: Any) -> list[Group]:
        if not isinstance(inputs, Tensor | Image.Image | np.ndarray):
            leaves = tree_leaves(inputs)
            inputs = leaves[image_position(leaves)]
        if isinstance(inputs, Tensor):
            checks.check_tensor(inputs.shape, inputs.dtype)
            images = inputs.detach() if inputs.ndim == 4 else inputs.detach()[None]
            spreads = (images.amax(1) - images.amin(1)).amax((1, 2)).tolist()
            white = 255 if inputs.dtype == torch.uint8 else 1
        else:
            pixels = np.atleast_3d(np.asarray(inputs))
            checks.check_array(pixels.shape, pixels.dtype)
            planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
            spreads, white = [float(np.ptp(planes, 0).max())], 255 if pixels.itemsize == 1 else 1
        return ["grey" if spread * 255 / white < _GREY_SPREAD else "colour" for spread in spreads]
