"""Ops that change `x`. Each queues an edit, which runs after `x` has been cut to the final nodes.

Kernels edit the common kinds of `x` in host memory, and torch edits any other.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from augforest.devices import to_device
from augforest.jit.compiling import kernel
from augforest.jit.draws import normal, uniform
from augforest_graph.ops.nodes import random_keep_mask
from augforest_graph.ops.registry import SEED_STEP, graph_op
from augforest_graph.structure import Floats, Ints, Mask, NodeSet, Structure

_KERNEL_DTYPES = (torch.float32, torch.int64)
_LARGE_PRIME = 2**32 - 5


@graph_op("masks", "share of the nodes")
def mask_nodes(structure: Structure, share: Floats, seed: int) -> None:
    for nodes in structure.node_sets:
        if nodes.x is not None:
            seed += SEED_STEP
            keep = random_keep_mask(nodes.ptr, share, 0, seed)
            if nodes.rows is not None:  # Later ops renumber the nodes, but not their rows.
                keep = np.bincount(nodes.rows, keep, nodes.num_rows) > 0
            nodes.x_edits.append(partial(_zero_rows, nodes, keep))


@graph_op("masks", "share of the features")
def mask_features(structure: Structure, share: Floats, seed: int) -> None:
    for nodes in structure.node_sets:
        if nodes.x is not None:
            seed += SEED_STEP
            masked = _random_columns(share, math.prod(nodes.x.shape[1:]), seed)
            nodes.x_edits.append(partial(_zero_columns, nodes, masked))


@graph_op("noise", "standard deviation", (0.02, 0.05, 0.1, 0.2), most=1e6)
def feature_noise(structure: Structure, sigma: Floats, seed: int) -> None:
    for nodes in structure.node_sets:
        # Integer features are categories, which noise would make invalid.
        if nodes.x is not None and nodes.x.is_floating_point():
            seed += SEED_STEP
            nodes.x_edits.append(partial(_add_noise, nodes, sigma, seed))


def _zero_rows(nodes: NodeSet, keep: Mask, x: Tensor) -> None:
    keep = nodes.remaining(keep)
    if (matrix := _as_matrix(x, nodes)) is not None:
        _zero_rows_kernel(matrix, keep)
    else:
        x.index_fill_(0, to_device(torch.from_numpy((~keep).nonzero()[0]), x.device), 0)


def _zero_columns(nodes: NodeSet, masked: Mask, x: Tensor) -> None:
    if (matrix := _as_matrix(x, nodes)) is not None:
        _zero_columns_kernel(matrix, nodes.ptr, masked)
    else:
        x.masked_fill_(_for_each_node(masked, nodes, x).reshape(x.shape), 0)


def _add_noise(nodes: NodeSet, sigma: Floats, seed: int, x: Tensor) -> None:
    if (matrix := _as_matrix(x, nodes)) is not None:
        _add_noise_kernel(matrix.ravel(), matrix.shape[1], nodes.ptr, sigma, seed)
    else:
        # The seeds of node types differ in their top bits, which the CPU's generator ignores.
        generator = torch.Generator(x.device).manual_seed(seed % _LARGE_PRIME)
        scale = _for_each_node(sigma.astype(np.float32), nodes, x).reshape(-1, *[1] * (x.ndim - 1))
        x += torch.empty_like(x).normal_(generator=generator).mul_(scale)


def _as_matrix(x: Tensor, nodes: NodeSet) -> Any:
    """`x` as a (nodes, features) array on the same memory, if the kernels can edit it."""
    if not (x.is_cpu and x.dtype in _KERNEL_DTYPES and x.is_contiguous()) or x.requires_grad:
        return None
    array = x.numpy()
    if len(array) != nodes.ptr.item(-1) or not array.size:  # Kernels check no bounds.
        return None
    return array if array.ndim == 2 else array.reshape(len(array), -1)


def _for_each_node(by_graph: Any, nodes: NodeSet, x: Tensor) -> Tensor:
    return to_device(torch.from_numpy(by_graph.repeat(nodes.counts(), 0)), x.device)


@kernel("f8[::1], i8, i8")
def _random_columns(share: Floats, width: int, seed: int) -> Mask:
    """For each graph, each of `width` columns with the probability `share`."""
    chosen = np.empty((len(share), width), np.bool_)
    for graph in range(len(share)):
        for column in range(width):
            seed += 1
            chosen[graph, column] = uniform(seed) < share[graph]
    return chosen


@kernel("f4[:, ::1], b1[::1]", "i8[:, ::1], b1[::1]")
def _zero_rows_kernel(x: Any, keep: Mask) -> None:
    for node in range(len(keep)):
        if not keep[node]:
            x[node] = 0


@kernel("f4[:, ::1], i8[::1], b1[:, ::1]", "i8[:, ::1], i8[::1], b1[:, ::1]")
def _zero_columns_kernel(x: Any, ptr: Ints, masked: Mask) -> None:
    for graph in range(len(masked)):
        columns = masked[graph].nonzero()[0]
        for node in range(ptr[graph], ptr[graph + 1]):
            for column in columns:
                x[np.uint64(node), np.uint64(column)] = 0


@kernel("f4[::1], i8, i8[::1], f8[::1], i8")
def _add_noise_kernel(values: Any, width: int, ptr: Ints, sigma: Floats, seed: int) -> None:
    """The loop is vectorised only with a flat array and an index that cannot be negative."""
    for graph in range(len(sigma)):
        scale = np.float32(sigma[graph])
        if scale != 0:
            for i in range(ptr[graph] * width, ptr[graph + 1] * width):
                values[np.uint64(i)] += scale * normal(seed + i)
