"""A forest as a torchvision transform."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision import tv_tensors
from torchvision.transforms import v2

from augforest.policy.forest import ForestPolicy
from augforest.policy.groups import Group, Grouper
from augforest.policy.node import Node
from augforest_vision.samples import image_position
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

    def forward(self, *inputs: Any, group: Any = None) -> Any:
        sample = inputs[0] if len(inputs) == 1 else inputs
        if not isinstance(sample, Tensor | Image.Image | np.ndarray):
            return _on_the_image(sample, lambda image: self.forward(image, group=group))
        if not isinstance(sample, Tensor) or sample.ndim != 4:
            return self._tree_list[self._route(sample, group, 1)[0]].forward(sample)
        numbers = np.array(self._route(sample, group, len(sample)), np.int64)
        present, counts = np.unique(numbers, return_counts=True)
        if len(present) < 2:
            return self._tree_list[numbers.max(initial=0)].forward(sample)
        order = numbers.argsort(kind="stable")
        both_ways = torch.from_numpy(np.stack([order, order.argsort()]))
        there, back = both_ways.to(sample.device, non_blocking=True)
        pieces = sample.index_select(0, there).split(counts.tolist())
        results = [
            self._tree_list[n].forward(piece) for n, piece in zip(present, pieces, strict=True)
        ]
        result = torch.cat(results).index_select(0, back)
        return result.as_subclass(type(sample)) if isinstance(sample, tv_tensors.Image) else result

    def augment_sample(
        self, sample: Any, group: Group, then: Callable[[Any], Any] | None = None
    ) -> Any:
        augment = super().augment_sample
        return _on_the_image(sample, lambda image: augment(image, group, then))


def _on_the_image(sample: Any, function: Callable[[Any], Any]) -> Any:
    leaves, structure = tree_flatten(sample)
    at = image_position(leaves)
    leaves[at] = function(leaves[at])
    return tree_unflatten(leaves, structure)
