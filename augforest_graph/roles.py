"""What an attribute may belong to, going by its name and by what the data shows of it.

A role is one of `ROLES`, or the name of another attribute that this one has a row for each entry
of: `face`, an index such as `edge_label_index`, or `x_s` in a pair of graphs.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any

ROLES = ("node", "edge", "graph", "node_index", "node_pair")
_LEADING_ATTRIBUTE = re.compile(r"face|x(_.+|\d+)|.*(index|idx|indices|feat|adj).*")

# PyG's own names, which hold for a graph of any size.
USUAL_ROLES = {
    **dict.fromkeys(["x", "pos", "z", "normal", "feat", "batch", "n_id", "node_type"], "node"),
    **dict.fromkeys(["train_mask", "val_mask", "valid_mask", "test_mask"], "node"),
    **dict.fromkeys(["random_walk_pe", "laplacian_eigenvector_pe"], "node"),
    **dict.fromkeys(["edge_attr", "edge_weight", "edge_type", "e_id"], "edge"),
}
SEED_INDICES = ("root_n_id", "src_index", "dst_pos_index", "dst_neg_index")
SPLIT_WORDS = frozenset({"train", "val", "valid", "validation", "test"})
_INDEX_WORDS = frozenset({"index", "idx", "indices"})
_NODE_WORDS = frozenset({"node", "nodes", "root", "center", "centre", "mapping"})
# With these, a number counts something or numbers something other than a node.
_NOT_NODE_WORDS = frozenset({"num", "n", "max", "graph", "sample", "mol", "task", "class", "label"})

# A graph's own values are mostly vectors and matrices in space. They have up to 4 rows, or up to 9
# floats when flattened.
_MOST_CHANCE_ROWS, _MOST_CHANCE_FLOATS = 4, 9


class Changes(IntEnum):
    """The most that a policy's ops may change. Removing nodes also removes edges."""

    FEATURES = 0
    EDGES = 1
    NODES = 2


@dataclass(slots=True)
class Evidence:
    """What holds for an attribute in each of some graphs.

    Attributes:
        fits: The roles whose number of rows it has.
        shortest, longest: Its number of rows in a graph.
        square: It has a row and a column for each node.
        symmetric: It is also its own transpose, and not just a diagonal.
        node_numbers: Its values could be the numbers of nodes.
        multi_hot: It could be a vector of labels: it holds floats, or only 0 and 1.
    """

    fits: tuple[str, ...]
    shortest: int
    longest: int
    flat: bool = False
    floats: bool = False
    square: bool = False
    symmetric: bool = False
    node_numbers: bool = False
    multi_hot: bool = False

    def __and__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            tuple(role for role in self.fits if role in other.fits),
            min(self.shortest, other.shortest),
            max(self.longest, other.longest),
            self.flat and other.flat,
            self.floats and other.floats,
            self.square and other.square,
            self.symmetric and other.symmetric,
            self.node_numbers and other.node_numbers,
            self.multi_hot and other.multi_hot,
        )


def is_role(role: Any) -> bool:
    return isinstance(role, str) and bool(role in ROLES or _LEADING_ATTRIBUTE.fullmatch(role))


def check_roles(roles: Any) -> dict[str, str]:
    valid = isinstance(roles, Mapping) and all(
        isinstance(name, str) and is_role(role) for name, role in roles.items()
    )
    if not valid:
        raise ValueError(
            f"roles must map attribute names to one of {ROLES}, or to an attribute such as 'face' "
            f"or 'x_s', not {roles!r}"
        )
    return dict(roles)


@lru_cache(1024)
def words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[a-z]+|\d+", name.lower()))


def is_index(name: str) -> bool:
    """Whether PyG takes an attribute of this name for node numbers."""
    return "index" in name or name in ("face", "root_n_id")


@lru_cache(1024)
def is_split(name: str) -> bool:
    """As in `train_idx`."""
    rest = words(name) - SPLIT_WORDS
    return rest != words(name) and bool(rest) and rest <= _INDEX_WORDS | {"node", "nodes", "ids"}


@lru_cache(1024)
def may_be_index(name: str) -> bool:
    """Whether the name suggests node numbers, as `center_idx` does."""
    last = name.lower().rpartition("_")[2]
    suggests = last in _NODE_WORDS or not words(name).isdisjoint(_INDEX_WORDS)
    return suggests and not numbers_something_else(name)


@lru_cache(1024)
def numbers_something_else(name: str) -> bool:
    """As in `graph_index`, or QM9's `idx`."""
    return name in _INDEX_WORDS or not words(name).isdisjoint(_NOT_NODE_WORDS)


@lru_cache(1024)
def named_after(name: str, roles: tuple[str, ...]) -> tuple[str, ...]:
    """The roles whose names say most of this one: `edge_label_index` for `edge_label_time`."""
    stems = {role: words(role) - _INDEX_WORDS - {"x", "features"} for role in roles}
    stems = {role: stem for role, stem in stems.items() if stem and stem <= words(name)}
    most = max(map(len, stems.values()), default=0)
    return tuple(role for role, stem in stems.items() if len(stem) == most)


def roles_by_length(name: str, seen: Evidence, typed: bool, node_task: bool) -> list[str]:
    """The roles that remain possible for an attribute that holds no node numbers.

    Args:
        typed: A store of one type, or a loader, has put the attribute with the nodes or edges.
        node_task: Other attributes show that the graph's nodes or links are to be predicted.
    """
    if USUAL_ROLES.get(name) in seen.fits:
        return [USUAL_ROLES[name]]
    varies = seen.shortest != seen.longest
    if seen.square and (varies or (seen.symmetric and seen.longest > _MOST_CHANCE_ROWS)):
        return ["node_pair"]
    if named := named_after(name, seen.fits):
        return list(named)
    if name == "y" and node_task and "node" in seen.fits:
        return ["node"]
    fits = [role for role in seen.fits if role in ("node", "edge")] or list(seen.fits)
    if not fits or (name == "y" and seen.longest <= 1 and not typed):
        return ["graph"]
    if seen.longest == 0:
        return fits[-1:]
    if seen.square and seen.longest > 1:
        fits.append("node_pair")
    if not (varies or typed or (name == "y" and node_task)) and _could_be_chance(name, seen):
        fits.append("graph")
    return fits


def _could_be_chance(name: str, seen: Evidence) -> bool:
    if (name == "y" and seen.flat and seen.multi_hot) or words(name) & {"graph", "global"}:
        return True
    return seen.longest <= (_MOST_CHANCE_FLOATS if seen.flat and seen.floats else _MOST_CHANCE_ROWS)
