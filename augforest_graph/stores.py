"""Reading a union out of PyG's stores, and writing the edited one back."""

from collections.abc import Callable, Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, HeteroData

from augforest_graph.roles import role_of
from augforest_graph.union import Edges, Floats, Ints, Nodes, Union

_BOOKKEEPING = frozenset({"edge_index", "num_nodes", "_num_nodes", "ptr"})


class Draft:
    """A shallow copy of a `Data`, `HeteroData` or `Batch` whose union is being edited.

    Attributes are replaced and never written to, so the caller's tensors stay as they are.
    `roles` is `None` if no op will change the structure.
    """

    def __init__(
        self, data: Any, roles: Mapping[str, str] | None, random: Callable[[int], Floats]
    ) -> None:
        self._data = data
        self._roles = roles
        self._random = random
        self.open(data)

    def open(self, data: Any) -> None:
        """Start again from `data`, which the draft may modify."""
        self._data = data
        self._stores = stores = [_Store(data, store) for store in data.stores]
        hetero = isinstance(data, HeteroData)
        node_stores = [s for s in stores if isinstance(s.key, str)] if hetero else stores
        graphs = _graph_count(data, node_stores)
        for store in node_stores:
            store.read_nodes(graphs)
        by_type = {store.key: store.nodes for store in node_stores}
        if self._roles is not None:
            for store in stores:
                if store.values.get("edge_index") is not None:
                    ends = (store.key[0], store.key[2]) if hetero else (None, None)
                    store.read_edges(*(by_type.get(end) for end in ends))
                store.sort_attributes(self._roles, graphs)
        node_sets = [store.nodes for store in node_stores if store.nodes]
        edge_sets = [store.edges for store in stores if store.edges]
        self.union = Union(graphs, node_sets, edge_sets, self._random)

    def close(self) -> Any:
        """The data, with every edit applied."""
        if isinstance(self._data, Batch) and hasattr(self._data, "_slice_dict"):
            for name in ("_slice_dict", "_inc_dict"):
                shared = getattr(self._data, name)
                own = {k: dict(v) if isinstance(v, dict) else v for k, v in shared.items()}
                setattr(self._data, name, own)
        for store in self._stores:
            if store.nodes:
                store.write_nodes(store.nodes, structural=self._roles is not None)
            if store.edges and store.edges.rows is not None:
                store.write_edges(store.edges)
        return self._data


