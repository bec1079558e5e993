"""`to_kornia`, against kornia's own augmentations and against the image itself."""

import pickle

import kornia.augmentation as K
import pytest
import torch

from augforest import Node, sequence
from augforest_vision import ColourOrGrey, ForestTransform, TreeTransform
from tests.helpers import exactly, photo

pytestmark = pytest.mark.filterwarnings("ignore:.*frame")
IMAGES = (photo(24, 32) / 255).repeat(6, 1, 1, 1)
MASKS = torch.randint(3, 6, (6, 1, 24, 32), generator=torch.Generator().manual_seed(0))
QUADS = torch.tensor([[10.0, 8], [18, 8], [18, 14], [10, 14]]).repeat(6, 2, 1, 1)
CORNERS = QUADS[:, :, [0, 2]].flatten(2)
LOCATIONS = {
    **dict.fromkeys(["bbox", "bbox_index", "bbox_edge"], QUADS),
    **dict.fromkeys(["bbox_xyxy", "bbox_xyxy_index", "bbox_xyxy_edge", "bbox_xywh"], CORNERS),
    **dict.fromkeys(["keypoints", "keypoints_edge"], QUADS[:, 0]),
}


@pytest.mark.parametrize("key", LOCATIONS)
def test_every_format_moves_as_with_kornias_own_augmentations(key):
    policy = TreeTransform(sequence(Node("horizontal_flip"), exactly("rotate", 20)))
    theirs = K.RandomHorizontalFlip(p=1), K.RandomRotation((20.0, 20.0), p=1)
    results = [
        K.AugmentationSequential(K.RandomVerticalFlip(p=1), *steps, data_keys=["input", key])(
            IMAGES, LOCATIONS[key]
        )
        for steps in ([policy.to_kornia()], theirs)
    ]
    torch.testing.assert_close(*results, atol=1e-3, rtol=0)


@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize("bare", [False, True])
def test_each_sample_has_its_own_path_which_its_targets_follow_and_params_replay(bare, gradients):
    warps = Node("rotate", (-30, 30)), Node("perspective", p=0.5), Node("elastic", p=0.5)
    policy = TreeTransform(sequence(*warps), interpolation="nearest")
    steps = K.AugmentationSequential(
        policy if bare else policy.to_kornia(),
        K.RandomHorizontalFlip(),
        data_keys=["input", "mask", "keypoints"],
    )
    masks = torch.zeros_like(MASKS)
    masks[:, :, 9:14, 8:13] = 1
    sample = masks.float().requires_grad_(gradients), masks, torch.tensor([[[10.0, 11]]] * 6)
    images, moved, points = steps(*sample)
    assert torch.equal(images, moved)
    assert len(images.unique(dim=0)) == 6
    for mask, point in zip(moved, points, strict=True):
        assert (mask[0].nonzero().float().mean(0).flip(0) - point).abs().max() < 0.75
    again = pickle.loads(pickle.dumps(steps))(*sample, params=steps._params)
    assert all(map(torch.equal, again, (images, moved, points)))
    with pytest.raises(ValueError, match="boxes cannot follow"):
        steps(IMAGES, CORNERS, data_keys=["input", "bbox_xywh"])


def test_padding_and_mixing_depend_on_the_targets_as_they_do_in_torchvision():
    policy = TreeTransform(sequence(exactly("translate_x", 0.25), Node("sample_pairing", 0.5)))
    steps = K.AugmentationSequential(policy.to_kornia(), data_keys=None)
    images = torch.linspace(0.5, 1, 6).view(6, 1, 1, 1).expand(6, 3, 24, 32)
    result = steps({"input": images, "mask": MASKS})
    assert torch.equal(result["input"], images)
    assert result["mask"].min() == 3
    result = steps({"input": images, "mask": MASKS, "bbox_xywh": CORNERS})
    assert not result["input"][..., :8].any()
    assert not result["mask"][..., :8].any()
    assert not torch.equal(steps({"input": images})["input"][..., 8:], images[..., 8:])


def test_a_forest_routes_each_sample_and_its_mask():
    trees = {"colour": Node("horizontal_flip"), "grey": Node("vertical_flip")}
    forest = ForestTransform(trees, grouper=ColourOrGrey()).to_kornia()
    images = torch.stack([IMAGES[0], IMAGES[0, :1].expand(3, -1, -1)])
    results = K.AugmentationSequential(forest, data_keys=["input", "mask"])(images, MASKS[:2])
    for result, given in zip(results, (images, MASKS), strict=True):
        assert torch.equal(result, torch.stack([given[0].flip(2), given[1].flip(1)]))
    assert torch.equal(forest(images, group="grey"), images.flip(2))


def test_same_on_batch_gives_one_path_and_a_device_is_never_read():
    policy = TreeTransform(Node("rotate", (-90, 90))).to_kornia()
    keys = ["input", "mask", "keypoints"]
    steps = K.AugmentationSequential(policy, data_keys=keys, same_on_batch=True)
    sample = IMAGES, MASKS, QUADS[:, 0]
    assert [len(result.unique(dim=0)) for result in steps(*sample)[::2]] == [1, 1]
    results = steps(*(part.to("meta") for part in sample))
    assert [result.shape for result in results] == [part.shape for part in sample]
