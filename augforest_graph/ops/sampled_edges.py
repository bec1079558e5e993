"""Choosing the edges to add to a batch that a loader sampled by hops, or as disjoint subgraphs."""

import numpy as np

from augforest_graph.ops.edge_kernels import pair_key
from augforest_graph.structure import EdgeSet, Floats, Ints, Mask, NodeSet, ptr_to_batch

# In a batch with hardly a free pair, a new edge is given up after so many draws.
_DRAWS = 16


def new_edges_within_hops(
    edges: EdgeSet, undirected: Mask, forbidden: Ints, share: Floats, seed: int
) -> Ints:
    """New edges, in the form that the kernel `new_edges` gives them.

    Each is a copy of an old edge with another source, from the same subgraph and from no later
    hop. So it belongs to the old edge's hop, and `trim_to_layer` stays exact.
    """
    generator, batch = np.random.default_rng(abs(seed)), ptr_to_batch(edges.ptr)
    one_type = edges.source is edges.target
    both_ways = undirected[batch] & one_type
    is_loop = (edges.edge_index[0] == edges.edge_index[1]) & one_type
    drawn = generator.random(len(batch)) < share[batch] / (1 + both_ways)
    copied = (drawn & ~is_loop).nonzero()[0]
    candidates, first, stop = _possible_sources(edges)
    source_ids, target_ids = _n_id(edges.source), _n_id(edges.target)
    forbidden_keys = pair_key(source_ids[forbidden[0]], target_ids[forbidden[1]])
    present = pair_key(*edges.edge_index)
    new = [np.empty((0, 4), np.int64)]
    for _ in range(_DRAWS):
        if not len(copied):
            break
        sources = candidates[generator.integers(first[copied], stop[copied])]
        targets = edges.edge_index[1, copied]
        keys = pair_key(sources, targets)
        keys = np.where(both_ways[copied], np.minimum(keys, pair_key(targets, sources)), keys)
        free = np.zeros(len(copied), bool)
        free[np.unique(keys, return_index=True)[1]] = True
        free &= ~np.isin(keys, present)
        free &= ~np.isin(pair_key(source_ids[sources], target_ids[targets]), forbidden_keys)
        free &= ~((source_ids[sources] == target_ids[targets]) & one_type)
        new.append(np.stack([sources, targets, copied, batch[copied]], 1)[free])
        present, failed = np.concatenate([present, keys[free]]), batch[copied[~free]]
        copied = generator.integers(edges.ptr[failed], edges.ptr[failed + 1])
    return np.concatenate(new)


def _possible_sources(edges: EdgeSet) -> tuple[Ints, Ints, Ints]:
    """The source nodes by subgraph and hop, and the range of them that each edge's copy may use."""
    nodes, sources = edges.source, edges.edge_index[0]
    parts = ptr_to_batch(nodes.ptr) if nodes.subgraphs is None else nodes.remaining(nodes.subgraphs)
    hops = np.zeros_like(parts) if nodes.hops is None else nodes.remaining(nodes.hops)
    latest = hops[sources]
    if edges.hops is not None:
        edge_hops = edges.hops if edges.rows is None else edges.hops[edges.rows]
        latest = np.maximum(latest, edge_hops + 1)  # The seeds are hop 0 of the nodes.
    keys = pair_key(parts, hops)
    order = keys.argsort(kind="stable")
    first = keys[order].searchsorted(pair_key(parts[sources], 0))
    return order, first, keys[order].searchsorted(pair_key(parts[sources], latest), "right")


def _n_id(nodes: NodeSet) -> Ints:
    """The same number for all the copies of a node."""
    return np.arange(nodes.ptr[-1]) if nodes.n_id is None else nodes.remaining(nodes.n_id)
