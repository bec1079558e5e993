"""Each private record of PyG's against its public behaviour, so that a change in PyG shows."""

import ast
import copy
import inspect
from pathlib import Path

import pytest
import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData

import augforest_graph
from augforest_graph import _pyg_compat as pyg
from tests.graph.samples import library, ring

WRITES = ("author", "writes", "paper")


def test_a_storage_shows_its_key_and_its_own_attributes():
    graph = library()
    keys = [pyg.key_and_values(storage)[0] for storage in graph.stores]
    assert keys == [None, *graph.node_types, *graph.edge_types]
    key, values = pyg.key_and_values((graph := ring(3)).stores[0])
    values["added"] = 1
    assert (key, graph.added, set(values)) == (None, 1, set(graph.keys()))


def test_a_batch_is_split_by_the_records_that_we_edit():
    batch = Batch.from_data_list([ring(3), ring(4)])
    (storage,) = batch.stores
    slices, increments = pyg.slices_and_increments(batch, None)
    assert slices["edge_index"].tolist() == [0, 6, 14]
    assert increments["edge_index"].tolist() == [0, 3]
    assert (pyg.num_collated_graphs(storage), pyg.node_counts(storage)) == (2, [3, 4])
    slices["x"], increments["edge_index"] = torch.tensor([0, 5, 7]), torch.tensor([0, 1])
    pyg.set_node_counts(storage, [5, 2])
    assert (len(batch[1].x), batch[1].num_nodes, batch[1].edge_index.min()) == (2, 2, 2)


def test_a_heterogeneous_batch_has_records_for_each_type():
    batch = Batch.from_data_list([library(2, 3), library(4, 5)])
    assert pyg.slices_and_increments(batch, "paper")[0]["x"].tolist() == [0, 3, 8]
    increments = pyg.slices_and_increments(batch, WRITES)[1]["edge_index"]
    assert increments.tolist() == [[[0], [0]], [[2], [3]]]
    assert pyg.num_collated_graphs(batch.stores[0]) == 2


def test_an_edge_index_is_split_by_the_parts_that_we_give_it():
    def graph(count):
        index = EdgeIndex(ring(count).edge_index, sparse_size=(count, count), sort_order="row")
        return Data(edge_index=index, num_nodes=count)

    batch = Batch.from_data_list([graph(3), graph(4)])
    old = batch.edge_index
    batch.edge_index = EdgeIndex(old.as_tensor(), sparse_size=(7, 7), sort_order="row")
    pyg.set_edge_index_parts(batch.edge_index, old, [6, 8], [(3, 3), (7, 7)])
    part = batch[1].edge_index
    assert (part.sparse_size(), part.sort_order) == ((4, 4), "row")
    assert part.tolist() == ring(4).edge_index.tolist()


def test_the_quick_copy_has_the_fields_of_pygs():
    graph = ring(3)
    assert graph.is_node_attr("x")  # This fills a cache, which a copy must not share.
    ours, theirs = pyg.shallow_copy(graph), copy.copy(graph)
    assert vars(ours).keys() == vars(theirs).keys()
    assert vars(ours.stores[0]).keys() == vars(theirs.stores[0]).keys()
    assert ours.stores[0]._parent() is ours
    assert ours.x is graph.x
    del ours.x
    assert "x" in graph


@pytest.mark.parametrize(("graph", "key"), [(ring(3), None), (library(3), "author")])
def test_a_copy_of_a_batch_has_records_of_its_own(graph, key):
    batch = Batch.from_data_list([graph, graph])
    for record in pyg.slices_and_increments(pyg.shallow_copy(batch), key):
        del record["x"]
    assert all("x" in record for record in pyg.slices_and_increments(batch, key))


def private_names(source):
    """As attributes of anything but `self`, or as strings for `getattr`."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
            names.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.add(node.value)
    return {n for n in names if n == "__copy__" or (n[:1] == "_" and n[1:2].isalpha())}


def test_no_other_module_touches_pygs_private_attributes():
    used = private_names(inspect.getsource(pyg)) - {"_replace"}  # Any named tuple has that.
    assert used >= {"_mapping", "_store", "_slice_dict", "_cat_metadata"}
    objects = [Batch.from_data_list([ring(3)]), ring(3).stores[0], HeteroData()]
    private = {"__copy__", *used, *(name for own in objects for name in vars(own))}
    for path in Path(augforest_graph.__file__).parent.rglob("*.py"):
        if path.name != "_pyg_compat.py":
            assert not private_names(path.read_text("utf-8")) & private, path
