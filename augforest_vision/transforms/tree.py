"""A tree as a torchvision transform."""

from collections.abc import Sequence
from typing import Any

from torch import nn
from torchvision.transforms import InterpolationMode, v2

from augforest.policy.base import Policy
from augforest.policy.node import Node
from augforest.policy.ops import Op
from augforest.policy.tree import ops_of_pickle
from augforest.transforms import Tree
from augforest_vision.checks import DEEP_WHITE
from augforest_vision.ops import BUILT_IN, OPS
from augforest_vision.transforms.augment import augment
from augforest_vision.transforms.runner import Runner
from augforest_vision.transforms.style import Style


class TreeTransform(Tree[Op], v2.Transform):
    """Augments an image along a random path through a tree.

    Takes a PIL image, an (H, W, C) array, a (C, H, W) tensor, a (B, C, H, W) batch or a `Video`:
    uint8, uint16 or float in [0, 1], on any device. Returns the same type. Each image of a batch
    draws its own path. In a tuple or dict, masks, boxes and keypoints follow the image, and labels
    pass through.

    Args:
        root: The tree.
        interpolation: `"bilinear"` or `"nearest"`, for geometric ops.
        fill: The grey or RGB colour, from 0 to 1, of what geometric ops and `cutout` uncover.
        padding_mode: `"constant"`, or `"symmetric"` for geometric ops to uncover a mirror image.
        mask_fill: The value that geometric ops uncover in a mask. Without one, an image and its
            mask are both mirrored; or, beside boxes or keypoints, the mask gets 0.
        white_level: The value of white in a uint16 image, such as 4095 for 12 bits.
        shift_rounding: How a shift becomes whole pixels: `"nearest"`, or `"truncate"` as in
            torchvision's AutoAugment.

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
        mask_fill: float | None = None,
        white_level: int = DEEP_WHITE,
        shift_rounding: str = "nearest",
    ) -> None:
        # A copy brings its users' ops along, so its other names mean the built-in ops.
        super().__init__(root, OPS if ops_of_pickle.get() is None else BUILT_IN)
        style = Style(interpolation, fill, padding_mode, mask_fill, white_level, shift_rounding)
        self.runner = Runner(self._sampler, self._uniforms, [style])

    @property
    def settings(self) -> dict[str, Any]:
        return self.runner.styles[0].settings

    def to_albumentations(self, p: float = 1.0) -> Any:
        """This policy as a transform for `A.Compose`."""
        from augforest_vision.interop import albumentations

        return albumentations.Policy(self.file_content().decode(), p)

    def to_kornia(self) -> Any:
        """This policy as an augmentation for `K.AugmentationSequential`."""
        from augforest_vision.interop import kornia

        return kornia.Policy(self)

    def forward(self, *inputs: Any) -> Any:
        return augment(self.runner, inputs[0] if len(inputs) == 1 else inputs)


def _adapt_to_kornias_containers(parent: nn.Module, name: str, child: Any) -> Any:
    """They would give a bare policy the image alone, and leave its targets where they were."""
    if not isinstance(child, Policy) or not hasattr(child, "to_kornia"):
        return None
    in_kornia = any(c.__module__.startswith("kornia.augmentation.") for c in type(parent).__mro__)
    return child.to_kornia() if in_kornia and isinstance(parent, nn.Sequential) else None


nn.modules.module.register_module_module_registration_hook(_adapt_to_kornias_containers)
