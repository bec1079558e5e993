"""Each op, on each back end, against torchvision, PIL or SciPy."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy import ndimage, stats
from torchvision.transforms.v2 import functional as F

from augforest import Node, sequence
from augforest_vision import TreeTransform
from augforest_vision.ops import OPS
from tests.helpers import BACK_ENDS, BUILT_IN, SEARCHED, exactly, levels_apart, photo, run

pytestmark = pytest.mark.parametrize("back_end", BACK_ENDS)
BILINEAR = F.InterpolationMode.BILINEAR


def affine(image, translate=(0, 0), slopes=(0, 0), **options):
    shear = [math.degrees(math.atan(slope)) for slope in slopes]
    return F.affine(image, 0.0, list(translate), 1.0, shear, BILINEAR, **options)


def shifted(image, right, down):
    return affine(image, (round(right * image.shape[2]), round(down * image.shape[1])))


def through_pil(function):
    return lambda image, m: F.pil_to_tensor(function(F.to_pil_image(image), m))


def blurred(image, sigma):
    return F.gaussian_blur(image, 2 * math.ceil(3 * sigma) + 1, sigma)


def with_edges(image, weight):
    planes = image.double().numpy()
    edges = [np.hypot(*(ndimage.sobel(p, axis, mode="nearest") for axis in (0, 1))) for p in planes]
    return torch.from_numpy(
        (planes * (1 - weight) + np.array(edges) / 4 * weight).clip(0, 255) / 255
    )


# op: (reference on uint8, magnitudes, most levels apart). torchvision truncates where we round.
REFERENCES = {
    "horizontal_flip": (lambda x, m: F.horizontal_flip(x), [None], 0),
    "vertical_flip": (lambda x, m: F.vertical_flip(x), [None], 0),
    "translate": (lambda x, m: shifted(x, m, m), [-0.2, 0.33, 1], 0),
    "translate_x": (lambda x, m: shifted(x, m, 0), [-0.2, 0.33], 0),
    "translate_y": (lambda x, m: shifted(x, 0, m), [-0.2, 0.33], 0),
    "rotate": (lambda x, m: F.rotate(x, m, BILINEAR), [-30, 7, 135], 1),
    "shear_x": (lambda x, m: affine(x, slopes=(m, 0), center=[0, 0]), [-0.3, 0.2], 1),
    "shear_y": (lambda x, m: affine(x, slopes=(0, m), center=[0, 0]), [-0.3, 0.2], 1),
    "brightness": (lambda x, m: F.adjust_brightness(x, 1 + m), [-1, -0.4, 0.9], 1),
    "contrast": (lambda x, m: F.adjust_contrast(x, 1 + m), [-1, -0.4, 0.9], 1.5),
    "color": (lambda x, m: F.adjust_saturation(x / 255, 1 + m), [-1, -0.4, 0.9], 1),
    "sharpness": (lambda x, m: F.adjust_sharpness(x / 255, 1 + m), [-1, -0.4, 0.9], 1),
    "hue": (lambda x, m: F.adjust_hue(x / 255, m), [-0.5, -0.02, 0.1, 0.4], 0.51),
    "grayscale": (lambda x, m: F.rgb_to_grayscale(x, len(x)), [None], 1.1),
    "invert": (lambda x, m: F.invert(x), [None], 0),
    "autocontrast": (through_pil(lambda x, m: ImageOps.autocontrast(x)), [None], 1),
    "equalize": (through_pil(lambda x, m: ImageOps.equalize(x)), [None], 0),
    "solarize": (through_pil(lambda x, m: ImageOps.solarize(x, m * 255)), [0, 0.2, 0.5, 1], 0),
    "posterize": (through_pil(ImageOps.posterize), [1, 4, 7, 8], 0),
    "gaussian_blur": (lambda x, m: blurred(x / 255, m), [0.1, 0.8, 2.5], 1),
    "sobel": (with_edges, [0.3, 1], 0.51),
}
DRAWN = {
    "color_distortion",
    "cutout",
    "gaussian_noise",
    "random_resized_crop",
    "rotate90",
    "sample_pairing",
}
assert set(SEARCHED) <= set(REFERENCES) | DRAWN, "an op of the default search needs a test here"


@pytest.mark.parametrize("as_float", [False, True], ids=["uint8", "float"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("op", REFERENCES)
def test_op_matches_its_reference(op, channels, as_float, back_end):
    reference, magnitudes, most = REFERENCES[op]
    batch = torch.stack([photo(), photo(name="china.jpg") // 2 + 30])[:, :channels]
    for magnitude in magnitudes:
        policy = TreeTransform(exactly(op, magnitude))
        results = run(policy, batch / 255 if as_float else batch, back_end)
        for image, result in zip(batch, results, strict=True):
            assert levels_apart(result, reference(image, magnitude)).max() <= most + 0.01


@given(
    op=st.sampled_from(["equalize", "autocontrast"]),
    side=st.integers(1, 40),
    low=st.integers(0, 255),
    span=st.sampled_from([1, 2, 5, 256]),
)
def test_histogram_ops_match_pil_on_flat_and_tiny_images(back_end, op, side, low, span):
    image = torch.randint(low, min(low + span, 256), (3, side, side), dtype=torch.uint8)
    reference, _, most = REFERENCES[op]
    result = run(TreeTransform(Node(op)), image[None], back_end)[0]
    assert levels_apart(result, reference(image, None)).max() <= most


def test_nearest_interpolation_and_fill_match_pil(back_end):
    policy = TreeTransform(exactly("rotate", 25), interpolation="nearest", fill=(1, 0.2, 0))
    expected = F.to_pil_image(photo()).rotate(25, Image.NEAREST, fillcolor=(255, 51, 0))
    apart = levels_apart(run(policy, photo()[None], back_end)[0], F.pil_to_tensor(expected))
    assert (apart > 0).double().mean() < 0.005  # ties between two neighbours


@given(right=st.integers(-12, 12), down=st.integers(-8, 8), flipped=st.booleans())
def test_symmetric_padding_matches_numpy(back_end, right, down, flipped):
    image = photo(8, 12)
    steps = [exactly("translate_x", right / 12), exactly("translate_y", down / 8)]
    tree = sequence(*[Node("horizontal_flip")] * flipped, *steps)
    result = run(TreeTransform(tree, padding_mode="symmetric"), image[None], back_end)[0]
    padded = np.pad(image.flip(2) if flipped else image, ((0, 0), (8, 8), (12, 12)), "symmetric")
    assert np.array_equal(result, padded[:, 8 - down : 16 - down, 12 - right : 24 - right])


def test_symmetric_padding_of_a_rotation_matches_scipy(back_end):
    policy = TreeTransform(exactly("rotate", 25), padding_mode="symmetric")
    expected = ndimage.rotate(photo().double(), 25, (1, 2), False, order=1, mode="reflect")
    result = run(policy, photo()[None], back_end)[0]
    assert levels_apart(result, torch.from_numpy(expected) / 255).max() <= 2


def fix_draws(policy, draws, monkeypatch):
    for method in ("one", "many"):
        monkeypatch.setattr(policy._uniforms, method, lambda *count: np.array([draws], float))


def copies(image, count=40):
    return image.repeat(count, 1, 1, 1)


@pytest.mark.parametrize("size", [(12, 12), (12, 16), (16, 12)])
def test_rotate90_makes_one_two_or_three_quarter_turns(back_end, size):
    image = photo(*size)
    turned = [F.rotate(image, 90 * turns) for turns in (1, 2, 3)]
    results = run(TreeTransform(Node("rotate90")), copies(image), back_end)
    matches = torch.tensor([[torch.equal(result, t) for t in turned] for result in results])
    assert (matches.sum(1) == 1).all()
    assert matches.any(0).all()


def test_cutout_erases_one_box_anywhere_inside(back_end):
    image = photo(8, 12).clamp(min=1)
    results = run(TreeTransform(Node("cutout", 0.5)), copies(image, 400), back_end)
    corners = set()
    for result in results:
        top, left = (result[0] == 0).nonzero()[0].tolist()
        assert torch.equal(result, F.erase(image, top, left, 4, 6, torch.zeros(())))
        corners.add((top, left))
    assert corners == {(top, left) for top in range(5) for left in range(7)}


def test_random_resized_crop_zooms_in_on_the_stated_area(back_end):
    # Two ramps: each output pixel then says where it was read from.
    y, x = torch.meshgrid(torch.linspace(0, 1, 30), torch.linspace(0, 1, 40), indexing="ij")
    ramps = torch.stack([x, y, torch.ones_like(x)])
    results = run(TreeTransform(Node("random_resized_crop", 0.6)), copies(ramps), back_end)
    width, height = (results[:, :2, -1, -1] - results[:, :2, 0, 0]).T
    assert width * height == pytest.approx(torch.full((40,), 0.4), abs=0.005)
    assert 0.74 < (width / height).min() < 0.85
    assert 1.2 < (width / height).max() < 1.34
    assert results[:, 0, 0, 0].std() > 0.05
    assert results[:, 2].min() > 0.999  # no fill shows


def test_random_resized_crop_matches_torchvision_on_a_whole_pixel_box(back_end, monkeypatch):
    policy = TreeTransform(Node("random_resized_crop", 0.75))
    fix_draws(policy, [0.5] * 6, monkeypatch)
    expected = F.resized_crop(photo(), 10, 14, 20, 28, [40, 56], BILINEAR)
    apart = levels_apart(run(policy, photo()[None], back_end)[0], expected)
    assert apart[:, 1:-1, 1:-1].max() <= 1  # At the rim we read on, past the box.


def test_color_distortion_is_torchvisions_four_jitters(back_end, monkeypatch):
    policy = TreeTransform(Node("color_distortion", 0.5))
    draws = [0, 0, 0, 0.25, 1, 0.75, 0]  # branch, choice, strength, then the four jitters
    fix_draws(policy, draws, monkeypatch)
    image = photo() / 255
    expected = F.adjust_saturation(F.adjust_contrast(F.adjust_brightness(image, 0.8), 1.4), 1.2)
    result = run(policy, image[None], back_end)[0]
    assert levels_apart(result, F.adjust_hue(expected, -0.1)).max() < 0.1


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_gaussian_noise_is_distributed_like_torchvisions(back_end, dtype):
    grey = F.to_dtype(torch.full((2, 3, 64, 64), 128, dtype=torch.uint8), dtype, scale=True)
    result = run(TreeTransform(Node("gaussian_noise", 0.1)), grey, back_end)
    expected = F.gaussian_noise(torch.full(grey.shape, 128 / 255), sigma=0.1)
    ours, theirs = (F.to_dtype(x, torch.uint8, scale=True).flatten() for x in (result, expected))
    assert stats.ks_2samp(ours, theirs).statistic < 0.02
    assert abs(np.corrcoef(result.flatten(0, 1).flatten(1)) - np.eye(6)).max() < 0.06


def test_sample_pairing_blends_with_the_image_before(back_end):
    first, second = photo(), photo(name="china.jpg")
    expected = F.pil_to_tensor(Image.blend(F.to_pil_image(second), F.to_pil_image(first), 0.3))
    policy = TreeTransform(Node("sample_pairing", 0.3))
    in_a_batch = run(policy, torch.stack([first, second]), back_end)[1]
    run(policy, first[None], back_end)
    alone = run(policy, second[None], back_end)[0]
    assert levels_apart(in_a_batch, expected).max() <= 1
    assert levels_apart(alone, expected).max() <= 1


@pytest.mark.parametrize("op", [op for op in BUILT_IN if OPS[op].scale])
def test_a_growing_magnitude_changes_more(op, back_end):
    sizes = {"rotate": [2, 8, 25], "posterize": [6, 4, 2], "solarize": [0.8, 0.6, 0.3]}
    sizes |= {"gaussian_blur": [0.5, 1, 2], "jpeg": [90, 50, 10], "clahe": [1.5, 3, 6]}
    sizes |= {"elastic": [0.01, 0.03, 0.08]}
    batch = torch.stack([photo(), photo(name="china.jpg")] * 4)
    for sign in (1, -1) if OPS[op].scale.symmetric else (1,):
        changes = [0]
        for size in sizes.get(op, [0.05, 0.15, 0.4]):
            torch.manual_seed(0)
            result = run(TreeTransform(exactly(op, sign * size)), batch, back_end)
            changes.append(levels_apart(result, batch).mean())
        assert (np.diff(changes) > 0).all()


def test_neighbouring_warps_are_resampled_once(back_end):
    def result(*nodes):
        return run(TreeTransform(sequence(*nodes)), photo()[None], back_end)[0]

    there, back = exactly("rotate", 30), exactly("rotate", -30)
    assert levels_apart(result(there, Node("identity"), back), photo()).max() == 0
    # Anything else between them ends the run, so the corners are lost.
    twice = F.rotate(F.invert(F.rotate(photo(), 30, BILINEAR)), -30, BILINEAR)
    assert levels_apart(result(there, Node("invert"), back), twice).max() <= 2


@given(
    ops=st.lists(st.sampled_from(["horizontal_flip", "vertical_flip", "rotate90"]), max_size=3),
    shift=st.integers(-13, 13),
    size=st.sampled_from([(12, 12), (12, 16), (13, 9)]),
)
def test_whole_pixel_warps_equal_a_general_warp_that_is_a_hair_off(back_end, ops, shift, size):
    steps = [*map(Node, ops), exactly("translate", shift / 13)]
    results = []
    for hair in ([], [exactly("rotate", 1e-5)]):
        torch.manual_seed(0)
        policy = TreeTransform(sequence(*steps, *hair), fill=0.4)
        results.append(run(policy, photo(*size)[None], back_end))
    assert torch.equal(*results)


def test_warps_compose_in_the_order_of_the_path(back_end):
    policy = TreeTransform(sequence(exactly("translate_x", 0.25), Node("horizontal_flip")))
    expected = F.horizontal_flip(shifted(photo(), 0.25, 0))
    assert torch.equal(run(policy, photo()[None], back_end)[0], expected)


TONES = [("brightness", 0.7), ("contrast", -0.4), ("solarize", 0.6), ("posterize", 5)]
TONES += [("invert", None), ("equalize", None), ("autocontrast", None)]


@given(steps=st.lists(st.sampled_from(TONES), min_size=2, max_size=5))
def test_fused_tables_equal_the_ops_one_by_one(back_end, steps):
    nodes = [exactly(*step) for step in steps]
    expected = batch = torch.stack([photo(), photo(name="china.jpg")])
    for node in nodes:
        expected = run(TreeTransform(node), expected, back_end)
    assert torch.equal(run(TreeTransform(sequence(*nodes)), batch, back_end), expected)
