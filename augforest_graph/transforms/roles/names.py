"""What the name of an attribute says about its role."""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import Any

ROLES = ("node", "edge", "graph", "node_index", "node_pair")
_ATTRIBUTE_AS_ROLE = re.compile(r"face|x(_.+|\d+)|.*(index|idx|indices|feat|adj).*")

# PyG's own names, which hold for a graph of any size.
USUAL_ROLES = {
    **dict.fromkeys(["x", "pos", "z", "normal", "feat", "batch", "n_id", "node_type"], "node"),
    **dict.fromkeys(["train_mask", "val_mask", "valid_mask", "test_mask"], "node"),
    **dict.fromkeys(["random_walk_pe", "laplacian_eigenvector_pe"], "node"),
    **dict.fromkeys(["edge_attr", "edge_weight", "edge_type", "e_id"], "edge"),
}
SEED_INDICES = ("root_n_id", "src_index", "dst_pos_index", "dst_neg_index")
_SPLIT_WORDS = frozenset({"train", "val", "valid", "validation", "test"})
INDEX_WORDS = frozenset({"index", "idx", "indices"})
_NODE_WORDS = frozenset({"node", "nodes", "root", "center", "centre", "mapping"})
# With one of these in its name, a number is a count or identifies something other than a node.
_NOT_NODE_WORDS = frozenset({"num", "n", "max", "graph", "sample", "mol", "task", "class", "label"})


class Changes(IntEnum):
    """The most that a policy's ops may change. Removing nodes also removes edges."""

    FEATURES = 0
    EDGES = 1
    NODES = 2


def is_role(role: Any) -> bool:
    return isinstance(role, str) and bool(role in ROLES or _ATTRIBUTE_AS_ROLE.fullmatch(role))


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


def is_label(name: str) -> bool:
    """As in `edge_label_index`, `neg_edge_index` or `val_mask`."""
    return not words(name).isdisjoint(_SPLIT_WORDS | {"label", "pos", "neg"})


def is_transposed(name: str) -> bool:
    """Whether a matrix of this name has a row for each target, as PyG's layers expect."""
    return "t" in words(name) or "edge_index" in name


@lru_cache(1024)
def is_split(name: str) -> bool:
    """As in `train_idx`."""
    rest = words(name) - _SPLIT_WORDS
    return rest != words(name) and bool(rest) and rest <= INDEX_WORDS | {"node", "nodes", "ids"}


@lru_cache(1024)
def may_be_index(name: str) -> bool:
    """Whether the name suggests node numbers, as `center_idx` does."""
    last = name.lower().rpartition("_")[2]
    suggests = last in _NODE_WORDS or not words(name).isdisjoint(INDEX_WORDS)
    return suggests and not is_other_number(name)


@lru_cache(1024)
def is_other_number(name: str) -> bool:
    """As in `graph_index`, or QM9's `idx`."""
    return name in INDEX_WORDS or not words(name).isdisjoint(_NOT_NODE_WORDS)


@lru_cache(1024)
def named_after(name: str, roles: tuple[str, ...]) -> tuple[str, ...]:
    """The roles that best match the name: `edge_label_index` for `edge_label_time`."""
    stems = {role: words(role) - INDEX_WORDS - {"x", "features"} for role in roles}
    stems = {role: stem for role, stem in stems.items() if stem and stem <= words(name)}
    most = max(map(len, stems.values()), default=0)
    return tuple(role for role, stem in stems.items() if len(stem) == most)
