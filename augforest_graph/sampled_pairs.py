"""Choosing the edges to add to a batch that a loader sampled by hops, or as disjoint subgraphs."""

import numpy as np

from augforest_graph.kernels.base import Floats, Ints, Mask
from augforest_graph.kernels.edges import pair_key
from augforest_graph.union import Edges, Nodes

# In a batch with hardly a free pair, a new edge is given up after so many draws.
_DRAWS = 16


def free_pairs(edges: Edges, undirected: Mask, forbidden: Ints, share: Floats, seed: int) -> Ints:
    """Rows of (source, target, donor edge, graph), as from the kernel of the same name.

    A new edge has its donor's target. Its source is in the same subgraph, and was sampled by the
    donor's hop at the latest. So it belongs to that hop, and `trim_to_layer` stays exact.
    """
    generator = np.random.default_rng(abs(seed))
    graphs = np.arange(len(share)).repeat(np.diff(edges.ptr))
    one_type = edges.source is edges.target
    once = undirected[graphs] & one_type
    is_loop = (edges.ends[0] == edges.ends[1]) & one_type
    donors = ((generator.random(len(graphs)) < share[graphs] / (1 + once)) & ~is_loop).nonzero()[0]
    candidates, first, stop = _possible_sources(edges)
    source_ids, target_ids = _ids(edges.source), _ids(edges.target)
    supervised = pair_key(source_ids[forbidden[0]], target_ids[forbidden[1]])
    present = pair_key(*edges.ends)
    added = [np.empty((0, 4), np.int64)]
    for _ in range(_DRAWS):
        if not len(donors):
            break
        sources = candidates[generator.integers(first[donors], stop[donors])]
        targets = edges.ends[1, donors]
        keys = pair_key(sources, targets)
        keys = np.where(once[donors], np.minimum(keys, pair_key(targets, sources)), keys)
        free = np.zeros(len(donors), bool)
        free[np.unique(keys, return_index=True)[1]] = True
        free &= ~np.isin(keys, present)
        free &= ~np.isin(pair_key(source_ids[sources], target_ids[targets]), supervised)
        free &= ~((source_ids[sources] == target_ids[targets]) & one_type)
        added.append(np.stack([sources, targets, donors, graphs[donors]], 1)[free])
        present, again = np.concatenate([present, keys[free]]), graphs[donors[~free]]
        donors = generator.integers(edges.ptr[again], edges.ptr[again + 1])
    return np.concatenate(added)


def _possible_sources(edges: Edges) -> tuple[Ints, Ints, Ints]:
    """The source nodes in some order, and for each edge the range of them that it may donate to."""
    nodes, sources = edges.source, edges.ends[0]
    if nodes.subgraphs is None:
        subgraphs = np.arange(len(nodes.ptr) - 1).repeat(nodes.counts())
    else:
        subgraphs = nodes.remaining(nodes.subgraphs)
    hops = np.zeros_like(subgraphs) if nodes.hops is None else nodes.remaining(nodes.hops)
    latest = hops[sources]
    if edges.hops is not None:
        edge_hops = edges.hops if edges.rows is None else edges.hops[edges.rows]
        latest = np.maximum(latest, edge_hops + 1)  # The seeds are hop 0 of the nodes.
    keys = pair_key(subgraphs, hops)
    order = keys.argsort(kind="stable")
    keys = keys[order]
    first = keys.searchsorted(pair_key(subgraphs[sources], 0))
    return order, first, keys.searchsorted(pair_key(subgraphs[sources], latest), "right")


def _ids(nodes: Nodes) -> Ints:
    """The same number for all the copies of a node."""
    return np.arange(nodes.ptr[-1]) if nodes.ids is None else nodes.remaining(nodes.ids)
