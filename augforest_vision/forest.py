"""A forest as a torchvision transform."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from augforest.policy.forest import ForestPolicy
from augforest.policy.groups import Group, Grouper
from augforest.policy.node import Node
from augforest_vision.samples import Parts
from augforest_vision.targets import check_target
from augforest_vision.transform import TreeTransform


class ForestTransform(ForestPolicy[TreeTransform], v2.Transform):
    """Augments each image with its group's tree. It takes what a `TreeTransform` takes.

    `group=` is a label, or a label for each image of a batch. Without it, the forest asks its
    grouper; and without one, each image draws a tree by weight.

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
    ) -> None:
        v2.Transform.__init__(self)
        ForestPolicy.__init__(self, trees, weights, shares=shares, grouper=grouper)

    def with_settings(self, **settings: Any) -> Self:
        """A copy of this forest whose trees have other keyword arguments."""
        return self._with_trees({g: t.with_settings(**settings) for g, t in self._trees.items()})

    to_albumentations = TreeTransform.to_albumentations

    def forward(self, *inputs: Any, group: Any = None) -> Any:
        sample = inputs[0] if len(inputs) == 1 else inputs
        bare = isinstance(sample, Image.Image | np.ndarray)
        if bare or (type(sample) is Tensor and sample.ndim != 4):
            return self._tree_list[self.route(sample, group, 1)[0]].forward(sample)
        parts = Parts(sample)
        count = 1 if parts.batch is None else parts.batch
        numbers = np.array(self.route(parts.image, group, count), np.int64)
        present, counts = np.unique(numbers, return_counts=True)
        if len(present) < 2:
            return self._tree_list[numbers.max(initial=0)].forward(sample)
        for target in parts.targets:
            check_target(target, parts.size, count, self._tree_list[0].runner.style)
        order = numbers.argsort(kind="stable")
        both_ways = torch.from_numpy(np.stack([order, order.argsort()]))
        there, back = both_ways.to(parts.image.device, non_blocking=True)
        wholes = [parts.image, *parts.targets]
        pieces = [
            [_like(whole, piece) for piece in _rows(whole, there).split(counts.tolist())]
            for whole in wholes
        ]
        results = [
            self._tree_list[number].forward(own)
            for number, own in zip(present, zip(*pieces, strict=True), strict=True)
        ]
        columns = zip(wholes, zip(*results, strict=True), strict=True)
        return parts.joined(*(_like(whole, _rows(torch.cat(own), back)) for whole, own in columns))

    def augment_sample(
        self, sample: Any, group: Group, then: Callable[[Any], Any] | None = None
    ) -> Any:
        parts = Parts(sample)
        if parts.targets:  # `then` may move them too.
            return super().augment_sample(sample, group, then)
        return parts.joined(super().augment_sample(parts.image, group, then))


def _rows(tensor: Tensor, index: Tensor) -> Tensor:
    return tensor.index_select(0, index.to(tensor.device))


def _like(model: Tensor, tensor: Tensor) -> Tensor:
    return tv_tensors.wrap(tensor, like=model) if isinstance(model, tv_tensors.TVTensor) else tensor
