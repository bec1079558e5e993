"""The rows for graphs."""

import random
from functools import cache

import torch
from torch_geometric.data import Batch
from torch_geometric.utils import degree

from augforest import Node
from augforest_graph import TreeTransform
from augforest_graph.datasets.tu import read_tu
from augforest_graph.ops import OPS
from augforest_graph.presets import graphcl
from benchmarks.peers import with_pyg
from benchmarks.speed.timing import ratio_row, seconds_per_call
from benchmarks.trees import random_tree

BATCH_SIZE = 128
BATCHES = 3
# Graphs with more nodes than this, on average, have the lower goal for a batch.
SMALL = 100


@cache
def graphs_in(path):
    """A set without features gets each node's degree, one-hot up to 15."""
    graphs = random.Random(0).sample(read_tu(path), BATCHES * BATCH_SIZE)
    for graph in graphs:
        if graph.x is None:
            degrees = degree(graph.edge_index[0], graph.num_nodes, torch.long)
            graph.x = torch.eye(16)[degrees.clamp_max(15)]
            del graph.num_nodes
    return graphs


def batches_of(graphs):
    starts = range(0, len(graphs), BATCH_SIZE)
    return [Batch.from_data_list(graphs[start : start + BATCH_SIZE]) for start in starts]


def rows(options):
    roots = {name: Node(name, 0.2) for name in OPS} | {"GraphCL": graphcl().root}
    roots |= {f"random {seed}": random_tree(seed, list(OPS.values())) for seed in options.seeds}
    for path in options.graphs:
        graphs = graphs_in(path)
        batches, alone, together = batches_of(graphs), {}, {}
        for name, root in roots.items():
            policy, peer = TreeTransform(root), with_pyg.per_graph(root)
            contestants = {0: (policy, graphs), 1: (policy, batches), 2: (peer, graphs)}
            one, many, theirs = seconds_per_call(contestants, options.rounds).values()
            alone[name], together[name] = (one, theirs), (many, theirs * BATCH_SIZE)
        small = sum(graph.num_nodes for graph in graphs) < SMALL * len(graphs)
        yield ratio_row(f"One of {path.stem}", 3, alone)
        yield ratio_row(f"{BATCH_SIZE} of {path.stem}", 20 if small else 4, together)
