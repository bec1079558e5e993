"""The output of RandomLinkSplit, and other attributes that hold the numbers of nodes."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from torch_geometric import transforms as T
from torch_geometric.data import Batch, Data
from torch_geometric.utils import is_undirected

from augforest import Node, sequence
from augforest_graph import ForestTransform, TreeTransform
from tests.graph.samples import STRUCTURAL, library, pairs, policies, random_graph, ring
from tests.graph.test_transform import assert_equal

DROP = TreeTransform(Node("drop_nodes", 0.5))
# Saved files hold these roles, which would part the pairs from their labels.
ADVISED = {
    **dict.fromkeys(["edge_label", "pos_edge_label", "neg_edge_label"], "edge"),
    **{f"{kind}edge_label_index": "graph" for kind in ("", "pos_", "neg_")},
}


def labelled_pairs(store, sources, targets):
    """For each key, its pairs by the nodes' own names, with their labels."""
    found = {}
    for name, index in store.items():
        if name.endswith("_index") and name != "edge_index":
            ends = sources[index[0]].tolist(), targets[index[1]].tolist()
            found[name] = list(zip(*ends, store[name[:-6]].tolist(), strict=True))
    return found


def check_links(before, after, old_names, new_names):
    old, new = labelled_pairs(before, *old_names), labelled_pairs(after, *new_names)
    sources, targets = (names.tolist() for names in new_names)
    assert old
    assert new == {k: [p for p in v if p[0] in sources and p[1] in targets] for k, v in old.items()}
    edges = {(sources[a], targets[b]) for a, b in pairs(after.edge_index)}
    added = edges - set(pairs(before.edge_index))
    supervised = {pair[:2] for own in old.values() for pair in own}
    if old_names[0] is old_names[1]:
        supervised |= {pair[::-1] for pair in supervised}
    assert not added & supervised


@given(
    root=policies(STRUCTURAL),
    options=st.fixed_dictionaries(
        {
            "is_undirected": st.booleans(),
            "split_labels": st.booleans(),
            "add_negative_train_samples": st.booleans(),
            "disjoint_train_ratio": st.sampled_from([0.0, 0.4]),
            "key": st.sampled_from(["edge_label", "link"]),
        }
    ),
    roles=st.sampled_from([{}, ADVISED]),
    batched=st.booleans(),
)
def test_pairs_keep_their_labels_and_are_never_added(root, options, roles, batched):
    graphs = [
        random_graph(n, 0.3, options["is_undirected"], y=torch.arange(n) % 2) for n in (14, 17)
    ]
    members = [T.RandomLinkSplit(0.1, 0.1, **options)(graph)[0] for graph in graphs]
    for member in members:
        member.weight = member.edge_attr * 2
    policy = TreeTransform(root, roles=roles)
    if batched:
        batch = policy(Batch.from_data_list(members))
        results = batch.to_data_list()
        assert_equal(batch, Batch.from_data_list(results))
    else:
        results = map(policy, members)
    for before, after in zip(members, results, strict=True):
        check_links(before, after, [before.node_id] * 2, [after.node_id] * 2)
        assert torch.equal(after.y, after.node_id % 2)
        assert torch.equal(after.weight, after.edge_attr * 2)
        assert is_undirected(after.edge_index) or not options["is_undirected"]


@given(policies(STRUCTURAL), st.booleans())
def test_a_relation_and_its_reverse_both_keep_clear_of_the_pairs(root, batched):
    kinds = {
        "edge_types": ("author", "writes", "paper"),
        "rev_edge_types": ("paper", "by", "author"),
    }
    before = T.RandomLinkSplit(0.1, 0.1, disjoint_train_ratio=0.4, **kinds)(library(10, 12))[0]
    forest = ForestTransform({"only": root})
    after = forest(Batch.from_data_list([before] * 3) if batched else before, group="only")
    after = after[2] if batched else after
    old, new = ([graph[kind].number for kind in ("author", "paper")] for graph in (before, after))
    check_links(before["writes"], after["writes"], old, new)
    assert set(pairs(after["writes"].edge_index)) == set(pairs(after["by"].edge_index.flip(0)))


def test_labels_in_y_go_with_their_pairs():
    index = torch.randint(20, (2, 33))
    result = DROP(random_graph(20, edge_label_index=index, y=index.sum(0).float()))
    assert result.y.tolist() == result.node_id[result.edge_label_index].sum(0).tolist()
    assert result.num_nodes == 10


@pytest.mark.parametrize("op", STRUCTURAL)
def test_labels_under_a_usual_edge_name_go_with_their_pairs(op):
    graph = random_graph(20, 0.3, edge_attr=None)
    graph.edge_type = graph.edge_index.sum(0)
    before = T.RandomLinkSplit(is_undirected=True, key="edge_type")(graph)[0]
    assert len(before.edge_type) == before.edge_index.shape[1]
    after = TreeTransform(Node(op, 0.4))(before)
    check_links(before, after, [before.node_id] * 2, [after.node_id] * 2)


def test_an_index_with_a_row_for_each_edge_is_not_left_stale():
    graph = ring(12)
    graph.edge_idx = torch.arange(24)
    result = DROP(graph)
    assert torch.equal(result.edge_attr, graph.edge_attr[result.edge_idx])
    graph.reverse_index = torch.arange(24).flip(0)
    with pytest.raises(ValueError, match="row for each edge"):
        DROP.with_roles(reverse_index="graph")(graph)


