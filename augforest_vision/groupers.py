"""Groups of images that a forest can tell apart by itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from augforest.jit.compiling import helper, kernel, readable
from augforest.policy.groups import Group, Grouper
from augforest_vision.backends.compiled import memory
from augforest_vision.backends.compiled.rasters import (
    raster_of_array,
    raster_of_picture,
    raster_of_tensor,
)
from augforest_vision.checks import white_level_of
from augforest_vision.samples import Parts

# In 8-bit levels. JPEG leaves the channels of a grey picture a little apart.
_GREY_SPREAD = 3.5
_SPREADS = {np.dtype(np.uint8): _GREY_SPREAD, np.dtype(np.float32): _GREY_SPREAD / 255}


@dataclass(frozen=True)
class ColourOrGrey(Grouper):
    """An image is grey if it has one channel, or its channels are within 3 levels everywhere."""

    name = "colour_or_grey"
    groups = ("colour", "grey")

    def __call__(self, inputs: Any) -> list[Group]:
        if isinstance(inputs, Image.Image):
            raster = raster_of_picture(inputs)
            if raster is None or raster.channels == 1:
                return ["grey"]
            picture = memory.with_own_memory(inputs)
            if not (address := memory.address_in(picture)):
                return self(np.asarray(picture))
            planes = memory.planes_at(address, raster)[None, :3]
        elif isinstance(inputs, np.ndarray):
            raster_of_array(inputs.shape, inputs.dtype)
            pixels = np.asarray(inputs)
            planes = pixels.transpose(2, 0, 1)[None] if pixels.ndim == 3 else pixels[None, None]
        elif isinstance(inputs, Tensor):
            images = inputs.select(-4, 0) if isinstance(inputs, tv_tensors.Video) else inputs
            raster = raster_of_tensor(images.shape, images.dtype)
            if raster is None or not images.is_cpu:
                return self._by_torch(images.detach())
            planes = (images.detach() if images.requires_grad else images).numpy()
            planes = planes if planes.ndim == 4 else planes[None]
        else:
            return self(Parts(inputs).image)
        if planes.dtype not in _SPREADS:
            native = planes.astype(planes.dtype.newbyteorder("="))
            return self._by_torch(torch.from_numpy(native))
        return ["grey" if grey else "colour" for grey in _greys(planes, _SPREADS[planes.dtype])]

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


@helper
def _is_grey(image: NDArray[Any], spread: float) -> bool:
    """Most colour images show it within their first few pixels."""
    channels, height, width = image.shape
    for y in range(height if channels > 1 else 0):
        for x in range(width):
            low = high = image[0, y, x]
            for channel in range(1, channels):
                low, high = min(low, image[channel, y, x]), max(high, image[channel, y, x])
            if high - low >= spread:
                return False
    return True


@kernel(*(f"{readable(kind, 4, 'A')}, f8" for kind in ("u1", "f4")))
def _greys(images: NDArray[Any], spread: float) -> list[bool]:
    return [_is_grey(image, spread) for image in images]
