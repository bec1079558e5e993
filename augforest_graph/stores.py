"""Reading a union out of PyG's stores, and writing the edited one back."""

from collections.abc import Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

from augforest_graph.kernels.base import Ints
from augforest_graph.kernels.edges import offsets
from augforest_graph.roles import role_of
from augforest_graph.union import Edges, Nodes, Union

_BOOKKEEPING = frozenset({"edge_index", "num_nodes", "ptr"})


class Draft:
    """A shallow copy of a `Data`, `HeteroData` or `Batch` whose union is being edited.

    Attributes are replaced and never written to, so the caller's tensors stay as they are.
    `roles` is `None` if no op will change the structure.
    """

    __slots__ = ("_data", "_roles", "_stores", "union")

    def __init__(self, data: Any, roles: Mapping[str, str] | None) -> None:
        self._roles = roles
        self.open(data)

    def open(self, data: Any) -> None:
        """Start again from `data`, which the draft may modify."""
        self._data = data
        batched = Batch in type(data).__mro__  # quicker than PyG's abstract base classes
        if batched:
            _own_records(data)
        self._stores = stores = [_Store(data, store, batched) for store in data.stores]
        node_stores = stores
        if HeteroData in type(data).__mro__:
            node_stores = [store for store in stores if isinstance(store.key, str)]
        graphs = data.num_graphs if batched else _graph_count(node_stores)
        self.union = union = Union(graphs, [], [])
        by_type = {}
        for store in node_stores:
            by_type[store.key] = nodes = store.read_nodes(graphs)
            union.node_sets.append(nodes)
        if self._roles is not None:
            for store in stores:
                if store.values.get("edge_index") is not None:
                    source, _, target = store.key or (None, None, None)
                    union.edge_sets.append(
                        store.read_edges(by_type.get(source), by_type.get(target))
                    )
                store.sort_attributes(self._roles)

    def close(self) -> Any:
        """The data, with every edit applied."""
        for store in self._stores:
            if store.nodes:
                store.write_nodes(store.nodes, self._roles is not None)
            if store.edges:
                store.write_edges(store.edges)
        return self._data


