"""Attributes that hold the numbers of nodes: `edge_label_index`, `face`, `train_idx`."""

from dataclasses import dataclass

import numpy as np
import torch

from augforest_graph.structure import Ints, NodeSet, graph_of, ptr_to_batch
from augforest_graph.transforms.arrays import as_integers, like, to_numpy
from augforest_graph.transforms.roles.names import is_label
from augforest_graph.transforms.store import Store


@dataclass(eq=False)
class NodeIndex:
    """An entry, such as a pair or a triangle, is removed with any of its nodes."""

    name: str
    entry_shape: tuple[int, ...]
    dim: int  # the attribute's dimension of entries
    numbers: Ints  # (entry size, entries), counted from the first node of the whole batch
    node_sets: dict[int, NodeSet]  # by row of `numbers`; any other row holds something else
    batch: Ints  # each entry's graph
    num_graphs: int
    per_graph: bool  # whether the attribute itself counts from each graph's first node
    protected: bool = False  # whether all its nodes are, so that no entry is ever removed

    @property
    def ptr(self) -> Ints:
        return np.append(0, np.bincount(self.batch, minlength=self.num_graphs).cumsum())

    def protect(self, only_single_entries: bool = False) -> None:
        """An entry that is its graph's only one is what the graph is about."""
        entries = np.diff(self.ptr)[self.batch] == 1 if only_single_entries else slice(None)
        self.protected |= not only_single_entries
        for row, nodes in self.node_sets.items():
            if self.protected or self.numbers[row, entries].size:
                nodes.protect(self.numbers[row, entries])

    def protect_numbers(self) -> None:
        """Keep every node up to the ones named, so that those keep their numbers."""
        for row, nodes in self.node_sets.items():
            last = np.full(self.num_graphs, -1)
            np.maximum.at(last, self.batch, self.numbers[row])
            nodes.protect(np.arange(nodes.num_rows) <= last.repeat(nodes.counts()))
        self.protected = True

    def holds_label_pairs(self, store: Store) -> bool:
        """Whether it lists pairs to predict, under any key that `RandomLinkSplit` was given."""
        has_labels = self.name.removesuffix("_index") in store.values.keys() - {self.name}
        return len(self.node_sets) == len(self.numbers) == 2 and (has_labels or is_label(self.name))

    def in_own_shape(self, numbers: Ints) -> Ints:
        """From the shape of `self.numbers` to that of the attribute."""
        return np.moveaxis(numbers.reshape(*self.entry_shape, numbers.shape[1]), -1, self.dim)

    def write(self, store: Store) -> None:
        if all(nodes.rows is None for nodes in self.node_sets.values()):
            return
        numbers, keep = self.numbers.copy(), np.ones(len(self.batch), bool)
        new_numbers = {nodes: nodes.new_numbers() for nodes in set(self.node_sets.values())}
        for row, nodes in self.node_sets.items():
            numbers[row] = new_numbers[nodes][numbers[row]]
            keep &= numbers[row] >= 0
            if self.per_graph:
                numbers[row] -= nodes.ptr[self.batch]
        name, self.batch = self.name, self.batch[keep]
        store.values[name] = like(store.values[name], self.in_own_shape(numbers[:, keep]))
        ptr = None if (np.diff(self.batch) < 0).any() else self.ptr
        store.gather(name, keep.nonzero()[0], ptr)
        if ptr is not None and name in store.slices:
            store.record_ptr(name, ptr)
            if not self.per_graph:
                starts = to_numpy(store.incs[name]).reshape(self.num_graphs, -1).copy()
                for row, nodes in self.node_sets.items():
                    starts[:, row % starts.shape[1]] = nodes.ptr[:-1]
                store.incs[name] = torch.from_numpy(starts).reshape(store.incs[name].shape)


def read_node_index(store: Store, name: str, sets: list[NodeSet | None]) -> NodeIndex | None:
    """`None` if the values cannot be node numbers. `sets` has one set, or one for each row."""
    if (value := as_integers(store.values[name])) is None:
        return None
    value = np.moveaxis(value, dim := store.cat_dim(name) or 0, -1)
    shape, count = value.shape[:-1], value.shape[-1]
    numbers = value.reshape(int(np.prod(shape)), count).copy()
    sets = sets * len(numbers) if len(sets) == 1 else sets
    node_sets = {row: nodes for row, nodes in enumerate(sets) if nodes}
    if len(sets) != len(numbers) or not node_sets:
        return None
    first_row, first = next(iter(node_sets.items()))
    ptr, increments = store.recorded_ptr(name, count), store.incs.get(name)
    per_graph = ptr is not None and (increments is None or not to_numpy(increments).any())
    if ptr is not None and (per_graph or len(numbers) == 1):
        batch = ptr_to_batch(ptr)
        for row, nodes in node_sets.items():
            numbers[row] += nodes.ptr[batch] * per_graph
            if (graph_of(numbers[row], nodes.ptr) != batch).any():
                return None
    else:  # Negative pairs that were drawn after collation may join two graphs.
        for row, nodes in node_sets.items():
            if ((numbers[row] < 0) | (numbers[row] >= nodes.num_rows)).any():
                return None
        batch = graph_of(numbers[first_row], first.ptr)
    return NodeIndex(name, shape, dim, numbers, node_sets, batch, len(first.ptr) - 1, per_graph)
