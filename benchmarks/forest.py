"""The paper's ablation: no augmentation, one tree, a tree for each group, and learned weights.

python -m benchmarks.forest path/to/PROTEINS.zip
python -m benchmarks.forest path/to/cifar10 --satellite path/to/eurosat
"""

import shutil
from functools import partial
from pathlib import Path

from torchvision.transforms.v2 import functional as F

import augforest
from augforest_graph import GIN, SizeAndDegree
from augforest_graph.datasets.tu import read_tu
from augforest_vision.models import small_cnn
from benchmarks import records
from benchmarks.quality import EPOCHS
from benchmarks.splits import FOLDS, graph_fold, image_split, shape_of

# Training, validation and test images of each group.
SIZES = {"colour": (1200, 600, 4000), "grey": (600, 300, 2000), "satellite": (600, 300, 2000)}
IMAGE_REPEATS = 2


def mixed_images(photos, satellite, seed):
    """The three parts, each as its pairs and their groups. The satellite's classes are its own."""
    counts = [a + b for a, b in zip(SIZES["colour"], SIZES["grey"], strict=True)]
    sources = image_split(photos, seed, counts, 32)
    _, classes = shape_of(sources[0])
    tiles = image_split(satellite, seed, SIZES["satellite"], 32)
    for pairs, in_colour, from_above in zip(sources, SIZES["colour"], tiles, strict=True):
        members = {
            "colour": pairs[:in_colour],
            "grey": [(F.rgb_to_grayscale(image, 3), label) for image, label in pairs[in_colour:]],
            "satellite": [(image, classes + label) for image, label in from_above],
        }
        yield (
            [pair for part in members.values() for pair in part],
            [group for group, part in members.items() for _ in part],
        )


def ablation(folder, make_model, train, val, test, seed, repeats, fitting, scoring):
    """Every policy trains fresh models, with seeds that its fit did not use."""
    options = {"epochs": EPOCHS, "seed": seed}
    tree = records.fitted(folder / "tree", make_model, train, val, **options)
    options |= {"checkpoint": folder / "forest", "progress": False, **fitting}
    forest, for_worst = (
        augforest.fit_forest(make_model, train, val, target=target, **options)
        for target in ("average", "worst_group")
    )
    forest.save(folder / "forest.json")
    (folder / "forest.txt").write_text(f"{forest}\n{forest.report}\n{for_worst.report}\n")
    reweighted = partial(type(forest), forest.trees, shares=forest.shares, grouper=forest.grouper)
    policies = {
        "none": None,
        "one tree": tree,
        "forest, uniform weights": reweighted(),
        "forest, weights by size": reweighted(forest.shares),
        "full forest": forest,
        "full forest, worst_group": for_worst,
    }
    result = augforest.compare(
        *(make_model, policies, train, test),
        seeds=[1000 + seed * repeats + repeat for repeat in range(repeats)],
        epochs=EPOCHS,
        checkpoint=folder / "trainings",
        progress=False,
        **scoring,
    )
    shutil.rmtree(folder / "forest")
    return {
        "average": {name: result.mean(name).mean for name in policies},
        "worst group": {name: result.worst_group(name).mean for name in policies},
    }


def image_run(photos, satellite, seed, folder):
    (train, groups), (val, val_groups), (test, test_groups) = mixed_images(photos, satellite, seed)
    return ablation(
        *(folder, partial(small_cnn, *shape_of(train)), train, val, test, seed, IMAGE_REPEATS),
        {"groups": groups, "val_groups": val_groups},
        {"groups": groups, "test_groups": test_groups},
    )


def graph_run(args, graphs, fold, folder):
    train, test = graph_fold(graphs, fold)
    fitting = {"groups": SizeAndDegree(args.bins, args.bins)}
    make_model = partial(GIN.for_dataset, train)
    return ablation(folder, make_model, train, None, test, fold, args.seeds, fitting, {})


def cells(runs):
    gains = {
        f"{name} minus one tree": records.cell(records.gains(runs, name, "one tree"), "+")
        for name in runs[0]
        if name.startswith("full")
    }
    return records.score_cells(runs, []) | gains


def main():
    parser = records.parser_for("Measure what a forest's trees and weights add.", "forest")
    parser.add_argument("--satellite", type=Path, help="tiles to mix with a set of photographs")
    parser.add_argument("--bins", type=int, default=2, help="of graph size, and of degree")
    args = parser.parse_args()
    columns = {}
    for path in args.paths:
        name = records.name_of(path)
        if path.suffix == ".zip":
            run, count = partial(graph_run, args, read_tu(path)), FOLDS
        elif args.satellite:
            run, count = partial(image_run, path, args.satellite), args.seeds
        else:
            parser.error(f"{path} holds images, so name a second set with --satellite")
        runs = records.each_run(args.out, name, count, run)
        for kind in runs[0]:
            columns[f"{name}, {kind}"] = cells([run[kind] for run in runs])
    records.print_table(columns)


if __name__ == "__main__":
    main()
