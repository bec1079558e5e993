"""A ratio means something only if the peers do the same work."""

import importlib
import random
from collections import Counter

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torchvision.ops import masks_to_boxes
from torchvision.transforms.v2 import functional as F

import augforest_graph
from augforest import Node
from augforest_vision import TreeTransform, presets
from augforest_vision.ops import OPS
from benchmarks import trees
from benchmarks.peers import walk, with_pyg
from benchmarks.speed import __main__ as speed
from benchmarks.speed import costs, fits, gpu, graphs, pictures
from tests.graph.samples import BUILT_IN, ring
from tests.graph.test_fit import rings
from tests.helpers import SEARCHED, exactly, levels_apart, path_probabilities, photo

SIDE = 48


@pytest.fixture
def images():
    pytest.importorskip("albumentations")
    random.seed(0)
    return importlib.import_module("benchmarks.speed.images")


@pytest.mark.parametrize("op", trees.SHARED_OPS)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_each_peer_changes_an_image_as_much_as_we_do(op, dtype, images):
    policy = TreeTransform(Node(op, OPS[op].trials[-1]))
    batch = F.to_dtype(photo(SIDE, SIDE), dtype, scale=True).repeat(200, 1, 1, 1)
    ours = levels_apart(policy(batch), batch).mean().item()
    for name, peer in images.batch_peers(policy, SIDE, dtype).items():
        assert levels_apart(peer(batch), batch).mean().item() == pytest.approx(ours, rel=0.35), name


@pytest.mark.parametrize(
    ("node", "settings"),
    [
        (exactly("translate", 0.125), {"padding_mode": "symmetric"}),
        (exactly("rotate", 20), {"interpolation": "nearest"}),
    ],
)
def test_each_peer_pads_and_interpolates_as_the_policy_does(node, settings, images):
    policy, batch = TreeTransform(node, **settings), photo(SIDE, SIDE)[None]
    for name, peer in images.batch_peers(policy, SIDE, torch.uint8).items():
        assert (peer(batch) != policy(batch)).double().mean() < 0.01, name


@pytest.mark.parametrize(
    "op", [op for op in trees.SHARED_OPS if OPS[op].family in ("flip", "shift", "tilt")]
)
def test_each_peer_keeps_a_box_on_its_mask(op, images):
    mask = torch.zeros(1, SIDE, SIDE, dtype=torch.uint8)
    mask[:, 14:26, 18:36] = 1
    sample = photo(SIDE, SIDE), mask, torch.tensor([[18.0, 14, 36, 26]])
    policy = TreeTransform(Node(op, 0.3 if op == "random_resized_crop" else None))
    for name, peer in images.peers_with_targets(policy, SIDE, "tensor").items():
        _, moved, boxes = peer(sample)
        assert not torch.equal(moved, mask), name
        assert (masks_to_boxes(moved) + torch.tensor([0, 0, 1, 1]) - boxes).abs().max() < 2, name


def test_one_command_prints_every_table(images, monkeypatch, capsys):
    def one_policy(side, seeds):
        return dict.fromkeys(["RA", "TA"], presets.rand_augment())

    small = [
        (images, "SINGLES", {32: (2, 2), 224: (1, 1)}),
        (images, "EPOCHS", {32: 4}),
        (images, "image_policies", one_policy),
        (gpu, "image_policies", one_policy),
        (gpu, "BATCHES", {32: 2}),
        (graphs, "graphs_in", lambda path: rings(graphs.BATCH_SIZE)),
        (fits, "IMAGES", fits.BATCH_SIZE),
        (fits, "EPOCHS", 1),
        (fits, "PROBABILITIES", [0.5]),
        (costs, "LARGEST_PROTEIN", 50),
        (costs, "SIDES", (32, 100)),
    ]
    for module, name, value in small:
        monkeypatch.setattr(module, name, value)
    for name in set(OPS) - set(SEARCHED):  # They are slow on the meta device.
        del OPS[name]
    monkeypatch.setitem(pictures.BATCHES, 32, 2)
    monkeypatch.delitem(pictures.BATCHES, 224)
    monkeypatch.setitem(speed.TABLES, "gpu", ("The GPU's rows, on the CPU", gpu.rows))
    monkeypatch.delitem(speed.TABLES, "starts")  # It would compile everything again.
    monkeypatch.setattr("sys.argv", ["", "--graphs", "rings", "--rounds", "1", "--seeds"])
    speed.main()
    printed = capsys.readouterr().out
    assert all(f"{title}\n\n| " in printed for title, _ in speed.TABLES.values())
    assert "| 224 px PIL, mask, boxes | 2 |" in printed


def test_the_peers_walk_takes_the_trees_paths():
    random.seed(0)
    root = trees.random_tree(5)
    run = walk.per_sample(root, lambda op, low, high: lambda path: (*path, op))
    counts = Counter(run(()) for _ in range(20_000))
    expected = path_probabilities(root)
    assert set(counts) == set(expected)
    assert np.allclose(
        [counts[path] / 20_000 for path in expected], [*expected.values()], atol=0.01
    )


@pytest.mark.parametrize("op", BUILT_IN)
def test_pyg_changes_a_graph_as_much_as_we_do(op):
    random.seed(0)
    graph = Data(torch.ones(100, 50), ring(100).edge_index)
    node = Node(op, 0.3)
    sizes = []
    for policy in (augforest_graph.TreeTransform(node), with_pyg.per_graph(node)):
        results = [policy(graph) for _ in range(100)]
        sizes.append(np.mean([(g.num_nodes, g.num_edges, g.x.square().sum()) for g in results], 0))
    assert sizes[1] == pytest.approx(sizes[0], rel=0.04)