class _Store:
    __slots__ = (
        "_batched",
        "_data",
        "_members",
        "_slices",
        "_store",
        "edges",
        "key",
        "nodes",
        "values",
    )

    def __init__(self, data: Any, store: Any, batched: bool) -> None:
        self.key = store._key
        # PyG's accessors would cost as much as a small graph's whole augmentation.
        self.values: dict[str, Any] = store._mapping
        self.nodes: Nodes | None = None
        self.edges: Edges | None = None
        self._data = data
        self._store = store
        self._batched = batched
        self._slices = self._record("_slice_dict") if batched else {}
        self._members: list[tuple[str, str, int]] = []  # role, name, dimension

    def read_nodes(self, graphs: int) -> Nodes:
        values = self.values
        x, count = values.get("x"), values.get("num_nodes")
        if x is None:
            count = self._store.num_nodes or 0
        elif not (isinstance(x, Tensor) and x.layout is torch.strided and x.ndim):
            raise TypeError("x must be a dense tensor with a row for each node; convert it first")
        elif count is None:
            count = x.shape[0]
        elif count != len(x):
            raise ValueError(f"x has {len(x)} rows but num_nodes is {count}; correct one of them")
        if graphs == 1 or "batch" not in values:
            ptr = np.array([0] + [count] * graphs, np.int64)
        else:
            owners = _on_host(values["batch"])
            if len(owners) != count or (owners[1:] < owners[:-1]).any():
                raise ValueError("batch must give each node's graph, in order; collate it again")
            ptr = np.append(owners.searchsorted(np.arange(graphs)), count)
        self.nodes = Nodes(ptr, x, [])
        return self.nodes

    def read_edges(self, source: Nodes | None, target: Nodes | None) -> Edges:
        if source is None or target is None:
            raise ValueError(f"{self.key} joins a node type that has no nodes; set its num_nodes")
        index = self.values["edge_index"]
        if not isinstance(index, Tensor) or (ends := _on_host(index)).shape[:-1] != (2,):
            raise ValueError("edge_index must be a (2, edges) tensor; transpose or convert it")
        rows = None
        ptr, valid = offsets(ends, source.ptr, target.ptr)
        if not valid:  # Perhaps only out of order, as after adding self-loops to a batch.
            rows = source.ptr.searchsorted(ends[0], "right").argsort(kind="stable")
            ends = ends.take(rows, 1)
            ptr, valid = offsets(ends, source.ptr, target.ptr)
        if not valid:
            raise ValueError(
                "edge_index names a node that does not exist, or joins two graphs; "
                "correct it or num_nodes"
            )
        self.edges = Edges(source, target, ptr, ends, rows)
        return self.edges

    def sort_attributes(self, roles: Mapping[str, str]) -> None:
        for name, value in self.values.items():
            if name in _BOOKKEEPING:
                continue
            # The attributes that most graphs have need no inquiry.
            if name == "x" and self.nodes and not roles:
                self._members.append(("node", name, 0))
            elif name == "y" and self._is_one_label_each(value) and not roles:
                continue
            elif name == "edge_attr" and self._is_one_row_an_edge(value) and not roles:
                self._members.append(("edge", name, 0))
            elif not (self._batched and self._follows(name)):
                self._sort_attribute(name, value, roles.get(name, ""))

    def write_nodes(self, nodes: Nodes, structural: bool) -> None:
        values = self.values
        if nodes.rows is not None:
            self._gather("node", nodes.rows, nodes.ptr)
            if "ptr" in values:
                values["ptr"] = _like(values["ptr"], nodes.ptr)
        if nodes.edits and nodes.x is not None:
            values["x"] = x = nodes.x.clone() if values["x"] is nodes.x else values["x"]
            for edit in nodes.edits:
                edit(x)
            nodes.edits.clear()  # They refer to `nodes`, and a cycle would keep its arrays alive.
        # Without x, PyG would infer the count from the edges. It is set whatever path was drawn,
        # because graphs that are collated must have the same attributes.
        if structural and ("num_nodes" in values or nodes.x is None):
            values["num_nodes"] = int(nodes.ptr[-1])
            if self._batched:
                self._store._num_nodes = nodes.counts().tolist()

    def write_edges(self, edges: Edges) -> None:
        if edges.rows is None:
            return
        self.values["edge_index"] = _like(self.values["edge_index"], edges.ends)
        self._gather("edge", edges.rows, edges.ptr)
        if "edge_index" in self._slices:
            self._note_slices("edge_index", edges.ptr)
            starts = edges.source.ptr[:-1].copy()
            if self.key is not None:
                starts = np.stack([starts, edges.target.ptr[:-1]], 1)[:, :, None]
            self._record("_inc_dict")["edge_index"] = torch.from_numpy(starts)

    def _is_one_label_each(self, y: Any) -> bool:
        if self.key is not None or not self.nodes or not isinstance(y, Tensor):
            return False
        return y.shape[:1] == (len(self.nodes.ptr) - 1,)

    def _is_one_row_an_edge(self, value: Any) -> bool:
        plain = type(self._data) is Data and type(value) is Tensor and value.layout is torch.strided
        return plain and self.edges is not None and value.shape[:1] == self.edges.ends.shape[1:]

    def _sort_attribute(self, name: str, value: Any, named: str) -> None:
        dim = 0
        sizes: Any
        if isinstance(value, Tensor | np.ndarray) and value.ndim:
            dim = self._data.__cat_dim__(name, value, self._store)
            if dim is None:
                return
            sizes = value.shape[dim]
        elif isinstance(value, list | tuple):
            sizes = len(value)
        else:
            return
        sets = {role: own for role, own in (("node", self.nodes), ("edge", self.edges)) if own}
        if not sets:
            return
        counts: dict[str, Any] = {role: own.ptr.item(-1) for role, own in sets.items()}
        slices = self._slices.get(name)
        # A transform that ran after collation may have left the slices out of date.
        if isinstance(slices, Tensor) and slices[-1] == sizes:
            counts = {role: own.ptr[1:] - own.ptr[:-1] for role, own in sets.items()}
            if isinstance(value, Tensor):
                sizes = np.diff(_on_host(slices))
            elif all(isinstance(part, list | tuple | np.ndarray) for part in value):
                sizes = np.array([len(part) for part in value])
            else:
                return
        role = role_of(name, value, sizes, counts, named, typed=self.key is not None)
        if role != "graph":
            self._members.append((role, name, dim))

    def _gather(self, role: str, rows: Ints, ptr: Ints) -> None:
        index = None
        for own_role, name, dim in self._members:
            if own_role != role:
                continue
            value = self.values[name]
            if isinstance(value, Tensor):
                if index is None or index.device != value.device:
                    index = torch.from_numpy(rows)
                    index = index if value.is_cpu else index.to(value.device)
                self.values[name] = value.index_select(dim, index)
                if name in self._slices:
                    self._note_slices(name, ptr)
            elif name in self._slices:  # a batch's list, with a sequence for each graph
                flat = _taken(list(chain.from_iterable(value)), rows, 0)
                parts = (flat[start:stop] for start, stop in pairwise(ptr))
                self.values[name] = list(map(_as_kind_of, value, parts))
            else:
                self.values[name] = _taken(value, rows, dim)

    def _note_slices(self, name: str, ptr: Ints) -> None:
        self._slices[name] = torch.from_numpy(ptr.copy())
        if (followed := self.values.get(f"{name}_batch")) is not None:
            owners = np.arange(len(ptr) - 1).repeat(np.diff(ptr))
            self.values[f"{name}_batch"] = _like(followed, owners)
            self.values[f"{name}_ptr"] = _like(followed, ptr.copy())

    def _follows(self, name: str) -> bool:
        """Whether `follow_batch` made this attribute for another."""
        owner, _, suffix = name.rpartition("_")
        return suffix in ("batch", "ptr") and owner in self.values

    def _record(self, name: str) -> dict[str, Any]:
        """This store's part of what a batch records in order to be split again."""
        record = getattr(self._data, name, {})
        return record if self.key is None else record.get(self.key, {})


