"""Measuring an attribute against the nodes, edges and indices of its store."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.typing import TensorFrame

from augforest_graph.kernels.base import Ints
from augforest_graph.roles import Evidence
from augforest_graph.stores.arrays import is_dense, whole_numbers
from augforest_graph.stores.matrices import is_sparse
from augforest_graph.stores.store import Store


def evidence_of(store: Store, name: str, value: Any, dim: Any, graphs: int) -> Evidence:
    """`dim` is the one along which PyG joins the attribute."""
    if is_sparse(value):
        shape, dim = tuple(value.shape if isinstance(value, Tensor) else value.sizes()), 0
    elif getattr(value, "ndim", 0) and isinstance(dim, int):  # also from pandas or SciPy
        shape = value.shape
    elif isinstance(value, list | tuple | TensorFrame):
        shape = (len(value),)
    else:
        return Evidence((), 1, 1, flat=True)
    length, first = shape[dim], value
    if (ptr := store.recorded_ptr(name, length)) is not None:
        sizes = ptr[1:] - ptr[:-1]
        if isinstance(value, list):  # with an item for each graph
            if not all(isinstance(part, list | tuple) or np.ndim(part) for part in value):
                return Evidence((), 1, 1, flat=True)
            sizes, first = np.array([len(part) for part in value]), value[0]
            shape = getattr(first, "shape", shape)
        fits = [role for role, own in store.sets.items() if _has_sizes(own.ptr, sizes)]
        shortest, longest = int(sizes.min()), int(sizes.max())
    else:
        fits = [role for role, own in store.sets.items() if own.ptr.item(-1) == length]
        # A graph's own value has the same length in each.
        shortest, longest = length // graphs, -(-length // graphs)
    if not fits:
        return Evidence((), shortest, longest, flat=len(shape) == 1)
    square = "node" in fits and dim == 0 and len(shape) > 1 and shortest == longest == shape[1]
    floats = _holds_floats(first)
    return Evidence(
        tuple(fits),
        shortest,
        longest,
        flat=len(shape) == 1,
        floats=floats,
        square=square,
        symmetric=square and name != "x" and _is_symmetric(value, longest),
        multi_hot=name == "y" and (floats or _is_binary(first)),
    )


def _has_sizes(ptr: Ints, sizes: Ints) -> bool:
    return bool((ptr[1:] - ptr[:-1] == sizes).all())


def _holds_floats(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.is_floating_point()
    if isinstance(value, np.ndarray):
        return value.dtype.kind == "f"
    return isinstance(value, list | tuple) and any(isinstance(item, float) for item in value)


def _is_binary(value: Any) -> bool:
    numbers = whole_numbers(value)
    return numbers is None or not (numbers > 1).any()


def _is_symmetric(value: Any, nodes: int) -> bool:
    if is_sparse(value):  # Directed or not, such a matrix relates nodes to nodes.
        return True
    if not (is_dense(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")):
        return False
    matrix = value.detach().cpu() if isinstance(value, Tensor) else torch.tensor(value)
    blocks = matrix.float().unflatten(0, (-1, nodes))
    mirrored = blocks.isclose(blocks.transpose(1, 2), 1e-3, 1e-5, equal_nan=True).all()
    return bool(mirrored and blocks.count_nonzero() > blocks.diagonal(0, 1, 2).count_nonzero())
