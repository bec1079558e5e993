"""Edits of the final `x`, in place: by a kernel in host memory, and by torch elsewhere."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from augforest.devices import to_device
from augforest_graph.kernels import features as kernels
from augforest_graph.kernels.base import Floats, Mask
from augforest_graph.union import Nodes

_LARGE_PRIME = 2**32 - 5


def zero_rows(nodes: Nodes, spared: Mask, x: Tensor) -> None:
    spared = nodes.remaining(spared)
    if address := _address(x):
        kernels.zero_rows(address, x.nbytes // x.shape[0], spared)
    else:
        x.index_fill_(0, _beside(x, (~spared).nonzero()[0]), 0)


def zero_columns(nodes: Nodes, masked: Mask, x: Tensor) -> None:
    if address := _address(x):
        kernels.zero_columns(address, x.nbytes // x.shape[0], nodes.ptr, masked)
    else:
        masked = masked.repeat(nodes.counts(), 0)
        x.masked_fill_(_beside(x, masked.reshape(x.shape)), 0)


def add_noise(nodes: Nodes, sigma: Floats, seed: int, x: Tensor) -> None:
    if x.dtype is torch.float32 and (address := _address(x)):
        kernels.add_noise(address, x.nbytes // x.shape[0], nodes.ptr, sigma, seed)
    else:
        sizes = sigma.astype(np.float32).repeat(nodes.counts()).reshape(-1, *[1] * (x.ndim - 1))
        # The seeds of node types differ in their top bits, which the CPU's generator ignores.
        generator = torch.Generator(x.device).manual_seed(seed % _LARGE_PRIME)
        noise = torch.empty_like(x).normal_(generator=generator)
        x += noise.mul_(_beside(x, sizes))


def _address(x: Tensor) -> int:
    """0 unless a kernel may write there."""
    usable = x.is_cpu and not x.requires_grad and x.is_contiguous() and x.numel()
    return x.data_ptr() if usable else 0


def _beside(x: Tensor, values: Any) -> Tensor:
    return to_device(torch.from_numpy(values), x.device)
