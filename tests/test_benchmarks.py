"""A ratio means something only if the peers do the same work."""

import random
from collections import Counter

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import augforest_graph
from augforest import Node
from augforest_vision import TreeTransform
from augforest_vision.ops import OPS
from benchmarks import speed, trees
from benchmarks.peers import walk, with_kornia, with_pyg
from tests.graph.samples import BUILT_IN, ring
from tests.helpers import levels_apart, path_probabilities, photo

SIDE = 48


@pytest.mark.parametrize("op", trees.SHARED_OPS)
def test_each_peer_changes_an_image_as_much_as_we_do(op):
    pytest.importorskip("albumentations")
    random.seed(0)
    node = TreeTransform(Node(op, OPS[op].trials[-1])).root
    batch = photo(SIDE, SIDE).repeat(300, 1, 1, 1)
    results = {
        name: torch.stack([peer(image) for image in batch])
        for name, peer in speed.per_image_peers(node, SIDE, "tensor").items()
    }
    results["kornia"] = with_kornia.on_batches(node)(batch / 255)
    if op.startswith("shear"):
        del results["transforms", "alb"]  # It shears about the centre, at the same cost.
    ours = levels_apart(TreeTransform(node)(batch), batch).mean().item()
    for name, result in results.items():
        assert levels_apart(result, batch).mean().item() == pytest.approx(ours, rel=0.35), name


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
