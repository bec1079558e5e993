"""Giving each attribute of a store its role, or refusing one whose role is open."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from augforest_graph import roles
from augforest_graph.roles import Changes, Evidence
from augforest_graph.stores import increments, loaders
from augforest_graph.stores.arrays import is_dense, whole_numbers
from augforest_graph.stores.evidence import evidence_of
from augforest_graph.stores.indices import Index, is_labelled, read_index
from augforest_graph.stores.matrices import is_sparse
from augforest_graph.stores.store import Store
from augforest_graph.union import Edges, Nodes, Pairs, Union

# An index with more lines than a tetrahedron has corners is a table of some other kind.
_MOST_LINES = 4
# A loader has cut these, whatever the roles say.
_SAMPLED_ROLES = {"y": "node", "n_id": "node", "e_id": "edge"}
_BUILD_IT_AFTER = "and cannot follow a change of structure; build it after the policy"


@dataclass
class Attributes:
    """The attributes of a store whose nodes and edges have been read.

    Attributes:
        given: The roles that the user or a fit gave.
        settled: The roles found earlier in this call. Ops may since have made lengths equal.
        counted: What a subclass's `__inc__` counts, for each attribute that it shifts.
    """

    store: Store
    union: Union
    given: Mapping[str, str]
    settled: dict[str, str]
    changes: Changes
    sampled: bool
    counted: Mapping[str, list[str | None]]

    def sort(self, names: list[str]) -> None:
        """Add indices to the store's sets, and what follows a set to its members."""
        store = self.store
        names = [name for name in names if not self.is_bookkeeping(name)]
        # Indices come first, since other attributes may have a row for each of their entries.
        names = [name for name in names if not self._take_as_index(name)]
        for name in names:
            if isinstance(value := store.values[name], Mapping):
                self._check_mapping(name, value)
            elif (role := self._role_by_length(name)) != "graph":
                self._add_member(name, role)

    def is_bookkeeping(self, name: str) -> bool:
        return self.store.follows_another(name) or (self.sampled and name in loaders.RECORDS)

    def evidence(self, name: str) -> Evidence:
        store = self.store
        return evidence_of(store, name, store.values[name], store.cat_dim(name), self.union.graphs)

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

    def _take_as_index(self, name: str) -> bool:
        store, given, lines = (
            self.store,
            self.store.given_role(name, self.given),
            self.counted.get(name),
        )
        if lines and "edge" in lines:
            raise ValueError(f"{name!r} refers to edges by number, {_BUILD_IT_AFTER}")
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
        self.settled[store.qualified(name)] = "node_index"
        supervision = index.is_supervision(store)
        if supervision:
            (_, source), (_, target) = index.lines()
            self.union.supervised.append(Pairs(source, target, index.rows))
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
        if self.settled.get(self.store.qualified(name)) == "node_index":
            return True
        if name in self.counted and not roles.is_index(name):
            given = ""  # Only a subclass's own `__inc__` would shift it.
        if given and (given != "graph" or not certain):
            return False
        if roles.is_split(name):
            return True
        seen = self.evidence(name)
        if not certain:
            others = self._possible(name, seen)
            if self.may_name_edges(name) and len(index.rows) == 1:
                self._check_other_numbers(name, given, certain)
            if "graph" in others and self.changes is Changes.NODES:
                raise _open_role(self.store, name, ["node_index", *others])
            return False
        per_row = [role for role in seen.fits if role in ("node", "edge")]
        if len(index.rows) > _MOST_LINES or (seen.flat and per_row and seen.longest > 1):
            raise ValueError(
                f"{name!r} seems to have a row for each {' or '.join(per_row) or 'node'}. If it "
                "holds the numbers of nodes or edges, build it after the policy; if not, say "
                f"what it belongs to, as in {_cure(self.store, name, (per_row or ['node'])[0])}"
            )
        if len(index.rows) == 1 and self.may_name_edges(name):
            self._check_other_numbers(name, given, certain)
        doubtful = len(index.rows) == 1 and roles.numbers_something_else(name)
        if doubtful and not given and self.changes is Changes.NODES:
            raise _open_role(self.store, name, ["node_index", "graph"])
        return True

    def _check_other_numbers(self, name: str, given: str, certain: bool) -> None:
        """For an attribute that is named like an index, and holds other numbers than nodes'."""
        if given == "node_index" or (name in self.counted and not roles.is_index(name)):
            raise ValueError(f"{name!r} names a node that does not exist; correct it or num_nodes")
        if given or self.sampled:  # A loader copies the whole graph's indices as they are.
            return
        if certain or self.may_name_edges(name):
            raise ValueError(
                f"{name!r} is named like an index, but does not hold the numbers of this graph's "
                "nodes. If it refers to edges, build it after the policy; if to neither, say what "
                f"it belongs to, as in {_cure(self.store, name, 'graph')}"
            )

    def _check_lists(self, name: str, certain: bool) -> None:
        numbers = all(whole_numbers(part) is not None for part in self.store.values[name])
        if numbers and (certain or roles.is_split(name)) and self.changes is Changes.NODES:
            raise TypeError(f"{name!r} cannot follow its nodes in a batch; make it a tensor")

    def _check_increments(self, name: str) -> None:
        """A subclass may shift by a count that it keeps itself, which no op would update."""
        store = self.store
        if store.key is not None and (roles.is_index(name) or "batch" in name):
            return
        steps = increments.increments(store, name)
        sets: list[Nodes | Edges] = [*self.union.node_sets, *self.union.edge_sets]
        sizes = [(own.ptr[1:] - own.ptr[:-1])[: len(steps), None] for own in sets]
        if steps.any() and "batch" not in name and any((steps == n).all(0).any() for n in sizes):
            raise ValueError(
                f"__inc__ shifts {name!r} by as much as there are nodes or edges. If it refers to "
                f"nodes, say {_cure(store, name, 'node_index')}; if to edges, build it after the "
                "policy; if to neither, give it the role 'node', 'edge' or 'graph'"
            )

    def _possible(self, name: str, seen: Evidence) -> list[str]:
        store = self.store
        node_task = name == "y" and any(self._shows_node_task(other) for other in store.values)
        if seen.square and self._is_from_loader():  # A loader cuts no columns.
            seen = replace(seen, square=False)
        typed = store.key is not None or self._is_from_loader()
        return roles.roles_by_length(name, seen, typed, node_task)

    def _shows_node_task(self, name: str) -> bool:
        if isinstance(index := self.store.sets.get(name), Index):
            return roles.is_split(name) or index.is_supervision(self.store)
        return roles.is_split(name) or (name.endswith(("_mask", "_index")) and is_labelled(name))

    def _is_from_loader(self) -> bool:
        """ShaDow leaves `root_n_id`, and GraphSAINT may leave its two norms."""
        names = self.store.values.keys()
        return self.sampled or "root_n_id" in names or names >= {"node_norm", "edge_norm"}

    def _role_by_length(self, name: str) -> str:
        store, seen, given = (
            self.store,
            self.evidence(name),
            self.store.given_role(name, self.given),
        )
        key = store.qualified(name)
        if not (seen.fits or given):
            self.settled[key] = "graph"
            return "graph"
        named = roles.named_after(name, seen.fits)
        leader = store.sets[named[0]] if len(named) == 1 else None
        if isinstance(leader, Index) and leader.is_supervision(store):
            return leader.name  # Labels go with their pairs, whatever the roles say.
        if self.sampled and (usual := _SAMPLED_ROLES.get(name)) in seen.fits:
            return usual
        if given == "graph" and seen.square and is_sparse(store.values[name]):
            return "node_pair"  # As it is, it would relate other nodes.
        if given:
            if not _has_rows_for(given, seen):
                what = (
                    given.replace("_pair", " pair") if given in roles.ROLES else f"entry of {given}"
                )
                raise ValueError(
                    f"roles says that {name!r} has a row for each {what}, but it has not"
                )
            return given
        if (earlier := self.settled.get(key, "")) and _has_rows_for(earlier, seen):
            return earlier
        possible = self._possible(name, seen)
        if len(possible) == 1:
            self.settled[key] = possible[0]
            return possible[0]
        return self._role_among(name, possible, seen)

    def _role_among(self, name: str, possible: list[str], seen: Evidence) -> str:
        """A role that gives the right result whichever of them is true, if there is one."""
        store = self.store
        if not (moving := [role for role in possible if self._may_move(role, seen)]):
            return "graph"
        indices = [own for role in moving if isinstance(own := store.sets.get(role), Index)]
        if "graph" in possible and len(indices) == len(moving):
            for index in indices:  # With no entry removed either role is right.
                index.protect()
            return "graph"
        if self._is_from_loader() and set(possible) == {"node", "edge"}:
            # One of an epoch's batches may have as many nodes as edges. It keeps them all.
            store.sets["node"].protect(slice(None))
            self.union.edge_sets.clear()
            return "graph"
        raise _open_role(store, name, possible)

    def _may_move(self, role: str, seen: Evidence) -> bool:
        own = self.store.sets.get("node" if role == "node_pair" else role)
        if isinstance(own, Edges):
            return True
        if own is None or (isinstance(own, Index) and own.protected):
            return False
        return self.changes is Changes.NODES and seen.longest > 1  # A graph keeps one node.

    def _add_member(self, name: str, role: str) -> None:
        store = self.store
        value = store.values[name]
        if role == "node_pair" and self.changes is not Changes.NODES:
            return
        sparse_rows = is_sparse(value) and value.dim() == 2 and role in ("node", "node_pair")
        if not (sparse_rows or is_dense(value) or isinstance(value, np.ndarray | list | tuple)):
            if isinstance(store.sets.get(role), Edges) or self.changes is Changes.NODES:
                raise ValueError(
                    f"{name!r} is not a dense tensor, an array or a list, {_BUILD_IT_AFTER}, or "
                    "convert it. A sparse tensor holds edges if it has 'adj' in its name"
                )
        elif role != "node_pair":
            store.members.append((role, name, store.cat_dim(name)))
        elif self.union.graphs > 1 or isinstance(value, list):
            raise ValueError(
                f"{name!r} has a row and a column for each node, so graphs of different sizes "
                "could not be batched; apply the policy to single graphs, or build it after"
            )
        else:
            store.members += [("node", name, 0), ("node", name, 1)]

    def _check_mapping(self, name: str, mapping: Mapping[str, object]) -> None:
        if self.store.given_role(name, self.given) == "graph":
            return
        for key, value in mapping.items():
            inner = f"{name}_{key}"
            seen = evidence_of(self.store, inner, value, 0, self.union.graphs)
            possible = self._possible(inner, seen)
            follows = "graph" not in possible and any(self._may_move(r, seen) for r in possible)
            numbered = roles.is_index(inner) or roles.is_split(inner) or roles.is_split(str(key))
            if follows or (numbered and self.changes is Changes.NODES and not self.sampled):
                raise ValueError(
                    f"{name}[{key!r}] is inside a dict, where it cannot follow the nodes or edges; "
                    "make it an attribute, or leave it as it is with "
                    f"{_cure(self.store, name, 'graph')}"
                )


def _has_rows_for(role: str, seen: Evidence) -> bool:
    return seen.square if role == "node_pair" else role == "graph" or role in seen.fits


def _cure(store: Store, name: str, role: str) -> str:
    key = store.qualified(name)
    argument = f"{key}={role!r}" if key.isidentifier() else f"**{{{key!r}: {role!r}}}"
    return f"policy.with_roles({argument})"


def _open_role(store: Store, name: str, possible: list[str]) -> ValueError:
    if possible[0] == "node_index":
        return ValueError(
            f"{name!r} may hold the numbers of nodes. If so, say {_cure(store, name, 'node_index')}"
            f"; if not, give it the role {' or '.join(map(repr, possible[1:]))}"
        )
    return ValueError(
        f"by its length, {name!r} could belong to the {' or the '.join(possible)}; say which, as "
        f"in {' or '.join(_cure(store, name, role) for role in possible)}"
    )
