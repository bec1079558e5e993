"""The wall time of each fit, in plain trainings of the same model.

python -m benchmarks.cost path/to/cifar10 path/to/PROTEINS.zip
python -m benchmarks.cost path/to/cifar10 path/to/NCI1.zip --fit forest
python -m benchmarks.cost path/to/molhiv path/to/NCI1.zip --fit gabo
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import augforest
from augforest_graph import GIN, MoleculeGIN, fit_baseline, load_molecules
from augforest_graph.datasets.tu import read_tu
from augforest_vision.models import small_cnn
from benchmarks import records
from benchmarks.gabo import BATCH_SIZE, SMALL
from benchmarks.quality import EPOCHS, SIZES
from benchmarks.splits import image_split, shape_of

GROUPS = 16
# Enough for each of the groups to have a search of its own.
FOREST_SIZES = (3200, 1600, 1)
GABO_GRAPHS, GABO_EPOCHS, GABO_ROUNDS = 4096, 2, 3


def problem(path, sizes):
    if path.suffix == ".zip":
        graphs = read_tu(path)
        train, val = [graph for i, graph in enumerate(graphs) if i % 4], graphs[::4]
        return partial(GIN.for_dataset, graphs), train, val
    train, val, _ = image_split(path, 0, sizes, 32)
    return partial(small_cnn, *shape_of(train)), train, val


def training_seconds(make_model, train, val, policy, **options):
    """In the library's own loop on cached samples, which is faster than one over a DataLoader."""
    options |= {"seeds": 1, "epochs": EPOCHS, "progress": False}
    return augforest.compare(make_model, {"": policy}, train, val, **options).seconds[""][0]


def tree_cost(path):
    make_model, train, val = problem(path, SIZES)
    seconds = training_seconds(make_model, train, val, None)
    report = augforest.fit_tree(make_model, train, val, epochs=EPOCHS, progress=False).report
    distinct = {candidate.node for step in report.steps for candidate in step.candidates}
    return {
        "candidates": str(len(distinct)),
        "one training, s": f"{seconds:.1f}",
        "the search, s": f"{report.seconds:.1f}",
        "ratio": f"{report.seconds / seconds:.1f}",
    }


def forest_cost(path):
    make_model, train, val = problem(path, FOREST_SIZES)
    groups, val_groups = "size_and_degree", None
    if path.suffix != ".zip":
        groups, val_groups = (np.arange(len(part)) % GROUPS for part in (train, val))
    options = {"epochs": EPOCHS, "progress": False}
    pooled = augforest.fit_tree(make_model, train, val, **options).report.seconds
    forest = augforest.fit_forest(
        make_model, train, val, groups=groups, val_groups=val_groups, **options
    )
    fixed = training_seconds(make_model, train, val, forest, groups=groups, test_groups=val_groups)
    report = forest.report
    own = sum(not group.pooled_because for group in report.groups.values())
    return {
        "groups with their own search": f"{own} of {len(report.groups)}",
        "one pooled search, s": f"{pooled:.1f}",
        "the forest's searches, s": f"{report.search_seconds:.1f}",
        "ratio of searches": f"{report.search_seconds / pooled:.2f}",
        "training with fixed weights, s": f"{fixed:.1f}",
        "training that learns weights, s": f"{report.training_seconds:.1f}",
        "ratio of trainings": f"{report.training_seconds / fixed:.2f}",
    }


def gabo_cost(path):
    """For each graph trained on, so that the pseudo-validation set does not flatter GABO."""
    if path.suffix == ".zip":
        (make_model, train, val), encoder = problem(path, None), None
    else:
        molecules, encoder = load_molecules(path), "encoder"
        make_model = partial(MoleculeGIN, len(molecules.tasks), **SMALL)
        train, val = molecules.train[:: -(-len(molecules.train) // GABO_GRAPHS)], molecules.val
    options = {"epochs": GABO_EPOCHS, "batch_size": BATCH_SIZE, "progress": False}
    options |= {"encoder": encoder}
    times = {"plain": [], "FLAG": [], "GABO": []}
    for _ in range(GABO_ROUNDS):
        for name in ("plain", "FLAG"):
            report = fit_baseline(make_model, train, val, method=name.lower(), **options).report
            times[name].append(sum(report.seconds) / len(train))
        policy = augforest.fit_gabo(make_model, train, val, **options)
        times["GABO"].append(sum(policy.report.seconds) / policy.provenance["train_samples"])
    plain = np.median(times.pop("plain"))
    ratios = {f"{name}, ratio": f"{np.median(own) / plain:.2f}" for name, own in times.items()}
    return {"plain, µs a graph": f"{1e6 * plain / GABO_EPOCHS:.0f}", **ratios}


def main():
    costs = {"tree": tree_cost, "forest": forest_cost, "gabo": gabo_cost}
    parser = argparse.ArgumentParser(description="Time a fit with default settings.")
    parser.add_argument("paths", type=Path, nargs="+", help="the data sets")
    parser.add_argument("--fit", choices=costs, default="tree")
    args = parser.parse_args()
    records.print_table({records.name_of(path): costs[args.fit](path) for path in args.paths})


if __name__ == "__main__":
    main()
