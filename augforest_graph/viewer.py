"""Graphs in a preview."""

from typing import Any

import numpy as np
import rustworkx
import torch
from torch_geometric.data import Data, HeteroData

from augforest_graph.transforms.editor import read_structure
from augforest_graph.transforms.separation import SeparatedBatch

# The layout takes time in proportion to the square of the nodes.
MAX_NODES = 3000


def first(samples: Any, count: int) -> list[Data]:
    """The first graphs, with positions and colours that follow their nodes through the ops."""
    if isinstance(samples, Data | HeteroData):
        samples = SeparatedBatch(samples, {}).graphs
    return [_laid_out(samples[row]) for row in range(min(count, len(samples)))]


def draw(axes: Any, graph: Any) -> None:
    """Added edges are red. A node is white if it is masked, and else coloured by its features."""
    positions, before = graph.node_position.numpy(), graph.node_number.numpy()
    edges = _edges(graph)
    is_old = [(a, b) in graph.old_edges for a, b in before[edges].tolist()]
    for old, colour in ((True, "#8a8f98"), (False, "#d1495b")):
        segments = positions[edges[np.equal(is_old, old)]]
        with_gaps = np.concatenate([segments, np.full((len(segments), 1, 2), np.nan)], 1)
        axes.plot(*with_gaps.reshape(-1, 2).T, color=colour, lw=0.7, zorder=1)
    masked = graph.node_had_features & ~_has_features(graph)
    pairs = zip(masked.tolist(), graph.node_kind.tolist(), strict=True)
    colours = ["white" if blank else f"C{kind % 10}" for blank, kind in pairs]
    size = min(24, 450 / len(colours) ** 0.9)
    axes.scatter(*positions.T, s=size, c=colours, edgecolors="#444", linewidths=0.4, zorder=2)
    axes.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect="equal")


def _edges(graph: Data) -> np.ndarray:
    """With a row for each edge, whether the graph has an `edge_index` or a matrix."""
    edge_sets = read_structure(graph).structure.edge_sets
    return edge_sets[0].edge_index.T if edge_sets else np.empty((0, 2), np.int64)


def _laid_out(graph: Any) -> Data:
    if not isinstance(graph, Data) or not 0 < (graph.num_nodes or 0) <= MAX_NODES:
        raise ValueError(f"preview draws homogeneous graphs of 1 to {MAX_NODES:,} nodes; pick such")
    graph = graph.clone().cpu()
    count = graph.num_nodes = graph.num_nodes
    graph.old_edges = set(map(tuple, _edges(graph).tolist()))  # Ops leave a set alone.
    simple: rustworkx.PyGraph[int, None] = rustworkx.PyGraph(multigraph=False)
    simple.add_nodes_from(range(count))
    simple.add_edges_from_no_data(sorted(graph.old_edges))
    layout = rustworkx.spring_layout(simple, seed=0, num_iter=min(500, 50_000 // count))
    positions = torch.tensor([list(layout[node]) for node in range(count)]).nan_to_num()
    # A long chain is laid across the picture, and stretched to fill it.
    positions = positions @ torch.linalg.eigh(positions.T.cov(correction=0)).eigenvectors.flip(1)
    positions -= (positions.amax(0) + positions.amin(0)) / 2
    graph.node_position = positions / positions.abs().amax(0).clamp_min(1e-3)
    graph.node_number, graph.node_had_features = torch.arange(count), _has_features(graph)
    x = torch.zeros(count, 1) if graph.x is None else graph.x.reshape(count, -1)
    graph.node_kind = x.argmax(1) if x.is_floating_point() else x[:, 0].long()
    return graph


def _has_features(graph: Any) -> torch.Tensor:
    if graph.x is None:
        return torch.zeros(graph.num_nodes, dtype=torch.bool)
    return (graph.x.reshape(graph.num_nodes, -1) != 0).any(1)
