"""Attributes that hold the numbers of nodes: `edge_label_index`, `face`, `train_idx`."""

from dataclasses import dataclass

import numpy as np
import torch

from augforest_graph.kernels.base import Ints
from augforest_graph.roles import SPLIT_WORDS, words
from augforest_graph.stores.arrays import as_kind_of, on_host, owners_of, whole_numbers
from augforest_graph.stores.store import Store
from augforest_graph.union import Nodes

_LABEL_WORDS = SPLIT_WORDS | {"label", "pos", "neg"}


@dataclass(slots=True, eq=False)
class Index:
    """An entry, such as a pair or a triangle, is removed with any of its nodes.

    Attributes:
        rows: The nodes' rows in the union, with a column for each entry.
        node_sets: What each line of `rows` refers to. A line with `None` holds something else.
        owners: Each entry's graph.
        per_graph: Whether the attribute counts from each graph's first node.
        protected: Whether all its nodes are, so that no entry is ever removed.
    """

    name: str
    shape: tuple[int, ...]
    dim: int
    rows: Ints
    node_sets: list[Nodes | None]
    owners: Ints
    graphs: int
    per_graph: bool
    protected: bool = False

    @property
    def ptr(self) -> Ints:
        return np.append(0, np.bincount(self.owners, minlength=self.graphs).cumsum())

    def lines(self) -> list[tuple[int, Nodes]]:
        return [(line, nodes) for line, nodes in enumerate(self.node_sets) if nodes]

    def protect(self) -> None:
        self.protected = True
        for line, nodes in self.lines():
            nodes.protect(self.rows[line])

    def protect_single_entries(self) -> None:
        """A graph's only pair is what the graph is about."""
        if (single := np.diff(self.ptr)[self.owners] == 1).any():
            for line, nodes in self.lines():
                nodes.protect(self.rows[line, single])

    def protect_numbers(self) -> None:
        """Keep every node up to the ones named, so that those keep their numbers."""
        for line, nodes in self.lines():
            last = np.full(self.graphs, -1)
            np.maximum.at(last, self.owners, self.rows[line])
            nodes.protect(np.arange(nodes.total) <= last.repeat(nodes.counts()))
        self.protected = True

    def is_supervision(self, store: Store) -> bool:
        """Whether it lists pairs to predict, under any key that `RandomLinkSplit` was given."""
        has_labels = self.name.removesuffix("_index") in store.values.keys() - {self.name}
        return len(self.lines()) == len(self.rows) == 2 and (has_labels or is_labelled(self.name))

    def write(self, store: Store) -> None:
        if all(nodes.rows is None for _, nodes in self.lines()):
            return
        numbers, kept = self.rows.copy(), np.ones(len(self.owners), bool)
        numbering = {nodes: nodes.numbers() for nodes in set(self.node_sets) if nodes}
        for line, nodes in self.lines():
            numbers[line] = numbering[nodes][self.rows[line]]
            kept &= numbers[line] >= 0
            if self.per_graph:
                numbers[line] -= nodes.ptr[self.owners]
        entries = kept.nonzero()[0]
        numbers = numbers[:, entries].reshape(*self.shape, len(entries))
        old = store.values[self.name]
        store.values[self.name] = as_kind_of(old, np.moveaxis(numbers, -1, self.dim))
        self.owners = self.owners[entries]
        ptr = None if (np.diff(self.owners) < 0).any() else self.ptr
        store.gather(self.name, entries, ptr)
        if ptr is not None and self.name in store.slices:
            store.note_slices(self.name, ptr)
            if not self.per_graph:
                self._note_increments(store)

    def _note_increments(self, store: Store) -> None:
        old = store.record("_inc_dict")[self.name]
        starts = on_host(old).reshape(self.graphs, -1).copy()
        for line, nodes in self.lines():
            starts[:, line % starts.shape[1]] = nodes.ptr[:-1]
        store.record("_inc_dict")[self.name] = torch.from_numpy(starts).reshape(old.shape)


def is_labelled(name: str) -> bool:
    return not words(name).isdisjoint(_LABEL_WORDS)


def read_index(store: Store, name: str, node_sets: list[Nodes | None]) -> Index | None:
    """`None` if the values cannot be node numbers. `node_sets` has one set, or one for a line."""
    if (numbers := whole_numbers(store.values[name])) is None or not any(node_sets):
        return None
    dim = store.cat_dim(name) or 0
    numbers = np.moveaxis(numbers, dim, -1)
    shape, count = numbers.shape[:-1], numbers.shape[-1]
    rows = numbers.reshape(int(np.prod(shape)), count).copy()
    node_sets = node_sets * len(rows) if len(node_sets) == 1 else node_sets
    lines = [(line, nodes) for line, nodes in enumerate(node_sets) if nodes]
    if len(node_sets) != len(rows) or not lines:
        return None
    ptr, per_graph = store.recorded_ptr(name, count), False
    if ptr is not None:
        increments = store.record("_inc_dict").get(name)
        per_graph = increments is None or not on_host(increments).any()
    if ptr is not None and (per_graph or len(rows) == 1):
        owners = owners_of(ptr)
        for line, nodes in lines:
            rows[line] += nodes.ptr[owners] * per_graph
            if (nodes.ptr.searchsorted(rows[line], "right") - 1 != owners).any():
                return None
    else:  # Negative pairs that were drawn after collation may join two graphs.
        if any(((rows[line] < 0) | (rows[line] >= nodes.total)).any() for line, nodes in lines):
            return None
        owners = lines[0][1].ptr.searchsorted(rows[lines[0][0]], "right") - 1
    return Index(name, shape, dim, rows, node_sets, owners, len(lines[0][1].ptr) - 1, per_graph)