def _own_records(batch: Any) -> None:
    """A shallow copy of a batch shares these with the original."""
    for name in ("_slice_dict", "_inc_dict"):
        if (shared := getattr(batch, name, None)) is not None:
            setattr(
                batch, name, {k: dict(v) if isinstance(v, dict) else v for k, v in shared.items()}
            )


def _graph_count(node_stores: list[_Store]) -> int:
    """A plain `Data` may hold several graphs too, if it has a `batch` vector."""
    count = 1
    for store in node_stores:
        if (owners := store.values.get("batch")) is not None and len(owners):
            count = max(count, int(owners.max()) + 1)
    return count


def _on_host(numbers: Tensor) -> Ints:
    plain = numbers.as_tensor() if hasattr(numbers, "as_tensor") else numbers  # PyG's EdgeIndex
    return np.ascontiguousarray((plain if plain.is_cpu else plain.cpu()).numpy(), np.int64)


def _like(model: Tensor, numbers: Ints) -> Tensor:
    tensor = torch.from_numpy(numbers)
    same = model.is_cpu and model.dtype is torch.int64
    return tensor if same else tensor.to(model.device, model.dtype)


def _taken(value: Any, rows: Ints, dim: int) -> Any:
    if isinstance(value, np.ndarray):
        return value.take(rows, dim)
    return type(value)(value[row] for row in rows.tolist())


def _as_kind_of(model: Any, items: list[Any]) -> Any:
    if isinstance(model, np.ndarray):
        return np.array(items, model.dtype).reshape(len(items), *model.shape[1:])
    return type(model)(items)
