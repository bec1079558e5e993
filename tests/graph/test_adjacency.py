"""Edges in matrices, and the order of edges."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric import EdgeIndex
from torch_geometric import transforms as T
from torch_geometric.data import Batch, Data
from torch_geometric.nn import SAGEConv
from torch_geometric.utils import sort_edge_index, to_dense_adj

from augforest import Node, sequence
from augforest_graph import SizeAndDegree, TreeTransform, register_op
from augforest_graph.domain import GRAPHS
from augforest_graph.gabo.centrality import centralities
from tests.graph.samples import STRUCTURAL, library, pairs, policies, random_graph

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
LAYOUTS = st.sampled_from([None, torch.sparse_coo, torch.sparse_csr])


def seeded(policy, graph):
    torch.manual_seed(0)
    return policy(graph)


def by_target(graph):
    graph.edge_index, graph.edge_attr = sort_edge_index(
        graph.edge_index, graph.edge_attr, sort_by_row=False
    )
    return graph


@given(policies(STRUCTURAL), LAYOUTS, st.sampled_from([None, "edge_attr"]), *[st.booleans()] * 3)
def test_a_sparse_graph_changes_as_its_edge_index_would(
    root, layout, values, remove, undirected, batched
):
    members = [by_target(random_graph(n, 0.25, undirected)) for n in (9, 14)[: 1 + batched]]
    convert = T.ToSparseTensor(values, remove_edge_index=remove, layout=layout)
    collate = Batch.from_data_list if batched else lambda graphs: graphs[0]
    before = collate([convert(graph) for graph in members])
    result = seeded(TreeTransform(root), before)
    listed = seeded(TreeTransform(root), collate(members))
    expected = convert(Data(**listed.to_dict()))
    assert type(result.adj_t) is type(before.adj_t)
    assert getattr(result.adj_t, "layout", None) == getattr(before.adj_t, "layout", None)
    assert torch.equal(result.adj_t.to_dense(), expected.adj_t.to_dense())
    for name in {"edge_attr", "edge_index", "x"} & set(before.keys()):
        assert torch.equal(result[name], expected[name])


@given(policies(STRUCTURAL), LAYOUTS)
def test_relations_in_matrices_stay_each_others_reverse(root, layout):
    result = TreeTransform(root)(T.ToSparseTensor(layout=layout)(library()))
    writes = result["writes"].adj_t.to_dense()
    assert writes.shape == (result["paper"].num_nodes, result["author"].num_nodes)
    assert torch.equal(writes, result["by"].adj_t.to_dense().T)
    assert len(result["writes"].ends) == writes.sum()


@pytest.mark.parametrize("op", STRUCTURAL)
@pytest.mark.parametrize("convert", [torch.clone, torch.Tensor.to_sparse_csc])
def test_adj_beside_edge_index_stays_equal_to_it(op, convert):
    graph = random_graph(15, 0.2, undirected=False)
    graph.adj = convert(to_dense_adj(graph.edge_index, None, graph.edge_attr, 15)[0])
    result = TreeTransform(Node(op, 0.4), roles={"adj": "graph"})(graph)
    expected = to_dense_adj(result.edge_index, None, result.edge_attr, result.num_nodes)[0]
    assert torch.equal(result.adj.to_dense(), expected)


def test_a_matrix_of_distances_loses_rows_and_columns():
    graph, policy = random_graph(12), TreeTransform(Node("drop_nodes", 0.5))
    graph.distance, graph.flow = torch.cdist(graph.x, graph.x), torch.rand(12, 12)
    with pytest.raises(ValueError, match=r"flow='node'.*flow='node_pair'"):
        policy(graph)
    result = policy.with_roles(flow="node_pair")(graph)
    torch.testing.assert_close(result.distance, torch.cdist(result.x, result.x))
    assert torch.equal(result.flow, graph.flow[result.node_id][:, result.node_id])


@pytest.mark.parametrize("convert", [torch.Tensor.to_sparse_coo, torch.Tensor.to_sparse_csr])
def test_other_sparse_matrices_follow_the_nodes(convert):
    flow, terms = (torch.rand(12, width).round() for width in (12, 7))
    policy = TreeTransform(Node("drop_nodes", 0.5), roles={"flow": "graph"})
    result = policy(random_graph(12, flow=convert(flow)))
    assert torch.equal(result.flow.to_dense(), flow[result.node_id][:, result.node_id])
    result = policy(Batch.from_data_list([random_graph(12, terms=convert(terms))] * 2))
    assert torch.equal(result.terms.to_dense(), terms[result.node_id])


def test_a_padded_graph_is_refused():
    with pytest.raises(ValueError, match="before ToDense"):
        TreeTransform(Node("drop_edges"))(T.ToDense(40)(random_graph()))


@given(policies(STRUCTURAL), st.sampled_from(["row", "col"]), *[st.booleans()] * 3)
def test_sorted_edges_stay_sorted(root, order, undirected, wrapped, batched):
    graph = random_graph(12, 0.4, undirected)
    graph = by_target(graph) if order == "col" else graph
    if wrapped:
        known = {"sort_order": order, "sparse_size": (12, 12), "is_undirected": undirected}
        graph.edge_index = EdgeIndex(graph.edge_index, **known)
    result = TreeTransform(root)(Batch.from_data_list([graph] * 3) if batched else graph)
    for part in [result, *result.to_data_list()] if batched else [result]:
        index = part.edge_index
        if wrapped:
            assert (index.sort_order, index.sparse_size()) == (order, (part.num_nodes,) * 2)
            index = index.validate().as_tensor()
        listed = pairs(index if order == "row" else index.flip(0))
        assert listed == sorted(listed)


def test_an_lstm_can_aggregate_a_chain_with_added_edges():
    chain = Data(torch.rand(20, 3), torch.stack([torch.arange(19), torch.arange(1, 20)]))
    result = TreeTransform(Node("add_edges", 1))(chain)
    assert SAGEConv(3, 2, aggr="lstm")(result.x, result.edge_index).shape == (20, 2)


def test_a_users_op_gets_each_graphs_own_matrix():
    def count_neighbours(graph):
        graph.x = graph.adj_t.to_dense().sum(1, keepdim=True)
        return graph

    register_op("count_neighbours", count_neighbours)
    batch = Batch.from_data_list([T.ToSparseTensor()(random_graph(n, 0.4)) for n in (8, 12)])
    root = sequence(Node("drop_nodes", 0.25), Node("count_neighbours"), Node("mask_nodes", 0))
    result = TreeTransform(root)(batch)
    assert torch.equal(result.x[:, 0], result.adj_t.to_dense().sum(1))
    assert result.ptr.tolist() == [0, 6, 15]


def test_a_fit_and_a_grouper_see_the_edges_in_a_matrix():
    listed = random_graph(12, 0.5, edge_attr=None)
    graph = T.ToSparseTensor()(listed)
    assert GRAPHS.change(graph, TreeTransform(Node("drop_edges", 0.5))(graph)) == 1
    assert GRAPHS.change(graph, TreeTransform(Node("drop_edges", 0))(graph)) == 0
    assert SizeAndDegree([], [1])(graph) == ["size 1, degree 2"]
    assert torch.equal(centralities(graph), centralities(listed))
