"""The graph ops. Each takes a union and a magnitude for each graph, where 0 changes nothing."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from augforest.policy.ops import Op, Scale
from augforest_graph.new_edges import add_random_edges
from augforest_graph.union import Floats, Ints, Mask, Nodes, Union, leading, mask_of

OPS: dict[str, Op] = {}

# Ops of these families change only `x`, so they need not know what other attributes belong to.
FEATURE_FAMILIES = frozenset({"masks", "noise"})

_Function = Callable[[Union, Floats], None]
_SHARES = (0.05, 0.1, 0.2, 0.3)


def _op(
    family: str, unit: str, trials: Sequence[float] = _SHARES, most: float = 1
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        name = function.__name__
        OPS[name] = Op(name, function, family, Scale(unit, 0.2, 0, most), tuple(trials))
        return function

    return register


@_op("nodes", "share of the nodes")
def drop_nodes(union: Union, share: Floats) -> None:
    kept = {}
    for nodes in union.node_sets:
        wanted = np.maximum(nodes.counts - union.round_at_random(share * nodes.counts), 1)
        kept[nodes] = _random_nodes(union, nodes, wanted)
    union.keep_nodes(kept)


@_op("nodes", "share of the nodes")
def subgraph(union: Union, share: Floats) -> None:
    # SciPy's graph routines are slow to import.
    from augforest_graph.growth import grow

    union.keep_nodes(grow(union, share))


@_op("edges", "share of the edges")
def drop_edges(union: Union, share: Floats) -> None:
    _drop_among_first(union, share, [edges.ends.shape[1] for edges in union.edge_sets])


@_op("edges", "share of the edges")
def add_edges(union: Union, share: Floats) -> None:
    add_random_edges(union, share)


@_op("edges", "share of the edges")
def permute_edges(union: Union, share: Floats) -> None:
    # Adding first means that no edge is dropped and then put back.
    old = [edges.ends.shape[1] for edges in union.edge_sets]
    add_random_edges(union, share)
    _drop_among_first(union, share, old)


@_op("masks", "share of the nodes")
def mask_nodes(union: Union, share: Floats) -> None:
    for nodes in union.node_sets:
        if nodes.x is not None:
            masked = _random_nodes(union, nodes, union.round_at_random(share * nodes.counts))
            nodes.edits.append(partial(_zero_rows, nodes, masked))


@_op("masks", "share of the features")
def mask_features(union: Union, share: Floats) -> None:
    for nodes in union.node_sets:
        if nodes.x is not None:
            width = math.prod(nodes.x.shape[1:])
            masked = (
                union.random(union.graphs * width).reshape(union.graphs, width) < share[:, None]
            )
            nodes.edits.append(partial(_zero_columns, nodes, masked))


@_op("noise", "standard deviation", (0.02, 0.05, 0.1, 0.2), most=1e6)
def feature_noise(union: Union, sigma: Floats) -> None:
    for nodes in union.node_sets:
        # Integer features are categories, which noise would make invalid.
        if nodes.x is not None and nodes.x.is_floating_point():
            nodes.edits.append(partial(_add_noise, nodes, sigma, int(union.random(1)[0] * 2**53)))


def _random_nodes(union: Union, nodes: Nodes, wanted: Ints) -> Mask:
    return mask_of(leading(union.shuffled(nodes), nodes.counts, wanted), len(nodes.graph))


def _drop_among_first(union: Union, share: Floats, counts: list[int]) -> None:
    # An edge's luck is the wrapped product of an odd number at each end. Both directions, and a
    # reverse relation, then share it without being matched up.
    luck = {n: (union.random(len(n.graph)) * 2**32).astype(np.uint32) | 1 for n in union.node_sets}
    for edges, count in zip(union.edge_sets, counts, strict=True):
        sources, targets = edges.ends
        draws = luck[edges.source].take(sources) * luck[edges.target].take(targets)
        kept = draws >= edges.source.spread(share * 2**32, sources)
        kept[count:] = True
        edges.keep(kept.nonzero()[0])


def _beside(x: Tensor, values: Ints | Floats | Mask) -> Tensor:
    return torch.from_numpy(values).to(x.device, non_blocking=True)


def _zero_rows(nodes: Nodes, masked: Mask, x: Tensor) -> None:
    x.index_fill_(0, _beside(x, masked.take(nodes.ids).nonzero()[0]), 0)


def _zero_columns(nodes: Nodes, masked: Mask, x: Tensor) -> None:
    if len(masked) > 1:
        masked = masked.repeat(nodes.counts, 0)
    x.masked_fill_(_beside(x, masked).view(len(masked), *x.shape[1:]), 0)


def _add_noise(nodes: Nodes, sigma: Floats, seed: int, x: Tensor) -> None:
    sizes = sigma.repeat(nodes.counts)
    rows = sizes.nonzero()[0]
    generator = torch.Generator(x.device).manual_seed(seed)
    noise = x.new_empty(len(rows), *x.shape[1:]).normal_(generator=generator)
    noise *= _beside(x, sizes[rows].astype(np.float32)).view(-1, *[1] * (x.ndim - 1))
    if len(rows) == len(x):
        x += noise
    else:
        x.index_add_(0, _beside(x, rows), noise)
