"""Batches from PyG's loaders. Its own samplers need compiled packages, so a plain one stands in."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric import transforms as T
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import ClusterData, ClusterLoader, LinkLoader, NodeLoader
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput, SamplerOutput
from torch_geometric.sampler.neighbor_sampler import edge_sample, node_sample
from torch_geometric.utils import scatter, trim_to_layer

from augforest import Node
from augforest_graph import TreeTransform
from tests.graph.samples import STRUCTURAL, library, pairs, policies, random_graph
from tests.graph.test_transform import assert_equal


class Neighbours(BaseSampler):
    """Three incoming edges for each node, for two hops, in the order of `NeighborSampler`."""

    def __init__(self, data, disjoint=False):
        self.data, self.disjoint = data, disjoint
        self.typed = isinstance(data, HeteroData)
        self.edges = data.edge_index_dict if self.typed else {(0, 0, 0): data.edge_index}

    def sample_from_nodes(self, index):
        return node_sample(index, self.sample)

    def sample_from_edges(self, index, neg_sampling=None):
        counts = self.data.num_nodes_dict if self.typed else self.data.num_nodes
        return edge_sample(index, self.sample, counts, self.disjoint, None, neg_sampling)

    def sample(self, seeds, time):
        nodes, trees = {kind: [] for key in self.edges for kind in key[::2]}, 0
        for kind, own in (seeds if self.typed else {0: seeds}).items():
            nodes[kind] = [((trees + i) * self.disjoint, n) for i, n in enumerate(own.tolist())]
            trees += len(own)
        found = {key: [] for key in self.edges}
        node_hops = {kind: [len(own)] for kind, own in nodes.items()}
        edge_hops = {key: [] for key in self.edges}
        for _ in range(2):
            sizes = {kind: len(own) for kind, own in nodes.items()}
            for key, index in self.edges.items():
                sources, stop = nodes[key[0]], sizes[key[2]]
                for target in range(stop - node_hops[key[2]][-1], stop):
                    tree, node = nodes[key[2]][target]
                    incoming = (index[1] == node).nonzero()[:, 0]
                    for edge in incoming[torch.randperm(len(incoming))[:3]].tolist():
                        if (source := (tree, int(index[0, edge]))) not in sources:
                            sources.append(source)
                        found[key].append((sources.index(source), target, edge))
                edge_hops[key].append(len(found[key]) - sum(edge_hops[key]))
            for kind, own in nodes.items():
                node_hops[kind].append(len(own) - sizes[kind])

        def column(lists, place):
            return {k: torch.tensor([row[place] for row in v]).long() for k, v in lists.items()}

        parts = [column(nodes, 1), *(column(found, place) for place in range(3))]
        parts += [column(nodes, 0) if self.disjoint else None, node_hops, edge_hops]
        if self.typed:
            return HeteroSamplerOutput(*parts)
        return SamplerOutput(*(part and next(iter(part.values())) for part in parts))


def citations():
    graph = random_graph(60, 0.1, y=torch.arange(60) % 2, year=torch.arange(60.0))
    graph.train_idx = torch.arange(10)
    return graph


def node_batch(data, seeds, disjoint=False, **options):
    sampler = Neighbours(data, disjoint)
    return next(iter(NodeLoader(data, sampler, seeds, batch_size=4, shuffle=True, **options)))


def seed_outputs(batch, trim):
    x, index = batch.x.double(), batch.edge_index
    for layer in range(2):
        if trim:
            hops = batch.num_sampled_nodes, batch.num_sampled_edges
            x, index, _ = trim_to_layer(layer, *hops, x, index)
        x = x + scatter(x[index[0]], index[1], dim_size=len(x))
    return x[: int(batch.batch_size)]


def check_hops(batch):
    assert sum(batch.num_sampled_nodes) == batch.num_nodes
    assert sum(batch.num_sampled_edges) == batch.num_edges == len(set(pairs(batch.edge_index)))
    assert batch.edge_index[1].diff().ge(0).all()


@given(policies(STRUCTURAL), st.booleans(), st.booleans())
def test_seeds_stay_first_and_trimming_stays_exact(root, disjoint, collated):
    data = citations()
    before = node_batch(data, torch.arange(10), disjoint)
    policy = TreeTransform(root, roles={"y": "graph"})
    if collated and not disjoint:
        after = policy(Batch.from_data_list([node_batch(data, None), before]))[1]
    else:
        after = policy(before)
    assert (after.batch_size, after.num_sampled_nodes[0]) == (4, 4)
    assert torch.equal(after.n_id[:4], before.n_id[:4])
    assert torch.equal(after.input_id, before.input_id)
    assert torch.equal(after.train_idx, data.train_idx)
    for name in ("x", "y", "year"):
        assert torch.equal(after[name], data[name][after.n_id])
    assert torch.equal(after.edge_attr, data.edge_attr[after.e_id])
    check_hops(after)
    torch.testing.assert_close(seed_outputs(after, True), seed_outputs(after, False))
    if disjoint:
        assert torch.equal(*after.batch[after.edge_index])


@pytest.mark.parametrize("disjoint", [False, True])
def test_the_share_is_of_the_neighbours_and_of_the_edges(disjoint):
    batch = node_batch(citations(), None, disjoint)
    for op in ("drop_nodes", "subgraph"):
        assert abs(TreeTransform(Node(op, 0.5))(batch).num_nodes - (batch.num_nodes + 4) / 2) < 1
    counts = [TreeTransform(Node("add_edges", 0.2))(batch).num_edges for _ in range(100)]
    assert sum(counts) / 100 == pytest.approx(1.2 * batch.num_edges, rel=0.04)


@given(policies(STRUCTURAL), st.booleans())
def test_a_heterogeneous_batch_can_still_be_trimmed(root, disjoint):
    before = node_batch(library(15, 25), "paper", disjoint)
    after = TreeTransform(root)(before)
    assert torch.equal(after["paper"].n_id[:4], before["paper"].n_id[:4])
    hops = after.num_sampled_nodes_dict, after.num_sampled_edges_dict
    x, edges, _ = trim_to_layer(1, *hops, after.x_dict, after.edge_index_dict)
    for (source, name, target), index in edges.items():
        assert sum(after[name].num_sampled_edges) == after[name].num_edges
        assert sum(after[source].num_sampled_nodes) == after[source].num_nodes
        assert (index[0] < len(x[source])).all()
        whole = after[name].edge_index
        assert pairs(index) == pairs(whole[:, whole[1] < after[target].num_sampled_nodes[0]])
        if disjoint:
            assert torch.equal(after[source].batch[whole[0]], after[target].batch[whole[1]])


@given(policies(STRUCTURAL), st.sampled_from(["binary", "triplet"]), st.booleans(), st.booleans())
def test_a_link_batch_keeps_all_its_pairs(root, mode, disjoint, typed):
    data = library(8, 9) if typed else random_graph(12, 0.4)
    links = ("author", "writes", "paper") if typed else None
    options = {"neg_sampling": {"mode": mode, "amount": 2}, "batch_size": 3, "shuffle": True}
    before = next(iter(LinkLoader(data, Neighbours(data, disjoint), links, **options)))

    def supervised_and_edges(batch):
        stores = [batch[key] for key in ("author", "writes", "paper")] if typed else [batch] * 3
        source, store, target = stores
        if mode == "binary":
            starts, stops = store.edge_label_index
            assert store.edge_label.tolist() == [1] * 3 + [0] * 6
        else:
            starts = source.src_index.repeat(3)
            stops = torch.cat([target.dst_pos_index, *target.dst_neg_index.T])
        named = [(starts, stops), store.edge_index]
        return [pairs(torch.stack([source.n_id[a], target.n_id[b]])) for a, b in named]

    old_pairs, old_edges = supervised_and_edges(before)
    new_pairs, new_edges = supervised_and_edges(TreeTransform(root)(before))
    assert new_pairs == old_pairs
    assert all(new_edges.count(pair) <= old_edges.count(pair) for pair in old_pairs)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("op", STRUCTURAL)
def test_a_loader_may_make_the_batch_sparse_first(op):
    before = node_batch(citations(), None)
    after = TreeTransform(Node(op, 0.4))(T.ToSparseTensor()(before))
    adjacency = after.adj_t.to_dense()
    assert sum(after.num_sampled_edges) == len(after.e_id) == adjacency.count_nonzero()
    assert after.num_sampled_edges[0] == adjacency[:4].count_nonzero()
    assert torch.equal(after.n_id[:4], before.n_id[:4])


@pytest.mark.parametrize("op", STRUCTURAL)
def test_a_batch_with_as_many_nodes_as_edges_does_not_end_the_epoch(op):
    nodes = torch.arange(12)
    batch = Data(torch.rand(12, 2), torch.stack([nodes.roll(1), nodes]), batch_size=2, n_id=nodes)
    batch.year = nodes
    assert_equal(TreeTransform(Node(op, 0.5))(batch), batch)


@pytest.mark.parametrize("op", ["drop_nodes", "subgraph"])
def test_the_roots_of_a_shadow_batch_stay(op):
    """`ShaDowKHopSampler` fills an empty `Batch` by hand."""
    whole = Batch.from_data_list([random_graph(n) for n in (8, 12, 10)])
    batch = Batch(**whole.to_dict(), root_n_id=torch.tensor([7, 9, 25]), y=torch.tensor([0, 1, 1]))
    result = TreeTransform(Node(op, 0.9))(batch)
    assert result.node_id[result.root_n_id].tolist() == [7, 1, 5]
    assert result.batch[result.root_n_id].tolist() == [0, 1, 2]
    assert (result.y.tolist(), result.num_nodes < 9) == ([0, 1, 1], True)


class ClustersWithoutMetis(ClusterData):
    def _metis(self, edge_index, num_nodes):
        return torch.arange(num_nodes) % self.num_parts


@pytest.mark.parametrize("sparse_format", ["csr", "csc"])
@pytest.mark.parametrize("op", STRUCTURAL)
def test_a_batch_of_clusters_is_an_ordinary_graph(op, sparse_format):
    nodes = torch.arange(60)
    whole = random_graph(60, 0.2, y=nodes % 7, train_mask=nodes < 20, year=nodes + 1900)
    clusters = ClustersWithoutMetis(whole, 4, log=False, sparse_format=sparse_format)
    for before in ClusterLoader(clusters, batch_size=2):
        after = TreeTransform(Node(op, 0.3))(before)
        assert pairs(after.edge_index) != pairs(before.edge_index)
        for name in ("x", "y", "train_mask", "year"):
            assert torch.equal(after[name], whole[name][after.node_id])
        edges = after.node_id[after.edge_index]
        is_old = torch.tensor([pair in pairs(whole.edge_index) for pair in pairs(edges)])
        assert torch.equal(after.edge_attr[is_old], edges.sum(0).float()[is_old])
