"""Taking a batch apart and collating it again, also where PyG cannot.

PyG splits only what it collated itself, and none of torch's sparse matrices.
"""

from collections.abc import Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

from augforest_graph import _pyg_compat as pyg
from augforest_graph.structure import Ints, graph_of, ptr_to_batch
from augforest_graph.transforms import matrices
from augforest_graph.transforms.adjacency import EdgeMatrix
from augforest_graph.transforms.arrays import like, select, to_numpy
from augforest_graph.transforms.editor import GraphEditor
from augforest_graph.transforms.node_index import NodeIndex
from augforest_graph.transforms.roles.names import Changes
from augforest_graph.transforms.store import Store, stores_of


class SeparatedBatch:
    """`graphs` has the graphs of a `Data`, a `HeteroData` or a `Batch`, and may be changed."""

    def __init__(
        self, data: Any, roles: Mapping[str, str], found: dict[str, str] | None = None
    ) -> None:
        self._data = data
        self._stores, count, _ = stores_of(data)
        self._collated_by_pyg = any(store.slices for store in self._stores)
        # By store key and name, the attributes that collation alone would not restore.
        self._kinds: dict[tuple[Any, str], str] = {}
        if self._collated_by_pyg:
            self.graphs = _to_data_list(data, count)
        elif count == 1:
            self.graphs = [data]
        else:
            editor = GraphEditor(data, roles, Changes.NODES, found)
            editor.write()  # This puts the edges in the order of their graphs.
            kind = HeteroData if isinstance(data, HeteroData) else Data
            self.graphs = [kind() for _ in range(count)]
            for store in editor.stores:
                _distribute(self.graphs, store.key, self._cut(store, count))

    def collate(self) -> Any:
        """The graphs, in the form that they came in."""
        if len(self.graphs) == 1 and not self._collated_by_pyg:
            return self.graphs[0]
        names = self._data.keys()
        followed = [name.removesuffix("_batch") for name in names if name.endswith("_batch")]
        batch = Batch.from_data_list(self.graphs, follow_batch=followed)
        result = batch if self._collated_by_pyg else pyg.shallow_copy(self._data)
        olds = {store.key: store.values for store in self._stores}
        for store in stores_of(batch)[0]:
            old = olds.get(store.key, {})
            values = {name: self._restore(store, name, old.get(name)) for name in store.values}
            for name in {"batch", "ptr"} - old.keys() if old else ():
                values.pop(name, None)
            _, target = pyg.key_and_values(_storage(result, store.key))
            target.clear()
            target.update(values)
        return result

    def _cut(self, store: Store, count: int) -> dict[str, list[Any]]:
        """Each graph's part of each attribute."""
        values, parts = store.values, {}
        rows = {
            role: _group(own.batch if isinstance(own, NodeIndex) else ptr_to_batch(own.ptr), count)
            for role, own in store.sets.items()
        }
        for name, adjacency in store.adjacencies.items():
            edges = adjacency.edges
            starts = np.stack([edges.source.ptr, edges.target.ptr], 1)
            if isinstance(adjacency, EdgeMatrix):
                parts[name] = _diagonal_blocks(values[name], starts[:, adjacency.axes])
            else:
                local = edges.edge_index - starts[ptr_to_batch(edges.ptr)].T
                parts[name] = [like(values[name], local[:, a:b]) for a, b in pairwise(edges.ptr)]
        for role, name, dim in store.members:
            parts[name] = [select(values[name], own, dim) for own in rows[role]]
            if not isinstance(values[name], Tensor):
                self._kinds[store.key, name] = "sequence"
        for name, index in store.sets.items():
            if isinstance(index, NodeIndex):
                self._kinds[store.key, name] = "index"
                local = index.numbers.copy()
                for row, nodes in index.node_sets.items():
                    local[row] -= nodes.ptr[index.batch]
                whole = torch.as_tensor(like(values[name], index.in_own_shape(local)))
                parts[name] = [select(whole, own, index.dim) for own in rows[name]]
        for name in store.other_names():
            if name in parts:
                continue
            if isinstance(value := values[name], Tensor) and value.ndim and len(value) % count == 0:
                parts[name] = list(value.tensor_split(count))
            elif isinstance(value, list) and len(value) == count:
                parts[name] = value
            else:
                parts[name], self._kinds[store.key, name] = [value] * count, "shared"
        parts.pop("batch", None)
        if "num_nodes" in values and "node" in store.sets:
            parts["num_nodes"] = store.sets["node"].counts().tolist()
        return parts

    def _restore(self, store: Store, name: str, old: Any) -> Any:
        """A collated attribute, in the form that it had."""
        value, kind = store.values[name], self._kinds.get((store.key, name))
        if kind == "shared":
            return old
        if kind == "sequence":
            items = list(chain.from_iterable(value))
            return np.array(items) if isinstance(old, np.ndarray) else type(old)(items)
        if kind == "index" and not store.incs[name].any():
            # PyG shifts `root_n_id` and `train_idx` by nothing.
            starts = to_numpy(store.values["ptr"])[ptr_to_batch(to_numpy(store.slices[name]))]
            dim = store.cat_dim(name)
            return like(old, np.moveaxis(np.moveaxis(to_numpy(value), dim, -1) + starts, -1, dim))
        if name.rpartition("_")[2] in ("batch", "ptr") and isinstance(old, Tensor):
            return value.to(old.device)  # PyG makes these on the host for every device but CUDA.
        return value


def _to_data_list(batch: Any, count: int) -> list[Any]:
    """PyG's method, but also for torch's sparse matrices."""
    batch = pyg.shallow_copy(batch)
    blocks: dict[Any, dict[str, list[Any]]] = {}
    for store in stores_of(batch)[0]:
        for name, slices in store.slices.items():
            value = store.values.get(name)
            if isinstance(value, Tensor) and matrices.is_sparse(value) and slices.shape[1] == 2:
                blocks.setdefault(store.key, {})[name] = _diagonal_blocks(value, to_numpy(slices))
                store.values[name] = [None] * count
    graphs = batch.to_data_list()
    for key, parts in blocks.items():
        _distribute(graphs, key, parts)
    return graphs


def _distribute(graphs: list[Any], key: Any, parts: Mapping[str, list[Any]]) -> None:
    for name, own in parts.items():
        for graph, part in zip(graphs, own, strict=True):
            _storage(graph, key)[name] = part


def _diagonal_blocks(matrix: Any, starts: Ints) -> list[Any]:
    """`starts` has the first row and column of each block, and then the matrix's shape."""
    indices, values, _ = matrices.entries_of(matrix)
    groups, blocks = _group(graph_of(indices[0], starts[:, 0]), len(starts) - 1), []
    for entries, (first, stop) in zip(groups, pairwise(starts), strict=True):
        local, shape = indices[:, entries] - first[:, None], tuple((stop - first).tolist())
        blocks.append(matrices.matrix_like(matrix, local, select(values, entries), shape))
    return blocks


def _group(batch: Ints, graphs: int) -> list[Ints]:
    """The positions in `batch` of each graph."""
    stops = np.bincount(batch, minlength=graphs).cumsum()
    return np.split(batch.argsort(kind="stable"), stops[:-1])


def _storage(data: Any, key: Any) -> Any:
    return data.stores[0] if key is None else data[key]
