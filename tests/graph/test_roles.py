"""Lengths that chance could explain, batches that were put together by hand, and subclasses."""

import pytest
import torch
from hypothesis import given
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.hypergraph_data import HyperGraphData

import augforest
from augforest import Node, sequence
from augforest_graph import GIN, SizeAndDegree, TreeTransform, register_op, viewer
from augforest_graph.domain import GRAPHS
from augforest_graph.gabo.centrality import centralities
from tests.graph.samples import STRUCTURAL, pairs, policies, random_graph, ring
from tests.graph.test_transform import assert_equal

DROP = TreeTransform(Node("drop_nodes", 0.5))


def crystal(atoms):
    own = {"cell": torch.eye(3), "stress": torch.rand(6), "y": torch.rand(5)}
    graph = Data(torch.rand(atoms, 3), ring(atoms).edge_index, **own, charge=torch.rand(atoms))
    return graph.update({"node_id": torch.arange(atoms), "length": torch.rand(graph.num_edges)})


@pytest.mark.parametrize(
    ("atoms", "name", "value"),
    [
        (3, "cell", torch.eye(3)),
        (3, "pbc", [True, True, False]),
        (6, "stress", torch.ones(6)),
        (3, "stress", torch.ones(6)),  # as many as there are edges
        (12, "y", torch.ones(12)),
        (12, "graph_features", torch.ones(12)),
    ],
)
def test_a_length_that_chance_could_explain_is_refused(atoms, name, value):
    graph = Data(torch.ones(atoms, 2), ring(atoms).edge_index, **{name: value})
    for sample in (graph, Batch.from_data_list([graph] * 2)):
        with pytest.raises(ValueError, match=f"with_roles.{name}='graph'"):
            DROP(sample)
        assert repr(DROP.with_roles(**{name: "graph"})(sample)[name]) == repr(sample[name])


def test_edge_ops_do_not_ask_about_nodes():
    graph = Data(torch.ones(3, 2), ring(3).edge_index, cell=torch.eye(3), center_idx=1)
    assert torch.equal(TreeTransform(Node("drop_edges", 1))(graph).cell, torch.eye(3))


def test_lengths_that_become_equal_before_a_users_op_change_no_role():
    register_op("unchanged", lambda graph: graph)
    graph = random_graph(24, tag=torch.arange(24.0), spectrum=torch.rand(12))
    steps = [Node("drop_nodes", 0.5), Node("unchanged")] * 3
    result = TreeTransform(sequence(*steps, Node("drop_nodes", 0.5)))(graph)
    assert result.tag.tolist() == result.node_id.tolist()
    assert torch.equal(result.spectrum, graph.spectrum)


def test_a_fit_saves_the_roles_that_each_graph_needs(tmp_path):
    dataset = [crystal(3 + index % 5) for index in range(20)]
    options = {"epochs": 1, "max_depth": 1, "progress": False, "device": "cpu"}
    fitted = augforest.fit_tree(lambda: GIN(3, 5), dataset, ops=["drop_nodes"], **options)
    fitted.save(tmp_path / "policy.json")
    settings = augforest.load(tmp_path / "policy.json").settings
    for graph in dataset:
        result = TreeTransform(DROP.root, **settings)(graph)
        assert all(torch.equal(result[name], graph[name]) for name in ("cell", "stress", "y"))
        assert torch.equal(result.charge, graph.charge[result.node_id])
        assert len(result.length) == result.num_edges
    assert GRAPHS.fitted(dataset).fixed_policies(None, "")["GraphCL"].settings == settings


def test_a_fit_tells_node_numbers_from_other_numbers():
    def graph(number, count):
        numbers = {"center_idx": count - 1, "row_idx": 3 * number, "sample_index": 3 * number}
        return random_graph(count, flow=torch.rand(count, count), kind_idx=1, **numbers)

    roles = GRAPHS.fitted(map(graph, range(6), range(5, 11))).transform(DROP.root).settings["roles"]
    assert roles == {
        "center_idx": "node_index",
        "row_idx": "graph",
        "sample_index": "graph",
        "flow": "node_pair",
        "node_id": "node",
        "y": "graph",
    }


def test_a_fit_keeps_the_types_apart_and_leaves_what_it_cannot_tell():
    def graph(count):
        atoms = {"x": torch.rand(count, 2), "value": torch.rand(3)}
        return HeteroData(atom=atoms, bond={"x": torch.rand(count, 2), "value": torch.rand(count)})

    result = GRAPHS.fitted([graph(3), graph(5)]).transform(Node("drop_nodes", 1))(graph(3))
    assert (len(result["atom"].value), len(result["bond"].value)) == (3, 1)
    unusable = Data(x=torch.eye(3).to_sparse())
    with pytest.raises(ValueError, match="cell"):
        GRAPHS.fitted([crystal(3), unusable]).transform(DROP.root)(crystal(3))


def by_hand(batch, kind, kept):
    values = batch.to_dict()
    del values["ptr" if kept == "batch" else "batch"]
    if kind == "collated":
        batch = batch.clone()
        del batch["ptr" if kept == "batch" else "batch"]
        return batch
    return kind(**values)


def centre(graph):
    graph.x = graph.x - graph.x.mean(0)
    return graph


