"""The inputs of the classic generator: each node's degree, PageRank, betweenness and closeness."""

import hashlib
import sys
from typing import Any

import numpy as np
import rustworkx
import torch
from numpy.typing import NDArray
from torch import Tensor

from augforest_graph.structure import NO_EDGES, Ints, graph_of
from augforest_graph.transforms import matrices
from augforest_graph.transforms.arrays import is_dense, to_numpy
from augforest_graph.transforms.store import stores_of

COLUMNS = 4
# Betweenness takes time in proportion to nodes times edges.
MAX_NODES = 10_000
# Past this size, the cache starts again.
_CACHE_BYTES, _BYTES_PER_ENTRY = 2**28, 300
# rustworkx's thread pool would hang a forked DataLoader worker.
_ONE_THREAD = sys.maxsize


class _Cache:
    """Keyed by structure, so that an edited graph never gets stale values."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, bytes], NDArray[np.float32]] = {}
        self._bytes = 0

    def __call__(self, nodes: int, edges: Ints) -> NDArray[np.float32]:
        key = nodes, hashlib.blake2b(edges.tobytes(), digest_size=16).digest()
        if (values := self._known.get(key)) is None:
            if self._bytes > _CACHE_BYTES:
                self._known, self._bytes = {}, 0
            values = self._known[key] = _compute(nodes, edges)
            self._bytes += values.nbytes + _BYTES_PER_ENTRY
        return values


_cached = _Cache()


def centralities(data: Any) -> Tensor:
    """(nodes, 4) for a graph or batch, taken as undirected and simple. All are of the order of 1.

    The columns are log(1 + degree), log(1 + nodes x PageRank), betweenness and closeness.
    """
    (store,), graphs, _ = stores_of(data)
    ptr, edges = store.node_ptr(graphs, data.num_nodes), _edges(store.values).T
    batch = graph_of(edges[:, 0], ptr)
    local = (edges - ptr[batch, None])[batch.argsort(kind="stable")]
    stops = np.bincount(batch, minlength=graphs).cumsum().tolist()
    spans = zip(np.diff(ptr).tolist(), [0, *stops], stops, strict=False)
    return torch.from_numpy(np.concatenate([_cached(n, local[a:b]) for n, a, b in spans]))


def _edges(values: dict[str, Any]) -> Ints:
    if is_dense(values.get("edge_index")):
        return to_numpy(values["edge_index"])
    for name, value in values.items():
        if matrices.is_adjacency(name, value):
            return matrices.entries_of(value)[0]
    return NO_EDGES


def _compute(nodes: int, edges: Ints) -> NDArray[np.float32]:
    if nodes > MAX_NODES:
        raise ValueError(
            f"generator='classic' takes graphs of up to {MAX_NODES:,} nodes, not {nodes:,}; "
            "use generator='gin'"
        )
    graph: rustworkx.PyGraph[int, None] = rustworkx.PyGraph(multigraph=False)
    graph.add_nodes_from(range(nodes))
    graph.add_edges_from_no_data([(a, b) for a, b in edges.tolist() if a != b])
    measures = [
        rustworkx.pagerank(graph.to_directed(), max_iter=1000),
        rustworkx.graph_betweenness_centrality(graph, parallel_threshold=_ONE_THREAD),
        rustworkx.graph_closeness_centrality(graph, parallel_threshold=_ONE_THREAD),
    ]
    rank, between, close = (np.array([each[node] for node in range(nodes)]) for each in measures)
    degree = [graph.degree(node) for node in range(nodes)]
    return np.stack([np.log1p(degree), np.log1p(nodes * rank), between, close], 1).astype("f4")
