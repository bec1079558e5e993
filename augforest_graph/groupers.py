"""Groups of graphs that a forest can tell apart by itself."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
from torch_geometric.data import Data

from augforest.policy.groups import Group, Grouper
from augforest_graph import _pyg_compat as pyg
from augforest_graph.transforms.arrays import is_dense
from augforest_graph.transforms.editor import read_structure

_MOST_BINS = 30


@dataclass(frozen=True)
class SizeAndDegree(Grouper):
    """Bins graphs by their number of nodes, and by their directed edges for each node.

    Each argument is a number of bins, whose bounds `fit_forest` takes from the training data's
    quantiles; or the bounds themselves. A bound belongs to the bin below it.

    >>> SizeAndDegree(sizes=[20], degrees=[]).groups
    ['size 1, degree 1', 'size 2, degree 1']
    """

    name = "size_and_degree"

    sizes: int | Sequence[float] = 4
    degrees: int | Sequence[float] = 4

    def __post_init__(self) -> None:
        for name in ("sizes", "degrees"):
            if not _is_valid(value := getattr(self, name)):
                raise ValueError(
                    f"{name} must be a number of bins, from 1 to {_MOST_BINS}, or a rising list of "
                    f"their bounds, not {value!r}"
                )

    @property
    def groups(self) -> list[Group]:
        return [name for row in self._names for name in row]

    @property
    def settings(self) -> dict[str, Any]:
        return dict(zip(("sizes", "degrees"), self._bounds, strict=True))

    def fitted(self, inputs: Iterable[Any]) -> Self:
        sizes, degrees = map(np.hstack, zip(*map(_size_and_degree, inputs), strict=True))
        return type(self)(_quantiles(sizes, self.sizes), _quantiles(degrees, self.degrees))

    def __call__(self, inputs: Any) -> list[Group]:
        (sizes, degrees), (size, degree) = self._bounds, _size_and_degree(inputs)
        if isinstance(size, np.ndarray):
            rows, columns = np.searchsorted(sizes, size), np.searchsorted(degrees, degree)
            return np.array(self._names, object)[rows, columns].tolist()
        return [self._names[bisect_left(sizes, size)][bisect_left(degrees, degree)]]

    @cached_property
    def _bounds(self) -> tuple[list[float], list[float]]:
        if isinstance(self.sizes, int) or isinstance(self.degrees, int):
            raise ValueError("the grouper has no bounds yet; list them, or give it to fit_forest")
        return list(map(float, self.sizes)), list(map(float, self.degrees))

    @cached_property
    def _names(self) -> list[list[Group]]:
        sizes, degrees = (range(1, len(bounds) + 2) for bounds in self._bounds)
        return [[f"size {size}, degree {degree}" for degree in degrees] for size in sizes]


def _is_valid(bins: Any) -> bool:
    if isinstance(bins, int):
        return 1 <= bins <= _MOST_BINS
    return (
        isinstance(bins, list | tuple)
        and len(bins) < _MOST_BINS
        and all(isinstance(bound, Real) and math.isfinite(bound) for bound in bins)
        and all(low < high for low, high in pairwise(bins))
    )


def _quantiles(values: np.ndarray, bins: int | Sequence[float]) -> Sequence[float]:
    if not isinstance(bins, int):
        return bins
    bounds = np.unique(np.quantile(values, np.arange(1, bins) / bins, method="inverted_cdf"))
    return bounds[bounds < values.max()].tolist()


def _size_and_degree(data: Any) -> tuple[Any, Any]:
    """As numbers for a plain graph, and otherwise as arrays with an entry for each graph."""
    # PyG's own counts take a third as long as a small graph's augmentation.
    values: Any = pyg.key_and_values(data.stores[0])[1] if type(data) is Data else {}
    x, index = values.get("x"), values.get("edge_index")
    if is_dense(x) and is_dense(index) and x.ndim and not ("batch" in values or "ptr" in values):
        return x.shape[0], index.shape[-1] / (x.shape[0] or 1)
    structure = read_structure(data).structure
    none = np.zeros(structure.num_graphs, np.int64)
    nodes = sum((own.counts() for own in structure.node_sets), none)
    edges = sum((np.diff(own.ptr) for own in structure.edge_sets), none)
    return nodes, edges / np.maximum(nodes, 1)


GROUPERS = {SizeAndDegree.name: SizeAndDegree}
