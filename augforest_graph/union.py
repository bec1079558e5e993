"""The structure of some graphs as one disjoint union, on the host, for ops to edit.

A single graph is a union of one, and a homogeneous graph has one set of nodes and one of edges.
Attributes are not touched until the last op is done: `rows` says where each node's or edge's
attributes are, and is `None` while nothing has moved.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from augforest_graph.kernels import edges as edge_kernels
from augforest_graph.kernels import nodes as node_kernels
from augforest_graph.kernels.base import Ints, Mask


@dataclass(slots=True, eq=False)
class Nodes:
    """The nodes of one type. Each of `edits` changes the final `x` in place."""

    ptr: Ints
    x: Tensor | None
    edits: list[Callable[[Tensor], object]]
    rows: Ints | None = None

    def counts(self) -> Ints:
        return self.ptr[1:] - self.ptr[:-1]


@dataclass(slots=True, eq=False)
class Edges:
    """The edges of one type."""

    source: Nodes
    target: Nodes
    ptr: Ints
    ends: Ints
    rows: Ints | None = None

    def replace(self, ptr: Ints, ends: Ints, rows: Ints) -> None:
        self.ptr, self.ends = ptr, ends
        self.rows = rows if self.rows is None else self.rows.take(rows)


@dataclass(slots=True)
class Union:
    graphs: int
    node_sets: list[Nodes]
    edge_sets: list[Edges]

    def keep_nodes(self, masks: list[Mask]) -> None:
        """Remove the other nodes of each set, with their edges."""
        numbers = {}
        for nodes, kept in zip(self.node_sets, masks, strict=True):
            nodes.ptr, rows, numbers[nodes] = node_kernels.renumbered(nodes.ptr, kept)
            nodes.rows = rows if nodes.rows is None else nodes.rows.take(rows)
        for edges in self.edge_sets:
            sources, targets = numbers[edges.source], numbers[edges.target]
            edges.replace(*edge_kernels.induced(edges.ptr, edges.ends, sources, targets))

    def without_types(self) -> tuple[Ints, Ints, list[Ints] | None]:
        """One `ptr` and `ends` for all types, and each set's numbers in them if those differ."""
        if len(self.node_sets) == 1 == len(self.edge_sets):
            return self.node_sets[0].ptr, self.edge_sets[0].ends, None
        ptr = sum((nodes.ptr for nodes in self.node_sets), np.zeros(self.graphs + 1, np.int64))
        numbers, starts = {}, ptr[:-1]
        for nodes in self.node_sets:
            shifts = (starts - nodes.ptr[:-1]).repeat(nodes.counts())
            numbers[nodes], starts = np.arange(len(shifts)) + shifts, starts + nodes.counts()
        parts = [
            (numbers[e.source][e.ends[0]], numbers[e.target][e.ends[1]]) for e in self.edge_sets
        ]
        return ptr, np.concatenate([np.empty((2, 0), np.int64), *parts], 1), list(numbers.values())
