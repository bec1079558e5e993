"""UDA's consistency loss with a learned policy and with RandAugment, on a small split.

python -m benchmarks.semi_supervised path/to/cifar10
"""

from functools import partial

from augforest_vision import presets
from augforest_vision.models import small_cnn
from benchmarks import records
from benchmarks.splits import image_split, shape_of

SIZES = (1000, 500, 8000, 5000)
EPOCHS = 40


def run(path, seed, folder):
    train, val, pairs, test = image_split(path, seed, SIZES, 32)
    make_model = partial(small_cnn, *shape_of(train))
    uda = {"objective": "semi_supervised", "unlabeled": [image for image, _ in pairs]}
    learned = records.fitted(
        folder / "race", make_model, train, val, seed=seed, epochs=EPOCHS, **uda
    )
    shared = {"train": train, "test": test, "seeds": [seed], "epochs": EPOCHS}
    policies = {"RandAugment": presets.rand_augment(), "learned": learned}
    with_uda = records.compared(folder / "uda", make_model, policies, **shared, **uda)
    policies = {f"{name}, labels only": policy for name, policy in policies.items()}
    labels_only = records.compared(folder / "labels", make_model, policies, **shared)
    return labels_only | with_uda


def main():
    args = records.parser_for("Measure the semi-supervised objective.", "uda").parse_args()
    columns = {}
    for path in args.paths:
        name = records.name_of(path)
        runs = records.each_run(args.out, name, args.seeds, partial(run, path))
        columns[name] = records.score_cells(runs, ["RandAugment", "learned, labels only"])
    records.print_table(columns)


if __name__ == "__main__":
    main()
