"""A forest as a torchvision transform."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

from augforest.policy.groups import Group
from augforest.policy.paths import FIRST_TREE
from augforest.transforms import Forest
from augforest_vision.ops import OPS
from augforest_vision.transforms.augment import augment, augment_parts
from augforest_vision.transforms.runner import Runner
from augforest_vision.transforms.samples import Parts
from augforest_vision.transforms.tree import TreeTransform

_NEVER_A_BATCH = (np.ndarray, Image.Image)


class ForestTransform(Forest[TreeTransform], v2.Transform):
    """Augments each image with its group's tree. It takes what a `TreeTransform` takes.

    `group=` is a label, or a label for each image of a batch. Without it, the forest asks its
    grouper. Only in a `mixture` does each image draw a tree by weight.

    >>> import torch
    >>> from augforest import Node
    >>> forest = ForestTransform({"left": Node("horizontal_flip"), "right": Node("identity")})
    >>> forest(torch.tensor([[[[0.0, 1.0]]]] * 2), group=["left", "right"]).flatten(1)
    tensor([[1., 0.],
            [0., 1.]])
    """

    tree_type = TreeTransform

    def _prepare(self) -> None:
        self._runners = [tree.runner for tree in self._tree_list]
        # For batches, whose images may each have another tree.
        styles = [runner.styles[0] for runner in self._runners]
        self.runner = Runner(*self._joint_sampler(OPS), styles)

    to_albumentations = TreeTransform.to_albumentations
    to_kornia = TreeTransform.to_kornia

    def forward(self, *inputs: Any, group: Any = None) -> Any:
        sample = inputs[0] if len(inputs) == 1 else inputs
        if isinstance(sample, _NEVER_A_BATCH) or (type(sample) is Tensor and sample.ndim != 4):
            return augment(self._runners[self.route_one(sample, group)], sample)
        parts = Parts(sample)
        if (count := parts.batch) is None or count == 1:
            runner = self._runners[self.route_one(parts.image, group)]
            return augment_parts(runner, parts, FIRST_TREE)
        return augment_parts(self.runner, parts, self.route(parts.image, group, count))

    def augment_sample(
        self, sample: Any, group: Group, then: Callable[[Any], Any] | None = None
    ) -> Any:
        parts = Parts(sample)
        if parts.targets:  # `then` gets them too, since it may move them.
            return super().augment_sample(sample, group, then)
        return parts.joined(super().augment_sample(parts.image, group, then))
