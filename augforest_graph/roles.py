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


def role_of(name: str, value: Any, sizes: Ints | int, counts: Mapping[str, Any], named: str) -> str:
    """`sizes` is the attribute's length and `counts` the number of nodes and of edges.

    They are arrays with an entry for each graph where a batch records them, and totals otherwise.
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
    if name == "y" and len(counts) > 1 and fitting and np.ptp(sizes) == 0:
        # A graph's label may be as long as the graph by chance, and cutting it would corrupt it.
        fitting = [] if np.max(sizes) <= 1 else [*fitting, "graph"]
    elif (
        "edge" in fitting and "node" not in fitting and _same(np.max(sizes), 1) and len(counts) > 1
    ):
        fitting.append("graph")
    if len(fitting) > 1 and np.max(sizes) > 0:
        raise ValueError(
            f"by its length, {name!r} could belong to the {' or the '.join(fitting)}; "
            f"say which, as in policy.with_roles({name}={fitting[0]!r})"
        )
    return fitting[0] if fitting else "graph"


def _same(first: Any, second: Any) -> bool:
    return bool((first == second).all()) if isinstance(first, np.ndarray) else first == second
