"""Each op does what its name says, by the stated share."""

import itertools
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse.csgraph import connected_components
from torch_geometric.data import Batch
from torch_geometric.utils import to_scipy_sparse_matrix, to_undirected

from augforest import Node
from augforest_graph import TreeTransform
from tests.graph.samples import graphs, labelled, library, pairs, ring


@pytest.fixture(params=["alone", "batched"])
def results(request):
    def draw(op, share, graph, count=1500):
        policy = TreeTransform(Node(op, share))
        if request.param == "alone":
            return [policy(graph) for _ in range(count)]
        return policy(Batch.from_data_list([graph] * count)).to_data_list()

    return draw


def edges_of(graph):
    return set(pairs(graph.node_id[graph.edge_index]))


RING = ring(6)
# What an op changed on RING, as shares.
CHANGES = {
    "drop_nodes": lambda g: [1 - g.num_nodes / 6],
    "subgraph": lambda g: [1 - g.num_nodes / 6],
    "drop_edges": lambda g: [1 - g.num_edges / 12],
    "add_edges": lambda g: [g.num_edges / 12 - 1],
    "permute_edges": lambda g: [
        len(edges_of(g) - edges_of(RING)) / 12,
        len(edges_of(RING) - edges_of(g)) / 12,
    ],
    "mask_nodes": lambda g: [(g.x == 0).all(1).float().mean()],
    "mask_features": lambda g: [(g.x == 0).all(0).float().mean()],
    "feature_noise": lambda g: [(g.x - RING.x).square().mean() / 0.1],  # the variance over sigma
}


@pytest.mark.parametrize("op", CHANGES)
def test_on_a_small_graph_the_mean_share_changed_is_the_magnitude(op, results):
    changes = torch.tensor([CHANGES[op](graph) for graph in results(op, 0.1, RING)])
    error = changes.std(0) / len(changes) ** 0.5
    assert ((changes.mean(0) - 0.1).abs() < 4 * error).all()


@given(st.sampled_from(["drop_nodes", "subgraph"]), graphs(), st.floats(0, 1))
def test_removing_nodes_gives_pygs_induced_subgraph(op, graph, share):
    result = TreeTransform(Node(op, share))(graph)
    assert abs(result.num_nodes - max((1 - share) * graph.num_nodes, 1)) < 1
    del graph.node_names, graph.y
    expected = graph.subgraph(result.node_id)
    assert torch.equal(result.edge_index, expected.edge_index)
    assert torch.equal(result.x, expected.x)


def assert_uniform(outcomes, possible):
    counts = Counter(outcomes)
    assert set(counts) == set(possible)
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_every_set_of_nodes_is_as_likely_to_stay(results):
    kept = (tuple(graph.node_id.tolist()) for graph in results("drop_nodes", 0.5, RING))
    assert_uniform(kept, itertools.combinations(range(6), 3))


def test_edges_are_dropped_independently(results):
    square = ring(4)
    kept = (
        frozenset(e for e in edges_of(g) if e[0] < e[1]) for g in results("drop_edges", 0.5, square)
    )
    sides = [edge for edge in edges_of(square) if edge[0] < edge[1]]
    assert_uniform(kept, [frozenset(c) for n in range(5) for c in itertools.combinations(sides, n)])


def test_every_free_pair_is_as_likely_to_be_joined(results):
    added = (min(edges_of(g) - edges_of(RING)) for g in results("add_edges", 1 / 6, RING))
    assert_uniform(added, set(itertools.combinations(range(6), 2)) - edges_of(RING))


def test_a_dense_graph_is_filled_and_a_directed_one_stays_directed(results):
    nodes = torch.arange(30)
    nearly = labelled(to_undirected(torch.combinations(nodes).T[:, 40:]), 30)
    assert {graph.num_edges for graph in results("add_edges", 0.5, nearly, 5)} == {30 * 29}
    cycle = labelled(torch.stack([nodes, nodes.roll(1)]), 30)
    for graph in results("add_edges", 0.5, cycle, 5):
        assert graph.num_edges == 45
        assert sum(edge[::-1] in edges_of(graph) for edge in edges_of(graph)) < 10


def test_a_subgraph_is_connected_until_its_component_runs_out(results):
    two_rings = labelled(torch.cat([ring(10).edge_index, ring(10).edge_index + 10], 1), 20)
    for share, sizes in ((0.6, [8]), (0.25, [5, 10])):
        for graph in results("subgraph", share, two_rings, 50):
            adjacency = to_scipy_sparse_matrix(graph.edge_index, num_nodes=graph.num_nodes)
            assert sorted(Counter(connected_components(adjacency)[1]).values()) == sizes


def test_a_subgraph_starts_anywhere_and_crosses_a_random_edge(results):
    star = labelled(to_undirected(torch.tensor([[0, 0, 0], [1, 2, 3]])), 4)
    assert_uniform((g.node_id.item() for g in results("subgraph", 1, star)), range(4))
    assert_uniform((g.node_id[1].item() for g in results("subgraph", 0.5, star)), range(1, 4))


def test_every_relation_of_a_heterogeneous_graph_grows_by_the_share(results):
    graph = library(20, 30)
    for result in results("add_edges", 0.5, graph, 3):
        for kind in graph.edge_types:
            assert result[kind].num_edges == pytest.approx(1.5 * graph[kind].num_edges, rel=0.1)


def test_integer_features_get_no_noise(results):
    graph = ring(5)
    graph.x = graph.x.long()
    assert all(torch.equal(result.x, graph.x) for result in results("feature_noise", 5, graph, 3))
