"""Growing a random connected part of each graph.

The walk may go on from any node that it has visited, as in GraphCL: each step crosses a random
edge out of the visited set. That is the order in which Dijkstra's algorithm reaches the nodes when
edge lengths are exponential, so one call serves a whole batch. A walk that had to retrace its
steps would take quadratic time on a chain, such as a protein.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from augforest_graph.union import Floats, Mask, Nodes, Union, leading, mask_of


def grow(union: Union, removed_share: Floats) -> dict[Nodes, Mask]:
    """The nodes that the walk visits. When a component is used up, it jumps to a random node."""
    offsets, size = {}, 0
    for nodes in union.node_sets:
        offsets[nodes] = size
        size += len(nodes.graph)
    ids = np.concatenate([nodes.ids + offsets[nodes] for nodes in union.node_sets])
    graph = np.concatenate([nodes.graph.take(nodes.ids) for nodes in union.node_sets])
    parts = [np.empty((2, 0), np.int64)]
    for edges in union.edge_sets:
        ends = edges.ends
        if union.graphs > 1:
            ends = ends.compress(edges.source.spread(removed_share, ends[0]) > 0, 1)
        parts.append(ends + np.array([[offsets[edges.source]], [offsets[edges.target]]]))
    sources, targets = np.concatenate(parts, 1)

    # An extra node leads to every other, by edges so far apart in length that each component is
    # finished before the next begins.
    lengths = 1e-3 - np.log1p(-union.random(len(sources)))
    starts = ids.take((graph + union.random(len(ids)) / 2).argsort())
    delays = np.arange(1, len(ids) + 1) * (lengths.sum() + 1)
    row_ends = np.bincount(sources + 1, minlength=size + 2)
    row_ends[-1] = len(ids)
    columns = np.concatenate((targets.take(sources.argsort(kind="stable")), starts))
    matrix = csr_array(
        (np.concatenate((lengths, delays)), columns.astype("i4"), row_ends.cumsum(dtype="i4")),
        (size + 1, size + 1),
    )
    order = ids.take(dijkstra(matrix, directed=False, indices=size).take(ids).argsort())

    counts = np.bincount(graph, minlength=union.graphs)
    wanted = np.maximum(counts - union.round_at_random(removed_share * counts), 1)
    visited = mask_of(leading(order, counts, wanted), size)
    return {nodes: visited[start : start + len(nodes.graph)] for nodes, start in offsets.items()}
