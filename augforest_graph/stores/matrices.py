"""Adjacency matrices as lists of entries: torch's sparse and dense tensors, and torch_sparse's."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.typing import SparseTensor

from augforest_graph.kernels.base import Ints
from augforest_graph.roles import words
from augforest_graph.stores.arrays import (
    index_beside,
    is_dense,
    like,
    on_host,
    owners_of,
    plain,
    taken,
)


class Entries(NamedTuple):
    """`places` has the rows and the columns. `sorted_axis` says which of them must not fall."""

    places: Ints
    values: Tensor | None
    sorted_axis: int | None


def is_sparse(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.layout is not torch.strided
    return isinstance(value, SparseTensor)


def is_adjacency(name: str, value: Any) -> bool:
    if "adj" not in name and "edge_index" not in name:  # PyG batches these as matrices.
        return False
    if is_sparse(value):
        return True
    if not (is_dense(value) and value.ndim > 1):
        return False
    named = words(name) & {"adj", "adjacency"} and "mask" not in name
    return name in ("adj", "adj_t") or bool(named and value.shape[0] == value.shape[1])


def is_transposed(name: str) -> bool:
    """Whether the matrix has a row for each target, as PyG's layers expect."""
    return "t" in words(name) or "edge_index" in name


def shape_of(matrix: Any) -> tuple[int, int]:
    return matrix.size(0), matrix.size(1)


def entries_of(matrix: Any) -> Entries:
    if not isinstance(matrix, Tensor):
        rows, columns, values = matrix.coo()
        return Entries(np.stack([on_host(rows), on_host(columns)]), values, 0)
    if matrix.layout is torch.sparse_coo:
        if matrix.is_coalesced():
            return Entries(on_host(matrix.indices()), matrix.values(), 0)
        return Entries(on_host(matrix._indices()), matrix._values(), None)
    if matrix.layout is torch.sparse_csr:
        places = owners_of(on_host(matrix.crow_indices())), on_host(matrix.col_indices())
        return Entries(np.stack(places), matrix.values(), 0)
    if matrix.layout is torch.sparse_csc:
        places = on_host(matrix.row_indices()), owners_of(on_host(matrix.ccol_indices()))
        return Entries(np.stack(places), matrix.values(), 1)
    if matrix.layout is not torch.strided:
        raise TypeError(f"an adjacency matrix cannot be {matrix.layout}; convert it to CSR or COO")
    present = matrix != 0 if matrix.ndim == 2 else (matrix != 0).flatten(2).any(2)
    return Entries(on_host(present.cpu().nonzero().T), matrix[present], 0)


def dense_parts(value: Any) -> list[Tensor]:
    """Plain tensors that together say all that a dense or sparse one does."""
    if not is_sparse(value):
        return [plain(value)] if isinstance(value, Tensor) else []
    if isinstance(value, Tensor):
        listed = value.to_sparse_coo().coalesce()
        return [torch.tensor(value.shape), listed.indices(), listed.values()]
    return [torch.tensor(value.sizes()), *(part for part in value.coo() if part is not None)]


def with_only(matrix: Any, kept: Ints, dim: int) -> Any:
    """A sparse matrix with only these rows or columns, which are sorted."""
    places, values, _ = entries_of(matrix)
    entries = np.isin(places[dim], kept).nonzero()[0]
    places = places[:, entries]
    places[dim] = kept.searchsorted(places[dim])
    rows, columns = shape_of(matrix)
    shape = (rows, len(kept)) if dim else (len(kept), columns)
    return matrix_like(matrix, places, None if values is None else taken(values, entries), shape)


def matrix_like(model: Any, places: Ints, values: Any, shape: tuple[int, int]) -> Any:
    """A matrix of the same kind, from entries that are sorted as the model's are."""
    places = np.ascontiguousarray(places)
    if not isinstance(model, Tensor):
        rows, columns = like(model.storage.col(), places)
        return SparseTensor(rows, None, columns, values, shape, is_sorted=True, trust_data=True)
    size = (*shape, *model.shape[2:])
    if model.layout is torch.strided:
        return model.new_zeros(size).index_put_(tuple(index_beside(model, places)), values)
    if model.layout is torch.sparse_coo:
        indices, coalesced = index_beside(model, places), model.is_coalesced()
        return torch.sparse_coo_tensor(
            indices, values, size, is_coalesced=coalesced, check_invariants=False
        )
    axis = int(model.layout is torch.sparse_csc)
    kind = model.row_indices() if axis else model.col_indices()
    starts = places[axis].searchsorted(np.arange(shape[axis] + 1))
    return torch.sparse_compressed_tensor(
        like(kind, starts),
        like(kind, places[1 - axis].copy()),
        values,
        size,
        layout=model.layout,
        device=model.device,
        check_invariants=False,
    )
