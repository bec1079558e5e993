"""Telling which attributes hold the numbers of nodes, and which of those nodes must stay."""

import numpy as np

from augforest_graph.structure import EdgeSet, NodeSet
from augforest_graph.transforms import increments
from augforest_graph.transforms.arrays import as_integers
from augforest_graph.transforms.node_index import NodeIndex, read_node_index
from augforest_graph.transforms.roles import names
from augforest_graph.transforms.roles.attributes import BUILD_IT_AFTER, RolesByShape
from augforest_graph.transforms.roles.names import Changes
from augforest_graph.transforms.roles.shapes import Shape

# An index with more rows than a tetrahedron has corners is a table of some other kind.
_MOST_ROWS = 4


class RoleFinder(RolesByShape):
    """Finds the node indices among a store's attributes, and the roles of the rest by shape."""

    def assign_all(self, wanted: list[str]) -> None:
        store = self.store
        # `RandomLinkSplit` may have put its labels under a usual name, such as `edge_type`.
        labels = [name for name in store.values if f"{name}_index" in store.values]
        store.members[:] = [member for member in store.members if member[1] not in labels]
        wanted = [name for name in store.other_names() if name in wanted or name in labels]
        wanted = [name for name in wanted if not self.is_bookkeeping(name)]
        # Indices come first, since other attributes may have a row for each of their entries.
        for name in wanted:
            if index := self._find_index(name):
                self._add_index(index)
        for name in wanted:
            if not isinstance(store.sets.get(name), NodeIndex):
                self.assign_by_shape(name)

    def read_index(self, name: str) -> NodeIndex | None:
        node_sets = [self.store.sets.get(role) for role in self.counted.get(name, ["node"])]
        if isinstance(self.store.key, tuple):
            node_sets = [self.store.sets["edge"].source, self.store.sets["edge"].target]
        return read_node_index(self.store, name, node_sets)

    def may_name_edges(self, name: str) -> bool:
        is_index = names.is_split(name) or bool(names.words(name) & names.INDEX_WORDS)
        return is_index and ("edge" in name or isinstance(self.store.key, tuple))

    def _find_index(self, name: str) -> NodeIndex | None:
        store, shifted = self.store, name in self.counted
        given = store.given_role(name, self.roles)
        subclass = increments.has_own_increments(store.data)
        if shifted and "edge" in self.counted[name]:
            raise ValueError(f"{name!r} refers to edges by number, {BUILD_IT_AFTER}")
        if subclass and not shifted and not given:
            self._check_increments(name)
        # A subclass's `__inc__` overrules PyG's names, except those that a loader gives.
        trust_name = not subclass or store.key is not None or name in names.SEED_INDICES
        certain = (trust_name and names.is_index(name)) or shifted or given == "node_index"
        if not (certain or names.is_split(name) or names.may_be_index(name)):
            return None
        if as_integers(value := store.values[name]) is None:
            lists = isinstance(value, list) and name in store.slices and not given
            lists = lists and all(as_integers(part) is not None for part in value)
            if lists and (certain or names.is_split(name)) and self.changes is Changes.NODES:
                raise TypeError(f"{name!r} cannot follow its nodes in a batch; make it a tensor")
            return None
        if (index := self.read_index(name)) is None:
            self._check_other_numbers(name, given, certain)
        elif self.sampled and names.is_split(name) and given != "node_index":
            return None  # Loaders copy the whole graph's `train_idx` into each batch as it is.
        return index if index and self._is_index(index, given, certain) else None

    def _add_index(self, index: NodeIndex) -> None:
        store, name, single_nodes = self.store, index.name, len(index.numbers) == 1
        store.sets[name], self.found[store.full_name(name)] = index, "node_index"
        if labels := index.holds_label_pairs(store):
            source, target = index.node_sets.values()
            self.structure.label_pairs.append((source, target, index.numbers))
        seeds, split = name in names.SEED_INDICES, names.is_split(name)
        may_be_other_numbers = single_nodes and "index" in name and not (seeds or split)
        if may_be_other_numbers and store.given_role(name, self.roles) == "graph":
            index.protect_numbers()
        elif (labels and self.sampled) or ((single_nodes or seeds) and not split):
            index.protect()
        else:
            index.protect(only_single_entries=True)

    def _is_index(self, index: NodeIndex, given: str, certain: bool) -> bool:
        """For an attribute whose values could be node numbers."""
        name, single_nodes = index.name, len(index.numbers) == 1
        known = "node_index" in (given, self.found.get(self.store.full_name(name)))
        if known or name in names.SEED_INDICES or index.holds_label_pairs(self.store):
            return True
        if name in self.counted and not names.is_index(name):
            given = ""  # Only a subclass's own `__inc__` would shift it.
        if given and (given != "graph" or not certain):
            return False
        if names.is_split(name):
            return True
        shape = self.shape(name)
        if certain:
            self._check_not_by_row(name, shape, len(index.numbers))
        if single_nodes and self.may_name_edges(name):
            self._check_other_numbers(name, given, certain)
        if certain:
            others = ["graph"] if single_nodes and names.is_other_number(name) and not given else []
        else:
            others = self.possible(name, shape)
        if "graph" in others and self.changes is Changes.NODES:
            raise ValueError(
                f"{name!r} may hold the numbers of nodes. If so, say "
                f"{self.with_roles_call(name, 'node_index')}; if not, give it the role "
                f"{' or '.join(map(repr, others))}"
            )
        return certain

    def _check_not_by_row(self, name: str, shape: Shape, rows: int = 1) -> None:
        """Each node or edge may name another, such as its parent, which an op could remove."""
        fits = [role for role in shape.fits if role in ("node", "edge")]
        if rows > _MOST_ROWS or (shape.flat and fits and shape.longest > 1):
            raise ValueError(
                f"{name!r} seems to have a row for each {' or '.join(fits) or 'node'}. If it "
                "holds the numbers of nodes or edges, build it after the policy; if not, say "
                f"what it belongs to, as in {self.with_roles_call(name, (fits or ['node'])[0])}"
            )

    def _check_other_numbers(self, name: str, given: str, certain: bool) -> None:
        """For an attribute that is named like an index, and holds other numbers than nodes'."""
        if given == "node_index" or (name in self.counted and not names.is_index(name)):
            raise ValueError(f"{name!r} names a node that does not exist; correct it or num_nodes")
        if self.sampled:  # A loader copies the whole graph's indices as they are.
            return
        shape = self.shape(name)
        if given == "graph" and certain and "graph" not in self.possible(name, shape):
            self._check_not_by_row(name, shape)
        if not given and (certain or (self.may_name_edges(name) and "edge" not in shape.fits)):
            raise ValueError(
                f"{name!r} is named like an index, but does not hold the numbers of this graph's "
                "nodes. If it refers to edges, build it after the policy; if to neither, say what "
                f"it belongs to, as in {self.with_roles_call(name, 'graph')}"
            )

    def _check_increments(self, name: str) -> None:
        """A subclass may shift by a count that it keeps itself, which no op would update."""
        if "batch" in name or (self.store.key is not None and names.is_index(name)):
            return
        steps = increments.increments(self.store, name)
        sets: list[NodeSet | EdgeSet] = [*self.structure.node_sets, *self.structure.edge_sets]
        sizes = (np.diff(own.ptr)[: len(steps), None] for own in sets)
        if steps.any() and any((steps == size).all(0).any() for size in sizes):
            raise ValueError(
                f"__inc__ shifts {name!r} by as much as there are nodes or edges. If it refers to "
                f"nodes, say {self.with_roles_call(name, 'node_index')}; if to edges, build it "
                "after the policy; if to neither, give it the role 'node', 'edge' or 'graph'"
            )
