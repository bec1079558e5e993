"""What holds after any tree: for single graphs, batches and heterogeneous graphs."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric import EdgeIndex
from torch_geometric import transforms as T
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import add_self_loops, is_undirected

import augforest
from augforest import Node, sequence
from augforest_graph import TreeTransform, register_op
from tests.graph.samples import BUILT_IN, graphs, labelled, library, pairs, policies, ring
from tests.helpers import needs_cuda

EVERY_OP = sequence(*map(Node, BUILT_IN))


def assert_equal(first, second):
    for mine, theirs in zip(first.stores, second.stores, strict=True):
        assert set(mine) == set(theirs)
        for name, value in mine.items():
            same = torch.equal if isinstance(value, torch.Tensor) else lambda a, b: a == b
            assert same(value, theirs[name]), name


def check_graph(before, after, root):
    ops = {node.op for node in root.nodes()}
    after.validate()
    ids = after.node_id.tolist()
    assert 1 <= after.num_nodes == len(ids) == len(set(ids))
    assert after.node_names == [f"n{i}" for i in ids]
    assert (after.y.tolist(), after.title) == (before.y.tolist(), before.title)
    if before.x is not None and "feature_noise" not in ops:
        assert ((after.x == before.x[ids]) | (after.x == 0)).all()
    old, new = pairs(before.edge_index), pairs(after.node_id[after.edge_index])
    assert len(new) == len(set(new)) == len(after.edge_attr)
    assert all(source != target for source, target in set(new) - set(old))
    assert set(pairs(after.edge_attr.T)) <= set(pairs(before.edge_attr.T))
    if not ops & {"add_edges", "permute_edges"}:
        assert new == pairs(after.edge_attr[:, :2].T)
    if is_undirected(before.edge_index):
        assert is_undirected(after.edge_index, after.edge_attr[:, 2])


@settings(max_examples=300)
@given(policies(), graphs() | graphs(with_x=False))
def test_a_graph_stays_whole_and_the_original_unchanged(root, graph):
    before = graph.clone()
    check_graph(graph, TreeTransform(root)(graph), root)
    assert_equal(graph, before)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@settings(max_examples=200)
@given(policies(), st.booleans().flatmap(lambda x: st.lists(graphs(x), min_size=1, max_size=6)))
def test_a_batch_equals_its_own_graphs_collated_again(device, root, members):
    batch = Batch.from_data_list(members, follow_batch=["edge_attr"]).to(device)
    result = TreeTransform(root)(batch)
    assert result.edge_index.device.type == result.batch.device.type == device
    parts = result.cpu().to_data_list()
    for before, after in zip(members, parts, strict=True):
        check_graph(before, after, root)
    assert_equal(result, Batch.from_data_list(parts, follow_batch=["edge_attr"]))
    assert_equal(result[len(parts) - 1], parts[-1])
    for member, unchanged in zip(members, batch.cpu().to_data_list(), strict=True):
        assert_equal(member, unchanged)


@given(policies(), st.integers(0, 3))
def test_heterogeneous_graphs_keep_attributes_and_reverse_relations(root, batch_size):
    members = [library(3 + i, 7 - i) for i in range(batch_size or 1)]
    result = TreeTransform(root)(Batch.from_data_list(members) if batch_size else members[0])
    parts = result.to_data_list() if batch_size else [result]
    if batch_size:
        assert_equal(result, Batch.from_data_list(parts))
    for part in parts:
        part.validate()
        writes = part["writes"].edge_index
        assert sorted(pairs(writes)) == sorted(set(pairs(part["by"].edge_index.flip(0))))
        assert len(part["author"].x) == len(part["author"].number)
        assert len(part["writes"].ends) == writes.shape[1]
        if not {node.op for node in root.nodes()} & {"add_edges", "permute_edges"}:
            named = torch.stack([part["author"].number[writes[0]], part["paper"].number[writes[1]]])
            assert pairs(named) == pairs(part["writes"].ends.T)


def test_each_graph_of_a_batch_draws_its_own_path():
    tree = Node("identity", left=Node("drop_nodes", 0.5, 0.3), right=Node("subgraph", 0.25, 0.7))
    result = TreeTransform(tree)(Batch.from_data_list([ring(20)] * 1000))
    sizes = result.ptr.diff()
    assert set(sizes.tolist()) == {10, 15}
    assert (sizes == 10).sum() == pytest.approx(300, abs=45)
    assert len({tuple(part.tolist()) for part in result.node_id.split(sizes.tolist())}) > 250


@pytest.mark.parametrize(
    "graph",
    [
        Data(x=torch.ones(5, 2)),
        Data(num_nodes=0, edge_index=torch.empty(2, 0, dtype=torch.long)),
        Data(x=torch.arange(6), edge_index=ring(6).edge_index.int()),
        Data(x=torch.ones(6, 2, 3).half(), edge_index=EdgeIndex(ring(6).edge_index)),
        Data(x=torch.ones(6, 2, dtype=torch.bool), edge_index=ring(6).edge_index.repeat(1, 2)),
    ],
    ids=["no edges", "empty", "integers", "half, EdgeIndex", "flags, repeated edges"],
)
def test_unusual_graphs_work_and_keep_their_types(graph):
    for sample in (graph, Batch.from_data_list([graph] * 3)):
        result = TreeTransform(EVERY_OP)(sample)
        assert result.validate()
        assert result.num_nodes < sample.num_nodes or not sample.num_nodes
        for name, value in graph.items():
            assert getattr(result[name], "dtype", None) == getattr(value, "dtype", None)


@pytest.mark.filterwarnings("ignore:Unable to accurately infer")
def test_nodes_that_lose_their_edges_are_still_counted():
    policy = TreeTransform(Node("drop_edges", 1, p=0.5))
    batch = Batch.from_data_list([policy(Data(edge_index=ring(6).edge_index)) for _ in range(20)])
    assert batch.ptr.diff().tolist() == [6] * 20


def test_attributes_of_any_name_and_container_follow():
    graph = ring(10)
    graph.colour, graph.length = np.arange(10), graph.edge_index[0].clone()
    policy = TreeTransform(Node("drop_nodes", 0.3))
    for result in (policy(graph), policy(Batch.from_data_list([ring(4).update(graph), graph]))[1]):
        assert result.colour.tolist() == result.node_id.tolist()
        assert isinstance(result.colour, np.ndarray)
        assert torch.equal(result.length, result.node_id[result.edge_index[0]])


def test_a_batch_that_was_transformed_after_collation_stays_aligned():
    batch = Batch.from_data_list([ring(5), ring(8)])
    batch.edge_index, batch.edge_attr = add_self_loops(batch.edge_index, batch.edge_attr, 0)
    batch.extra = batch.node_id * 2
    result = TreeTransform(Node("drop_nodes", 0.4))(batch)
    assert torch.equal(result.extra, result.node_id * 2)
    for part in result.to_data_list():
        loops = part.edge_index[0] == part.edge_index[1]
        assert loops.sum() == part.num_nodes
        assert pairs(part.node_id[part.edge_index[:, ~loops]]) == pairs(
            part.edge_attr[~loops, :2].T
        )


@pytest.mark.parametrize("p", [0, 1])
def test_an_open_role_is_asked_for_on_every_path(p, tmp_path):
    nodes = torch.arange(6)
    graph = labelled(torch.stack([nodes, nodes.roll(1)]), 6)
    graph.weight, graph.y = nodes * 10, torch.ones(6)
    policy = TreeTransform(Node("drop_nodes", 0.5, p))
    with pytest.raises(ValueError, match=r"'weight' could belong to the node or the edge.*roles"):
        policy.with_roles(y="graph")(graph)
    with pytest.raises(ValueError, match=r"'y' could belong to .* the graph"):
        policy.with_roles(weight="node")(graph)
    policy.with_roles(weight="node", y="graph").save(tmp_path / "policy.json")
    result = augforest.load(tmp_path / "policy.json")(graph)
    assert torch.equal(result.weight, result.node_id * 10)
    assert len(result.y) == 6
    assert TreeTransform(Node("mask_nodes", 0.5))(graph).x.count_nonzero() == 6  # needs no roles


@pytest.mark.parametrize(
    ("sample", "roles", "message"),
    [
        ([ring(4)], {}, "Batch.from_data_list"),
        (Data(x=torch.ones(2, 1), edge_index=torch.tensor([[0], [2]])), {}, "does not exist"),
        (Data(x=torch.ones(2, 1), edge_index=torch.tensor([[0], [-1]])), {}, "does not exist"),
        (Data(x=torch.ones(2, 1), edge_index=torch.zeros(3, 2).long()), {}, "transpose"),
        (Data(x=torch.ones(2, 1), num_nodes=3), {}, "2 rows but num_nodes is 3"),
        (Data(x=torch.eye(3).to_sparse()), {}, "dense tensor"),
        (
            Data(pos=torch.rand(4, 3), face=torch.tensor([[0], [1], [4]])),
            {},
            "'face' is named like",
        ),
        (
            Data(x=torch.ones(3, 1), y=torch.ones(3)),
            {},
            "'y' could belong to the node or the graph",
        ),
        (ring(4), {"y": "node"}, "'y' has a row for each node, but"),
        (ring(4), {"y": "vertex"}, "roles must map"),
    ],
)
def test_bad_input_is_refused_on_every_path(sample, roles, message):
    with pytest.raises((TypeError, ValueError), match=message):
        TreeTransform(Node("drop_nodes", p=0), roles=roles)(sample)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_it_is_a_pyg_transform_that_repeats_under_a_seed(clone):
    policy = TreeTransform(EVERY_OP)
    assert isinstance(policy, T.BaseTransform)
    results = []
    for transform in (policy, T.Compose([clone(policy)])):
        torch.manual_seed(1)
        results.append(transform(ring(30)))
    assert_equal(*results)


class Rings(torch.utils.data.Dataset):
    policy = TreeTransform(Node("drop_nodes", 0.5))

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.policy(ring(60))


def test_workers_and_epochs_draw_differently():
    loader = DataLoader(Rings(), batch_size=2, num_workers=2)
    kept = [g.node_id for _ in range(2) for batch in loader for g in batch.to_data_list()]
    assert len(torch.stack(kept).unique(dim=0)) == 8


def scale_in_place(graph, factor):
    graph.x *= factor
    return graph


def test_a_registered_op_runs_between_built_in_ones_and_saves(tmp_path):
    register_op("scale", scale_in_place, magnitudes=[-1])
    tree = sequence(Node("drop_nodes", 0.5), Node("scale", p=0.5), Node("drop_nodes", 0.5))
    TreeTransform(tree).save(tmp_path / "policy.json")
    policy, graph = augforest.load(tmp_path / "policy.json"), ring(8)
    parts = policy(Batch.from_data_list([graph] * 20)).to_data_list()
    for results in (parts, [policy(graph) for _ in range(20)]):
        signs = {tuple((part.x[:, 0] / (part.node_id + 1)).tolist()) for part in results}
        assert signs == {(1, 1), (-1, -1)}
    assert_equal(graph, ring(8))
