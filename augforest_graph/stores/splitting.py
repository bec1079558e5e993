"""Taking a batch apart and collating it again, also where PyG cannot.

PyG splits only what it collated itself, and none of torch's sparse matrices.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

from augforest_graph.kernels.base import Ints
from augforest_graph.roles import Changes
from augforest_graph.stores import matrices
from augforest_graph.stores.arrays import as_kind_of, on_host, owners_of, taken, whole_numbers
from augforest_graph.stores.draft import COUNTS, Draft
from augforest_graph.stores.edges import EdgeList
from augforest_graph.stores.indices import Index
from augforest_graph.stores.store import Store, stores_of


class Split:
    """`graphs` has the graphs of a `Data`, a `HeteroData` or a `Batch`, and may be changed."""

    def __init__(
        self, data: Any, roles: Mapping[str, str], settled: dict[str, str] | None = None
    ) -> None:
        self._data = data
        stores, count, _ = stores_of(data)
        self._recorded = any(store.slices for store in stores)
        # The store keys and names of what all graphs share, of lists and arrays, and of indices.
        self._shared: set[tuple[Any, str]] = set()
        self._sequences: set[tuple[Any, str]] = set()
        self._indices: set[tuple[Any, str]] = set()
        self._whole = count == 1 and not self._recorded
        if self._recorded:
            self.graphs = _separated(data, count)
        elif self._whole:
            self.graphs = [data]
        else:
            self.graphs = self._cut(Draft(data.__copy__(), roles, Changes.NODES, settled))

    def joined(self) -> Any:
        """The graphs, in the form that they came in."""
        if self._whole:
            return self.graphs[0]
        names = self._data.keys()
        followed = [name.removesuffix("_batch") for name in names if name.endswith("_batch")]
        batch = Batch.from_data_list(self.graphs, follow_batch=followed)
        result = batch if self._recorded else self._data.__copy__()
        olds = {store.key: dict(store.values) for store in stores_of(self._data)[0]}
        for store in stores_of(batch)[0]:
            old, values = olds.get(store.key, {}), dict(store.values)
            if not self._recorded:
                values = {name: self._rejoined(store, name, old) for name in values}
            for name in {"batch", "ptr"} - old.keys() if old else ():
                values.pop(name, None)
            for name in values.keys() & old.keys():
                if name.rpartition("_")[2] in ("batch", "ptr") and isinstance(old[name], Tensor):
                    # PyG makes these on the host for every device but CUDA.
                    values[name] = values[name].to(old[name].device)
            target = _storage(result, store.key)._mapping
            target.clear()
            target.update(values)
        return result

    def _cut(self, draft: Draft) -> list[Any]:
        draft.close()  # This puts the edges in the order of their graphs.
        kind = HeteroData if isinstance(draft.data, HeteroData) else Data
        graphs = [kind() for _ in range(draft.union.graphs)]
        for store in draft.stores:
            for name, parts in self._parts(draft, store).items():
                for graph, part in zip(graphs, parts, strict=True):
                    _storage(graph, store.key)[name] = part
        return graphs

    def _parts(self, draft: Draft, store: Store) -> dict[str, list[Any]]:
        count, values = draft.union.graphs, store.values
        parts: dict[str, list[Any]] = {}
        rows = {role: _rows_by_graph(own) for role, own in store.sets.items()}
        for own_store, adjacency in draft.adjacencies:
            if own_store is store:
                name, edges = adjacency.name, adjacency.edges
                starts = np.stack([edges.source.ptr, edges.target.ptr], 1)
                if isinstance(adjacency, EdgeList):
                    local = edges.ends - starts[owners_of(edges.ptr)].T
                    spans = pairwise(edges.ptr)
                    parts[name] = [as_kind_of(values[name], local[:, a:b]) for a, b in spans]
                else:
                    step = -1 if matrices.is_transposed(name) else 1
                    parts[name] = _blocks(values[name], starts[:, ::step])
        for role, name, dim in store.members:
            parts[name] = [taken(values[name], own, dim) for own in rows[role]]
            if not isinstance(values[name], Tensor):
                self._sequences.add((store.key, name))
        for name, index in store.sets.items():
            if isinstance(index, Index):
                self._indices.add((store.key, name))
                local = index.rows.copy()
                for line, nodes in index.lines():
                    local[line] -= nodes.ptr[index.owners]
                local = np.moveaxis(local.reshape(*index.shape, -1), -1, index.dim)
                whole = torch.as_tensor(as_kind_of(values[name], local))
                parts[name] = [taken(whole, own, index.dim) for own in rows[name]]
        for name, value in values.items():
            if name in parts or name in COUNTS:
                continue
            if isinstance(value, Tensor) and value.ndim and len(value) % count == 0:
                parts[name] = list(value.tensor_split(count))
            elif isinstance(value, list) and len(value) == count:
                parts[name] = value
            else:
                parts[name] = [value] * count
                self._shared.add((store.key, name))
        parts.pop("batch", None)
        if "num_nodes" in values and "node" in store.sets:
            parts["num_nodes"] = store.sets["node"].counts().tolist()
        return parts

    def _rejoined(self, store: Store, name: str, old: Mapping[str, Any]) -> Any:
        value, key = store.values[name], (store.key, name)
        if key in self._shared:
            return old[name]
        if key in self._sequences:
            items = [item for part in value for item in part]
            return np.array(items) if isinstance(old[name], np.ndarray) else type(old[name])(items)
        if key in self._indices and not store.record("_inc_dict")[name].any():
            # PyG shifts `root_n_id` and `train_idx` by nothing.
            starts = on_host(store.values["ptr"])[owners_of(on_host(store.slices[name]))]
            numbers = np.moveaxis(np.asarray(whole_numbers(value)), store.cat_dim(name), -1)
            return as_kind_of(old[name], np.moveaxis(numbers + starts, -1, store.cat_dim(name)))
        return value


def _separated(batch: Any, count: int) -> list[Any]:
    batch = batch.__copy__()
    blocks = {}
    for store in stores_of(batch)[0]:
        for name, slices in store.slices.items():
            value = store.values.get(name)
            if isinstance(value, Tensor) and matrices.is_sparse(value) and slices.shape[1] == 2:
                blocks[store.key, name] = _blocks(value, on_host(slices))
                store.values[name] = [None] * count
    graphs = batch.to_data_list()
    for (key, name), parts in blocks.items():
        for graph, part in zip(graphs, parts, strict=True):
            _storage(graph, key)[name] = part
    return graphs


def _blocks(matrix: Any, starts: Ints) -> list[Any]:
    """The blocks on a matrix's diagonal. `starts` has the first row and column of each."""
    places, values, _ = matrices.entries_of(matrix)
    owners = starts[:, 0].searchsorted(places[0], "right") - 1
    blocks = []
    for rows, (first, stop) in zip(
        _grouped(owners, len(starts) - 1), pairwise(starts), strict=True
    ):
        own = None if values is None else taken(values, rows)
        shape = tuple((stop - first).tolist())
        blocks.append(matrices.matrix_like(matrix, places[:, rows] - first[:, None], own, shape))
    return blocks


def _rows_by_graph(own: Any) -> list[Ints]:
    return _grouped(own.owners if isinstance(own, Index) else owners_of(own.ptr), len(own.ptr) - 1)


def _grouped(owners: Ints, graphs: int) -> list[Ints]:
    stops = np.bincount(owners, minlength=graphs).cumsum()
    return np.split(owners.argsort(kind="stable"), stops[:-1])


def _storage(data: Any, key: Any) -> Any:
    return data.stores[0] if key is None else data[key]
