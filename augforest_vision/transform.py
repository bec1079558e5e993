"""A tree as a torchvision transform."""

from collections.abc import Sequence
from typing import Any, Self

from torchvision.transforms import InterpolationMode, v2

from augforest.policy.node import Node
from augforest.policy.ops import Op
from augforest.transforms import Tree
from augforest_vision.checks import DEEP_WHITE
from augforest_vision.following import augment
from augforest_vision.ops import OPS
from augforest_vision.runner import Runner
from augforest_vision.style import Style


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
        v2.Transform.__init__(self)
        Tree.__init__(self, root, OPS)
        style = Style(interpolation, fill, padding_mode, mask_fill, white_level, shift_rounding)
        self.runner = Runner(self._sampler, self._uniforms, [style])

    @property
    def settings(self) -> dict[str, Any]:
        return self.runner.styles[0].settings

    def with_settings(self, **settings: Any) -> Self:
        """A copy of this policy with other keyword arguments, such as `mask_fill=255`."""
        policy = type(self)(self.root, **self.settings | settings)
        policy.annotate(self._importances, self.provenance)
        policy.report = self.report
        return policy

    def to_albumentations(self, p: float = 1.0) -> Any:
        """This policy as a transform for `A.Compose`."""
        from augforest_vision.albumentations import Policy

        return Policy(self.file_content().decode(), p)

    def forward(self, *inputs: Any) -> Any:
        return augment(self.runner, inputs[0] if len(inputs) == 1 else inputs)
