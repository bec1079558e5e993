"""Files in each released format. They must open in every later release: never edit them."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch_geometric.data import Batch, Data

import augforest
from augforest import Node, load
from augforest_graph import GIN, MoleculeGIN, SizeAndDegree

SAVED = Path(__file__).parent / "saved"
EITHER = Node("any_of", p=0.25, choices=[Node("cutout", 0.5), Node("invert")])


@pytest.mark.parametrize(
    ("name", "root", "settings"),
    [
        (
            "vision-tree-1",
            Node("horizontal_flip", None, 0.5, Node("rotate", (-15, 15), 0.75), EITHER),
            {"interpolation": "nearest", "fill": [0, 0.5, 1], "padding_mode": "constant"},
        ),
        (
            "graph-tree-1",
            Node("drop_nodes", 0.1, 0.5, Node("subgraph", (0.1, 0.3), 0.25)),
            {"roles": {"charge": "node"}},
        ),
    ],
)
def test_a_released_file_opens_whole(name, root, settings):
    policy = augforest.load(SAVED / f"{name}.json")
    assert (policy.root, policy.settings) == (root, settings)
    assert (policy.importances(), policy.provenance) == ({root.op: 0.125}, {"seed": 0})


def test_a_released_image_forest_opens_whole():
    forest = augforest.load(SAVED / "vision-forest-1.json")
    roots = {group: tree.root for group, tree in forest.trees.items()}
    assert roots == {0: Node("rotate", (-15, 15)), "grün": Node("invert", p=0.5)}
    assert (forest.weights, forest.provenance) == ({0: 0.25, "grün": 0.75}, {"seed": 0})


@pytest.mark.parametrize("name", ["vision-tree-1", "vision-forest-1", "vision-albumentations-1"])
def test_a_released_image_policy_draws_as_it_did_in_its_release(name):
    if "albumentations" in name:
        library = pytest.importorskip("albumentations")
        import augforest_vision.albumentations  # noqa: F401 - `load` needs the class.

        steps = library.load(SAVED / f"{name}.json")
        calls = [lambda image: steps(image=image)["image"]] * 12
    elif "forest" in name:
        calls = [partial(load(SAVED / f"{name}.json"), group=group) for group in (0, "grün")] * 6
    else:
        calls = [load(SAVED / f"{name}.json")] * 12
    with np.load(SAVED / "vision-draws-1.npz") as saved:
        torch.manual_seed(0)
        results = np.array([call(saved["image"]) for call in calls], int)
        assert np.abs(results - saved[name]).max() <= 1


def test_a_released_graph_forest_opens_whole():
    forest = augforest.load(SAVED / "graph-forest-1.json")
    small, large = forest.trees.values()
    assert (small.root, large.root) == (Node("drop_nodes", 0.1, 0.5), Node("subgraph", (0.1, 0.3)))
    assert (small.importances(), small.provenance) == ({"drop_nodes": 0.125}, {"seed": 1})
    assert (large.settings, forest.grouper) == (
        {"roles": {"charge": "node"}},
        SizeAndDegree([20], []),
    )
    assert [*forest.weights.values(), *forest.shares.values()] == [0.25, 0.75, 0.5, 0.5]


class Embedder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(6, 8)

    def forward(self, graph):
        return self.embed(graph.x)[0, :3].tolist()


def test_a_released_augmenter_opens_whole():
    policy = augforest.load(SAVED / "graph-gabo-1.safetensors")
    model, graph = policy.attach(Embedder()), Data(torch.tensor([1, 4]), torch.tensor([[1], [0]]))
    torch.manual_seed(0)
    assert model(graph) == pytest.approx([0.357, -0.439, -1.142], abs=1e-3)
    assert model.eval()(graph) == pytest.approx([0.361, -0.32, -1.658], abs=1e-3)
    assert policy.provenance == {"seed": 0}


def test_the_weights_of_released_graph_models_load_and_predict_alike():
    models = torch.nn.ModuleList([GIN([2] * 9, 1, 4, 1), MoleculeGIN(1, 4, 2)]).eval()
    models.load_state_dict(load_file(SAVED / "graph-models-1.safetensors"))
    graph = Data(torch.eye(2, 9).long(), torch.tensor([[0, 1], [1, 0]]), torch.ones(2, 3).long())
    for _ in range(2):
        outputs = [model(Batch.from_data_list([graph])).item() for model in models]
        assert outputs == pytest.approx([-0.110845, 0.935616], abs=1e-5)
        models.load_state_dict(models.state_dict())
