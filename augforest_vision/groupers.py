"""Groups of images that a forest can tell apart by itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from augforest.lazy import LazyModule
from augforest.policy.groups import Group, Grouper
from augforest_vision.backends.layouts import layout_of_array, layout_of_picture, layout_of_tensor
from augforest_vision.checks import white_level_of
from augforest_vision.transforms.samples import Parts

# In 8-bit levels. JPEG leaves the channels of a grey picture a little apart.
_GREY_SPREAD = 3.5
_SPREADS = {np.dtype(np.uint8): _GREY_SPREAD, np.dtype(np.float32): _GREY_SPREAD / 255}
_compiled = LazyModule("augforest_vision.backends.compiled.greys")


@dataclass(frozen=True)
class ColourOrGrey(Grouper):
    """An image is grey if it has one channel, or its channels are within 3 levels everywhere."""

    name = "colour_or_grey"
    groups = ("colour", "grey")

    def __call__(self, inputs: Any) -> list[Group]:
        if isinstance(inputs, Image.Image):
            inputs.load()
            layout = layout_of_picture(inputs.mode, inputs.size)
            if layout is None or layout.channels == 1:
                return ["grey"]
            planes = layout.planes(np.frombuffer(inputs.tobytes("raw", "RGBX"), np.uint8))[:, :3]
        elif isinstance(inputs, np.ndarray):
            layout_of_array(inputs.shape, inputs.dtype)
            pixels = np.asarray(inputs)
            planes = pixels.transpose(2, 0, 1)[None] if pixels.ndim == 3 else pixels[None, None]
        elif isinstance(inputs, Tensor):
            images = inputs.select(-4, 0) if isinstance(inputs, tv_tensors.Video) else inputs
            layout = layout_of_tensor(images.shape, images.dtype)
            if layout is None or not images.is_cpu:
                return self._by_torch(images.detach())
            planes = (images.detach() if images.requires_grad else images).numpy()
            planes = planes if planes.ndim == 4 else planes[None]
        else:
            return self(Parts(inputs).image)
        if planes.dtype not in _SPREADS:
            native = planes.astype(planes.dtype.newbyteorder("="))
            return self._by_torch(torch.from_numpy(native))
        greys = _compiled.are_grey(planes, _SPREADS[planes.dtype])
        return ["grey" if grey else "colour" for grey in greys]

    def _by_torch(self, images: Tensor) -> list[Group]:
        if images.dtype == torch.uint16:
            # The data may fill only 10 or 12 of the bits.
            images = images.int()
            whites = list(map(white_level_of, images.amax((-3, -2, -1)).view(-1).tolist()))
        else:
            whites = [1 if images.is_floating_point() else 255] * images.shape[:-3].numel()
        spreads = (images.amax(-3) - images.amin(-3)).amax((-2, -1)).view(-1).tolist()
        pairs = zip(spreads, whites, strict=True)
        return [self.groups[spread * 255 / white < _GREY_SPREAD] for spread, white in pairs]


GROUPERS = {ColourOrGrey.name: ColourOrGrey}
