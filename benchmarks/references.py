"""How far the default search is from retraining for each candidate, and from trying every tree.

python -m benchmarks.references path/to/cifar10
"""

from functools import partial

import numpy as np

from augforest import Node
from augforest_vision.models import small_cnn
from benchmarks import records
from benchmarks.splits import image_split, shape_of

SIZES = (500, 500, 5000)
SETTINGS = {"epochs": 20, "batch_size": 50}
OPS = [Node("horizontal_flip"), Node("translate", (-0.125, 0.125)), Node("color_distortion", 0.5)]
SEARCHES = {"learned": "race", "retrain": "retrain", "exhaustive": "exhaustive"}
REPEATS = 3


def run(path, seed, folder):
    train, val, test = image_split(path, seed, SIZES, 32)
    make_model = partial(small_cnn, *shape_of(train))
    options = {"seed": seed, "ops": OPS, "max_depth": 2, **SETTINGS}
    policies = {
        name: records.fitted(folder / search, make_model, train, val, search=search, **options)
        for name, search in SEARCHES.items()
    }
    seeds = range(seed * REPEATS, (seed + 1) * REPEATS)
    scores = records.compared(
        folder / "trainings",
        *(make_model, {"none": None, **policies}, train, test),
        seeds=seeds,
        **SETTINGS,
    )
    epochs = {name: policy.provenance["epochs_trained"] for name, policy in policies.items()}
    return {"scores": scores, "epochs": epochs}


def main():
    args = records.parser_for("Measure the search against references.", "references").parse_args()
    columns = {}
    for path in args.paths:
        name = records.name_of(path)
        runs = records.each_run(args.out, name, args.seeds, partial(run, path))
        columns[name] = records.score_cells([r["scores"] for r in runs], ["retrain", "exhaustive"])
        for search in SEARCHES:
            trainings = np.mean([r["epochs"][search] for r in runs]) / SETTINGS["epochs"]
            columns[name][f"trainings, {search}"] = f"{trainings:.1f}"
    records.print_table(columns)


if __name__ == "__main__":
    main()
