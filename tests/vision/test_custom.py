import pickle

import pytest
import torch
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
