"""The structure of some graphs as one disjoint union, on the host, for ops to edit.

A single graph is a union of one, and a homogeneous graph has one set of nodes and one of edges.
Attributes are not touched until the last op is done: `rows` says where each node's or edge's
attributes are, and is `None` while nothing has moved.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from augforest_graph.kernels import edges as edge_kernels
from augforest_graph.kernels import nodes as node_kernels
from augforest_graph.kernels.base import Ints, Mask

_NO_PAIRS = np.empty((2, 0), np.int64)


@dataclass(slots=True, eq=False)
class Nodes:
    """The nodes of one type. The arrays from `protected` on are by row.

    Attributes:
        total: The number of rows.
        edits: Each changes the final `x` in place.
        protected: The nodes that no op may remove.
        hops: The hop at which a loader sampled each node.
        subgraphs: After disjoint sampling, the subgraph that each node is in.
        ids: After disjoint sampling, the node that each one is a copy of.
    """

    ptr: Ints
    total: int
    x: Tensor | None
    edits: list[Callable[[Tensor], object]]
    rows: Ints | None = None
    protected: Mask | None = None
    hops: Ints | None = None
    subgraphs: Ints | None = None
    ids: Ints | None = None

    def counts(self) -> Ints:
        return self.ptr[1:] - self.ptr[:-1]

    def remaining(self, by_row: Any) -> Any:
        """The entries of the nodes that are left."""
        return by_row if self.rows is None else by_row.take(self.rows)

    def numbers(self) -> Ints:
        """The number that each row's node has now, or -1."""
        numbers = np.full(self.total, -1)
        numbers[self.remaining(np.arange(self.total))] = np.arange(self.ptr[-1])
        return numbers

    def protect(self, rows: Any) -> None:
        if self.protected is None:
            self.protected = np.zeros(self.total, bool)
        self.protected[rows] = True


@dataclass(slots=True, eq=False)
class Edges:
    """The edges of one type. `hops` has the hop at which a loader sampled each row's edge."""

    source: Nodes
    target: Nodes
    ptr: Ints
    ends: Ints
    sorted_by_target: bool
    rows: Ints | None = None
    hops: Ints | None = None

    def replace(self, ptr: Ints, ends: Ints, rows: Ints) -> None:
        self.ptr, self.ends = ptr, ends
        self.rows = rows if self.rows is None else self.rows.take(rows)


class Pairs(NamedTuple):
    """Pairs of nodes, as a (2, pairs) array of their rows."""

    source: Nodes
    target: Nodes
    rows: Ints


@dataclass(slots=True)
class Union:
    """`supervised` has the pairs that a model is to predict."""

    graphs: int
    node_sets: list[Nodes]
    edge_sets: list[Edges]
    supervised: list[Pairs]

    def supervised_between(self, source: Nodes, target: Nodes) -> Ints:
        """The supervised pairs that are left, in either direction, sorted by source."""
        parts = [p.rows for p in self.supervised if (p.source, p.target) == (source, target)]
        parts += [p.rows[::-1] for p in self.supervised if (p.target, p.source) == (source, target)]
        if not parts:
            return _NO_PAIRS
        rows = np.concatenate(parts, 1)
        pairs = np.stack([source.numbers()[rows[0]], target.numbers()[rows[1]]])
        pairs = pairs[:, (pairs >= 0).all(0)]
        return pairs.take(pairs[0].argsort(), 1)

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
        return ptr, np.concatenate([_NO_PAIRS, *parts], 1), list(numbers.values())
