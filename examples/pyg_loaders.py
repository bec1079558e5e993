"""A graph policy in each of PyG's ways to load: for each graph in workers, or for each batch.

python -m examples.pyg_loaders path/to/PROTEINS.zip --policy graphcl
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from torch_geometric.data import InMemoryDataset
from torch_geometric.loader import DataLoader, DynamicBatchSampler

import augforest
from augforest_graph import GIN
from augforest_graph.datasets.tu import read_tu


class Graphs(InMemoryDataset):
    """Like `TUDataset(root, name, transform=policy)`, for graphs that are in memory already."""

    def __init__(self, graphs, transform=None):
        super().__init__(transform=transform)
        self.data, self.slices = self.collate(graphs)


def last_loss(model, loader, on_batch, epochs):
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    for _ in range(epochs):
        losses = []
        for batch in map(on_batch, loader):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(batch), batch.y)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return sum(losses) / len(losses)


def main():
    parser = argparse.ArgumentParser(description="Train with a policy in PyG's loaders.")
    parser.add_argument("path", type=Path, help="a TU data set, as a folder or a zip")
    parser.add_argument("--policy", default="graphcl", help="a file, or a shipped name")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    graphs, policy = read_tu(args.path), augforest.load(args.policy)
    by_size = DynamicBatchSampler(Graphs(graphs), max_num=2000, shuffle=True)
    ways = {
        "for each graph": (
            DataLoader(Graphs(graphs, policy), 64, True, num_workers=2),
            lambda b: b,
        ),
        "for each batch, which is faster": (DataLoader(graphs, 64, True), policy),
        "for each batch of 2,000 nodes": (DataLoader(graphs, batch_sampler=by_size), policy),
    }
    for name, (loader, on_batch) in ways.items():
        torch.manual_seed(0)
        loss = last_loss(GIN.for_dataset(graphs), loader, on_batch, args.epochs)
        print(f"{name}: training loss {loss:.3f}")


if __name__ == "__main__":
    main()