@pytest.mark.parametrize("kind", [Data, Batch, "collated"])
@pytest.mark.parametrize("kept", ["batch", "ptr"])
def test_ptr_or_batch_alone_keeps_the_graphs_apart(kind, kept):
    register_op("centre", centre)
    members = [
        random_graph(n, 0.3, y=torch.tensor([n]), pair_index=ring(n).edge_index)
        for n in (6, 20, 11)
    ]
    whole = Batch.from_data_list(members)
    partial = by_hand(whole, kind, kept)
    policy = TreeTransform(sequence(*map(Node, ["add_edges", "drop_nodes", "centre", "subgraph"])))
    results = []
    for batch in (whole, partial):
        torch.manual_seed(0)
        results.append(policy(batch))
    assert type(results[1]) is type(partial)
    assert_equal(by_hand(results[0], kind, kept), results[1])
    grouper = SizeAndDegree([10], [3])
    assert grouper(partial) == [grouper(member)[0] for member in members]
    assert torch.equal(centralities(partial), torch.cat(list(map(centralities, members))))
    assert [graph.num_nodes for graph in viewer.first(partial, 2)] == [6, 20]


def test_a_users_op_gets_the_root_of_its_own_graph():
    register_op("mark_root", lambda g: g.update({"x": g.x.index_fill(0, g.root_n_id, -1)}))
    whole = Batch.from_data_list([ring(4), ring(5)])
    batch = Batch(x=whole.x, ptr=whole.ptr, root_n_id=torch.tensor([2, 7]), name="shared")
    result = TreeTransform(Node("mark_root"))(batch)
    assert (result.x[:, 0] < 0).nonzero()[:, 0].tolist() == result.root_n_id.tolist() == [2, 7]
    assert result.name == "shared"


class TwoSided(Data):
    def __inc__(self, key, value, *args, **kwargs):
        sizes = {"s": self.x_s.size(0), "t": self.x_t.size(0)}
        if key == "edge_index":
            return torch.tensor([[sizes["s"]], [sizes["t"]]])
        if key.startswith("edge_index_"):
            return sizes[key[-1]]
        return super().__inc__(key, value, *args, **kwargs)


def two_sided(sources, targets):
    graph = TwoSided(y=torch.ones(1), num_nodes=sources + targets)
    for side, count in (("s", sources), ("t", targets)):
        graph[f"x_{side}"] = torch.arange(float(count))[:, None]
        graph[f"tag_{side}"] = torch.arange(count)
        graph[f"edge_index_{side}"] = ring(count).edge_index
        graph[f"edge_attr_{side}"] = ring(count).edge_index.T
    graph.edge_index = (torch.rand(sources, targets) < 0.3).nonzero().T
    graph.edge_attr = graph.edge_index.T
    return graph


@given(policies(STRUCTURAL))
def test_pairs_of_graphs_and_bipartite_graphs_follow_their_own_increments(root):
    members, policy = [two_sided(8, 8), two_sided(6, 11)], TreeTransform(root)
    batch = policy(Batch.from_data_list(members, follow_batch=["x_s", "x_t"]))
    assert_equal(batch, Batch.from_data_list(batch.to_data_list(), follow_batch=["x_s", "x_t"]))
    for result in (*batch.to_data_list(), *map(policy, members)):
        assert result.num_nodes == len(result.x_s) + len(result.x_t)
        for name, source, target in (("", "s", "t"), ("_s", "s", "s"), ("_t", "t", "t")):
            index, attr = result[f"edge_index{name}"], result[f"edge_attr{name}"]
            named = torch.stack(
                [result[f"tag_{source}"][index[0]], result[f"tag_{target}"][index[1]]]
            )
            assert result[f"x_{source}"][:, 0].tolist() == result[f"tag_{source}"].tolist()
            assert len(attr) == index.shape[1]
            if not {node.op for node in root.nodes()} & {"add_edges", "permute_edges"}:
                assert pairs(named) == pairs(attr.T)


class Molecule(Data):
    def __inc__(self, key, value, *args, **kwargs):
        own = {"angles": self.num_nodes, "reverse": self.num_edges, "rings": self.get("count")}
        return own[key] if key in own else super().__inc__(key, value, *args, **kwargs)


def test_an_attribute_that_a_subclass_shifts_follows():
    graph = Molecule(**random_graph(12).to_dict(), angles=torch.randint(12, (30, 3)))
    for result in (DROP(graph), DROP(Batch.from_data_list([graph] * 2))[1]):
        kept = torch.isin(graph.angles, result.node_id).all(1)
        assert torch.equal(result.node_id[result.angles], graph.angles[kept])
        assert result.num_nodes == 6


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (Molecule(**ring(6).to_dict(), reverse=torch.arange(12)), "'reverse' refers to edges"),
        (Molecule(**ring(6).to_dict(), rings=torch.arange(2), count=6), "shifts 'rings'"),
        (HyperGraphData(torch.ones(4, 1), torch.tensor([[0, 1, 2], [0, 0, 1]])), "two nodes"),
    ],
)
def test_increments_that_cannot_be_followed_are_refused(graph, message):
    for sample in (graph, Batch.from_data_list([graph] * 2)):
        with pytest.raises(ValueError, match=message):
            DROP(sample)
        assert TreeTransform(Node("mask_nodes", 1))(sample).x.count_nonzero() == 0
