"""One of PyG's storages: all of a `Data`, or one node type or edge type of a `HeteroData`."""

from collections.abc import Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from augforest_graph import _pyg_compat as pyg
from augforest_graph.structure import Ints, ptr_to_batch
from augforest_graph.transforms import matrices
from augforest_graph.transforms.arrays import index_for, like, select, to_numpy

COUNTS = frozenset({"num_nodes", "num_edges", "ptr"})
# What PyG's node and link loaders add to a batch.
_LOADER_ATTRIBUTES = frozenset({"batch_size", "input_id", "num_sampled_nodes"})


class Store:
    """Attributes are replaced and never written to, so the caller's tensors stay as they are.

    Attributes:
        slices, incs: What a batch has recorded for each attribute, in order to be split again.
        sets: The store's `NodeSet`, `EdgeSet` and `NodeIndex` objects, each under the role of the
            attributes that have a row for each of its entries.
        members: The role, name and dimension of each such attribute.
        adjacencies: The attributes that hold edges, by name.
    """

    def __init__(self, data: Any, storage: Any, batched: bool) -> None:
        self.data, self.storage = data, storage
        self.key, self.values = pyg.key_and_values(storage)
        self.slices, self.incs = pyg.slices_and_increments(data, self.key) if batched else ({}, {})
        self.sets: dict[str, Any] = {}
        self.members: list[tuple[str, str, int]] = []
        self.adjacencies: dict[str, Any] = {}

    def other_names(self) -> list[str]:
        """The attributes that hold neither edges nor counts."""
        return [name for name in self.values if name not in COUNTS and name not in self.adjacencies]

    def full_name(self, name: str) -> str:
        """The attribute's name among those of all types: `paper.year`, `a__cites__b.weight`."""
        if self.key is None:
            return name
        return f"{self.key if isinstance(self.key, str) else '__'.join(self.key)}.{name}"

    def given_role(self, name: str, roles: Mapping[str, str]) -> str:
        if self.key is None:
            return roles.get(name, "")
        role = roles.get(self.full_name(name)) or roles.get(name, "")
        # Types share names, so a role may be meant for a store of the other kind.
        return "" if role in ("node", "edge") and role not in self.sets else role

    def cat_dim(self, name: str) -> Any:
        value = self.values[name]
        if isinstance(value, Tensor | np.ndarray) and value.ndim:
            return self.data.__cat_dim__(name, value, self.storage)
        return 0

    def recorded_ptr(self, name: str, length: int) -> Ints | None:
        """Each graph's rows, unless a transform after collation has made the record stale."""
        slices = self.slices.get(name)
        ptr = to_numpy(slices) if isinstance(slices, Tensor) and slices.ndim == 1 else None
        return ptr if ptr is not None and ptr[-1] == length else None

    def record_ptr(self, name: str, ptr: Ints) -> None:
        """Also update the vectors that `follow_batch` made for the attribute."""
        self.slices[name] = torch.from_numpy(ptr.copy())
        if (batch := self.values.get(f"{name}_batch")) is not None:
            self.values[f"{name}_batch"] = like(batch, ptr_to_batch(ptr))
            self.values[f"{name}_ptr"] = like(batch, ptr.copy())

    def node_count(self) -> int:
        x, count = self.values.get("x"), self.values.get("num_nodes")
        if x is None:
            return int(self.storage.num_nodes or 0)
        if not (isinstance(x, Tensor) and x.layout is torch.strided and x.ndim):
            raise TypeError("x must be a dense tensor with a row for each node; convert it first")
        if count is not None and count != len(x):
            raise ValueError(f"x has {len(x)} rows but num_nodes is {count}; correct one of them")
        return x.shape[0]

    def node_ptr(self, graphs: int, count: int) -> Ints:
        if graphs == 1:
            return np.array((0, count), np.int64)
        if "batch" in self.values:
            batch = to_numpy(self.values["batch"])
            if len(batch) != count or (batch[1:] < batch[:-1]).any():
                raise ValueError("batch must give each node's graph, in order; collate it again")
            return np.append(batch.searchsorted(np.arange(graphs)), count)
        if "ptr" in self.values:
            ptr = to_numpy(torch.as_tensor(self.values["ptr"]))
            if len(ptr) != graphs + 1 or ptr[0] or ptr[-1] != count or (ptr[1:] < ptr[:-1]).any():
                raise ValueError(f"ptr must rise from 0 to the {count} nodes; collate it again")
            return ptr
        if (counts := pyg.node_counts(self.storage)) and sum(counts) == count:
            return np.cumsum([0, *counts])
        for name in ("x", "pos"):
            if (recorded := self.recorded_ptr(name, count)) is not None:
                return recorded
        if count:
            raise ValueError("the batch does not say which graph each node is in; set batch or ptr")
        return np.zeros(graphs + 1, np.int64)

    def gather(self, role: str, rows: Ints, ptr: Ints | None) -> None:
        """Give the attributes of this role their new rows, which `ptr` divides among the graphs."""
        index = None
        for own_role, name, dim in self.members:
            if own_role != role:
                continue
            value, slices = self.values[name], ptr if name in self.slices else None
            if isinstance(value, Tensor) and value.layout is torch.strided:
                if index is None or index.device != value.device:
                    index = index_for(value, rows)
                self.values[name] = value.index_select(dim, index)
                if slices is not None:
                    self.record_ptr(name, slices)
            elif matrices.is_sparse(value):
                self.values[name] = matrices.select_sparse(value, rows, dim)
                if slices is not None:
                    self.slices[name] = torch.from_numpy(slices[:, None].copy())
            elif slices is not None:  # a list with a sequence for each graph
                flat = select(list(chain.from_iterable(value)), rows)
                parts = (flat[start:stop] for start, stop in pairwise(slices))
                self.values[name] = list(map(_sequence_like, value, parts))
            else:
                self.values[name] = select(value, rows, dim)


def stores_of(data: Any) -> tuple[list[Store], int, bool]:
    """The stores, the number of graphs in them, and whether a loader sampled those.

    A sampled batch is one graph. Its `batch` vector, if any, numbers subgraphs in no order.
    """
    batched = Batch in type(data).__mro__  # quicker than PyG's abstract base classes
    stores = [Store(data, storage, batched) for storage in data.stores]
    graphs, sampled = 1, False
    for store in stores:
        if not _LOADER_ATTRIBUTES.isdisjoint(store.values) and _is_sampled(store):
            sampled = True
            if _LOADER_ATTRIBUTES.isdisjoint(store.slices):  # Otherwise such batches were collated.
                return [Store(data, storage, False) for storage in data.stores], 1, True
    if batched and (collated := pyg.num_collated_graphs(stores[0].storage)):
        return stores, collated, sampled
    for store in stores:
        if "ptr" in store.values:
            graphs = max(graphs, len(store.values["ptr"]) - 1)
        elif "batch" in store.values and len(batch := store.values["batch"]):
            graphs = max(graphs, int(batch.max()) + 1)
    return stores, graphs, sampled


def _sequence_like(old: Any, items: list[Any]) -> Any:
    if isinstance(old, np.ndarray):
        return np.array(items, old.dtype).reshape(len(items), *old.shape[1:])
    return type(old)(items)


def _is_sampled(store: Store) -> bool:
    values = store.values
    if "n_id" in values or "num_sampled_nodes" in values or isinstance(store.key, tuple):
        return True
    # Users also note a batch's number of graphs as `batch_size`.
    return "batch_size" in (store.slices if "ptr" in values or "batch" in values else values)
