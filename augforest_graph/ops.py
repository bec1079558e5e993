"""The graph ops. Each takes a union, a magnitude for each graph (0 changes nothing) and a seed."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from augforest.policy.ops import Op, Scale
from augforest_graph import features, sampled_pairs
from augforest_graph.kernels import edges as edge_kernels
from augforest_graph.kernels import nodes as node_kernels
from augforest_graph.kernels.base import Floats, Ints, Mask
from augforest_graph.union import Edges, Nodes, Union

OPS: dict[str, Op] = {}

_Function = Callable[[Union, Floats, int], None]
_SHARES = (0.05, 0.1, 0.2, 0.3)
# Kernels count up from their seeds, so those of one op start this far apart.
_NEXT_SEED = 2**53
_NONE_SAFE = np.empty(0, bool)
_NO_ROOTS = np.empty(0, np.int64)


def _op(
    family: str, unit: str, trials: Sequence[float] = _SHARES, most: float = 1
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        name = function.__name__
        OPS[name] = Op(name, function, family, Scale(unit, 0.2, 0, most), tuple(trials), uniforms=1)
        return function

    return register


@_op("nodes", "share of the nodes")
def drop_nodes(union: Union, share: Floats, seed: int) -> None:
    masks = []
    for nodes in union.node_sets:
        seed += _NEXT_SEED
        if nodes.protected is None:
            masks.append(node_kernels.spared_at_random(nodes.ptr, share, 1, seed))
        else:
            masks.append(_spared_with_protected(nodes, share, seed))
    union.keep_nodes(masks)


@_op("nodes", "share of the nodes")
def subgraph(union: Union, share: Floats, seed: int) -> None:
    ptr, ends, numbers = union.without_types()
    roots = _NO_ROOTS
    for place, nodes in enumerate(union.node_sets):
        if nodes.protected is not None:
            own = nodes.remaining(nodes.protected).nonzero()[0]
            roots = np.union1d(roots, own if numbers is None else numbers[place][own])
    visited = node_kernels.walk(ptr, ends, roots, share, seed)
    union.keep_nodes([visited] if numbers is None else [visited[own] for own in numbers])


@_op("edges", "share of the edges")
def drop_edges(union: Union, share: Floats, seed: int) -> None:
    _thin(union, share, seed, {})


@_op("edges", "share of the edges")
def add_edges(union: Union, share: Floats, seed: int) -> None:
    _add(union, share, seed)


@_op("edges", "share of the edges")
def permute_edges(union: Union, share: Floats, seed: int) -> None:
    # Adding first means that no edge is dropped and then put back.
    _thin(union, share, -seed, _add(union, share, seed))


@_op("masks", "share of the nodes")
def mask_nodes(union: Union, share: Floats, seed: int) -> None:
    for nodes in union.node_sets:
        if nodes.x is not None:
            seed += _NEXT_SEED
            spared = node_kernels.spared_at_random(nodes.ptr, share, 0, seed)
            if nodes.rows is not None:  # Later ops renumber the nodes, but not their rows.
                by_row = np.ones(len(nodes.x), bool)
                by_row[nodes.rows] = spared
                spared = by_row
            nodes.edits.append(partial(features.zero_rows, nodes, spared))


@_op("masks", "share of the features")
def mask_features(union: Union, share: Floats, seed: int) -> None:
    for nodes in union.node_sets:
        if nodes.x is not None:
            seed += _NEXT_SEED
            masked = node_kernels.random_columns(share, math.prod(nodes.x.shape[1:]), seed)
            nodes.edits.append(partial(features.zero_columns, nodes, masked))


@_op("noise", "standard deviation", (0.02, 0.05, 0.1, 0.2), most=1e6)
def feature_noise(union: Union, sigma: Floats, seed: int) -> None:
    for nodes in union.node_sets:
        # Integer features are categories, which noise would make invalid.
        if nodes.x is not None and nodes.x.is_floating_point():
            seed += _NEXT_SEED
            nodes.edits.append(partial(features.add_noise, nodes, sigma, seed))


def _spared_with_protected(nodes: Nodes, share: Floats, seed: int) -> Mask:
    """`share` is of the nodes that are not protected."""
    spared = nodes.remaining(nodes.protected).copy()
    others = (~spared).nonzero()[0]
    ptr = others.searchsorted(nodes.ptr)
    # A graph without a protected node must keep one of the others.
    unprotected = np.diff(ptr) == nodes.counts()
    spared[others] = node_kernels.spared_at_random(ptr, share * ~unprotected, 0, seed)
    spared[others] &= node_kernels.spared_at_random(ptr, share * unprotected, 1, -seed)
    return spared


def _thin(union: Union, share: Floats, seed: int, safe: dict[Edges, Mask]) -> None:
    for edges in union.edge_sets:
        source_seed = seed + _NEXT_SEED * union.node_sets.index(edges.source)
        target_seed = seed + _NEXT_SEED * union.node_sets.index(edges.target)
        marks = safe.get(edges, _NONE_SAFE)
        edges.replace(
            *edge_kernels.thinned(edges.ptr, edges.ends, share, marks, source_seed, target_seed)
        )


def _add(union: Union, share: Floats, seed: int) -> dict[Edges, Mask]:
    """Returns marks for the new edges."""
    new: dict[Edges, Mask] = {}

    def merge(edges: Edges, added: Ints) -> None:
        ptr, ends, rows, new[edges] = edge_kernels.merged(
            edges.ptr, edges.ends, added, edges.sorted_by_target
        )
        edges.replace(ptr, ends, rows)

    pending = list(union.edge_sets)
    while pending:
        edges, seed = pending.pop(0), seed + _NEXT_SEED
        mirror, mirrored, twins = _find_mirror(edges, pending, share)
        source, target = edges.source, edges.target
        undirected = mirrored if mirror is edges else np.zeros_like(mirrored)
        forbidden = union.supervised_between(source, target)
        if edges.hops is not None or source.subgraphs is not None:
            added = sampled_pairs.free_pairs(edges, undirected, forbidden, share, seed)
        else:
            graphs = edges.ptr, edges.ends, source.ptr, target.ptr, source is target, undirected
            added = edge_kernels.free_pairs(*graphs, forbidden, share, seed)
        merge(mirror, edge_kernels.reflected(added, mirrored, twins, mirror is edges))
        if mirror is not edges:
            merge(edges, added)
            pending.remove(mirror)
    return new


def _find_mirror(edges: Edges, others: list[Edges], share: Floats) -> tuple[Edges, Mask, Ints]:
    """The set that holds these edges reversed, the graphs where it does, and each edge's twin.

    An undirected graph is its own mirror. In a heterogeneous one it may be a reverse relation.
    """
    if edges.hops is not None:  # Sampled edges lead towards the seeds.
        return edges, np.zeros(len(share), bool), edges.ptr[:0]
    for other in others:
        if other.source is edges.target and other.target is edges.source:
            mirrored, twins = edge_kernels.twins(
                edges.ptr, edges.ends, other.ptr, other.ends, share
            )
            if mirrored.all():
                return other, mirrored, twins
    if edges.source is edges.target:
        return edges, *edge_kernels.twins(edges.ptr, edges.ends, edges.ptr, edges.ends, share)
    return edges, np.zeros(len(share), bool), edges.ptr[:0]
