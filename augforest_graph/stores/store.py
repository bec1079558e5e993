"""One of PyG's stores, with what a batch records about it in order to be split again."""

import weakref
from collections.abc import Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from augforest_graph.kernels.base import Ints
from augforest_graph.stores import matrices
from augforest_graph.stores.arrays import index_beside, like, on_host, owners_of, taken

# What PyG's node and link loaders add to a batch.
_LOADER_MARKS = frozenset({"batch_size", "input_id", "num_sampled_nodes"})


class Store:
    """Attributes are replaced and never written to, so the caller's tensors stay as they are.

    Attributes:
        sets: The store's nodes, edges and indices, by the role of what has a row for each.
        members: The role, name and dimension of each attribute that follows a set.
    """

    __slots__ = ("data", "key", "members", "sets", "slices", "storage", "values")

    def __init__(self, data: Any, storage: Any, batched: bool) -> None:
        self.data, self.storage, self.key = data, storage, storage._key
        # PyG's accessors would cost as much as a small graph's whole augmentation.
        self.values: dict[str, Any] = storage._mapping
        self.slices = self.record("_slice_dict") if batched else {}
        self.sets: dict[str, Any] = {}
        self.members: list[tuple[str, str, int]] = []

    def record(self, name: str) -> dict[str, Any]:
        record = getattr(self.data, name, {})
        return record if self.key is None else record.get(self.key, {})

    def qualified(self, name: str) -> str:
        """The attribute's name among those of all types: `paper.year`, `a__cites__b.weight`."""
        if self.key is None:
            return name
        return f"{self.key if isinstance(self.key, str) else '__'.join(self.key)}.{name}"

    def given_role(self, name: str, roles: Mapping[str, str]) -> str:
        if self.key is None:
            return roles.get(name, "")
        role = roles.get(self.qualified(name)) or roles.get(name, "")
        # Types share names, so a role may be meant for a store of the other kind.
        return "" if role in ("node", "edge") and role not in self.sets else role

    def cat_dim(self, name: str) -> Any:
        value = self.values[name]
        if isinstance(value, Tensor | np.ndarray) and value.ndim:
            return self.data.__cat_dim__(name, value, self.storage)
        return 0

    def recorded_ptr(self, name: str, length: int) -> Ints | None:
        """Each graph's rows. A transform that ran after collation may have left them stale."""
        slices = self.slices.get(name)
        if not (isinstance(slices, Tensor) and slices.ndim == 1):
            return None
        ptr = on_host(slices)
        return ptr if ptr[-1] == length else None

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
        values = self.values
        if graphs == 1:
            return np.array((0, count), np.int64)
        if "batch" in values:
            owners = on_host(values["batch"])
            if len(owners) != count or (owners[1:] < owners[:-1]).any():
                raise ValueError("batch must give each node's graph, in order; collate it again")
            return np.append(owners.searchsorted(np.arange(graphs)), count)
        if "ptr" in values:
            ptr = on_host(torch.as_tensor(values["ptr"]))
            if len(ptr) != graphs + 1 or ptr[0] or ptr[-1] != count or (ptr[1:] < ptr[:-1]).any():
                raise ValueError(f"ptr must rise from 0 to the {count} nodes; collate it again")
            return ptr
        if (counts := getattr(self.storage, "_num_nodes", None)) and sum(counts) == count:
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
            value = self.values[name]
            if isinstance(value, Tensor) and value.layout is torch.strided:
                if index is None or index.device != value.device:
                    index = index_beside(value, rows)
                self.values[name] = value.index_select(dim, index)
                if name in self.slices and ptr is not None:
                    self.note_slices(name, ptr)
            elif matrices.is_sparse(value):
                self.values[name] = matrices.with_only(value, rows, dim)
                if name in self.slices and ptr is not None:
                    self.slices[name] = torch.from_numpy(ptr[:, None].copy())
            elif name in self.slices and ptr is not None:  # a list with a sequence for each graph
                flat = taken(list(chain.from_iterable(value)), rows)
                parts = (flat[start:stop] for start, stop in pairwise(ptr))
                self.values[name] = list(map(_sequence_like, value, parts))
            else:
                self.values[name] = taken(value, rows, dim)

    def note_slices(self, name: str, ptr: Ints) -> None:
        self.slices[name] = torch.from_numpy(ptr.copy())
        if (followed := self.values.get(f"{name}_batch")) is not None:
            self.values[f"{name}_batch"] = like(followed, owners_of(ptr))
            self.values[f"{name}_ptr"] = like(followed, ptr.copy())

    def follows_another(self, name: str) -> bool:
        """Whether `follow_batch` made this attribute."""
        owner, _, suffix = name.rpartition("_")
        return suffix in ("batch", "ptr") and owner in self.values and owner in self.slices


def stores_of(data: Any) -> tuple[list[Store], int, bool]:
    """The stores, the number of graphs in them, and whether a loader sampled those.

    A sampled batch is one graph. Its `batch` vector, if any, numbers subgraphs in no order.
    """
    batched = Batch in type(data).__mro__  # quicker than PyG's abstract base classes
    stores = [Store(data, storage, batched) for storage in data.stores]
    graphs, sampled = 1, False
    for store in stores:
        if not _LOADER_MARKS.isdisjoint(store.values) and _is_sampled(store):
            sampled = True
            if _LOADER_MARKS.isdisjoint(store.slices):  # Otherwise such batches were collated.
                return [Store(data, storage, False) for storage in data.stores], 1, True
    if batched and (recorded := stores[0].storage.__dict__.get("_num_graphs")):
        return stores, recorded, sampled
    for store in stores:
        if "ptr" in store.values:
            graphs = max(graphs, len(store.values["ptr"]) - 1)
        elif "batch" in store.values and len(owners := store.values["batch"]):
            graphs = max(graphs, int(owners.max()) + 1)
    return stores, graphs, sampled


def shallow_copy(data: Any) -> Any:
    """`copy.copy`, which for a plain `Data` would take a quarter of a small graph's time."""
    if type(data) is not Data:
        return data.__copy__()
    old = data._store
    copied, storage = object.__new__(Data), object.__new__(type(old))
    storage.__dict__.update(old.__dict__, _mapping=old._mapping.copy(), _parent=weakref.ref(copied))
    storage.__dict__.pop("_cached_attr", None)
    copied.__dict__.update(data.__dict__, _store=storage)
    return copied


def own_records(batch: Any) -> None:
    """A shallow copy of a batch shares these with the original."""
    for name in ("_slice_dict", "_inc_dict"):
        if (shared := getattr(batch, name, None)) is not None:
            setattr(
                batch, name, {k: dict(v) if isinstance(v, dict) else v for k, v in shared.items()}
            )


def _is_sampled(store: Store) -> bool:
    values = store.values
    if "n_id" in values or "num_sampled_nodes" in values or isinstance(store.key, tuple):
        return True
    # Users also note a batch's number of graphs as `batch_size`.
    has_graphs = "ptr" in values or "batch" in values
    return "batch_size" in (store.slices if has_graphs else values)


def _sequence_like(model: Any, items: list[Any]) -> Any:
    if isinstance(model, np.ndarray):
        return np.array(items, model.dtype).reshape(len(items), *model.shape[1:])
    return type(model)(items)
