"""Finding out what the `__inc__` of a `Data` subclass counts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from augforest_graph import _pyg_compat as pyg
from augforest_graph.structure import Ints
from augforest_graph.transforms.arrays import is_dense, to_numpy
from augforest_graph.transforms.roles.names import USUAL_ROLES, named_after
from augforest_graph.transforms.store import Store

_UNUSUAL_COUNT = 2**40 + 1
_known: dict[tuple[type, tuple[str, ...]], dict[str, list[str]]] = {}


def has_own_increments(data: Any) -> bool:
    return type(data).__inc__ not in (Data.__inc__, HeteroData.__inc__)


def counted_sets(store: Store) -> dict[str, list[str]]:
    """For each attribute that `__inc__` shifts by a count, what that counts, row by row.

    That is `"node"`; `"edge"`, which also stands for a sum of counts; another attribute, such as
    `x_s`, whose rows are then nodes too; or `""`. Counts may be equal by chance, so each is made
    larger in turn, to see which increments grow.
    """
    key = type(store.data), tuple(store.values)
    if key not in _known:
        graph = store.data.get_example(0) if store.slices else store.data
        before = {name: _increment(graph, graph.stores[0], name) for name in graph.stores[0]}
        found = {name: [""] * len(increment) for name, increment in before.items()}
        for counted, role, value in _larger_values(graph):
            larger = pyg.shallow_copy(graph)
            pyg.key_and_values(larger.stores[0])[1][counted] = value  # past any property
            for name in before.keys() - {counted}:
                grown = _increment(larger, larger.stores[0], name) != before[name]
                for row in grown.nonzero()[0]:
                    found[name][row] = role if found[name][row] in ("", role) else "edge"
        _known[key] = {name: roles for name, roles in found.items() if any(roles)}
    return _known[key]


def increments(store: Store, name: str) -> Ints:
    """By how much each graph shifts the attribute of the next, as (graphs, rows)."""
    if store.incs.get(name) is not None and is_dense(store.values[name]):
        return np.diff(to_numpy(store.incs[name]).reshape(len(store.incs[name]), -1), axis=0)
    return _increment(store.data, store.storage, name)[None]


def _increment(graph: Any, storage: Any, name: str) -> Ints:
    value = storage[name]
    # PyG would take the maximum of an empty batch vector.
    if type(value) is int or (is_dense(value) and (value.numel() or "batch" not in name)):
        return to_numpy(torch.as_tensor(graph.__inc__(name, value, storage))).reshape(-1)
    return np.zeros(1, np.int64)


def _larger_values(graph: Any) -> Iterator[tuple[str, str, Any]]:
    """The name, the role and a larger value of each attribute that `__inc__` could count."""
    yield "num_nodes", "node", _UNUSUAL_COUNT
    for name, value in graph.items():
        # A single value may be a count that the class keeps, which a batch has made a tensor.
        if is_dense(value) and value.ndim and value.shape != (1,):
            shape = list(value.shape)
            shape[dim := graph.__cat_dim__(name, value, graph.stores[0]) or 0] = 1
            role = "edge" if "edge" in named_after(name, ("node", "edge")) else name
            role = "node" if name.startswith("node_") else USUAL_ROLES.get(name, role)
            yield name, role, torch.cat([value, value.new_zeros(shape)], dim)
