"""A tree as a torchvision transform."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from augforest.policy.node import Node
from augforest.policy.ops import Op
from augforest.policy.tree import TreePolicy
from augforest_vision import targets
from augforest_vision.custom import may_move_pixels
from augforest_vision.ops import OPS
from augforest_vision.runner import Runner
from augforest_vision.samples import Parts
from augforest_vision.style import Style


class TreeTransform(TreePolicy[Op], v2.Transform):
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
        mask_fill: The value that geometric ops uncover in a mask.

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
        mask_fill: float = 0,
    ) -> None:
        v2.Transform.__init__(self)
        TreePolicy.__init__(self, root, OPS)
        # A mirror image would show objects that no box or keypoint marks.
        self.runner, self.unmirrored_runner = (
            Runner(self._sampler, self._uniforms, Style(interpolation, fill, mode, mask_fill))
            for mode in (padding_mode, "constant")
        )

    @property
    def settings(self) -> dict[str, Any]:
        style = self.runner.style
        keys = ["interpolation", "fill", "padding_mode", *["mask_fill"] * bool(style.mask_fill)]
        return {key: getattr(style, key) for key in keys}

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
        sample = inputs[0] if len(inputs) == 1 else inputs
        # Flattening a sample costs more than augmenting a small image, so bare images skip it.
        if isinstance(sample, Image.Image):
            return self.runner.picture(sample)
        if isinstance(sample, np.ndarray):
            return self.runner.array(sample)
        if type(sample) is Tensor:
            return self.runner.tensor(sample)
        if isinstance(sample, tv_tensors.Image):
            return _augmented(self.runner, sample, None)
        parts = Parts(sample)
        if not parts.targets and not isinstance(parts.image, tv_tensors.Video):
            return parts.joined(_augmented(self.runner, parts.image, None))
        return parts.joined(*self._together(parts))

    def check_targets_can_follow(self) -> None:
        if moving := [op.name for op in self._sampler.ops if may_move_pixels(op)]:
            raise ValueError(
                f"the op {moving[0]!r} may move pixels where masks, boxes and keypoints cannot "
                "follow; if it moves none, register it with moves_pixels=False"
            )

    def _together(self, parts: Parts) -> list[Any]:
        """The image and then its targets."""
        image, batch, size = parts.image, parts.batch, parts.size
        located = any(not isinstance(target, tv_tensors.Mask) for target in parts.targets)
        runner = self.unmirrored_runner if located else self.runner
        if parts.targets:
            self.check_targets_can_follow()
        for target in parts.targets:
            targets.check_target(target, size, batch, runner.style)
        drawn = [runner.draw() for _ in range(1 if batch is None else batch)]
        if isinstance(image, tv_tensors.Video):
            frames = image.as_subclass(Tensor).flatten(0, -4)
            each = [row for row in drawn for _ in range(len(frames) // len(drawn))]
            image = tv_tensors.wrap(runner.tensor(frames, each).reshape(image.shape), like=image)
        else:
            image = _augmented(runner, image, drawn[0] if batch is None else drawn)
        stages = [runner.stages(row, *size) for row in drawn]
        return [image, *(targets.moved(target, stages, runner.style) for target in parts.targets)]


def _augmented(runner: Runner, image: Any, drawn: Any) -> Any:
    if isinstance(image, Image.Image):
        return runner.picture(image, drawn)
    if isinstance(image, np.ndarray):
        return runner.array(image, drawn)
    if isinstance(image, tv_tensors.Image):
        return runner.tensor(image.as_subclass(Tensor), drawn).as_subclass(type(image))
    return runner.tensor(image, drawn)
