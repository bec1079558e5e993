"""A store's edges, whether an index lists them or a matrix holds them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from augforest_graph.kernels.base import Ints
from augforest_graph.kernels.edges import offsets, pair_key
from augforest_graph.stores import matrices
from augforest_graph.stores.arrays import like, on_host, taken
from augforest_graph.stores.store import Store
from augforest_graph.union import Edges, Nodes


class EdgeList:
    """An attribute such as `edge_index`."""

    __slots__ = ("edges", "name")

    def __init__(self, store: Store, name: str, source: Nodes, target: Nodes) -> None:
        index = store.values[name]
        if not isinstance(index, Tensor) or (ends := on_host(index)).shape[:-1] != (2,):
            raise ValueError(f"{name} must be a (2, edges) tensor; transpose or convert it")
        self.name, self.edges = name, _edges(name, ends, source, target)
        if type(index) is EdgeIndex and (order := store.values[name].sort_order):
            self.edges.sorted_by_target = order == "col"

    def write(self, store: Store) -> None:
        name, edges = self.name, self.edges
        old = store.values[name]
        new = like(old, edges.ends)
        store.values[name] = _as_edge_index(new, old, edges) if type(old) is EdgeIndex else new
        if name in store.slices:
            store.note_slices(name, edges.ptr)
            starts = edges.source.ptr[:-1].copy()
            if store.key is not None or edges.source is not edges.target:
                starts = np.stack([starts, edges.target.ptr[:-1]], 1)[:, :, None]
            store.record("_inc_dict")[name] = torch.from_numpy(starts)


class EdgeMatrix:
    """An attribute such as `adj_t`. If it holds the edges of `listed`, it changes with those."""

    def __init__(
        self, store: Store, name: str, source: Nodes, target: Nodes, listed: Edges | None
    ) -> None:
        self.name, self._step = name, -1 if matrices.is_transposed(name) else 1
        matrix, shape = store.values[name], (source.total, target.total)[:: self._step]
        if name == "adj" and "mask" in store.values:
            raise ValueError("the graph is padded to a fixed size; put the policy before ToDense")
        if matrices.shape_of(matrix) != shape:
            raise ValueError(
                f"{name} has the shape {matrices.shape_of(matrix)}, and the nodes call for "
                f"{shape}; correct it or num_nodes, or build it after the policy"
            )
        self._entries = entries = matrices.entries_of(matrix)
        ends = np.ascontiguousarray(entries.places[:: self._step])
        self._entry_of_row = None if listed is None else _positions(listed, ends)
        if listed is not None and self._entry_of_row is not None:
            self.edges = listed
        else:
            self.edges = _edges(name, ends, source, target)
            if entries.sorted_axis is not None:
                self.edges.sorted_by_target = (entries.sorted_axis == 0) == (self._step == -1)

    def write(self, store: Store) -> None:
        edges, (old_places, values, axis) = self.edges, self._entries
        places, rows = edges.ends[:: self._step], np.asarray(edges.rows)
        if self._entry_of_row is not None:
            keys = pair_key(*(places[::-1] if axis else places))
            # The matrix may have one entry for an edge that the index repeats.
            merged = old_places.shape[1] < len(self._entry_of_row)
            order = np.unique(keys, return_index=True)[1] if merged else keys.argsort(kind="stable")
            places, rows = places[:, order], self._entry_of_row[rows[order]]
        ptrs = np.stack([edges.source.ptr, edges.target.ptr][:: self._step], 1)
        store.values[self.name] = matrices.matrix_like(
            store.values[self.name],
            places,
            None if values is None else taken(values, rows),
            tuple(ptrs[-1].tolist()),
        )
        if self.name in store.slices:
            store.slices[self.name] = torch.from_numpy(ptrs)


def _edges(name: str, ends: Ints, source: Nodes, target: Nodes) -> Edges:
    rows = None
    ptr, valid, by_target = offsets(ends, source.ptr, target.ptr)
    if not valid:  # Perhaps only out of order, as after adding self-loops to a batch.
        rows = source.ptr.searchsorted(ends[0], "right").argsort(kind="stable")
        ends = ends.take(rows, 1)
        ptr, valid, by_target = offsets(ends, source.ptr, target.ptr)
    if not valid:
        raise ValueError(
            f"{name} names a node that does not exist, or joins two graphs; correct it or num_nodes"
        )
    return Edges(source, target, ptr, ends, by_target, rows)


def _positions(listed: Edges, ends: Ints) -> Ints | None:
    """Where each row's edge is in `ends`, if the two hold the same edges."""
    own, others = pair_key(*listed.ends), pair_key(*ends)
    if listed.rows is not None:
        own = own[listed.rows.argsort()]
    order, own_order = others.argsort(kind="stable"), own.argsort(kind="stable")
    if np.array_equal(own[own_order], others[order]):
        return order[own_order.argsort()]
    if np.array_equal(np.unique(own), others[order]):
        return order[others[order].searchsorted(own)]
    return None


def _as_edge_index(index: Tensor, old: Any, edges: Edges) -> Any:
    """With what the old one knew about itself, and about each graph of a batch."""
    known = [size is not None for size in old.sparse_size()]
    stops = zip(edges.source.ptr[1:].tolist(), edges.target.ptr[1:].tolist(), strict=True)
    sizes = [tuple(n if k else None for n, k in zip(own, known, strict=True)) for own in stops]
    undirected = old.is_undirected and edges.hops is None
    new = EdgeIndex(
        index, sparse_size=sizes[-1], sort_order=old.sort_order, is_undirected=undirected
    )
    if old._cat_metadata is not None:
        new._cat_metadata = old._cat_metadata._replace(
            nnz=np.diff(edges.ptr).tolist(),
            sparse_size=sizes,
            sort_order=[new._sort_order] * len(sizes),
            is_undirected=[undirected] * len(sizes),
        )
    return new
