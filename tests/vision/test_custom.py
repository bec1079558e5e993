import pickle

import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import augforest
from augforest import Node
from augforest_vision import TreeTransform, register_op
from augforest_vision.ops import OPS
from tests.helpers import BACK_ENDS, levels_apart, photo, run


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_registered_op_saves_loads_and_runs(back_end, tmp_path):
    register_op("gamma", F.adjust_gamma, magnitudes=[2.0], unit="exponent", limits=(0.1, 10))
    TreeTransform(Node("invert", left=Node("gamma"))).save(tmp_path / "policy.json")
    result = run(augforest.load(tmp_path / "policy.json"), photo()[None], back_end)[0]
    assert levels_apart(result, (1 - photo() / 255) ** 2).max() <= 0.51


def test_a_file_needs_the_registration_but_a_pickle_does_not(tmp_path):
    register_op("mirror", F.horizontal_flip)
    policy = TreeTransform(Node("mirror"))
    policy.save(tmp_path / "policy.json")
    del OPS["mirror"]
    with pytest.raises(ValueError, match=r"'mirror'.*register_op"):
        augforest.load(tmp_path / "policy.json")
    assert torch.equal(pickle.loads(pickle.dumps(policy))(photo()), photo().flip(2))


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_an_op_that_works_in_place_never_reaches_the_callers_tensor(back_end):
    register_op("blank", torch.Tensor.zero_)
    batch = torch.ones(2, 1, 4, 4)
    assert not run(TreeTransform(Node("blank")), batch, back_end).any()
    assert batch.all()


def test_wrong_registrations_and_results_are_named():
    with pytest.raises(ValueError, match="built-in"):
        register_op("rotate", F.rotate)
    with pytest.raises(ValueError, match="use 0 to 1"):
        register_op("mine", F.rotate, magnitudes=[5], limits=(0, 1))
    register_op("shrink", lambda image: image[:, 1:])
    with pytest.raises(ValueError, match="'shrink' turned shape"):
        TreeTransform(Node("shrink"))(photo())
    register_op("to_pil", F.to_pil_image)
    with pytest.raises(TypeError, match="'to_pil' must return a float tensor"):
        TreeTransform(Node("to_pil"))(photo())


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize(
    "theirs",
    [
        v2.JPEG(50),
        v2.RandomSolarize(128, p=1),
        v1.RandomEqualize(1),
        v1.RandomPosterize(3, 1),
        lambda image: F.jpeg(image, 20),
    ],
)
def test_a_transform_that_takes_only_8_bits_works_as_in_torchvision(theirs, back_end):
    register_op("theirs", theirs)
    for image in (photo(), photo() / 255):
        result = run(TreeTransform(Node("theirs")), image[None], back_end)[0]
        assert levels_apart(result, theirs(photo())).max() < 0.01


def test_such_a_transform_keeps_its_own_probability():
    register_op("theirs", v1.RandomPosterize(1, p=0.5))
    results = TreeTransform(Node("theirs"))(torch.full((400, 1, 2, 2), 0.3))
    assert (results == 0).double().mean() == pytest.approx(0.5, abs=0.08)
