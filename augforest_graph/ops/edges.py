"""Ops that remove and add edges."""

import numpy as np

from augforest_graph.ops import edge_kernels as kernels
from augforest_graph.ops.registry import SEED_STEP, graph_op
from augforest_graph.ops.sampled_edges import new_edges_within_hops
from augforest_graph.structure import NO_EDGES, EdgeSet, Floats, Ints, Mask, NodeSet, Structure

_NO_MASK = np.empty(0, bool)


@graph_op("edges", "share of the edges")
def drop_edges(structure: Structure, share: Floats, seed: int) -> None:
    _drop(structure, share, seed, {})


@graph_op("edges", "share of the edges")
def add_edges(structure: Structure, share: Floats, seed: int) -> None:
    _add(structure, share, seed)


@graph_op("edges", "share of the edges")
def permute_edges(structure: Structure, share: Floats, seed: int) -> None:
    # Adding first means that no edge is dropped and then put back.
    _drop(structure, share, -seed, _add(structure, share, seed))


def _drop(structure: Structure, share: Floats, seed: int, protected: dict[EdgeSet, Mask]) -> None:
    for edges in structure.edge_sets:
        source_seed = seed + SEED_STEP * structure.node_sets.index(edges.source)
        target_seed = seed + SEED_STEP * structure.node_sets.index(edges.target)
        mask = protected.get(edges, _NO_MASK)
        edges.replace(
            *kernels.dropout(edges.ptr, edges.edge_index, share, mask, source_seed, target_seed)
        )


def _add(structure: Structure, share: Floats, seed: int) -> dict[EdgeSet, Mask]:
    """Returns a mask of the new edges of each set."""
    is_new: dict[EdgeSet, Mask] = {}

    def insert(edges: EdgeSet, new: Ints) -> None:
        ptr, edge_index, positions, is_new[edges] = kernels.insert_edges(
            edges.ptr, edges.edge_index, new, edges.sorted_by_target
        )
        edges.replace(ptr, edge_index, positions)

    pending = list(structure.edge_sets)
    while pending:
        edges, seed = pending.pop(0), seed + SEED_STEP
        reverse, has_reverse, positions = _find_reverse(edges, pending, share)
        source, target = edges.source, edges.target
        undirected = has_reverse if reverse is edges else np.zeros_like(has_reverse)
        forbidden = _label_pairs_between(structure, source, target)
        if edges.hops is not None or source.subgraphs is not None:
            new = new_edges_within_hops(edges, undirected, forbidden, share, seed)
        else:
            graphs = edges.ptr, edges.edge_index, source.ptr, target.ptr, source is target
            new = kernels.new_edges(*graphs, undirected, forbidden, share, seed)
        insert(reverse, kernels.reverse_new_edges(new, has_reverse, positions, reverse is edges))
        if reverse is not edges:
            insert(edges, new)
            pending.remove(reverse)
    return is_new


def _find_reverse(edges: EdgeSet, rest: list[EdgeSet], share: Floats) -> tuple[EdgeSet, Mask, Ints]:
    """The set that holds these edges reversed, the graphs where it does, and each edge's position.

    That is a reverse relation of a heterogeneous graph, or for an undirected graph the set itself.
    """
    if edges.hops is None:  # Sampled edges only lead towards the seeds.
        for other in (*rest, edges):
            if other.source is edges.target and other.target is edges.source:
                has_reverse, positions = kernels.find_reverse_edges(
                    edges.ptr, edges.edge_index, other.ptr, other.edge_index, share
                )
                if other is edges or has_reverse.all():
                    return other, has_reverse, positions
    return edges, np.zeros(len(share), bool), edges.ptr[:0]


def _label_pairs_between(structure: Structure, source: NodeSet, target: NodeSet) -> Ints:
    """The remaining pairs that a model is to predict, in either direction, sorted by source."""
    parts = [pairs for a, b, pairs in structure.label_pairs if (a, b) == (source, target)]
    parts += [pairs[::-1] for a, b, pairs in structure.label_pairs if (b, a) == (source, target)]
    if not parts:
        return NO_EDGES
    rows = np.concatenate(parts, 1)
    pairs = np.stack([source.new_numbers()[rows[0]], target.new_numbers()[rows[1]]])
    pairs = pairs[:, (pairs >= 0).all(0)]
    return pairs.take(pairs[0].argsort(), 1)
