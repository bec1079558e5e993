"""Attribute values as arrays on the host, and back."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from augforest.devices import to_device
from augforest_graph.kernels.base import Ints

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def is_dense(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout is torch.strided


def plain(tensor: Tensor) -> Tensor:
    """Without PyG's `EdgeIndex` or `Index` around it."""
    return tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor


def on_host(numbers: Tensor) -> Ints:
    numbers = numbers if type(numbers) is Tensor else plain(numbers)
    return np.ascontiguousarray((numbers if numbers.is_cpu else numbers.cpu()).numpy(), np.int64)


def whole_numbers(value: Any) -> Ints | None:
    """An integer, or a tensor, array or flat list of integers, with at least one axis."""
    if is_dense(value):
        return on_host(value) if value.dtype in _INTEGERS else None
    if isinstance(value, np.ndarray | np.generic):
        return np.ascontiguousarray(value, np.int64) if value.dtype.kind in "iu" else None
    items = value if isinstance(value, list | tuple) else [value]
    integers = all(type(item) is int or isinstance(item, np.integer) for item in items)
    return np.array(items, np.int64) if integers else None


def like(model: Tensor, numbers: Ints) -> Tensor:
    tensor = torch.from_numpy(numbers)
    if model.dtype is not torch.int64:
        tensor = tensor.to(model.dtype)
    return tensor if model.is_cpu else to_device(tensor, model.device)


def as_kind_of(model: Any, numbers: Ints) -> Any:
    """The reverse of `whole_numbers`."""
    if isinstance(model, Tensor):
        tensor = like(model, np.ascontiguousarray(numbers))
        return tensor if model.ndim else tensor.reshape(())
    if isinstance(model, np.ndarray):
        return (numbers if model.ndim else numbers.reshape(())).astype(model.dtype)
    return type(model)(numbers.tolist() if isinstance(model, list | tuple) else numbers.item())


def index_beside(value: Tensor, rows: Ints) -> Tensor:
    index = torch.from_numpy(rows)
    return index if value.is_cpu else to_device(index, value.device)


def taken(value: Any, rows: Ints, dim: int = 0) -> Any:
    if isinstance(value, Tensor):
        return value.index_select(dim, index_beside(value, rows))
    if isinstance(value, np.ndarray):
        return value.take(rows, dim)
    return type(value)(value[row] for row in rows.tolist())


def owners_of(ptr: Ints) -> Ints:
    """The `batch` vector that says the same as `ptr`."""
    return np.arange(len(ptr) - 1).repeat(np.diff(ptr))
