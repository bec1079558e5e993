import copy
import json
import pickle
from pathlib import Path

import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import augforest
from augforest import Node
from augforest_vision import TreeTransform, register_op
from augforest_vision.ops import BUILT_IN, OPS
from tests.helpers import BACK_ENDS, levels_apart, photo, run

SAVED = Path(__file__).parents[1] / "policy/saved"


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


def register_as_in_the_manual():
    register_op("gamma", F.adjust_gamma, magnitudes=[(0.7, 1.4)], unit="exponent", limits=(0.1, 10))
    register_op("clahe", torch.zeros_like)


@pytest.mark.parametrize("name", ["gamma", "clahe"])
def test_a_file_saved_with_a_users_op_never_loads_as_the_built_in_one(name):
    path = SAVED / f"vision-users-{name}-1.json"
    with pytest.raises(ValueError, match=rf"your own op '{name}'.*register_op"):
        augforest.load(path)
    register_as_in_the_manual()
    assert OPS[name] in augforest.load(path).ops


@pytest.mark.parametrize(
    "fields",
    [
        {"tree": {"op": "clahe", "p": 0.5}},
        {"units": {}, "tree": {"op": "clahe"}},
        {"units": {}, "tree": {"op": "clahe", "magnitude": 2, "p": 0.5}},
    ],
)
def test_a_node_that_was_typed_by_hand_is_the_built_in_op(fields, tmp_path):
    heading = {"format": "augforest", "version": 1, "domain": "vision"}
    (tmp_path / "policy.json").write_text(json.dumps(heading | fields))
    assert augforest.load(tmp_path / "policy.json").ops == [BUILT_IN["clahe"]]


def test_a_policy_keeps_its_op_whoever_has_the_name_later():
    ours = TreeTransform(Node("zoom"))
    register_op("zoom", torch.zeros_like)
    theirs = TreeTransform(Node("zoom"))
    assert copy.deepcopy(ours).ops == ours.with_settings(fill=1).ops == [BUILT_IN["zoom"]]
    OPS["zoom"] = BUILT_IN["zoom"]  # as in a spawned worker
    for other in (theirs, pickle.loads(pickle.dumps(theirs)), theirs.with_settings(fill=1)):
        assert not other(photo()).any()


def test_the_default_search_has_the_27_ops_of_the_first_release_and_then_the_users():
    register_op("mine", torch.sqrt)
    register_op("gamma", torch.sqrt)
    searched = [name for name, op in OPS.items() if not op.extra]
    assert len(searched) == 29
    assert searched[:1] + searched[-3:] == ["horizontal_flip", "sample_pairing", "mine", "gamma"]
