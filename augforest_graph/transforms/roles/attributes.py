"""Giving an attribute the role that its rows show, or refusing one whose role is ambiguous."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from augforest_graph.structure import EdgeSet, Structure
from augforest_graph.transforms import loaders
from augforest_graph.transforms.arrays import is_dense
from augforest_graph.transforms.matrices import is_sparse
from augforest_graph.transforms.node_index import NodeIndex
from augforest_graph.transforms.roles import names
from augforest_graph.transforms.roles.names import Changes
from augforest_graph.transforms.roles.shapes import Shape, measure, possible_roles
from augforest_graph.transforms.store import Store

# A loader has cut these, whatever the roles say.
_SAMPLED_ROLES = {"y": "node", "n_id": "node", "e_id": "edge"}
BUILD_IT_AFTER = "and cannot follow a change of structure; build it after the policy"


@dataclass
class RolesByShape:
    """For a store whose nodes and edges have been read. The other fields are the editor's."""

    store: Store
    structure: Structure
    roles: Mapping[str, str]
    found: dict[str, str]
    counted: dict[str, list[str]]
    changes: Changes
    sampled: bool

    def assign_by_shape(self, name: str) -> None:
        """Add the attribute to the store's members, if it follows one of its sets."""
        if isinstance(value := self.store.values[name], Mapping):
            self._check_mapping(name, value)
        elif (role := self._role(name)) != "graph":
            self._add_member(name, role)

    def is_bookkeeping(self, name: str) -> bool:
        """Whether `follow_batch` or a loader made this attribute."""
        followed, _, suffix = name.rpartition("_")
        if suffix in ("batch", "ptr"):
            return followed in self.store.values and followed in self.store.slices
        return self.sampled and name in loaders.RECORDS

    def shape(self, name: str) -> Shape:
        value, dim = self.store.values[name], self.store.cat_dim(name)
        return measure(self.store, name, value, dim, self.structure.num_graphs)

    def possible(self, name: str, shape: Shape) -> list[str]:
        node_task = name == "y" and any(map(self._shows_node_task, self.store.values))
        if from_loader := self._is_from_loader():  # A loader cuts no columns.
            shape = shape._replace(square=False)
        return possible_roles(name, shape, self.store.key is not None or from_loader, node_task)

    def with_roles_call(self, name: str, role: str) -> str:
        key = self.store.full_name(name)
        argument = f"{key}={role!r}" if key.isidentifier() else f"**{{{key!r}: {role!r}}}"
        return f"policy.with_roles({argument})"

    def _shows_node_task(self, name: str) -> bool:
        if isinstance(index := self.store.sets.get(name), NodeIndex):
            return names.is_split(name) or index.holds_label_pairs(self.store)
        return names.is_split(name) or (name.endswith(("_mask", "_index")) and names.is_label(name))

    def _is_from_loader(self) -> bool:
        """ShaDow leaves `root_n_id`, and GraphSAINT may leave its two norms."""
        keys = self.store.values.keys()
        return self.sampled or "root_n_id" in keys or keys >= {"node_norm", "edge_norm"}

    def _role(self, name: str) -> str:
        store, shape = self.store, self.shape(name)
        key, given = store.full_name(name), store.given_role(name, self.roles)
        if not (shape.fits or given):
            self.found[key] = "graph"
            return "graph"
        named = names.named_after(name, shape.fits)
        index = store.sets[named[0]] if len(named) == 1 else None
        if isinstance(index, NodeIndex) and index.holds_label_pairs(store):
            return index.name  # Labels go with their pairs, whatever the roles say.
        if self.sampled and (usual := _SAMPLED_ROLES.get(name)) in shape.fits:
            return usual
        if given == "graph" and shape.square and is_sparse(store.values[name]):
            return "node_pair"  # Left as it is, it would relate other nodes.
        # Ops may have made two lengths equal since a role was found.
        if (known := given or self.found.get(key, "")) and _has_rows_for(known, shape):
            return known
        if given:
            what = given.replace("_pair", " pair") if given in names.ROLES else f"entry of {given}"
            raise ValueError(f"roles says that {name!r} has a row for each {what}, but it has not")
        possible = self.possible(name, shape)
        if len(possible) == 1:
            self.found[key] = possible[0]
            return possible[0]
        self._make_role_irrelevant(name, possible, shape)
        return "graph"

    def _make_role_irrelevant(self, name: str, possible: list[str], shape: Shape) -> None:
        """Protect all that an ambiguous attribute could follow, or else ask for its role."""
        moving = [self.store.sets.get(role) for role in possible if self._may_move(role, shape)]
        indices = [own for own in moving if isinstance(own, NodeIndex)]
        if not moving or ("graph" in possible and indices == moving):
            for index in indices:
                index.protect()
        elif self._is_from_loader() and set(possible) == {"node", "edge"}:
            # One of an epoch's batches may have as many nodes as edges. It keeps them all.
            self.store.sets["node"].protect(slice(None))
            self.structure.edge_sets.clear()
        else:
            raise ValueError(
                f"by its length, {name!r} could belong to the {' or the '.join(possible)}; say "
                f"which, as in {' or '.join(self.with_roles_call(name, role) for role in possible)}"
            )

    def _may_move(self, role: str, shape: Shape) -> bool:
        own = self.store.sets.get("node" if role == "node_pair" else role)
        if own is None or (isinstance(own, NodeIndex) and own.protected):
            return False
        # A graph keeps one node.
        return isinstance(own, EdgeSet) or (self.changes is Changes.NODES and shape.longest > 1)

    def _add_member(self, name: str, role: str) -> None:
        store, value = self.store, self.store.values[name]
        if role == "node_pair" and self.changes is not Changes.NODES:
            return
        sparse_rows = is_sparse(value) and value.dim() == 2 and role in ("node", "node_pair")
        if not (sparse_rows or is_dense(value) or isinstance(value, np.ndarray | list | tuple)):
            if isinstance(store.sets.get(role), EdgeSet) or self.changes is Changes.NODES:
                raise ValueError(
                    f"{name!r} is not a dense tensor, an array or a list, {BUILD_IT_AFTER}, or "
                    "convert it. A sparse tensor holds edges if it has 'adj' in its name"
                )
        elif role != "node_pair":
            store.members.append((role, name, store.cat_dim(name)))
        elif self.structure.num_graphs > 1 or isinstance(value, list):
            raise ValueError(
                f"{name!r} has a row and a column for each node, so graphs of different sizes "
                "could not be batched; apply the policy to single graphs, or build it after"
            )
        else:
            store.members += [("node", name, 0), ("node", name, 1)]

    def _check_mapping(self, name: str, mapping: Mapping[str, object]) -> None:
        if self.store.given_role(name, self.roles) == "graph":
            return
        for key, value in mapping.items():
            inner = f"{name}_{key}"
            shape = measure(self.store, inner, value, 0, self.structure.num_graphs)
            possible = self.possible(inner, shape)
            follows = "graph" not in possible and any(self._may_move(r, shape) for r in possible)
            is_index = names.is_index(inner) or names.is_split(inner) or names.is_split(str(key))
            if follows or (is_index and self.changes is Changes.NODES and not self.sampled):
                raise ValueError(
                    f"{name}[{key!r}] is inside a dict, where it cannot follow the nodes or edges; "
                    "make it an attribute, or leave it as it is with "
                    f"{self.with_roles_call(name, 'graph')}"
                )


def _has_rows_for(role: str, shape: Shape) -> bool:
    return shape.square if role == "node_pair" else role == "graph" or role in shape.fits