class _Store:
    def __init__(self, data: Any, store: Any) -> None:
        self.key = store._key
        self.values: dict[str, Any] = store.to_dict()
        self.nodes: Nodes | None = None
        self.edges: Edges | None = None
        self._data = data
        self._store = store
        self._batched = isinstance(data, Batch)
        self._members: dict[str, list[tuple[str, int]]] = {"node": [], "edge": []}

    def read_nodes(self, graphs: int) -> None:
        x, batch = self.values.get("x"), self.values.get("batch")
        if x is not None and not (isinstance(x, Tensor) and x.layout == torch.strided and x.ndim):
            raise TypeError("x must be a dense tensor with a row for each node; convert it first")
        count = (
            self.values.get("num_nodes") or (self._store.num_nodes if x is None else len(x)) or 0
        )
        if x is not None and len(x) != count:
            raise ValueError(f"x has {len(x)} rows but num_nodes is {count}; correct one of them")
        if graphs == 1 or batch is None:
            graph, counts = np.zeros(count, np.int64), np.array([count] + [0] * (graphs - 1))
        else:
            graph = _on_host(batch)
            if len(graph) != count or (graph[1:] < graph[:-1]).any():
                raise ValueError("batch must give each node's graph, in order; collate it again")
            counts = np.bincount(graph, minlength=graphs)
        self.nodes = Nodes(graph, np.arange(count), counts, x)

    def read_edges(self, source: Nodes | None, target: Nodes | None) -> None:
        index = self.values["edge_index"]
        if not isinstance(index, Tensor) or index.ndim != 2 or len(index) != 2:
            raise ValueError("edge_index must be a (2, edges) tensor; transpose or convert it")
        if source is None or target is None:
            raise ValueError(f"{self.key} joins a node type that has no nodes; set its num_nodes")
        ends = _on_host(index)
        # As unsigned numbers, negative ones are too large as well.
        last = ends.view(np.uint64).max(1).tolist() if ends.size else (-1, -1)
        if last[0] >= len(source.graph) or last[1] >= len(target.graph):
            raise ValueError("edge_index names a node that does not exist; correct it or num_nodes")
        self.edges = Edges(source, target, ends)

    def sort_attributes(self, roles: Mapping[str, str], graphs: int) -> None:
        totals = {"node": len(self.nodes.graph)} if self.nodes else {}
        totals |= {"edge": self.edges.ends.shape[1]} if self.edges else {}
        slices = self._record("_slice_dict")
        counts = {"node": self.nodes.counts} if self.nodes and slices else {}
        counts |= {"edge": _edge_counts(self.edges, graphs)} if self.edges and slices else {}
        for name, value in self.values.items():
            if name in _BOOKKEEPING or not totals or self._follows(name):
                continue
            sizes: Any
            dim, compared = 0, totals
            if isinstance(value, Tensor | np.ndarray) and value.ndim:
                dim = self._data.__cat_dim__(name, value, self._store)
                sizes = value.shape[dim or 0]
            elif isinstance(value, list | tuple):
                sizes = len(value)
            else:
                continue
            if isinstance(slices.get(name), Tensor):
                compared = counts
                if isinstance(value, Tensor):
                    sizes = np.diff(slices[name].cpu().numpy())
                elif all(isinstance(part, list | tuple | np.ndarray) for part in value):
                    sizes = np.array([len(part) for part in value])
                else:
                    continue
            role = role_of(name, value, sizes, compared, roles.get(name, ""))
            if role != "graph" and dim is not None:
                self._members[role].append((name, dim))

    def write_nodes(self, nodes: Nodes, structural: bool) -> None:
        count, shrunk = len(nodes.ids), len(nodes.ids) < len(nodes.graph)
        if shrunk:
            self._gather("node", nodes.ids, nodes.counts)
            if "ptr" in self.values:
                self._store["ptr"] = _like(self.values["ptr"], _offsets(nodes.counts))
        if nodes.edits and nodes.x is not None:
            x = self._store["x"] if shrunk else nodes.x.clone()
            for edit in nodes.edits:
                edit(x)
            self._store["x"] = x
        # Without x, PyG would infer the count from the edges. It is set whatever path was drawn,
        # because graphs that are collated must have the same attributes.
        if structural and ("num_nodes" in self.values or nodes.x is None):
            self._store["num_nodes"] = count
            if self._batched:
                self._store._num_nodes = nodes.counts.tolist()

    def write_edges(self, edges: Edges) -> None:
        source, target = edges.source, edges.target
        if edges.grown:
            # This keeps each graph's edges together, and a sorted edge_index sorted.
            edges.keep((edges.ends[0] * len(target.graph) + edges.ends[1]).argsort(kind="stable"))
        ends = edges.ends
        if len(source.ids) < len(source.graph) or len(target.ids) < len(target.graph):
            if source is target:
                ends = _new_numbers(source).take(ends)
            else:
                ends = np.stack([_new_numbers(source)[ends[0]], _new_numbers(target)[ends[1]]])
        self._store["edge_index"] = _like(self.values["edge_index"], ends)
        counts = _edge_counts(edges, len(source.counts)) if self._batched else source.counts
        assert edges.rows is not None
        self._gather("edge", edges.rows, counts)
        if "edge_index" in self._record("_slice_dict"):
            self._note_counts("edge_index", counts)
            starts = np.stack([_offsets(nodes.counts)[:-1] for nodes in (source, target)], 1)
            steps = starts[:, 0] if self.key is None else starts[:, :, None]
            self._record("_inc_dict")["edge_index"] = torch.from_numpy(steps.copy())

    def _gather(self, role: str, rows: Ints, counts: Ints) -> None:
        index = torch.from_numpy(rows)
        slices = self._record("_slice_dict")
        for name, dim in self._members[role]:
            value = self.values[name]
            if isinstance(value, Tensor):
                index = index if value.is_cpu == index.is_cpu else index.to(value.device)
                self._store[name] = value.index_select(dim, index)
                if name in slices:
                    self._note_counts(name, counts)
            elif name in slices:  # a batch's list, with a sequence for each graph
                flat = _taken(list(chain.from_iterable(value)), rows, 0)
                parts = (flat[start:stop] for start, stop in pairwise(_offsets(counts)))
                self._store[name] = list(map(_as_kind_of, value, parts))
            else:
                self._store[name] = _taken(value, rows, dim)

    def _note_counts(self, name: str, counts: Ints) -> None:
        offsets = _offsets(counts)
        self._record("_slice_dict")[name] = torch.from_numpy(offsets)
        if (followed := self.values.get(f"{name}_batch")) is not None:
            self._store[f"{name}_batch"] = _like(followed, np.arange(len(counts)).repeat(counts))
            self._store[f"{name}_ptr"] = _like(followed, offsets)

    def _follows(self, name: str) -> bool:
        """Whether `follow_batch` made this attribute for another."""
        owner, _, suffix = name.rpartition("_")
        return self._batched and suffix in ("batch", "ptr") and owner in self.values

    def _record(self, name: str) -> dict[str, Any]:
        """This store's part of what a batch records in order to be split again."""
        record = getattr(self._data, name, {}) if self._batched else {}
        return record if self.key is None else record.get(self.key, {})


def _graph_count(data: Any, node_stores: list[_Store]) -> int:
    if isinstance(data, Batch):
        return data.num_graphs
    vectors = [store.values.get("batch") for store in node_stores]
    return 1 + max((int(v.max()) for v in vectors if isinstance(v, Tensor) and len(v)), default=0)


def _edge_counts(edges: Edges, graphs: int) -> Ints:
    return np.bincount(edges.source.graph.take(edges.ends[0]), minlength=graphs)


def _offsets(counts: Ints) -> Ints:
    return np.concatenate(([0], counts.cumsum()))


def _new_numbers(nodes: Nodes) -> Ints:
    numbers = np.empty(len(nodes.graph), np.int64)
    numbers[nodes.ids] = np.arange(len(nodes.ids))
    return numbers


def _on_host(numbers: Tensor) -> Ints:
    plain = numbers.as_tensor() if hasattr(numbers, "as_tensor") else numbers  # PyG's EdgeIndex
    return np.ascontiguousarray(plain.numpy(force=True), np.int64)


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
