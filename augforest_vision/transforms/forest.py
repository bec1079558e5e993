"""A forest as a torchvision transform."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

from augforest.policy.forest import ForestPolicy
from augforest.policy.groups import Group, Grouper
from augforest.policy.node import Node
from augforest.policy.paths import FIRST_TREE
from augforest_vision.ops import OPS
from augforest_vision.transforms.augment import augment, augment_parts
from augforest_vision.transforms.runner import Runner
from augforest_vision.transforms.samples import Parts
from augforest_vision.transforms.tree import TreeTransform

_NEVER_A_BATCH = (np.ndarray, Image.Image)


class ForestTransform(ForestPolicy[TreeTransform], v2.Transform):
    """Augments each image with its group's tree. It takes what a `TreeTransform` takes.

    `group=` is a label, or a label for each image of a batch. Without it, the forest asks its
    grouper. Only in a `mixture` does each image draw a tree by weight.

    >>> import torch
    >>> forest = ForestTransform({"left": Node("horizontal_flip"), "right": Node("identity")})
    >>> forest(torch.tensor([[[[0.0, 1.0]]]] * 2), group=["left", "right"]).flatten(1)
    tensor([[1., 0.],
            [0., 1.]])
    """

    tree_type = TreeTransform

    def __init__(
        self,
        trees: Mapping[Any, TreeTransform | Node],
        weights: Mapping[Any, float] | None = None,
        *,
        shares: Mapping[Any, float] | None = None,
        grouper: Grouper | None = None,
        mixture: bool = False,
    ) -> None:
        v2.Transform.__init__(self)
        ForestPolicy.__init__(self, trees, weights, shares=shares, grouper=grouper, mixture=mixture)
        self._runners = [tree.runner for tree in self._tree_list]
        # For batches, whose images may each have another tree.
        styles = [runner.styles[0] for runner in self._runners]
        self.runner = Runner(*self._joint_walk(OPS), styles)

    def with_settings(self, **settings: Any) -> Self:
        """A copy of this forest whose trees have other keyword arguments."""
        return self._with_trees({g: t.with_settings(**settings) for g, t in self._trees.items()})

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
