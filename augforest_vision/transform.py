"""A tree as a torchvision transform."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from augforest.policy.node import Node
from augforest.policy.ops import Op
from augforest.policy.tree import TreePolicy
from augforest_vision.ops import OPS
from augforest_vision.runner import Runner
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
        padding_mode: `"constant"`, or `"symmetric"` for geometric ops to uncover a mirror image.

    >>> import torch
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
        padding_mode: str = "constant",
    ) -> None:
        v2.Transform.__init__(self)
        TreePolicy.__init__(self, root, OPS)
        self._style = Style(interpolation, fill, padding_mode)
        self._runner = Runner(self._sampler, self._uniforms, self._style)

    @property
    def settings(self) -> dict[str, Any]:
        return {key: getattr(self._style, key) for key in ("interpolation", "fill", "padding_mode")}

    def forward(self, *inputs: Any) -> Any:
        sample = inputs[0] if len(inputs) == 1 else inputs
        # Flattening a sample costs more than augmenting a small image, so bare images skip it.
        if isinstance(sample, Image.Image):
            return self._runner.picture(sample)
        if isinstance(sample, np.ndarray):
            return self._runner.array(sample)
        if type(sample) is Tensor:
            return self._runner.tensor(sample)
        if isinstance(sample, tv_tensors.Image):
            return self._runner.tensor(sample.as_subclass(Tensor)).as_subclass(type(sample))
        leaves, structure = tree_flatten(sample)
        at = image_position(leaves)
        image = leaves[at]
        other_subclass = isinstance(image, Tensor) and not isinstance(image, tv_tensors.Image)
        leaves[at] = self._runner.tensor(image) if other_subclass else self.forward(image)
        return tree_unflatten(leaves, structure)
