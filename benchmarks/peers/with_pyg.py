"""PyG's utilities, for undirected graphs, one at a time."""

import copy
import random

import torch
from torch_geometric import utils

from benchmarks.peers import walk


def drop_nodes(graph, draw):
    return graph.subgraph(torch.rand(graph.num_nodes) >= draw())


def subgraph(graph, draw):
    """PyG has no such walk without a compiled extension, so it is done on plain lists."""
    count = graph.num_nodes
    neighbours = [[] for _ in range(count)]
    for source, target in zip(*graph.edge_index.tolist(), strict=True):
        neighbours[source].append(target)
    wanted = max(1, round((1 - draw()) * count))
    visited, frontier = set(), []
    while len(visited) < wanted:
        node = (
            frontier.pop(random.randrange(len(frontier))) if frontier else random.randrange(count)
        )
        if node not in visited:
            visited.add(node)
            frontier += neighbours[node]
    return graph.subgraph(torch.tensor(sorted(visited)))


def _with(graph, name, value):
    graph = copy.copy(graph)
    graph[name] = value
    return graph


def _dropped(graph, share):
    return utils.dropout_edge(graph.edge_index, share, force_undirected=True)[0]


def _added(graph, share):
    if graph.num_edges * share < 2:  # PyG fails when there is nothing to add.
        return graph.edge_index, graph.edge_index[:, :0]
    return utils.add_random_edge(graph.edge_index, share, True, graph.num_nodes)


FUNCTIONS = {
    "drop_nodes": drop_nodes,
    "subgraph": subgraph,
    "drop_edges": lambda g, draw: _with(g, "edge_index", _dropped(g, draw())),
    "add_edges": lambda g, draw: _with(g, "edge_index", _added(g, draw())[0]),
    "permute_edges": lambda g, draw: _with(
        g, "edge_index", torch.cat([_dropped(g, draw()), _added(g, draw())[1]], 1)
    ),
    "mask_nodes": lambda g, draw: _with(g, "x", utils.mask_feature(g.x, draw(), "row")[0]),
    "mask_features": lambda g, draw: _with(g, "x", utils.mask_feature(g.x, draw(), "col")[0]),
    "feature_noise": lambda g, draw: _with(g, "x", g.x.add(torch.randn_like(g.x), alpha=draw())),
}


def per_graph(root):
    return walk.per_sample(root, walk.from_functions(FUNCTIONS))
