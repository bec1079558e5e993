import pytest
import torch

import augforest
from augforest import Node
from augforest_graph import MoleculeGIN
from augforest_vision import TreeTransform
from tests.graph.samples import ring
from tests.helpers import photo


@pytest.mark.parametrize("name", augforest.list_policies())
def test_each_runs_and_says_where_it_came_from(name):
    policy = augforest.load(name)
    facts = policy.provenance
    if facts["origin"] == "learned":
        assert {"data", "model", "seed", "command"} <= set(facts)
        scores = facts["test_scores"]
        assert scores["this policy"] >= scores["none"]
    if getattr(policy, "encoder", None):
        assert policy.attach(MoleculeGIN(width=64)).encoder.table.weight.shape == (174, 64)
    elif policy.domain == "vision":
        batch = photo().repeat(32, 1, 1, 1)
        group = {"group": "colour"} if hasattr(policy, "trees") else {}
        assert not torch.equal(policy(batch, **group), batch)
    else:
        assert 0 < policy(ring(20)).num_nodes <= 20


def test_a_file_comes_before_a_name_and_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cifar10").mkdir()
    assert augforest.load("cifar10").root == augforest.load("CIFAR-10").root
    TreeTransform(Node("invert")).save("simclr")
    assert augforest.load("simclr").root == Node("invert")
