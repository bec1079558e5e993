"""The transform's contract: types in and out, batches, and refusals."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms, tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from augforest import Node, sequence
from augforest_vision import TreeTransform
from tests.helpers import BUILT_IN, SEARCHED, levels_apart, photo, trees

INVERT = TreeTransform(Node("invert"))


def rounding(op):
    """In levels. `color_distortion` rounds four times, and scales up its earlier errors."""
    return 8 if op == "color_distortion" else 1


def seeded(policy, sample, seed=0):
    torch.manual_seed(seed)
    return policy(sample)


MOVES = [
    *map(Node, ["horizontal_flip", "vertical_flip", "rotate90"]),
    Node("translate", (-0.7, 0.7)),
]
# Paths that only move whole pixels have a routine for each container.
ONLY_MOVES = st.lists(st.sampled_from(MOVES), min_size=1, max_size=4).map(
    lambda ops: sequence(*ops)
)


@settings(max_examples=250)
@given(
    root=trees() | ONLY_MOVES,
    channels=st.sampled_from([1, 3]),
    size=st.sampled_from([(12, 20), (20, 12), (9, 9), (8, 11)]),
    style=st.sampled_from([{}, {"fill": (0.2, 0.4, 0.9)}, {"padding_mode": "symmetric"}]),
    seed=st.integers(0, 99),
)
def test_every_container_gives_the_same_pixels_in_its_own_type(root, channels, size, style, seed):
    policy = TreeTransform(root, **style)
    image = photo(*size)[:channels]
    array = image.permute(1, 2, 0).numpy().copy()
    array.flags.writeable = False
    expected = seeded(policy, image, seed)
    assert type(expected) is torch.Tensor
    assert expected.is_contiguous()
    for sample, as_tensor in [
        (F.to_pil_image(image), F.pil_to_tensor),
        (array, lambda a: torch.tensor(a).permute(2, 0, 1)),
        (array[::-1].copy()[::-1].squeeze(), lambda a: F.to_image(a.copy())),
        (tv_tensors.Image(image), lambda t: t.data),
        (torch.tensor(array).permute(2, 0, 1), lambda t: t),
        (image.mT.contiguous().mT, lambda t: t),
        (image[None], lambda t: t[0]),
        (image[None].contiguous(memory_format=torch.channels_last), lambda t: t[0]),
    ]:
        result = seeded(policy, sample, seed)
        assert type(result) is type(sample)
        assert np.shape(result) == np.shape(sample)
        assert torch.equal(as_tensor(result), expected)
    assert torch.equal(image, photo(*size)[:channels])


@given(
    root=trees(),
    height=st.integers(1, 5),
    width=st.integers(1, 5),
    channels=st.sampled_from([1, 3]),
    dtype=st.sampled_from(
        [torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.double]
    ),
)
def test_tiny_images_of_any_type_work_and_stay_unchanged(root, height, width, channels, dtype):
    batch = torch.rand(8, channels, height, width)
    batch = (batch * 255).byte() if dtype == torch.uint8 else batch.to(dtype)
    before = batch.clone()
    policy = TreeTransform(root)
    samples = [batch, batch[0], batch[:0]]
    samples += [batch.detach().requires_grad_()] if batch.is_floating_point() else []
    for sample in samples:
        with torch.autocast("cpu"):
            result = policy(sample)
        assert (result.shape, result.dtype) == (sample.shape, dtype)
        assert ((result >= 0) & (result <= (255 if dtype == torch.uint8 else 1.0001))).all()
    assert torch.equal(batch, before)


@pytest.mark.parametrize("op", BUILT_IN)
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (4, 1), (2, 3), (1, 1, 3), (4, 1, 3), (1, 4, 3)])
def test_every_op_works_on_arrays_that_opencv_could_take_for_scalars(op, shape):
    array = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    policy = TreeTransform(Node(op))
    whole, fractional = seeded(policy, array), seeded(policy, array / 255)
    assert (whole.dtype, fractional.dtype) == (np.uint8, np.float64)
    assert levels_apart(torch.tensor(whole), torch.tensor(fractional)).max() <= rounding(op)


@pytest.mark.parametrize("op", BUILT_IN)
def test_uint8_and_float_agree_to_rounding(op):
    policy = TreeTransform(Node(op))
    batch = torch.stack([photo(), photo(name="china.jpg")])
    apart = levels_apart(seeded(policy, batch), seeded(policy, batch / 255))
    assert apart.max() <= rounding(op)
    assert apart.mean() < 0.6


@given(trees(tuple(op for op in BUILT_IN if op != "sample_pairing")))
def test_a_batch_equals_its_images_one_after_another(root):
    policy = TreeTransform(root)
    batch = torch.randint(256, (6, 3, 9, 9), dtype=torch.uint8)
    together = seeded(policy, batch)
    torch.manual_seed(0)
    assert torch.equal(together, torch.stack([policy(image) for image in batch]))


def test_it_composes_with_v1_and_v2():
    assert isinstance(INVERT, v2.Transform)
    picture, expected = F.to_pil_image(photo()), 1 - photo() / 255
    old = transforms.Compose([INVERT, transforms.ToTensor()])
    new = v2.Compose([v2.ToImage(), INVERT, v2.ToDtype(torch.float32, scale=True)])
    assert torch.allclose(old(picture), expected, atol=1e-6)
    result, label = new(picture, 3)
    assert torch.allclose(result, expected, atol=1e-6)
    assert (type(result), label) == (tv_tensors.Image, 3)


def test_labels_pass_through_wherever_they_stand():
    label = torch.tensor([1.0, 5.0])
    result = INVERT({"label": label, "name": "a", "image": photo(), "tags": np.arange(3)})
    assert result["label"] is label
    assert result["tags"].tolist() == [0, 1, 2]
    assert torch.equal(result["image"], 255 - photo())


BOXES = tv_tensors.BoundingBoxes([[0, 0, 1, 1]], format="XYXY", canvas_size=(4, 4))
NORMALISED = F.normalize(photo() / 255, [0.5] * 3, [0.25] * 3)


@pytest.mark.parametrize("p", [0, 1])
@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (NORMALISED, "before Normalize"),
        (NORMALISED[None], "before Normalize"),
        (NORMALISED.clone().requires_grad_(), "before Normalize"),
        (NORMALISED.permute(1, 2, 0).numpy(), "before Normalize"),
        (photo().float(), "Divide 0..255 values by 255"),
        (torch.full((3, 4, 4), torch.nan), "NaN"),
        (Image.new("RGBA", (4, 4)), r"'RGBA'.*convert\('RGB'\)"),
        (Image.new("P", (4, 4)), r"'P'.*convert\('RGB'\)"),
        (Image.new("I", (4, 4)), "scale it to floats"),
        (np.zeros((4, 4), np.int16), "not int16"),
        (np.zeros((13, 64, 80), np.uint16), "channels last"),
        (np.zeros((4, 4), np.int8), "not int8"),
        (np.zeros((3, 8, 8), np.uint8), "channels last"),
        (torch.zeros(8, 8, 3), "channels first"),
        (torch.zeros(8, 8), r"must be \(C, H, W\)"),
        (torch.zeros(3, 0, 8), "each side"),
        (torch.zeros(1, 1, 40_000), "each side"),
        (torch.zeros(3, 8, 8, dtype=torch.long), "not torch.int64"),
        ((photo(), BOXES), r"BoundingBoxes is for \(4, 4\) pixels"),
        ((torch.rand(2, 3, 4, 4), BOXES), "before collation"),
        ((torch.rand(2, 3, 4, 4), tv_tensors.Mask(torch.zeros(4, 4))), "a mask for each"),
        (tv_tensors.Mask(photo()), "found 0"),
        ((Image.new("RGB", (4, 4)), Image.new("L", (4, 4))), "found 2.*tv_tensors.Mask"),
        ("cat.jpg", "found 0 in .str"),
    ],
)
def test_unsupported_input_is_refused_on_every_path(sample, message, p):
    with pytest.raises((TypeError, ValueError), match=message):
        TreeTransform(Node("horizontal_flip", p=p))(sample)


def as_ray_sends(policy):
    """Its arrays arrive read-only."""
    buffers = []
    pickled = pickle.dumps(policy, 5, buffer_callback=buffers.append)
    return pickle.loads(pickled, buffers=map(bytes, buffers))


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), as_ray_sends]
)
def test_a_copy_behaves_alike_and_holds_no_image(clone):
    policy = TreeTransform(sequence(*map(Node, SEARCHED)))
    size = len(pickle.dumps(policy))
    expected = seeded(policy, photo())
    assert len(pickle.dumps(policy)) == size
    assert torch.equal(seeded(clone(policy), photo()), expected)
    assert len(clone(policy).trace(photo())[1]) == len(SEARCHED)


def test_sample_pairing_resizes_a_partner_and_does_without_one():
    policy = TreeTransform(Node("sample_pairing", 0.25))
    first = np.array([[0, 200]], np.uint8)
    assert policy(first).tolist() == [[50, 150]]  # itself, turned around
    policy(np.full((5, 7), 100, np.uint8))
    assert policy(first).tolist() == [[25, 175]]
