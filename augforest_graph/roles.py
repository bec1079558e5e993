"""Which attributes belong to nodes, which to edges, and which to the whole graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from augforest_graph.kernels.base import Ints

ROLES = ("node", "edge", "graph")
_BY_NAME = {"x": "node", "pos": "node", "batch": "node"}


def check_roles(roles: Any) -> dict[str, str]:
    valid = isinstance(roles, Mapping) and all(
        isinstance(name, str) and role in ROLES for name, role in roles.items()
    )
    if not valid:
        raise ValueError(f"roles must map attribute names to one of {ROLES}, not {roles!r}")
    return dict(roles)


def role_of(
    name: str, value: Any, sizes: Ints | int, counts: Mapping[str, Any], named: str, typed: bool
) -> str:
    """`sizes` is the attribute's length and `counts` the number of nodes and of edges.

    They are arrays with an entry for each graph where a batch records them, and totals otherwise.
    `named` is the role that the user gave, if any. A `typed` store holds one node or edge type.
    """
    fitting = [role for role, count in counts.items() if _same(sizes, count)]
    if named:
        if named != "graph" and named not in fitting:
            raise ValueError(f"roles says that {name!r} has a row for each {named}, but it has not")
        return named
    if isinstance(value, Tensor) and (
        "index" in name or name in ("face", "adj", "adj_t") or value.layout != torch.strided
    ):
        raise ValueError(
            f"{name!r} is sparse or refers to nodes by number, and cannot follow a change of "
            f"structure; build it after the policy, or pass roles={{{name!r}: 'graph'}} to leave "
            "it as it is"
        )
    usual = _BY_NAME.get(name) or name.partition("_")[0]
    if usual in fitting:
        return usual
    if not fitting or typed:
        return fitting[0] if fitting else "graph"
    longest = np.max(sizes)
    if name == "y" and longest <= 1:
        return "graph"
    # A graph's own value may have that length by chance, and cutting it would corrupt it.
    if (name == "y" and np.ptp(sizes) == 0) or (fitting == ["edge"] and longest == 1):
        fitting.append("graph")
    if len(fitting) > 1 and longest > 0:
        raise ValueError(
            f"by its length, {name!r} could belong to the {' or the '.join(fitting)}; "
            f"say which, as in policy.with_roles({name}={fitting[0]!r})"
        )
    return fitting[0]


def _same(first: Any, second: Any) -> bool:
    return bool((first == second).all()) if isinstance(first, np.ndarray) else first == second
