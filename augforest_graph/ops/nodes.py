"""Ops that remove nodes."""

import numpy as np

from augforest.jit.compiling import kernel
from augforest.jit.draws import round_at_random, uniform
from augforest_graph.ops.edge_kernels import induced_edges
from augforest_graph.ops.registry import SEED_STEP, graph_op
from augforest_graph.structure import NO_EDGES, Floats, Ints, Mask, NodeSet, Structure

_NO_ROOTS = np.empty(0, np.int64)


@graph_op("nodes", "share of the nodes")
def drop_nodes(structure: Structure, share: Floats, seed: int) -> None:
    masks = []
    for nodes in structure.node_sets:
        seed += SEED_STEP
        if nodes.protected is None:
            masks.append(random_keep_mask(nodes.ptr, share, 1, seed))
        else:
            masks.append(_keep_mask_with_protected(nodes, share, seed))
    _keep_nodes(structure, masks)


@graph_op("nodes", "share of the nodes")
def subgraph(structure: Structure, share: Floats, seed: int) -> None:
    ptr, edge_index, numbers = _to_homogeneous(structure)
    roots = _NO_ROOTS
    for nodes in structure.node_sets:
        if nodes.protected is not None:
            own = nodes.remaining(nodes.protected).nonzero()[0]
            roots = np.union1d(roots, numbers[nodes][own] if numbers else own)
    visited = _random_walk(ptr, edge_index, roots, share, seed)
    masks = [visited[numbers[nodes]] if numbers else visited for nodes in structure.node_sets]
    _keep_nodes(structure, masks)


def _keep_nodes(structure: Structure, masks: list[Mask]) -> None:
    """Remove the other nodes of each set, with their edges."""
    numbers = {}
    for nodes, keep in zip(structure.node_sets, masks, strict=True):
        nodes.ptr, rows, numbers[nodes] = _relabel(nodes.ptr, keep)
        nodes.rows = rows if nodes.rows is None else nodes.rows.take(rows)
    for edges in structure.edge_sets:
        sources, targets = numbers[edges.source], numbers[edges.target]
        edges.replace(*induced_edges(edges.ptr, edges.edge_index, sources, targets))


def _keep_mask_with_protected(nodes: NodeSet, share: Floats, seed: int) -> Mask:
    """`share` is of the nodes that are not protected."""
    keep = nodes.remaining(nodes.protected).copy()
    others = (~keep).nonzero()[0]
    ptr = others.searchsorted(nodes.ptr)
    # A graph without a protected node must keep one of the others.
    unprotected = np.diff(ptr) == nodes.counts()
    keep[others] = random_keep_mask(ptr, share * ~unprotected, 0, seed)
    keep[others] &= random_keep_mask(ptr, share * unprotected, 1, -seed)
    return keep


def _to_homogeneous(structure: Structure) -> tuple[Ints, Ints, dict[NodeSet, Ints]]:
    """One `ptr` and `edge_index` for all types, and each set's numbers in them if those differ."""
    node_sets, edge_sets = structure.node_sets, structure.edge_sets
    if len(node_sets) == 1 == len(edge_sets):
        return node_sets[0].ptr, edge_sets[0].edge_index, {}
    ptr = sum((nodes.ptr for nodes in node_sets), np.zeros(structure.num_graphs + 1, np.int64))
    numbers, starts = {}, ptr[:-1]
    for nodes in node_sets:
        shifts = (starts - nodes.ptr[:-1]).repeat(nodes.counts())
        numbers[nodes], starts = np.arange(len(shifts)) + shifts, starts + nodes.counts()
    parts = [
        (numbers[e.source][e.edge_index[0]], numbers[e.target][e.edge_index[1]]) for e in edge_sets
    ]
    return ptr, np.concatenate([NO_EDGES, *parts], 1), numbers


@kernel("i8[::1], f8[::1], i8, i8")
def random_keep_mask(ptr: Ints, share: Floats, least: int, seed: int) -> Mask:
    """False for a random `share` of each graph's nodes, but true for at least `least` of them."""
    keep = np.ones(ptr[-1], np.bool_)
    for graph in range(len(share)):
        node, stop = ptr[graph], ptr[graph + 1]
        seed += 1
        wanted = min(round_at_random(share[graph] * (stop - node), seed), stop - node - least)
        while wanted > 0:
            seed += 1
            dropped = uniform(seed) * (stop - node) < wanted
            keep[node] = not dropped
            wanted -= dropped
            node += 1
    return keep


@kernel("i8[::1], i8[:, ::1], i8[::1], f8[::1], i8")
def _random_walk(ptr: Ints, edge_index: Ints, roots: Ints, share: Floats, seed: int) -> Mask:
    """The nodes that a random walk visits before only `share` of each graph is left.

    As in GraphCL, each step crosses a random edge out of any visited node, in either direction. A
    walk that had to retrace its steps would take quadratic time on a chain, such as a protein.
    When a component is used up, the walk jumps to a random node. It starts from all the `roots`,
    which are sorted, and `share` is of the other nodes.
    """
    # Node n will have `neighbours[first[n]:first[n + 1]]`.
    first = np.zeros(ptr[-1] + 2, np.int64)
    for node in edge_index.ravel():
        first[node + 2] += 1
    first = first.cumsum()
    neighbours = np.empty(edge_index.size, np.int64)
    for edge in range(edge_index.shape[1]):
        for side in range(2):
            node = edge_index[side, edge]
            neighbours[first[node + 1]] = edge_index[1 - side, edge]
            first[node + 1] += 1

    visited = np.ones(ptr[-1], np.bool_)
    frontier = np.empty(edge_index.size, np.int64)
    jump_targets = np.arange(ptr[-1])
    last_root = 0
    for graph in range(len(share)):
        start, stop, root = ptr[graph], ptr[graph + 1], last_root
        while last_root < len(roots) and roots[last_root] < stop:
            last_root += 1
        seed += 1
        others = stop - start - (last_root - root)
        wanted = max(stop - start - round_at_random(share[graph] * others, seed), 1)
        if wanted >= stop - start:
            continue
        visited[start:stop] = False
        pending = 0
        while wanted:
            seed += 1
            if root < last_root:
                node = roots[root]
                root += 1
            elif pending:
                place = int(uniform(seed) * pending)
                pending -= 1
                node, frontier[place] = frontier[place], frontier[pending]
            else:
                place = start + int(uniform(seed) * (stop - start))
                stop -= 1
                node, jump_targets[place] = jump_targets[place], jump_targets[stop]
            if not visited[node]:
                visited[node] = True
                wanted -= 1
                for place in range(first[node], first[node + 1]):
                    frontier[pending] = neighbours[place]
                    pending += not visited[neighbours[place]]
    return visited


@kernel("i8[::1], b1[::1]")
def _relabel(ptr: Ints, keep: Mask) -> tuple[Ints, Ints, Ints]:
    """The new `ptr`, the kept nodes, and each node's new number or -1."""
    rows, numbers = np.empty(len(keep), np.int64), np.empty(len(keep), np.int64)
    new_ptr, count = np.zeros_like(ptr), 0
    for graph in range(len(ptr) - 1):
        for node in range(ptr[graph], ptr[graph + 1]):
            rows[count] = node
            numbers[node] = count if keep[node] else -1
            count += keep[node]
        new_ptr[graph + 1] = count
    return new_ptr, rows[:count], numbers
