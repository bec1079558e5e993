"""Reading and writing the attributes that hold edges: an index, or an adjacency matrix."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from augforest_graph import _pyg_compat as pyg
from augforest_graph.ops.edge_kernels import edge_ptr, pair_key
from augforest_graph.structure import EdgeSet, Ints, NodeSet, graph_of
from augforest_graph.transforms import matrices
from augforest_graph.transforms.arrays import like, select, to_numpy
from augforest_graph.transforms.roles.names import is_transposed
from augforest_graph.transforms.store import Store


class EdgeList:
    """An attribute such as `edge_index`."""

    def __init__(self, store: Store, name: str, source: NodeSet, target: NodeSet) -> None:
        value = store.values[name]
        if not isinstance(value, Tensor) or (edge_index := to_numpy(value)).shape[:-1] != (2,):
            raise ValueError(f"{name} must be a (2, edges) tensor; transpose or convert it")
        self.edges = _edge_set(name, edge_index, source, target)
        if type(value) is EdgeIndex and (order := store.values[name].sort_order):
            self.edges.sorted_by_target = order == "col"

    def write(self, store: Store, name: str) -> None:
        old, edges = store.values[name], self.edges
        new = like(old, edges.edge_index)
        store.values[name] = _as_edge_index(new, old, edges) if type(old) is EdgeIndex else new
        if name in store.slices:
            store.record_ptr(name, edges.ptr)
            starts = edges.source.ptr[:-1].copy()
            if store.key is not None or edges.source is not edges.target:
                starts = np.stack([starts, edges.target.ptr[:-1]], 1)[:, :, None]
            store.incs[name] = torch.from_numpy(starts)


class EdgeMatrix:
    """An attribute such as `adj_t`. If it has the same edges as `edge_index`, it follows those."""

    def __init__(self, store: Store, name: str, source: NodeSet, target: NodeSet) -> None:
        self.axes = slice(None, None, -1 if is_transposed(name) else 1)  # of source and target
        matrix, shape = store.values[name], tuple([source.num_rows, target.num_rows][self.axes])
        if name == "adj" and "mask" in store.values:
            raise ValueError("the graph is padded to a fixed size; put the policy before ToDense")
        if matrices.shape_of(matrix) != shape:
            raise ValueError(
                f"{name} has the shape {matrices.shape_of(matrix)}, and the nodes call for "
                f"{shape}; correct it or num_nodes, or build it after the policy"
            )
        indices, self._values, self._sorted_axis = matrices.entries_of(matrix)
        edge_index, self._size = np.ascontiguousarray(indices[self.axes]), indices.shape[1]
        self.edges: Any = store.sets.get("edge")
        self._entry_of_row = self.edges and _positions(self.edges, edge_index)
        if self._entry_of_row is None:
            self.edges = _edge_set(name, edge_index, source, target)
            if self._sorted_axis is not None:
                self.edges.sorted_by_target = (self._sorted_axis == 0) == is_transposed(name)

    def write(self, store: Store, name: str) -> None:
        indices, rows = self.edges.edge_index[self.axes], self.edges.rows
        if self._entry_of_row is not None:
            keys = pair_key(*(indices[::-1] if self._sorted_axis else indices))
            # The matrix may have one entry for an edge that the index repeats.
            merged = self._size < len(self._entry_of_row)
            order = np.unique(keys, return_index=True)[1] if merged else keys.argsort(kind="stable")
            indices, rows = indices[:, order], self._entry_of_row[rows[order]]
        ptrs = np.stack([self.edges.source.ptr, self.edges.target.ptr][self.axes], 1)
        values, shape = select(self._values, rows), tuple(ptrs[-1].tolist())
        store.values[name] = matrices.matrix_like(store.values[name], indices, values, shape)
        if name in store.slices:
            store.slices[name] = torch.from_numpy(ptrs)


def _edge_set(name: str, edge_index: Ints, source: NodeSet, target: NodeSet) -> EdgeSet:
    rows = None
    ptr, valid, by_target = edge_ptr(edge_index, source.ptr, target.ptr)
    if not valid:  # Perhaps only out of order, as after adding self-loops to a batch.
        rows = graph_of(edge_index[0], source.ptr).argsort(kind="stable")
        edge_index = edge_index.take(rows, 1)
        ptr, valid, by_target = edge_ptr(edge_index, source.ptr, target.ptr)
    if not valid:
        raise ValueError(
            f"{name} names a node that does not exist, or joins two graphs; correct it or num_nodes"
        )
    return EdgeSet(source, target, ptr, edge_index, by_target, rows)


def _positions(edges: EdgeSet, edge_index: Ints) -> Ints | None:
    """Where the edge of each of the input's rows is in `edge_index`, if both have the same."""
    own, others = pair_key(*edges.edge_index), pair_key(*edge_index)
    if edges.rows is not None:
        own = own[edges.rows.argsort()]
    order, own_order = others.argsort(kind="stable"), own.argsort(kind="stable")
    if np.array_equal(own[own_order], others[order]):
        return order[own_order.argsort()]
    if np.array_equal(np.unique(own), others[order]):
        return order[others[order].searchsorted(own)]
    return None


def _as_edge_index(index: Tensor, old: Any, edges: EdgeSet) -> Any:
    """An `EdgeIndex` with the metadata that the old one had, brought up to date."""
    known = [size is not None for size in old.sparse_size()]
    stops = zip(edges.source.ptr[1:].tolist(), edges.target.ptr[1:].tolist(), strict=True)
    sizes = [tuple(n if k else None for n, k in zip(own, known, strict=True)) for own in stops]
    order, undirected = old.sort_order, old.is_undirected and edges.hops is None
    new = EdgeIndex(index, sparse_size=sizes[-1], sort_order=order, is_undirected=undirected)
    pyg.set_edge_index_parts(new, old, np.diff(edges.ptr).tolist(), sizes)
    return new
