"""One program runs a forest's mixed batch, and each image still gets its own tree's treatment."""

import pytest
import torch
from torchvision.tv_tensors import Mask

from augforest import Node
from augforest_vision import ForestTransform, TreeTransform, register_op
from tests.helpers import exactly


def test_a_forest_pairs_images_within_their_groups():
    pair = Node("sample_pairing", 0.5)
    forest, batch = ForestTransform({"a": pair, "b": pair}), torch.arange(5.0).view(5, 1, 1, 1) / 8
    for images in (batch, batch.clone().requires_grad_()):
        assert (forest(images, group=list("abaab")).flatten() * 8).tolist() == [
            1.5,
            2.5,
            1,
            2.5,
            2.5,
        ]


def test_each_tree_of_a_forest_keeps_its_settings_in_a_batch():
    shift = exactly("translate_x", 0.5)
    styles = [{"fill": 1, "mask_fill": 7}, {"padding_mode": "symmetric"}]
    forest = ForestTransform({n: TreeTransform(shift, **own) for n, own in enumerate(styles)})
    batch = torch.tensor([0.25, 0.5]).repeat(2, 1, 1, 1)
    for images in (batch, batch.clone().requires_grad_()):
        moved, masks = forest(images, Mask(torch.tensor([[[1, 2]]] * 2)), group=[0, 1])
        assert moved.flatten(1).tolist() == [[1, 0.25], [0.25, 0.25]]
        assert masks.flatten(1).tolist() == [[7, 1], [1, 1]]


def test_a_batch_of_one_is_paired_with_the_last_of_its_group():
    forest = ForestTransform({"a": Node("sample_pairing", 0.5), "b": Node("identity")})
    for value, group in ((0.5, "a"), (1.0, "b"), (0.0, "a")):
        result = forest(torch.full((1, 1, 2, 2), value), group=[group])
    assert result.mean() == 0.25


def test_only_the_trees_of_a_batchs_groups_can_refuse_it():
    register_op("mine", torch.sqrt)
    trees = {"plain": Node("vertical_flip"), "rgb": Node("hue"), "mine": Node("mine")}
    forest = ForestTransform({**trees, "fill": TreeTransform(Node("rotate"), mask_fill=-1)})
    sample = torch.rand(2, 5, 8, 9), Mask(torch.ones(2, 8, 9, dtype=torch.uint8))
    assert torch.equal(forest(sample, group="plain")[0], sample[0].flip(2))
    for group, message in (("rgb", "needs RGB"), ("mine", "may move"), ("fill", "cannot hold")):
        with pytest.raises(ValueError, match=message):
            forest(sample, group=["plain", group])


def test_each_tree_keeps_the_op_that_it_was_built_with():
    trees = []
    for function in (torch.zeros_like, torch.ones_like):
        register_op("mine", function)
        trees.append(TreeTransform(Node("mine")))
    result = ForestTransform(dict(enumerate(trees)))(torch.rand(2, 1, 1, 1), group=[0, 1])
    assert result.flatten().tolist() == [0, 1]
