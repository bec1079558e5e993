"""A tree as a torchvision transform."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from augforest.policy.node import Node
from augforest.policy.ops import Op
from augforest.policy.tree import TreePolicy
from augforest_vision import checks
from augforest_vision.layout import from_planes, to_planes, write_planes
from augforest_vision.opencv_canvas import OpenCVCanvas, Pixels
from augforest_vision.ops import OPS
from augforest_vision.pairing import PreviousImage
from augforest_vision.samples import image_position
from augforest_vision.style import Style


class TreeTransform(TreePolicy[Op], v2.Transform):
    """Augments an image along a random path through a tree.

    Takes a PIL image, an (H, W, C) array, a (C, H, W) tensor or a (B, C, H, W) batch: uint8 or
    float in [0, 1], grey or RGB, on any device. Returns the same type. Each image of a batch draws
    its own path. Labels that come with the image in a tuple or dict pass through.

    Args:
        root: The tree.
        interpolation: `"bilinear"` or `"nearest"`, for geometric ops.
        fill: The grey or RGB colour, from 0 to 1, of what geometric ops and `cutout` uncover.

    >>> policy = TreeTransform(Node("horizontal_flip"))
    >>> policy(torch.tensor([[[1, 2, 3]]], dtype=torch.uint8))
    tensor([[[3, 2, 1]]], dtype=torch.uint8)
    """

    domain = "vision"

    def __init__(
        self,
        root: Node,
        *,
        interpolation: str | InterpolationMode = "bilinear",
        fill: float | Sequence[float] = 0.0,
    ) -> None:
        v2.Transform.__init__(self)
        TreePolicy.__init__(self, root, OPS)
        self._style = Style(interpolation, fill)
        self._check_on_device = checks.DeviceValueCheck()
        self._previous = PreviousImage() if OPS["sample_pairing"] in self._sampler.ops else None

    @property
    def settings(self) -> dict[str, Any]:
        return {"interpolation": self._style.interpolation, "fill": self._style.fill}

    def forward(self, *inputs: Any) -> Any:
        sample = inputs[0] if len(inputs) == 1 else inputs
        # Flattening a sample costs more than augmenting a small image, so bare images skip it.
        if type(sample) is Tensor:
            return self._augment_tensor(sample)
        if isinstance(sample, np.ndarray):
            return self._augment_array(sample)
        if isinstance(sample, Image.Image):
            return self._augment_pil(sample)
        if isinstance(sample, tv_tensors.Image):
            augmented = self._augment_tensor(sample.as_subclass(Tensor))
            return tv_tensors.wrap(augmented, like=sample)
        leaves, structure = tree_flatten(sample)
        at = image_position(leaves)
        image = leaves[at]
        other_subclass = isinstance(image, Tensor) and not isinstance(image, tv_tensors.Image)
        leaves[at] = self._augment_tensor(image) if other_subclass else self.forward(image)
        return tree_unflatten(leaves, structure)

    def _augment_pil(self, image: Image.Image) -> Image.Image:
        checks.check_mode(image)
        path, draw = self._draw_one()
        if not path and not self._previous:
            return image
        shape = (image.height, image.width, 3) if image.mode == "RGB" else image.size[::-1]
        pixels = np.ndarray(shape, np.uint8, image.tobytes())
        pixels = self._follow(path, pixels, self._partner(pixels, draw))
        return Image.frombytes(image.mode, image.size, pixels.data)

    def _augment_array(self, array: NDArray[Any]) -> NDArray[Any]:
        checks.check_array(array)
        pixels = np.ascontiguousarray(array, np.uint8 if array.itemsize == 1 else np.float32)
        checks.check_values(pixels)
        path, draw = self._draw_one()
        if not path and not self._previous:
            return array
        pixels = pixels[..., 0] if array.shape[2:] == (1,) else pixels
        pixels = self._follow(path, pixels, self._partner(pixels, draw))
        return pixels.reshape(array.shape).astype(array.dtype, copy=False) if path else array

    def _augment_tensor(self, tensor: Tensor) -> Tensor:
        checks.check_tensor(tensor)
        dtype = tensor.dtype
        native = dtype is torch.uint8 or dtype is torch.float32
        images = tensor if native else tensor.float()
        if images.ndim == 4 and not len(images):
            return tensor
        if not images.is_cpu or images.requires_grad:
            images = self._on_torch(images if images.ndim == 4 else images[None]).view_as(tensor)
        elif images.ndim == 4:
            images = self._each_on_opencv(images)
        else:
            planes = images.numpy()
            checks.check_values(planes)
            path, draw = self._draw_one()
            if not path and not self._previous:
                return tensor
            pixels = from_planes(planes)
            pixels = self._follow(path, pixels, self._partner(pixels, draw))
            channels_last = pixels.ndim == 3 and planes.strides[0] == planes.itemsize
            planes = pixels.transpose(2, 0, 1) if channels_last else to_planes(pixels)
            images = torch.from_numpy(planes)
        return images if native else images.to(dtype)

    def _each_on_opencv(self, images: Tensor) -> Tensor:
        """On the CPU, a loop over OpenCV is several times faster than batched torch kernels."""
        sources = images.numpy()
        checks.check_values(sources)
        uniforms = self._uniforms.draw(len(images), self._sampler.width)
        partners = self._partners(images, uniforms)
        channels_last = images.is_contiguous(memory_format=torch.channels_last)
        layout = torch.channels_last if channels_last else torch.contiguous_format
        augmented = torch.empty_like(images, memory_format=layout)
        targets = augmented.numpy()
        for row, draws in enumerate(uniforms.tolist()):
            if path := self._sampler.one(draws):
                partner = None if partners is None else from_planes(partners[row].numpy())
                write_planes(self._follow(path, from_planes(sources[row]), partner), targets[row])
            else:
                targets[row] = sources[row]
        return augmented

    def _on_torch(self, images: Tensor) -> Tensor:
        # kornia is slow to import, and CPU pipelines never need it.
        from augforest_vision.torch_canvas import augment_batch

        self._check_on_device(images)
        uniforms = self._uniforms.draw(len(images), self._sampler.width)
        levels = self._sampler.many(uniforms)
        with torch.autocast("cpu" if images.is_meta else images.device.type, enabled=False):
            return augment_batch(images, levels, self._style, self._partners(images, uniforms))

    def _draw_one(self) -> tuple[list[tuple[Op, list[float]]], float]:
        uniforms = self._uniforms.draw(self._sampler.width).tolist()
        return self._sampler.one(uniforms), uniforms[0]

    def _follow(
        self, path: list[tuple[Op, list[float]]], pixels: Pixels, partner: Pixels | None
    ) -> Pixels:
        canvas = OpenCVCanvas(pixels, self._style, partner)
        for op, arguments in path:
            op.function(canvas, *arguments)
        return canvas.result()

    def _partner(self, pixels: Pixels, draw: float) -> Pixels | None:
        if not self._previous:
            return None
        planes = torch.from_numpy(np.atleast_3d(pixels).copy().transpose(2, 0, 1))
        return from_planes(self._previous.swap(planes, draw).numpy())

    def _partners(self, images: Tensor, uniforms: NDArray[np.float64]) -> Tensor | None:
        if not self._previous:
            return None
        if len(images) > 1:
            return images.roll(1, dims=0)
        return self._previous.swap(images[0], uniforms[0, 0])[None]
