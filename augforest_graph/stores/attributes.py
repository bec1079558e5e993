"""Giving each attribute of a store its role, or refusing one whose role is open."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from augforest_graph import roles
from augforest_graph.roles import Changes, Evidence
from augforest_graph.stores import loaders
from augforest_graph.stores.arrays import is_dense
from augforest_graph.stores.evidence import evidence_of
from augforest_graph.stores.indices import Index, is_labelled
from augforest_graph.stores.matrices import is_sparse
from augforest_graph.stores.store import Store
from augforest_graph.union import Edges, Union

# A loader has cut these, whatever the roles say.
_SAMPLED_ROLES = {"y": "node", "n_id": "node", "e_id": "edge"}
BUILD_IT_AFTER = "and cannot follow a change of structure; build it after the policy"


@dataclass
class Attributes:
    """The attributes of a store whose nodes and edges have been read.

    Attributes:
        given: The roles that the user or a fit gave.
        settled: The roles found earlier in this call. Ops may since have made lengths equal.
    """

    store: Store
    union: Union
    given: Mapping[str, str]
    settled: dict[str, str]
    changes: Changes
    sampled: bool

    def place(self, name: str) -> None:
        """Add the attribute to the store's members, if it follows one of its sets."""
        if isinstance(value := self.store.values[name], Mapping):
            self._check_mapping(name, value)
        elif (role := self._role_by_length(name)) != "graph":
            self._add_member(name, role)

    def is_bookkeeping(self, name: str) -> bool:
        return self.store.follows_another(name) or (self.sampled and name in loaders.RECORDS)

    def evidence(self, name: str) -> Evidence:
        store = self.store
        return evidence_of(store, name, store.values[name], store.cat_dim(name), self.union.graphs)

    def possible(self, name: str, seen: Evidence) -> list[str]:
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
        store, seen = self.store, self.evidence(name)
        key, given = store.qualified(name), store.given_role(name, self.given)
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
        possible = self.possible(name, seen)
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
        raise open_role(store, name, possible)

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
                    f"{name!r} is not a dense tensor, an array or a list, {BUILD_IT_AFTER}, or "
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
            possible = self.possible(inner, seen)
            follows = "graph" not in possible and any(self._may_move(r, seen) for r in possible)
            numbered = roles.is_index(inner) or roles.is_split(inner) or roles.is_split(str(key))
            if follows or (numbered and self.changes is Changes.NODES and not self.sampled):
                raise ValueError(
                    f"{name}[{key!r}] is inside a dict, where it cannot follow the nodes or edges; "
                    "make it an attribute, or leave it as it is with "
                    f"{cure(self.store, name, 'graph')}"
                )


def _has_rows_for(role: str, seen: Evidence) -> bool:
    return seen.square if role == "node_pair" else role == "graph" or role in seen.fits


def cure(store: Store, name: str, role: str) -> str:
    key = store.qualified(name)
    argument = f"{key}={role!r}" if key.isidentifier() else f"**{{{key!r}: {role!r}}}"
    return f"policy.with_roles({argument})"


def open_role(store: Store, name: str, possible: list[str]) -> ValueError:
    if possible[0] == "node_index":
        return ValueError(
            f"{name!r} may hold the numbers of nodes. If so, say {cure(store, name, 'node_index')}"
            f"; if not, give it the role {' or '.join(map(repr, possible[1:]))}"
        )
    return ValueError(
        f"by its length, {name!r} could belong to the {' or the '.join(possible)}; say which, as "
        f"in {' or '.join(cure(store, name, role) for role in possible)}"
    )
