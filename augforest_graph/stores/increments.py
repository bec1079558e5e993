"""What a subclass's own `__inc__` says: by the size of what it shifts each attribute."""

from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from augforest_graph.kernels.base import Ints
from augforest_graph.roles import USUAL_ROLES, named_after
from augforest_graph.stores.arrays import is_dense, on_host
from augforest_graph.stores.store import Store

_UNUSUAL_COUNT = 2**40 + 1
_known: dict[tuple[type, tuple[str, ...]], dict[str, list[str | None]]] = {}


def has_own_increments(data: Any) -> bool:
    return type(data).__inc__ not in (Data.__inc__, HeteroData.__inc__)


def counted_sets(store: Store) -> dict[str, list[str | None]]:
    """For each attribute that a `Data` shifts by a count, what that counts, line by line.

    That is `"node"`; `"edge"`, which also stands for a sum of counts; another attribute, such as
    `x_s`, whose rows are then nodes too; or `None`. Counts may be equal by chance, so each is made
    larger in turn, to see which increments grow.
    """
    key = type(store.data), tuple(store.values)
    if key not in _known:
        graph = store.data.get_example(0) if store.slices else store.data
        names = [name for name, value in graph.items() if is_dense(value) or type(value) is int]
        before = {name: _increment(graph, name) for name in names}
        found: dict[str, list[str | None]] = {name: [None] * len(before[name]) for name in names}
        for counted, role, larger in _larger_copies(graph):
            for name in names:
                grown = (_increment(larger, name) != before[name]) & (name != counted)
                for line in grown.nonzero()[0]:
                    found[name][line] = role if found[name][line] in (None, role) else "edge"
        _known[key] = {name: lines for name, lines in found.items() if any(lines)}
    return _known[key]


def increments(store: Store, name: str) -> Ints:
    """What a batch adds to the attribute for each graph, but the last of a batch, and each line."""
    value = store.values[name]
    if not (is_dense(value) or type(value) is int):
        return np.zeros((1, 1), np.int64)
    if (recorded := store.record("_inc_dict").get(name)) is not None and name in store.slices:
        return np.diff(on_host(recorded).reshape(len(recorded), -1), axis=0)
    return _increment(store.data, name, store.storage)[None]


def _increment(graph: Any, name: str, storage: Any = None) -> Ints:
    storage = graph._store if storage is None else storage
    if is_dense(value := storage[name]) and not value.numel() and "batch" in name:
        return np.zeros(1, np.int64)  # PyG would take its maximum.
    return on_host(torch.as_tensor(graph.__inc__(name, value, storage))).reshape(-1)


def _larger_copies(graph: Any) -> list[tuple[str, str, Any]]:
    copies = [("num_nodes", "node", _with(graph, "num_nodes", _UNUSUAL_COUNT))]
    for name, value in graph.items():
        # A single value may be a count that the class keeps, which a batch has made a tensor.
        if is_dense(value) and value.ndim and (value.ndim > 1 or len(value) != 1):
            dim = graph.__cat_dim__(name, value, graph._store) or 0
            shape = list(value.shape)
            shape[dim] = 1
            named = named_after(name, ("node", "edge"))
            role = USUAL_ROLES.get(name) or ("edge" if "edge" in named else name)
            role = "node" if name.startswith("node_") else role
            copies.append(
                (name, role, _with(graph, name, torch.cat([value, value.new_zeros(shape)], dim)))
            )
    return copies


def _with(graph: Any, name: str, value: Any) -> Any:
    changed = graph.__copy__()
    changed._store._mapping[name] = value
    return changed
