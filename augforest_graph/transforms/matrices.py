"""Adjacency matrices as lists of entries: torch's sparse and dense tensors, and torch_sparse's."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.typing import SparseTensor

from augforest_graph.structure import Ints, ptr_to_batch
from augforest_graph.transforms.arrays import index_for, is_dense, like, select, to_numpy, unwrap
from augforest_graph.transforms.roles.names import words


def is_sparse(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.layout is not torch.strided
    return isinstance(value, SparseTensor)


def is_adjacency(name: str, value: Any) -> bool:
    if "adj" not in name and "edge_index" not in name:  # PyG batches only these as matrices.
        return False
    if not (is_dense(value) and value.ndim > 1):
        return is_sparse(value)
    named = words(name) & {"adj", "adjacency"} and "mask" not in name
    return name in ("adj", "adj_t") or bool(named and value.shape[0] == value.shape[1])


def shape_of(matrix: Any) -> tuple[int, int]:
    return matrix.size(0), matrix.size(1)


def entries_of(matrix: Any) -> tuple[Ints, Tensor | None, int | None]:
    """The (2, entries) indices, the values, and the axis by which entries must stay sorted."""
    if not isinstance(matrix, Tensor):
        rows, columns, values = matrix.coo()
        return np.stack([to_numpy(rows), to_numpy(columns)]), values, 0
    if matrix.layout is torch.sparse_coo:
        if matrix.is_coalesced():
            return to_numpy(matrix.indices()), matrix.values(), 0
        return to_numpy(matrix._indices()), matrix._values(), None
    if matrix.layout is torch.sparse_csr:
        indices = ptr_to_batch(to_numpy(matrix.crow_indices())), to_numpy(matrix.col_indices())
        return np.stack(indices), matrix.values(), 0
    if matrix.layout is torch.sparse_csc:
        indices = to_numpy(matrix.row_indices()), ptr_to_batch(to_numpy(matrix.ccol_indices()))
        return np.stack(indices), matrix.values(), 1
    if matrix.layout is not torch.strided:
        raise TypeError(f"an adjacency matrix cannot be {matrix.layout}; convert it to CSR or COO")
    present = matrix != 0 if matrix.ndim == 2 else (matrix != 0).flatten(2).any(2)
    return to_numpy(present.cpu().nonzero().T), matrix[present], 0


def dense_parts(value: Any) -> list[Tensor]:
    """Plain tensors that together hold all the content of a dense or sparse one."""
    if not is_sparse(value):
        return [unwrap(value)] if isinstance(value, Tensor) else []
    if isinstance(value, Tensor):
        coo = value.to_sparse_coo().coalesce()
        return [torch.tensor(value.shape), coo.indices(), coo.values()]
    return [torch.tensor(value.sizes()), *(part for part in value.coo() if part is not None)]


def select_sparse(matrix: Any, kept: Ints, dim: int) -> Any:
    """A sparse matrix with only these rows or columns, which are sorted."""
    indices, values, _ = entries_of(matrix)
    entries = np.isin(indices[dim], kept).nonzero()[0]
    indices = indices[:, entries]
    indices[dim] = kept.searchsorted(indices[dim])
    shape = (matrix.size(0), len(kept)) if dim else (len(kept), matrix.size(1))
    return matrix_like(matrix, indices, select(values, entries), shape)


def matrix_like(old: Any, indices: Ints, values: Any, shape: tuple[int, int]) -> Any:
    """A matrix of the same kind as `old`, from entries that are sorted as its own are."""
    indices = np.ascontiguousarray(indices)
    if not isinstance(old, Tensor):
        rows, columns = like(old.storage.col(), indices)
        return SparseTensor(rows, None, columns, values, shape, is_sorted=True, trust_data=True)
    size = (*shape, *old.shape[2:])
    if old.layout is torch.strided:
        return old.new_zeros(size).index_put_(tuple(index_for(old, indices)), values)
    options: dict[str, Any] = {"size": size, "device": old.device, "check_invariants": False}
    if old.layout is torch.sparse_coo:
        index = index_for(old, indices)
        return torch.sparse_coo_tensor(index, values, is_coalesced=old.is_coalesced(), **options)
    axis = int(old.layout is torch.sparse_csc)
    old_index = old.row_indices() if axis else old.col_indices()
    ptr = like(old_index, indices[axis].searchsorted(np.arange(shape[axis] + 1)))
    index = like(old_index, indices[1 - axis].copy())
    return torch.sparse_compressed_tensor(ptr, index, values, layout=old.layout, **options)
