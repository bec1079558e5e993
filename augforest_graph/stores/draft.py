"""A graph or batch that is being edited."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

from augforest_graph.roles import USUAL_ROLES, Changes
from augforest_graph.stores import increments, loaders, matrices
from augforest_graph.stores.arrays import as_kind_of, like, owners_of
from augforest_graph.stores.attributes import Attributes
from augforest_graph.stores.edges import EdgeList, EdgeMatrix
from augforest_graph.stores.indices import Index, is_labelled
from augforest_graph.stores.numbering import Numbering
from augforest_graph.stores.store import Store, own_records, shallow_copy, stores_of
from augforest_graph.union import Edges, Nodes, Union

COUNTS = frozenset({"num_nodes", "num_edges", "ptr"})
_STRUCTURE = COUNTS | {"edge_index"}
_PLAIN = _STRUCTURE | {"y", *USUAL_ROLES}
_DENSE = torch.strided
_USUAL_CAT_DIMS = (Data.__cat_dim__, HeteroData.__cat_dim__)
_NOTHING_COUNTED: dict[str, list[str | None]] = {}


class Draft:
    """A shallow copy of a `Data`, `HeteroData` or `Batch` whose union is being edited.

    Only as much is read, and so can be refused, as `changes` calls for. `settled` has the
    roles that were found so far, which still hold after a user's op.
    """

    __slots__ = (
        "_changes",
        "_counted",
        "_totals",
        "adjacencies",
        "data",
        "roles",
        "sampled",
        "settled",
        "stores",
        "union",
    )

    def __init__(
        self,
        data: Any,
        roles: Mapping[str, str],
        changes: Changes,
        settled: dict[str, str] | None = None,
    ) -> None:
        self.roles, self._changes, self.settled = roles, changes, settled or {}
        self.open(data)

    def open(self, data: Any) -> None:
        """Start again from `data`, which the draft may modify."""
        self.data, kind = data, type(data)
        if kind is not Data and Batch in kind.__mro__:
            own_records(data)
        self.stores, graphs, self.sampled = stores_of(data)
        self.union = Union(graphs, [], [], [])
        self.adjacencies: list[tuple[Store, EdgeList | EdgeMatrix]] = []
        self._counted = _NOTHING_COUNTED
        self._totals: list[Nodes] = []
        if kind is not Data and HeteroData in kind.__mro__:
            for store in self.stores:
                if isinstance(store.key, str):
                    self._read_nodes(store)
        elif kind is not Data and increments.has_own_increments(data):
            self._read_own_node_sets(self.stores[0])
        else:
            self._read_nodes(self.stores[0])
        if self._changes:
            self.read_edges()
            for store in self.stores:
                if store.sets:
                    self._sort_attributes(store)
            if self.sampled:
                self.union.supervised += loaders.triplet_pairs(self.stores)

    def read_edges(self) -> None:
        for store in self.stores:
            values = store.values
            if store.key is None:
                if not store.sets:  # the global store of a HeteroData
                    continue
                source = target = store.sets.get("node")
            elif isinstance(store.key, tuple):
                by_type = {own.key: own.sets.get("node") for own in self.stores}
                source, target = by_type.get(store.key[0]), by_type.get(store.key[-1])
                if values and not (source and target):
                    raise ValueError(
                        f"{store.key} joins a node type that has no nodes; set its num_nodes"
                    )
            else:
                continue
            if self._counted:
                self._read_own_edge_sets(store)
            if not (source and target):
                continue
            index = values.get("edge_index")
            is_matrix = index is not None and matrices.is_sparse(index)
            if index is not None and not is_matrix and "edge" not in store.sets:
                self._add_edges(store, "edge", EdgeList(store, "edge_index", source, target))
            if is_matrix or not _PLAIN.issuperset(values):
                self._read_matrices(store, source, target)

    def attributes(self, store: Store) -> tuple[Attributes, Numbering]:
        attributes = Attributes(
            store, self.union, self.roles, self.settled, self._changes, self.sampled
        )
        return attributes, Numbering(attributes, self._counted)

    def unread(self, store: Store) -> list[str]:
        """The names of the attributes that are not the store's edges or its counts."""
        read = {adjacency.name for own, adjacency in self.adjacencies if own is store}
        return [name for name in store.values if name not in COUNTS and name not in read]

    def close(self) -> Any:
        """The data, with every edit applied."""
        for store in self.stores:
            if self.sampled:
                loaders.write_sampling(store, self.union.graphs)
            for role, own in store.sets.items():
                if type(own) is Index:
                    own.write(store)
                    continue
                if own.rows is not None:
                    store.gather(role, own.rows, own.ptr)
                if type(own) is Nodes:
                    if own.edits:
                        _edit_features(store, "x" if role == "node" else role, own)
                    if role == "node" and self._changes:
                        self._write_node_count(store, own)
                elif role == "edge" and "num_edges" in store.values:
                    old = store.values["num_edges"]
                    counts = np.diff(own.ptr) if getattr(old, "ndim", 0) else own.ptr[-1:]
                    store.values["num_edges"] = as_kind_of(old, counts)
        for store, adjacency in self.adjacencies:
            if adjacency.edges.rows is not None:
                adjacency.write(store)
        if self._totals and self._changes:
            self._write_total_count(self.stores[0])
        return self.data

    def _read_nodes(self, store: Store) -> None:
        count = store.node_count()
        ptr = store.node_ptr(self.union.graphs, count)
        store.sets["node"] = nodes = Nodes(ptr, count, store.values.get("x"), [])
        self.union.node_sets.append(nodes)

    def _read_own_node_sets(self, store: Store) -> None:
        """Such as `x_s` and `x_t`, in a pair of graphs or a bipartite graph."""
        self._counted = increments.counted_sets(store)
        counted = dict.fromkeys(role for lines in self._counted.values() for role in lines)
        names = [role for role in counted if role and role not in ("node", "edge")]
        if "node" in counted or not names or "x" in store.values:
            self._read_nodes(store)
        for name in names:
            value = store.values[name]
            count = value.shape[store.cat_dim(name)]
            ptr = (
                np.array([0, count]) if self.union.graphs == 1 else store.recorded_ptr(name, count)
            )
            if ptr is None:
                raise ValueError(f"the batch does not say which graph {name} is in; collate it")
            x = value if name.startswith("x") or "feat" in name else None
            store.sets[name] = nodes = Nodes(ptr, count, x, [])
            self.union.node_sets.append(nodes)
        if "node" not in store.sets and store.values.keys() & {"num_nodes", "batch", "ptr"}:
            # Such a class counts all its nodes, or those of one set.
            sets = self.union.node_sets
            options = (own for own in [sets, *([nodes] for nodes in sets)])
            count = store.data.num_nodes
            self._totals = next((o for o in options if sum(n.total for n in o) == count), [])

    def _read_own_edge_sets(self, store: Store) -> None:
        for name, lines in self._counted.items():
            if name != "edge_index" and (
                "edge_index" not in name or is_labelled(name) or set(lines) == {"node"}
            ):
                continue
            ends = [store.sets.get(role or "") for role in (lines[0], lines[-1])]
            if not all(isinstance(nodes, Nodes) for nodes in ends):
                if name != "edge_index":
                    continue
                raise ValueError(
                    f"{type(store.data).__name__}.__inc__ says that edge_index does not join two "
                    "nodes, so its structure cannot be changed; use only the feature ops"
                )
            role = "edge" if name == "edge_index" else name
            self._add_edges(store, role, EdgeList(store, name, *ends))  # type: ignore[arg-type]

    def _read_matrices(self, store: Store, source: Nodes, target: Nodes) -> None:
        for name, value in store.values.items():
            if matrices.is_adjacency(name, value):
                counts = {source.total, target.total}
                if self.roles.get(name) == "graph" and set(matrices.shape_of(value)) != counts:
                    continue
                listed = store.sets.get("edge")
                matrix = EdgeMatrix(store, name, source, target, listed)
                self._add_edges(store, "edge" if listed is None else name, matrix)
        if store.key is not None and "edge" not in store.sets:  # It may still hold pairs.
            ptr, ends = np.zeros_like(source.ptr), np.empty((2, 0), np.int64)
            store.sets["edge"] = Edges(source, target, ptr, ends, False)

    def _add_edges(self, store: Store, role: str, adjacency: EdgeList | EdgeMatrix) -> None:
        self.adjacencies.append((store, adjacency))
        if adjacency.edges is not store.sets.get("edge"):
            store.sets[role] = adjacency.edges
            self.union.edge_sets.append(adjacency.edges)

    def _sort_attributes(self, store: Store) -> None:
        if self.sampled:
            loaders.read_sampling(store, self.union.graphs)
        sets, members, others = store.sets, store.members, []
        by_rows = type(self.data).__cat_dim__ in _USUAL_CAT_DIMS
        # The attributes that most graphs have need no inquiry.
        for name, value in store.values.items():
            if name in _STRUCTURE or type(value) is str:
                continue
            given = store.given_role(name, self.roles) if self.roles else ""
            usual = by_rows and not given and type(value) is Tensor and value.layout is _DENSE
            length = shape[0] if usual and (shape := value.shape) else None
            if (role := USUAL_ROLES.get(name, "")) in sets and length == sets[role].ptr.item(-1):
                members.append((role, name, 0))
            elif name == "y" and store.key is None and not self.sampled:
                if given != "graph" and length != self.union.graphs:
                    others.append(name)
            elif not (name == "batch" and self._totals):
                others.append(name)
        if others:
            self._inquire(store, others)

    def _inquire(self, store: Store, names: list[str]) -> None:
        # `RandomLinkSplit` may have put its labels under a usual name, such as `edge_type`.
        labels = [name for name in store.values if f"{name}_index" in store.values]
        store.members[:] = [member for member in store.members if member[1] not in labels]
        attributes, numbering = self.attributes(store)
        names = [
            name
            for name in self.unread(store)
            if (name in names or name in labels) and not attributes.is_bookkeeping(name)
        ]
        # Indices come first, since other attributes may have a row for each of their entries.
        for name in [name for name in names if not numbering.take_as_index(name)]:
            attributes.place(name)

    def _write_node_count(self, store: Store, nodes: Nodes) -> None:
        values = store.values
        if nodes.rows is not None and "ptr" in values and (store.slices or not self.sampled):
            values["ptr"] = as_kind_of(values["ptr"], nodes.ptr)
        # Without x, PyG would infer the count from the edges. It is set whatever path was drawn,
        # because graphs that are collated must have the same attributes.
        if "num_nodes" in values or nodes.x is None:
            values["num_nodes"] = int(nodes.ptr[-1])
            if store.slices or "_num_nodes" in vars(store.storage):
                store.storage._num_nodes = nodes.counts().tolist()

    def _write_total_count(self, store: Store) -> None:
        values, ptr = store.values, np.sum([nodes.ptr for nodes in self._totals], 0)
        if "num_nodes" in values:
            self._write_node_count(store, Nodes(ptr, 0, None, []))
        for name, numbers in (("ptr", ptr), ("batch", owners_of(ptr))):
            if name in values:
                values[name] = like(values[name], numbers)


def read_structure(data: Any) -> Draft:
    """A draft with the nodes and edges of `data`, and none of its other attributes."""
    draft = Draft(shallow_copy(data), {}, Changes.FEATURES)
    draft.read_edges()
    return draft


def _edit_features(store: Store, name: str, nodes: Nodes) -> None:
    if store.values[name] is nodes.x:
        store.values[name] = store.values[name].clone()
    for edit in nodes.edits:
        edit(store.values[name])
    nodes.edits.clear()  # They refer to `nodes`, and a cycle would keep its arrays alive.
