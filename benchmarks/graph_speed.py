"""Time the same trees through augforest and PyG's utilities, and print Markdown tables.

python -m benchmarks.graph_speed path/to/NCI1.zip path/to/DD.zip
"""

import argparse
import random
import tracemalloc
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_undirected

from augforest import Node
from augforest_graph import TreeTransform
from augforest_graph.folders import read_tu
from augforest_graph.ops import OPS
from augforest_graph.presets import graphcl
from benchmarks.peers import with_pyg
from benchmarks.timing import seconds_per_call
from benchmarks.trees import random_tree

BATCH_SIZE = 128
LARGEST_PROTEIN = 34_350


def against_pyg(path, rounds):
    graphs = random.sample(read_tu(path), 2 * BATCH_SIZE)
    groups = [graphs[:BATCH_SIZE], graphs[BATCH_SIZE:]]
    collated = [(group, Batch.from_data_list(group)) for group in groups]
    roots = {name: Node(name, 0.2) for name in OPS} | {"GraphCL": graphcl().root}
    roots |= {f"random {seed}": random_tree(seed, list(OPS.values())) for seed in (1, 2, 3)}
    print(f"\n{path.stem}, in microseconds a graph\n")
    print(f"| Tree | PyG | One `Data` | Ratio | `Batch` of {BATCH_SIZE} | Ratio |")
    print("|---|" + "---:|" * 5)
    for name, root in roots.items():
        ours, theirs = TreeTransform(root), with_pyg.per_graph(root)
        contestants = {
            "PyG": lambda both, run=theirs: [run(graph) for graph in both[0]],
            "alone": lambda both, run=ours: [run(graph) for graph in both[0]],
            "batch": lambda both, run=ours: run(both[1]),
        }
        seconds = seconds_per_call(contestants, collated, rounds).values()
        peer, *times = (1e6 * value / BATCH_SIZE for value in seconds)
        print(
            f"| {name} | {peer:.0f} |", *(f"{t:.1f} | {peer / t:.1f} |" for t in times), flush=True
        )


def folded_chain(count):
    """Like a protein's contact graph: a random coil with steps of 3.8, joined within 6."""
    steps = np.random.default_rng(0).normal(size=(count, 3))
    positions = (3.8 * steps / np.linalg.norm(steps, axis=1, keepdims=True)).cumsum(0)
    pairs = torch.from_numpy(KDTree(positions).query_pairs(6, output_type="ndarray"))
    return Data(torch.eye(21)[torch.randint(21, (count,))], to_undirected(pairs.T))


def scaling(rounds):
    graphs = [folded_chain(count) for count in (LARGEST_PROTEIN, 10 * LARGEST_PROTEIN)]
    print("\nOne large graph. Memory is the peak of NumPy's allocations.\n")
    print("| Op |", *(f"{g.num_nodes:,} nodes, {g.num_edges:,} edges: ms | MB |" for g in graphs))
    print("|---|" + "---:|" * 4)
    for name in OPS:
        policy, cells = TreeTransform(Node(name, 0.2)), []
        for graph in graphs:
            seconds = seconds_per_call({name: policy}, [graph], rounds)[name]
            tracemalloc.start()
            policy(graph)
            cells.append(f"{1e3 * seconds:.1f} | {tracemalloc.get_traced_memory()[1] / 1e6:.0f} |")
            tracemalloc.stop()
        print(f"| {name} |", *cells, flush=True)


def main():
    parser = argparse.ArgumentParser(description="Time augforest against PyG's utilities.")
    parser.add_argument("archives", type=Path, nargs="*", help="TUDataset .zip files with features")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random.seed(0)
    for path in args.archives:
        against_pyg(path, args.rounds)
    scaling(args.rounds)


if __name__ == "__main__":
    main()
