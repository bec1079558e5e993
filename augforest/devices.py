"""Moving tensors between the host and a device, in the ways that every device gets right."""

from typing import Any, TypeVar

import torch

_Movable = TypeVar("_Movable", bound=Any)


def to_device(value: _Movable, device: torch.device) -> _Movable:
    """Copy a tensor or a batch from the host. Give it its final type first.

    Only CUDA is not waited for. Apple's MPS would read the source after it has been freed.
    """
    return value.to(device, non_blocking=device.type == "cuda")
