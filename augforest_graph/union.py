"""The structure of some graphs as one disjoint union, which ops edit in NumPy.

A single graph is a union of one, and a homogeneous graph has one set of nodes and one of edges.
Nodes keep their first numbers throughout; attributes are gathered once, after the last op.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(slots=True, eq=False)
class Nodes:
    """The nodes of one type, in the order of their graphs."""

    graph: Ints  # for each first number
    ids: Ints  # the first numbers of those that remain
    counts: Ints  # of those that remain, for each graph
    x: Tensor | None
    # Each changes in place the rows of `x` that remain.
    edits: list[Callable[[Tensor], object]] = field(default_factory=list)

    def spread(self, per_graph: Floats, ids: Ints) -> Floats:
        """Each node's value, in a form that broadcasts against `ids`."""
        return per_graph if len(per_graph) == 1 else per_graph.take(self.graph).take(ids)


@dataclass(slots=True, eq=False)
class Edges:
    """The edges of one type."""

    source: Nodes
    target: Nodes
    ends: Ints  # (2, edges)
    rows: Ints | None = None  # where each edge's attributes are; `None` while nothing has changed
    grown: bool = False

    def keep(self, positions: Ints) -> None:
        self.ends = self.ends.take(positions, 1)
        self.rows = positions if self.rows is None else self.rows.take(positions)

    def append(self, sources: Ints, targets: Ints, donors: Ints) -> None:
        """Add edges that have the attributes of the edges at the positions `donors`."""
        rows = np.arange(self.ends.shape[1]) if self.rows is None else self.rows
        self.ends = np.concatenate((self.ends, (sources, targets)), 1)
        self.rows = np.concatenate((rows, rows[donors]))
        self.grown = True


@dataclass(slots=True)
class Union:
    graphs: int
    node_sets: list[Nodes]
    edge_sets: list[Edges]
    random: Callable[[int], Floats]

    def round_at_random(self, amounts: Floats) -> Ints:
        """Up or down, so that small graphs get the right amount on average."""
        return (amounts + self.random(self.graphs)).astype(np.int64)

    def shuffled(self, nodes: Nodes) -> Ints:
        """The remaining nodes, in random order within each graph."""
        keys = self.random(len(nodes.ids))
        if self.graphs > 1:
            keys = keys / 2 + nodes.graph.take(nodes.ids)
        return nodes.ids.take(keys.argsort())

    def keep_nodes(self, kept: dict[Nodes, Mask]) -> None:
        """Remove the other nodes, with their edges."""
        for nodes, mask in kept.items():
            nodes.ids = mask.nonzero()[0]
            nodes.counts = np.bincount(nodes.graph.take(nodes.ids), minlength=self.graphs)
        for edges in self.edge_sets:
            whole = kept[edges.source].take(edges.ends[0]) & kept[edges.target].take(edges.ends[1])
            edges.keep(whole.nonzero()[0])


def leading(items: Ints, counts: Ints, wanted: Ints) -> Ints:
    """The first `wanted` of each graph's items, where the graphs have `counts` items in turn."""
    if len(counts) == 1:
        return items[: wanted[0]]
    stops = counts.cumsum() - counts + wanted
    return items[np.arange(len(items)) < stops.repeat(counts)]


def mask_of(ids: Ints, length: int) -> Mask:
    mask = np.zeros(length, bool)
    mask[ids] = True
    return mask
