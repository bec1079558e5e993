"""Fit a tree on each fold of a graph data set, and train with the reloaded file.

python -m examples.fit_graphs path/to/PROTEINS.zip
python -m examples.fit_graphs path/to/tox21.csv.gz --folds 5 --epochs 20 --batch-size 128
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy import stats
from sklearn.model_selection import StratifiedKFold
from torch_geometric.loader import DataLoader

import augforest
from augforest.training.metrics import mean_auroc
from augforest_graph import GIN
from augforest_graph.datasets.tu import read_tu
from augforest_graph.presets import graphcl
from examples.graph_data import read_moleculenet


def loss_of(logits, y):
    if y.ndim == 1:
        return F.cross_entropy(logits, y, label_smoothing=0.1)
    known = ~y.isnan()
    return F.binary_cross_entropy_with_logits(logits[known], y[known])


def train(make_model, graphs, policy, seed, args):
    torch.manual_seed(seed)
    model = make_model()
    order = torch.Generator().manual_seed(seed)  # the same batches for every policy
    loader = DataLoader(graphs, args.batch_size, shuffle=True, drop_last=True, generator=order)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, args.epochs * len(loader))
    for _ in range(args.epochs):
        for batch in loader:
            # Faster than `transform=policy` on the data set, and the same in effect.
            batch = policy(batch) if policy else batch
            optimizer.zero_grad()
            loss_of(model(batch), batch.y).backward()
            optimizer.step()
            schedule.step()
    return model


@torch.no_grad()
def score(model, graphs):
    """Accuracy, or mean AUROC for several tasks, in percent."""
    model.eval()
    logits = torch.cat([model(batch) for batch in DataLoader(graphs, 256)])
    y = torch.cat([graph.y for graph in graphs])
    if y.ndim > 1:
        return 100 * mean_auroc(logits, y)
    return 100 * (logits.argmax(1) == y).double().mean().item()


def run(train_set, test_set, fold, args):
    """The search sees only the training folds, and holds out its own validation part."""

    def make_model():
        return GIN.for_dataset(train_set)

    policy = augforest.fit_tree(
        make_model, train_set, epochs=args.epochs, batch_size=args.batch_size, seed=fold
    )
    print(policy)
    path = args.out / f"{args.path.name.partition('.')[0]}-{fold}.json"
    policy.save(path)
    policies = {"none": None, "GraphCL": graphcl(), "learned": augforest.load(path)}
    return {
        name: score(train(make_model, train_set, policy, fold, args), test_set)
        for name, policy in policies.items()
    }


def with_interval(values, sign=""):
    margin = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{np.mean(values):{sign}.1f} +/- {margin:.1f}"


def main():
    parser = argparse.ArgumentParser(description="Fit graph policies and measure them by fold.")
    parser.add_argument("path", type=Path, help="a TUDataset .zip, or a MoleculeNet .csv.gz")
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--out", type=Path, default=Path("runs"), help="where policies are saved")
    args = parser.parse_args()
    graphs = read_tu(args.path) if args.path.suffix == ".zip" else read_moleculenet(args.path)

    strata = [int(graph.y.flatten()[0].nan_to_num(-1)) for graph in graphs]
    folds = StratifiedKFold(args.folds, shuffle=True, random_state=0).split(strata, strata)
    results = []
    for fold, parts in enumerate(folds):
        results.append(run(*([graphs[i] for i in part] for part in parts), fold, args))
        print(f"fold {fold}:", *(f"{k} {v:.1f}" for k, v in results[-1].items()), sep="  ")
    scores = {name: np.array([result[name] for result in results]) for name in results[0]}
    print("\nMeans over folds, with 95% intervals:")
    for name, values in scores.items():
        print(f"  {name:<8} {with_interval(values)}")
    for rival in ("none", "GraphCL"):
        print(f"  learned - {rival}: {with_interval(scores['learned'] - scores[rival], '+')}")


if __name__ == "__main__":
    main()
