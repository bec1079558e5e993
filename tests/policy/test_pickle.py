"""Pickles hold ops by name, so they outlive changes to the library."""

import copy
import pickle
import pickletools

import pytest
import torch

import augforest
import augforest_graph
from augforest import Node
from augforest_vision import ForestTransform, TreeTransform, register_op
from augforest_vision.ops import OPS
from tests.helpers import photo
from tests.search.toy import fit


class Named(TreeTransform):
    def __init__(self, name):
        super().__init__(Node("invert"), fill=0.5)
        self._name = name


@pytest.mark.parametrize(
    "make",
    [
        lambda: augforest.load("cifar10"),
        lambda: augforest.load("photos_and_tiles"),
        lambda: augforest.load("graphcl").with_roles(charge="node"),
        lambda: augforest_graph.ForestTransform({0: Node("subgraph")}, mixture=True),
    ],
)
def test_a_pickle_holds_the_files_content_and_nothing_that_was_built_from_it(make):
    policy = make()
    content = pickle.dumps(policy)
    words = {word for _, word, _ in pickletools.genops(content) if isinstance(word, str)}
    modules = {word for word in words if word.startswith(("augforest.", "augforest_", "numpy"))}
    assert modules - {policy.provenance.get("model")} == {"augforest.policy.pickling"}
    assert pickle.loads(content).file_content() == policy.file_content()


def test_a_pickled_op_keeps_its_meaning_when_the_ops_are_numbered_otherwise():
    register_op("first", torch.zeros_like)
    register_op("second", torch.ones_like)
    forest = ForestTransform({name: Node(name) for name in ("first", "second", "invert")})
    content = pickle.dumps(forest)
    del OPS["first"]
    register_op("second", torch.sqrt)
    result = pickle.loads(content)(torch.full((3, 1, 1, 1), 0.25), group=list(forest.trees))
    assert result.flatten().tolist() == [0, 1, 0.75]
    assert "first" not in OPS


def test_a_copy_keeps_the_report_the_users_notes_and_the_users_subclass():
    policy = fit(epochs=1)
    policy.provenance["not JSON"], policy.note = {1, 2}, "mine"
    other = copy.deepcopy(policy)
    assert (str(other), str(other.report)) == (str(policy), str(policy.report))
    assert (other.provenance, other.note) == (policy.provenance, "mine")
    other = pickle.loads(pickle.dumps(Named("mine")))
    assert (type(other), other._name, other.settings["fill"]) == (Named, "mine", 0.5)
    assert torch.equal(other(photo()), 255 - photo())
