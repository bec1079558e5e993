"""Image policies give the same result on a device as in host memory."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only
from torchvision import tv_tensors
from torchvision.transforms import v2

import augforest
from augforest import Node, sequence
from augforest_vision import ColourOrGrey, ForestTransform, TreeTransform, register_op
from tests.device.backend import DEVICE
from tests.helpers import BUILT_IN, photo

SIZE = 12, 16
WHITES = {torch.uint8: 255, torch.uint16: 65535}
TYPES = [torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float32]
# A device draws its noise from a generator of its own.
REPEATABLE = [op for op in BUILT_IN if op != "gaussian_noise"]
WARPS = [Node("rotate"), Node("horizontal_flip"), Node("translate"), Node("random_resized_crop")]


def photos(count, dtype=torch.float32):
    images = [photo(*SIZE, name=("flower.jpg", "china.jpg")[n % 2]) for n in range(count)]
    return v2.functional.to_dtype(torch.stack(images), dtype, scale=True)


def on_both(make_policy, *inputs, **options):
    """The results of a fresh policy under one seed: from the device, and from the host."""
    results = []
    for device in (DEVICE, torch.device("cpu")):

        def back(tensor, device=device):
            assert tensor.device == device
            return tensor.to("cpu")  # `.cpu()` would make a mask or boxes a plain tensor.

        moved = tree_map_only(torch.Tensor, lambda t, d=device: t.to(d), (inputs, options))
        torch.manual_seed(0)
        results.append(tree_map_only(torch.Tensor, back, make_policy()(*moved[0], **moved[1])))
    return results


def assert_same_picture(found, expected):
    assert (type(found), found.dtype) == (type(expected), expected.dtype)
    white = WHITES.get(found.dtype, 1)
    assert_close(found.double() / white, expected.double() / white, atol=1.01 / 255, rtol=0)


@pytest.mark.parametrize("op", REPEATABLE)
def test_each_op(op):
    batches = [photos(3, dtype) for dtype in TYPES]
    for images in [*batches, batches[0][0], batches[0][:, :1], tv_tensors.Video(batches[0])]:
        assert_same_picture(*on_both(lambda: TreeTransform(Node(op)), images))


@pytest.mark.parametrize("dtype", TYPES)
def test_noise_has_its_size_and_repeats(dtype):
    grey = v2.functional.to_dtype(torch.full((4, 3, *SIZE), 0.5), dtype, scale=True)
    noisy, again = (
        on_both(lambda: TreeTransform(Node("gaussian_noise", 0.1)), grey)[0] for _ in range(2)
    )
    assert torch.equal(noisy, again)
    assert (noisy.double() / WHITES.get(dtype, 1)).std().item() == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize(
    "settings", [{"interpolation": "nearest"}, {"fill": (1, 0, 0.5)}, {"padding_mode": "symmetric"}]
)
def test_each_setting(settings):
    tree = sequence(Node("rotate", p=0.7), Node("cutout", p=0.5))
    assert_same_picture(*on_both(lambda: TreeTransform(tree, **settings), photos(6, torch.uint8)))


@pytest.mark.parametrize("name", ["cifar10", "autoaugment", "trivial_augment", "flip_and_crop"])
def test_a_shipped_policy(name):
    found, expected = on_both(lambda: augforest.load(name), photos(8))
    assert_same_picture(found, expected)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.bool, torch.float16])
def test_masks_follow(dtype):
    images, masks = photos(3), torch.randint(5, (3, *SIZE)).to(dtype)
    for pair in [(images, tv_tensors.Mask(masks)), (images[0], tv_tensors.Mask(masks))]:
        for settings in ({"mask_fill": 1}, {"padding_mode": "symmetric"}):
            found, expected = on_both(
                lambda s=settings: TreeTransform(sequence(*WARPS), **s), *pair
            )
            assert_same_picture(found[0], expected[0])
            assert type(found[1]) is tv_tensors.Mask
            assert torch.equal(found[1], expected[1])
            assert not torch.equal(found[1], masks)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64])
def test_boxes_and_keypoints_follow(dtype):
    def boxes(rows, format):
        return tv_tensors.BoundingBoxes(rows, format=format, canvas_size=SIZE, dtype=dtype)

    target = {
        "boxes": boxes([[2, 3, 9, 8], [6, 1, 14, 10]], "XYXY"),
        "centred": boxes([[8, 6, 4, 4]], "CXCYWH"),
        "none": boxes(torch.zeros(0, 4), "XYWH"),
        "points": tv_tensors.KeyPoints([[4, 5], [10, 2]], canvas_size=SIZE, dtype=dtype),
        "labels": torch.tensor([3, 1]),
    }
    if dtype.is_floating_point:
        target["rotated"] = boxes([[8, 6, 4, 3, 20]], "CXCYWHR")
    found, expected = on_both(lambda: TreeTransform(sequence(*WARPS)), photos(1)[0], target)
    assert_close(found[1], expected[1])
    assert list(map(type, found[1].values())) == list(map(type, target.values()))
    assert not torch.equal(found[1]["boxes"], target["boxes"])


def test_targets_may_stay_on_the_host():
    policy, image = TreeTransform(Node("horizontal_flip")), photos(1)[0]
    mask = tv_tensors.Mask(torch.randint(5, SIZE))
    boxes = tv_tensors.BoundingBoxes([[2, 3, 9, 8]], format="XYXY", canvas_size=SIZE)
    found = policy(image.to(DEVICE), mask, boxes)
    expected = v2.RandomHorizontalFlip(1)(image, mask, boxes)
    assert_close(found[0].cpu(), expected[0])
    assert_close(found[1:], expected[1:])


def test_gradients_are_the_hosts():
    def gradient(images):
        policy = TreeTransform(sequence(Node("rotate"), Node("contrast"), Node("gaussian_blur")))
        return torch.autograd.grad(policy(images.requires_grad_()).square().sum(), images)[0]

    assert_close(*on_both(lambda: gradient, photos(2)))


def test_pairing_remembers_the_last_image():
    def last_result(first, second):
        policy = TreeTransform(Node("sample_pairing"))
        for image in (first.cpu(), first[:, :8]):
            policy(image)
        return policy(second)

    assert_same_picture(*on_both(lambda: last_result, *photos(2, torch.uint8)))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16])
def test_a_registered_op(dtype):
    register_op("gamma", v2.functional.adjust_gamma, magnitudes=[(0.7, 1.4)])
    tree = sequence(Node("horizontal_flip", p=0.5), Node("gamma", p=0.5))
    assert_same_picture(*on_both(lambda: TreeTransform(tree), photos(6, dtype)))


def test_an_op_from_albumentations():
    import albumentations

    register_op("negative", albumentations.InvertImg(p=1))
    found, _ = on_both(lambda: TreeTransform(Node("negative")), photos(2))
    assert_same_picture(found, 1 - photos(2))


def test_normalised_images_are_refused():
    with pytest.raises(ValueError, match="Normalize"):
        TreeTransform(Node("invert"))((photos(2) * 4 - 2).to(DEVICE))


def forest(groups=(0, 1), **options):
    trees = TreeTransform(sequence(*WARPS)), TreeTransform(Node("solarize"))
    return ForestTransform(dict(zip(groups, trees, strict=True)), **options)


@pytest.mark.parametrize("group", [1, [0, 1, 1, 0], torch.tensor([0, 1, 1, 0]), torch.tensor(0)])
def test_a_forest(group):
    masks = tv_tensors.Mask(torch.randint(5, (4, *SIZE)))
    found, expected = on_both(forest, photos(4, torch.uint8), masks, group=group)
    assert_same_picture(found[0], expected[0])
    assert torch.equal(found[1], expected[1])


@pytest.mark.parametrize("dtype", TYPES)
def test_a_forest_asks_its_grouper(dtype):
    images = photos(4)
    images[1:3] = images[1:3, :1].clone()
    images = v2.functional.to_dtype(images, dtype, scale=True)
    names = ["colour", "grey", "grey", "colour"]
    found, _ = on_both(lambda: forest(("colour", "grey"), grouper=ColourOrGrey()), images)
    assert_same_picture(found, on_both(lambda: forest(("colour", "grey")), images, group=names)[1])


def test_loss_weights_and_the_sampler_take_groups_on_the_device():
    policy = forest(weights={0: 0.25, 1: 0.75}, shares={0: 0.5, 1: 0.5})
    groups = torch.tensor([0, 1, 1, 0] * 5)
    found, _ = on_both(lambda: policy.loss_weights, groups)
    assert_close(found, torch.tensor([0.5, 1.5, 1.5, 0.5] * 5))
    assert list(policy.sampler(groups.to(DEVICE), seed=1)) == list(policy.sampler(groups, seed=1))


def test_a_forest_wraps_a_data_set_on_the_device():
    def items(images, groups):
        wrapped = forest().dataset(torch.utils.data.TensorDataset(images, groups), groups)
        return torch.stack([wrapped[index][0] for index in range(len(wrapped))])

    assert_same_picture(*on_both(lambda: items, photos(3), torch.tensor([0, 1, 0])))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16])
def test_a_preview(dtype):
    def pictures(device):
        torch.manual_seed(0)
        figure = forest().preview(photos(1, dtype).to(device), 1, torch.tensor([0], device=device))
        return np.array([image.get_array() for axes in figure.axes for image in axes.images], float)

    expected = pictures("cpu")
    assert len(expected) == 2
    np.testing.assert_allclose(pictures(DEVICE), expected, atol=expected.max() / 200)