def test_adding_fills_exactly_the_pairs_that_are_free():
    graph = ring(5)
    graph.edge_label_index, graph.edge_label = torch.tensor([[0, 3], [2, 1]]), torch.ones(2)
    result = TreeTransform(Node("add_edges", 1))(graph)
    added = set(pairs(result.edge_index)) - set(pairs(graph.edge_index))
    assert {pair for pair in added if pair[0] < pair[1]} == {(0, 3), (1, 4), (2, 4)}


def test_negative_pairs_that_were_drawn_across_a_batch_follow():
    batch = Batch.from_data_list([random_graph(12), random_graph(15)])
    batch.node_id = torch.arange(27)
    batch.edge_label_index, batch.edge_label = torch.randint(27, (2, 60)), torch.rand(60)
    result = TreeTransform(sequence(Node("drop_nodes", 0.3), Node("add_edges", 1)))(batch)
    check_links(batch, result, [batch.node_id] * 2, [result.node_id] * 2)


@pytest.mark.parametrize("kind", [torch.tensor, np.array, list])
@pytest.mark.parametrize("name", ["train_idx", "idx_test", "val_index"])
def test_a_split_names_the_nodes_that_are_left(name, kind):
    graph = random_graph(20, **{name: kind([7, 8, 9, 15, 2])}, y=torch.arange(20) % 2)
    results = [DROP(graph) for _ in range(5)]
    if kind is torch.tensor:
        results += DROP(Batch.from_data_list([graph] * 5)).to_data_list()
    for result in results:
        names = result.node_id.tolist()
        assert type(result[name]) is type(graph[name])
        assert [names[i] for i in result[name]] == [n for n in (7, 8, 9, 15, 2) if n in names]
        assert (len(names), result.y.tolist()) == (10, [n % 2 for n in names])


def test_faces_and_their_attributes_follow_as_pyg_would_cut_them():
    face = torch.rand(40, 20).argsort(1)[:, :3].T
    mesh = Data(pos=torch.rand(20, 3), face=face, node_id=torch.arange(20))
    mesh.face_colour, mesh.area = face[0], face.sum(0).float()
    policy = TreeTransform(Node("drop_nodes", 0.25), roles={"face": "graph"})
    for result in (policy(mesh), policy(Batch.from_data_list([mesh] * 2))[1]):
        kept = torch.isin(face, result.node_id).all(0)
        assert torch.equal(result.node_id[result.face], face[:, kept])
        assert torch.equal(result.face_colour, face[0, kept])
        assert torch.equal(result.area, mesh.area[kept])
        assert result.num_nodes == 15


@pytest.mark.parametrize("op", ["drop_nodes", "subgraph"])
@pytest.mark.parametrize(
    ("name", "value", "roles"),
    [
        ("center_index", torch.tensor([11]), {}),
        ("center_index", 11, {}),
        ("pair_index", torch.tensor([[11], [4]]), {}),
        ("center_idx", torch.tensor(11), {"center_idx": "node_index"}),
        ("mapping", torch.tensor([11, 4]), {"mapping": "node_index"}),
    ],
)
def test_the_nodes_that_a_graph_is_about_are_never_removed(op, name, value, roles):
    graph, policy = random_graph(12, **{name: value}), TreeTransform(Node(op, 1), roles=roles)
    wanted = torch.as_tensor(value).flatten()
    for result in (policy(graph), *policy(Batch.from_data_list([graph] * 3)).to_data_list()):
        assert torch.equal(result.node_id[result[name]].flatten(), wanted)
        assert result.num_nodes == len(wanted)


@pytest.mark.parametrize("number", [3, 500])
def test_an_index_with_the_role_graph_keeps_its_value_and_its_node(number):
    graph = random_graph(20, some_index=torch.tensor([number]))
    policy = DROP.with_roles(some_index="graph")
    for result in (policy(graph), *policy(Batch.from_data_list([graph] * 3)).to_data_list()):
        assert result.some_index.tolist() == [number]
        assert result.num_nodes <= 12
        assert number == 500 or result.node_id[number] == number


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"center_idx": torch.tensor([3])}, "center_idx='node_index'"),
        ({"graph_index": torch.tensor([3])}, "graph_index='node_index'"),
        ({"table": sparse.eye(12, 5)}, "not a dense tensor"),
        ({"parent_index": torch.arange(12) // 2}, "row for each node.*after the policy"),
        ({"neighbour_index": torch.zeros(12, 3).long()}, "row for each node"),
        ({"rev_edge_index": torch.tensor([1, 0])}, "refers to edges"),
        ({"train_edge_idx": torch.tensor([1, 0])}, "refers to edges"),
        (
            {"split": {"train": torch.tensor([1, 2])}, "sides": {"a": torch.rand(12)}},
            "inside a dict",
        ),
    ],
)
def test_numbers_that_cannot_be_followed_are_refused(attributes, message):
    with pytest.raises(ValueError, match=message):
        TreeTransform(Node("drop_nodes", p=0))(random_graph(12, **attributes))


def test_the_number_of_a_molecule_is_no_node():
    result = DROP(random_graph(12, idx=torch.tensor([11]), mol_idx=11))
    assert (result.idx.tolist(), result.mol_idx, result.num_nodes) == ([11], 11, 6)
