"""The nodes and edges of a graph or batch, as NumPy arrays for ops to edit.

As in a PyG batch, graph g has the nodes or edges `ptr[g]:ptr[g + 1]`. Attributes are not touched
until the last op is done. Until then, `rows` gives each remaining node's or edge's row in the
input's attributes, and is `None` while nothing has moved.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

NO_EDGES = np.empty((2, 0), np.int64)


@dataclass(slots=True, eq=False)
class NodeSet:
    """The nodes of one type. The last four arrays have an entry for each node of the input."""

    ptr: Ints
    num_rows: int  # the number of nodes in the input
    x: Tensor | None
    x_edits: list[Callable[[Tensor], object]]  # Each changes the final `x` in place.
    rows: Ints | None = None
    protected: Mask | None = None  # the nodes that no op may remove
    hops: Ints | None = None  # the hop at which a loader sampled the node
    subgraphs: Ints | None = None  # after disjoint sampling, the subgraph that it is in
    n_id: Ints | None = None  # after disjoint sampling, the node that it is a copy of

    def counts(self) -> Ints:
        return self.ptr[1:] - self.ptr[:-1]

    def remaining(self, by_row: Any) -> Any:
        """From an entry for each node of the input, those of the nodes that are left."""
        return by_row if self.rows is None else by_row.take(self.rows)

    def new_numbers(self) -> Ints:
        """The number that each node of the input has now, or -1."""
        numbers = np.full(self.num_rows, -1)
        numbers[self.remaining(np.arange(self.num_rows))] = np.arange(self.ptr[-1])
        return numbers

    def protect(self, rows: Any) -> None:
        if self.protected is None:
            self.protected = np.zeros(self.num_rows, bool)
        self.protected[rows] = True


@dataclass(slots=True, eq=False)
class EdgeSet:
    """The edges of one type."""

    source: NodeSet
    target: NodeSet
    ptr: Ints
    edge_index: Ints
    sorted_by_target: bool
    rows: Ints | None = None
    hops: Ints | None = None  # the hop at which a loader sampled each edge of the input

    def replace(self, ptr: Ints, edge_index: Ints, positions: Ints) -> None:
        """Each edge takes the attributes of the edge that was at its entry of `positions`."""
        self.ptr, self.edge_index = ptr, edge_index
        self.rows = positions if self.rows is None else self.rows.take(positions)


@dataclass(slots=True)
class Structure:
    """`label_pairs` has each source set, target set and `edge_label_index` of the input."""

    num_graphs: int
    node_sets: list[NodeSet]
    edge_sets: list[EdgeSet]
    label_pairs: list[tuple[NodeSet, NodeSet, Ints]]


def ptr_to_batch(ptr: Ints) -> Ints:
    return np.arange(len(ptr) - 1).repeat(ptr[1:] - ptr[:-1])


def graph_of(numbers: Ints, ptr: Ints) -> Ints:
    """The graph that each of these nodes is in."""
    return ptr.searchsorted(numbers, "right") - 1
