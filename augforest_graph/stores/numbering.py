"""Telling which attributes hold the numbers of nodes, and which of those nodes must stay."""

from augforest_graph import roles
from augforest_graph.roles import Changes, Evidence
from augforest_graph.stores import increments
from augforest_graph.stores.arrays import whole_numbers
from augforest_graph.stores.attributes import BUILD_IT_AFTER, Attributes, cure, open_role
from augforest_graph.stores.indices import Index, read_index
from augforest_graph.union import Edges, Nodes, Pairs

# An index with more lines than a tetrahedron has corners is a table of some other kind.
_MOST_LINES = 4


class Numbering:
    """`counted` says what a subclass's `__inc__` counts, for each attribute that it shifts."""

    def __init__(self, attributes: Attributes, counted: dict[str, list[str | None]]) -> None:
        self.attributes, self.counted = attributes, counted
        self.store, self.sampled = attributes.store, attributes.sampled
        self.removes_nodes = attributes.changes is Changes.NODES

    def as_index(self, name: str) -> Index | None:
        sets = self.store.sets
        node_sets: list[Nodes | None] = [sets.get("node")]
        if name in self.counted:
            node_sets = [sets.get(role or "") for role in self.counted[name]]
        elif isinstance(self.store.key, tuple):
            node_sets = [sets["edge"].source, sets["edge"].target]
        return read_index(self.store, name, node_sets)

    def may_name_edges(self, name: str) -> bool:
        numbered = roles.is_split(name) or roles.words(name) & {"index", "idx", "indices"}
        return bool(numbered) and ("edge" in name or isinstance(self.store.key, tuple))

    def take_as_index(self, name: str) -> bool:
        """Add the attribute to the store's sets if it is an index, and say whether it is."""
        store, lines = self.store, self.counted.get(name)
        given = store.given_role(name, self.attributes.given)
        if lines and "edge" in lines:
            raise ValueError(f"{name!r} refers to edges by number, {BUILD_IT_AFTER}")
        own_class = increments.has_own_increments(store.data)
        if own_class and not lines and not given:
            self._check_increments(name)
        # A subclass's `__inc__` overrules PyG's names, but for a loader's.
        by_name = roles.is_index(name) and (
            not own_class or store.key is not None or name in roles.SEED_INDICES
        )
        certain = by_name or bool(lines) or given == "node_index"
        if not (certain or roles.is_split(name) or roles.may_be_index(name)):
            return False
        value = store.values[name]
        if whole_numbers(value) is None:
            if isinstance(value, list) and name in store.slices and not given:
                self._check_lists(name, certain)
            return False
        index = self.as_index(name)
        if index is None:
            self._check_other_numbers(name, given, certain)
            return False
        if self._is_left_from_whole_graph(name, given) or not self._is_index(index, given, certain):
            return False
        store.sets[name] = index
        self.attributes.settled[store.qualified(name)] = "node_index"
        supervision = index.is_supervision(store)
        if supervision:
            (_, source), (_, target) = index.lines()
            self.attributes.union.supervised.append(Pairs(source, target, index.rows))
        if given == "graph" and self._may_be_other_numbers(index):
            index.protect_numbers()
        elif roles.is_split(name) or (len(index.rows) > 1 and name not in roles.SEED_INDICES):
            if supervision and self.sampled:
                index.protect()
            index.protect_single_entries()
        else:
            index.protect()
        return True

    def _is_left_from_whole_graph(self, name: str, given: str) -> bool:
        """Loaders copy `train_idx` into each batch as it is."""
        return self.sampled and roles.is_split(name) and given != "node_index"

    def _may_be_other_numbers(self, index: Index) -> bool:
        known = index.name in roles.SEED_INDICES or roles.is_split(index.name)
        return len(index.rows) == 1 and not known and "index" in index.name

    def _is_index(self, index: Index, given: str, certain: bool) -> bool:
        """For an attribute whose values could be node numbers."""
        name = index.name
        if given == "node_index" or name in roles.SEED_INDICES or index.is_supervision(self.store):
            return True
        if self.attributes.settled.get(self.store.qualified(name)) == "node_index":
            return True
        if name in self.counted and not roles.is_index(name):
            given = ""  # Only a subclass's own `__inc__` would shift it.
        if given and (given != "graph" or not certain):
            return False
        if roles.is_split(name):
            return True
        seen = self.attributes.evidence(name)
        if not certain:
            others = self.attributes.possible(name, seen)
            if self.may_name_edges(name) and len(index.rows) == 1:
                self._check_other_numbers(name, given, certain)
            if "graph" in others and self.removes_nodes:
                raise open_role(self.store, name, ["node_index", *others])
            return False
        self._check_not_by_row(name, seen, len(index.rows))
        if len(index.rows) == 1 and self.may_name_edges(name):
            self._check_other_numbers(name, given, certain)
        doubtful = len(index.rows) == 1 and roles.numbers_something_else(name)
        if doubtful and not given and self.removes_nodes:
            raise open_role(self.store, name, ["node_index", "graph"])
        return True

    def _check_not_by_row(self, name: str, seen: Evidence, lines: int = 1) -> None:
        """Each node or edge may name another, such as its parent, which an op could remove."""
        fits = [role for role in seen.fits if role in ("node", "edge")]
        if lines > _MOST_LINES or (seen.flat and fits and seen.longest > 1):
            raise ValueError(
                f"{name!r} seems to have a row for each {' or '.join(fits) or 'node'}. If it "
                "holds the numbers of nodes or edges, build it after the policy; if not, say "
                f"what it belongs to, as in {cure(self.store, name, (fits or ['node'])[0])}"
            )

    def _check_other_numbers(self, name: str, given: str, certain: bool) -> None:
        """For an attribute that is named like an index, and holds other numbers than nodes'."""
        if given == "node_index" or (name in self.counted and not roles.is_index(name)):
            raise ValueError(f"{name!r} names a node that does not exist; correct it or num_nodes")
        if self.sampled:  # A loader copies the whole graph's indices as they are.
            return
        seen = self.attributes.evidence(name)
        if given == "graph" and certain and "graph" not in self.attributes.possible(name, seen):
            self._check_not_by_row(name, seen)
        if not given and (certain or (self.may_name_edges(name) and "edge" not in seen.fits)):
            raise ValueError(
                f"{name!r} is named like an index, but does not hold the numbers of this graph's "
                "nodes. If it refers to edges, build it after the policy; if to neither, say what "
                f"it belongs to, as in {cure(self.store, name, 'graph')}"
            )

    def _check_lists(self, name: str, certain: bool) -> None:
        numbers = all(whole_numbers(part) is not None for part in self.store.values[name])
        if numbers and (certain or roles.is_split(name)) and self.removes_nodes:
            raise TypeError(f"{name!r} cannot follow its nodes in a batch; make it a tensor")

    def _check_increments(self, name: str) -> None:
        """A subclass may shift by a count that it keeps itself, which no op would update."""
        store = self.store
        if store.key is not None and (roles.is_index(name) or "batch" in name):
            return
        steps = increments.increments(store, name)
        sets: list[Nodes | Edges] = [
            *self.attributes.union.node_sets,
            *self.attributes.union.edge_sets,
        ]
        sizes = [(own.ptr[1:] - own.ptr[:-1])[: len(steps), None] for own in sets]
        if steps.any() and "batch" not in name and any((steps == n).all(0).any() for n in sizes):
            raise ValueError(
                f"__inc__ shifts {name!r} by as much as there are nodes or edges. If it refers to "
                f"nodes, say {cure(store, name, 'node_index')}; if to edges, build it after the "
                "policy; if to neither, give it the role 'node', 'edge' or 'graph'"
            )
