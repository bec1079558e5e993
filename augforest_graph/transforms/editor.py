"""Reading a graph or batch into a `Structure`, and writing the edited one back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from augforest_graph import _pyg_compat as pyg
from augforest_graph.structure import NO_EDGES, EdgeSet, Ints, NodeSet, Structure, ptr_to_batch
from augforest_graph.transforms import increments, loaders, matrices
from augforest_graph.transforms.adjacency import EdgeList, EdgeMatrix
from augforest_graph.transforms.arrays import like
from augforest_graph.transforms.node_index import NodeIndex
from augforest_graph.transforms.roles.indices import RoleFinder
from augforest_graph.transforms.roles.names import USUAL_ROLES, Changes, is_label
from augforest_graph.transforms.store import COUNTS, Store, stores_of

_STRUCTURE_NAMES = COUNTS | {"edge_index"}
_USUAL_NAMES = _STRUCTURE_NAMES | {"y", *USUAL_ROLES}
_DENSE = torch.strided
_USUAL_CAT_DIMS = (Data.__cat_dim__, HeteroData.__cat_dim__)


class GraphEditor:
    """Edits a shallow copy of a `Data`, `HeteroData` or `Batch`.

    It reads, and so can refuse, only as much as `changes` calls for. `found` has the roles that
    were worked out so far, which still hold after a user's op.
    """

    def __init__(
        self,
        data: Any,
        roles: Mapping[str, str],
        changes: Changes,
        found: dict[str, str] | None = None,
    ) -> None:
        self.roles, self.changes, self.found = roles, changes, found or {}
        self.read(data)

    def read(self, data: Any) -> None:
        """Start from this graph or batch."""
        plain = type(data) is Data
        if not (plain or isinstance(data, Data | HeteroData)):
            raise TypeError(
                f"expected a PyG Data, HeteroData or Batch, not {type(data).__name__}; "
                "collate a list with Batch.from_data_list"
            )
        self.data = data = pyg.shallow_copy(data)
        self.stores, graphs, self.sampled = stores_of(data)
        self.structure = Structure(graphs, [], [], [])
        self.counted: dict[str, list[str]] = {}  # See `increments.counted_sets`.
        self._in_num_nodes: list[NodeSet] = []  # the sets that a subclass's `num_nodes` adds up
        if not plain and HeteroData in type(data).__mro__:
            for store in self.stores:
                if isinstance(store.key, str):
                    self._read_nodes(store)
        elif not plain and increments.has_own_increments(data):
            self._read_subclass_nodes(self.stores[0])
        else:
            self._read_nodes(self.stores[0])
        if self.changes:
            self.read_edges()
            for store in self.stores:
                if store.sets:
                    self._read_attributes(store)
            if self.sampled:
                self.structure.label_pairs += loaders.triplet_pairs(self.stores)

    def read_edges(self) -> None:
        for store in self.stores:
            if store.key is None:  # The global store of a HeteroData has no nodes.
                source = target = store.sets.get("node")
            elif isinstance(store.key, tuple):
                by_type = {own.key: own.sets.get("node") for own in self.stores}
                source, target = by_type.get(store.key[0]), by_type.get(store.key[-1])
                if store.values and not (source and target):
                    raise ValueError(
                        f"{store.key} joins a node type that has no nodes; set its num_nodes"
                    )
            else:
                continue
            if self.counted:
                self._read_subclass_edges(store)
            if not (source and target):
                continue
            index = store.values.get("edge_index")
            is_matrix = matrices.is_sparse(index)
            if index is not None and not is_matrix and "edge" not in store.sets:
                self._add_edges(store, "edge_index", EdgeList(store, "edge_index", source, target))
            if is_matrix or not _USUAL_NAMES.issuperset(store.values):
                self._read_matrices(store, source, target)

    def write(self) -> Any:
        """The data, with every edit applied."""
        for store in self.stores:
            values = store.values
            if self.sampled:
                loaders.write_sampling(store, self.structure.num_graphs)
            for role, own in store.sets.items():
                if type(own) is NodeIndex:
                    own.write(store)
                    continue
                if own.rows is not None:
                    store.gather(role, own.rows, own.ptr)
                if type(own) is NodeSet:
                    if own.x_edits:
                        _edit_features(store, "x" if role == "node" else role, own)
                    if role == "node" and self.changes:
                        self._write_node_count(store, own)
                elif role == "edge" and "num_edges" in values:
                    old = values["num_edges"]
                    counts = np.diff(own.ptr) if getattr(old, "ndim", 0) else own.ptr[-1:]
                    values["num_edges"] = like(old, counts)
            for name, adjacency in store.adjacencies.items():
                if adjacency.edges.rows is not None:
                    adjacency.write(store, name)
        if self._in_num_nodes and self.changes:
            self._write_subclass_count(self.stores[0])
        return self.data

    def role_finder(self, store: Store) -> RoleFinder:
        return RoleFinder(
            store, self.structure, self.roles, self.found, self.counted, self.changes, self.sampled
        )

    def _read_nodes(self, store: Store) -> None:
        count = store.node_count()
        ptr = store.node_ptr(self.structure.num_graphs, count)
        store.sets["node"] = nodes = NodeSet(ptr, count, store.values.get("x"), [])
        self.structure.node_sets.append(nodes)

    def _read_subclass_nodes(self, store: Store) -> None:
        """Such as `x_s` and `x_t`, in a pair of graphs or a bipartite graph."""
        self.counted, sets = increments.counted_sets(store), self.structure.node_sets
        counted = dict.fromkeys(role for roles in self.counted.values() for role in roles)
        names = [role for role in counted if role not in ("", "node", "edge")]
        if "node" in counted or not names or "x" in store.values:
            self._read_nodes(store)
        for name in names:
            value, single = store.values[name], self.structure.num_graphs == 1
            count = value.shape[store.cat_dim(name)]
            if (ptr := np.array([0, count]) if single else store.recorded_ptr(name, count)) is None:
                raise ValueError(f"the batch does not say which graph {name} is in; collate it")
            x = value if (name.startswith("x") or "feat" in name) and len(value) == count else None
            store.sets[name] = nodes = NodeSet(ptr, count, x, [])
            sets.append(nodes)
        if "node" not in store.sets and store.values.keys() & {"num_nodes", "batch", "ptr"}:
            # Such a class counts all its nodes, or those of one set.
            options, count = [sets, *([nodes] for nodes in sets)], store.data.num_nodes
            matching = (own for own in options if sum(nodes.num_rows for nodes in own) == count)
            self._in_num_nodes = next(matching, [])

    def _read_subclass_edges(self, store: Store) -> None:
        for name, roles in self.counted.items():
            source, target = store.sets.get(roles[0]), store.sets.get(roles[-1])
            if isinstance(source, NodeSet) and isinstance(target, NodeSet):
                own_edges = "edge_index" in name and not is_label(name) and set(roles) != {"node"}
                if name == "edge_index" or own_edges:
                    self._add_edges(store, name, EdgeList(store, name, source, target))
            elif name == "edge_index":
                raise ValueError(
                    f"{type(store.data).__name__}.__inc__ says that edge_index does not join two "
                    "nodes, so its structure cannot be changed; use only the feature ops"
                )

    def _read_matrices(self, store: Store, source: NodeSet, target: NodeSet) -> None:
        for name, value in store.values.items():
            if matrices.is_adjacency(name, value):
                fits = set(matrices.shape_of(value)) == {source.num_rows, target.num_rows}
                if fits or self.roles.get(name) != "graph":
                    self._add_edges(store, name, EdgeMatrix(store, name, source, target))
        if store.key is not None and "edge" not in store.sets:  # It may still hold label pairs.
            store.sets["edge"] = EdgeSet(source, target, np.zeros_like(source.ptr), NO_EDGES, False)

    def _add_edges(self, store: Store, name: str, adjacency: EdgeList | EdgeMatrix) -> None:
        """The role `"edge"` goes to `edge_index`, or else to the first matrix."""
        store.adjacencies[name], main = adjacency, store.sets.get("edge")
        if adjacency.edges is not main:
            is_main = not main and (name == "edge_index" or type(adjacency) is EdgeMatrix)
            store.sets["edge" if is_main else name] = adjacency.edges
            self.structure.edge_sets.append(adjacency.edges)

    def _read_attributes(self, store: Store) -> None:
        """PyG's usual attributes are dealt with here, which is much quicker than a `RoleFinder`."""
        if self.sampled:
            loaders.read_sampling(store, self.structure.num_graphs)
        sets, unusual = store.sets, []
        by_rows = type(self.data).__cat_dim__ in _USUAL_CAT_DIMS
        for name, value in store.values.items():
            if name in _STRUCTURE_NAMES or type(value) is str:
                continue
            given = store.given_role(name, self.roles) if self.roles else ""
            usual = by_rows and not given and type(value) is Tensor and value.layout is _DENSE
            length = shape[0] if usual and (shape := value.shape) else None
            if (role := USUAL_ROLES.get(name, "")) in sets and length == sets[role].ptr.item(-1):
                store.members.append((role, name, 0))
            elif name == "y" and store.key is None and not self.sampled:
                if given != "graph" and length != self.structure.num_graphs:
                    unusual.append(name)
            elif not (name == "batch" and self._in_num_nodes):
                unusual.append(name)
        if unusual:
            self.role_finder(store).assign_all(unusual)

    def _write_node_count(self, store: Store, nodes: NodeSet) -> None:
        values = store.values
        if nodes.rows is not None and "ptr" in values and (store.slices or not self.sampled):
            values["ptr"] = like(values["ptr"], nodes.ptr)
        # Without x, PyG would infer the count from the edges. It is set whatever path was drawn,
        # because graphs that are collated must have the same attributes.
        if "num_nodes" in values or nodes.x is None:
            _set_num_nodes(store, nodes.ptr)

    def _write_subclass_count(self, store: Store) -> None:
        ptr = np.sum([nodes.ptr for nodes in self._in_num_nodes], 0)
        if "num_nodes" in store.values:
            _set_num_nodes(store, ptr)
        for name, numbers in (("ptr", ptr), ("batch", ptr_to_batch(ptr))):
            if name in store.values:
                store.values[name] = like(store.values[name], numbers)


def read_structure(data: Any) -> GraphEditor:
    """An editor that has read the nodes and edges of `data`, and none of its other attributes."""
    editor = GraphEditor(data, {}, Changes.FEATURES)
    editor.read_edges()
    return editor


def _set_num_nodes(store: Store, ptr: Ints) -> None:
    store.values["num_nodes"] = int(ptr[-1])
    if store.slices or pyg.node_counts(store.storage):
        pyg.set_node_counts(store.storage, np.diff(ptr).tolist())


def _edit_features(store: Store, name: str, nodes: NodeSet) -> None:
    if store.values[name] is nodes.x:
        store.values[name] = store.values[name].clone()
    for edit in nodes.x_edits:
        edit(store.values[name])
    nodes.x_edits.clear()  # They refer to `nodes`, and a cycle would keep its arrays alive.
