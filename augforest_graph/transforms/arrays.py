"""Attribute values as NumPy arrays on the host, and back."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from augforest.devices import to_device
from augforest_graph.structure import Ints

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def is_dense(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout is torch.strided


def unwrap(tensor: Tensor) -> Tensor:
    """Without PyG's `EdgeIndex` or `Index` around it."""
    return tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor


def to_numpy(numbers: Tensor) -> Ints:
    numbers = numbers if type(numbers) is Tensor else unwrap(numbers)
    return np.ascontiguousarray((numbers if numbers.is_cpu else numbers.cpu()).numpy(), np.int64)


def as_integers(value: Any) -> Ints | None:
    """An integer, or a tensor, array or flat list of integers, with at least one axis."""
    if is_dense(value):
        return to_numpy(value) if value.dtype in _INTEGERS else None
    if isinstance(value, np.ndarray | np.generic):
        return np.ascontiguousarray(value, np.int64) if value.dtype.kind in "iu" else None
    items = value if isinstance(value, list | tuple) else [value]
    integers = all(type(item) is int or isinstance(item, np.integer) for item in items)
    return np.array(items, np.int64) if integers else None


def like(old: Any, numbers: Ints) -> Any:
    """The numbers in the container, dtype and device of `old`."""
    if isinstance(old, Tensor):
        tensor = torch.from_numpy(np.ascontiguousarray(numbers))
        tensor = tensor if old.ndim else tensor.reshape(())
        tensor = tensor if old.dtype is torch.int64 else tensor.to(old.dtype)
        return tensor if old.is_cpu else to_device(tensor, old.device)
    if isinstance(old, np.ndarray):
        return (numbers if old.ndim else numbers.reshape(())).astype(old.dtype)
    return type(old)(numbers.tolist() if isinstance(old, list | tuple) else numbers.item())


def index_for(value: Tensor, rows: Ints) -> Tensor:
    index = torch.from_numpy(rows)
    return index if value.is_cpu else to_device(index, value.device)


def select(value: Any, rows: Ints, dim: int = 0) -> Any:
    """`index_select` for a tensor, an array, a list or `None`."""
    if isinstance(value, Tensor):
        return value.index_select(dim, index_for(value, rows))
    if isinstance(value, np.ndarray):
        return value.take(rows, dim)
    return None if value is None else type(value)(value[row] for row in rows.tolist())
