"""16-bit and multispectral images."""

import numpy as np
import pytest
import torch
from PIL import Image

import augforest
from augforest import Node
from augforest_vision import ColourOrGrey, ForestTransform, TreeTransform
from augforest_vision.ops import OPS
from augforest_vision.ops.color import RGB_FAMILY
from tests.helpers import BUILT_IN, levels_apart, photo
from tests.search.toy import bars, fit, linear
from tests.vision.test_transform import seeded

RGB_OPS = [op for op in BUILT_IN if OPS[op].family == RGB_FAMILY]


@pytest.mark.parametrize("op", BUILT_IN)
def test_16_bits_equal_floats_in_every_container(op):
    levels = np.random.default_rng(0).integers(0, 2**16, (9, 12), np.uint16)
    policy = TreeTransform(Node(op))
    expected = seeded(policy, levels.astype("f4") / 65535) * 65535
    tensor = torch.from_numpy(levels)[None]
    for sample in (levels, levels.astype(">u2"), Image.fromarray(levels), tensor, tensor[None]):
        result = seeded(policy, sample)
        assert type(result) is type(sample)
        assert np.asarray(result).dtype == np.asarray(sample).dtype
        assert np.abs(np.asarray(result).squeeze() - expected).max() <= 0.51


@pytest.mark.parametrize("op", sorted(set(BUILT_IN) - {*RGB_OPS, "contrast", "gaussian_noise"}))
def test_each_band_is_treated_as_a_grey_image_would_be(op):
    bands = torch.cat([photo(), photo(name="china.jpg")])[:5]
    policy = TreeTransform(Node(op))
    result = seeded(policy, bands)
    expected = torch.cat([seeded(policy, band[None]) for band in bands])
    assert levels_apart(result, expected).float().mean() < 0.6
    array = seeded(policy, bands.permute(1, 2, 0).numpy())
    assert np.array_equal(array, result.permute(1, 2, 0))


def test_contrast_turns_about_the_mean_of_all_bands():
    bands = torch.rand(13, 16, 20)
    result = TreeTransform(Node("contrast", (-0.5, -0.5)))(bands)
    torch.testing.assert_close(result, (bands + bands.mean()) / 2)


@pytest.mark.parametrize("op", RGB_OPS)
def test_an_op_that_needs_rgb_is_refused_by_name_on_every_path(op):
    with pytest.raises(ValueError, match=f"{op} needs RGB, but the image has 4 channels"):
        TreeTransform(Node(op, p=0))(torch.rand(4, 8, 8))


@pytest.mark.parametrize("search", ["race", "paper"])
def test_a_search_on_16_bit_bands_leaves_those_ops_out(search):
    pairs = [((x.repeat(5, 1, 1) * 65535).to(torch.uint16), y) for x, y in bars(48, 0)]
    options = {"make_model": lambda: linear(inputs=320), "train": pairs, "max_depth": 1}
    policy = fit(ops=None, search=search, epochs=2, **options)
    tried = {c.node.op for step in policy.report.steps for c in step.candidates}
    assert "rotate" in tried
    assert not tried & set(RGB_OPS)
    assert policy(pairs[0][0]).dtype == torch.uint16
    with pytest.raises(ValueError, match="hue needs RGB"):
        fit(ops=["rotate", "hue"], search=search, **options)


@pytest.mark.parametrize("op", BUILT_IN)
def test_12_bits_equal_floats_at_their_white_level(op):
    levels = np.random.default_rng(0).integers(0, 2**12, (9, 12), np.uint16)
    policy = TreeTransform(Node(op), white_level=4095)
    expected = seeded(policy, levels.astype("f4") / 4095) * 4095
    for sample in (levels, Image.fromarray(levels), torch.from_numpy(levels)[None]):
        assert np.abs(np.asarray(seeded(policy, sample)).squeeze() - expected).max() <= 0.51


def test_each_tree_of_a_forest_has_its_own_white_level_and_clips_nothing():
    trees = {bits: TreeTransform(Node("invert"), white_level=2**bits - 1) for bits in (10, 12)}
    forest, batch = ForestTransform(trees), torch.full((2, 1, 1, 1), 1000, dtype=torch.uint16)
    assert forest(batch, group=[10, 12]).flatten().tolist() == [23, 3095]
    for bright in (np.full((2, 2), 1024, np.uint16), torch.full((1, 2, 2), 1024).to(torch.uint16)):
        with pytest.raises(ValueError, match=r"reaches 1024.*white_level=4095"):
            forest(bright, group=10)


@pytest.mark.parametrize("search", ["race", "paper"])
def test_a_fit_reads_the_white_level_from_the_data_and_saves_it(search, tmp_path):
    pairs = [((x * 4095).to(torch.uint16), y) for x, y in bars(48, 0)]
    fit(train=pairs, ops=None, search=search, epochs=1, max_depth=1).save(tmp_path / "policy.json")
    settings = augforest.load(tmp_path / "policy.json").settings
    assert settings["white_level"] == 4095
    ramp = torch.arange(4096).view(1, 64, 64).to(torch.uint16)
    assert len(TreeTransform(Node("posterize", 4), **settings)(ramp).int().unique()) == 16


def test_12_bit_colour_is_not_taken_for_grey():
    colour = (photo().int() // 8 + 200) * 16
    batch = torch.stack([colour, colour[:1].expand(3, -1, -1)]).to(torch.uint16)
    assert ColourOrGrey()(batch) == ["colour", "grey"]
