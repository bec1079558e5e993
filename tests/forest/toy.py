"""Two kinds of image, whose right trees differ."""

import augforest
from tests.search.toy import QUICK, bars, linear

OPS = ["horizontal_flip", "vertical_flip", "invert"]


def two_kinds(count, seed, mirrored_share):
    """In "rows", a mirror keeps the class. In "columns", turned on their side, the other does."""
    rows = bars(count, seed, mirrored_share)
    columns = [(x.transpose(1, 2), y) for x, y in bars(count, seed + 100, mirrored_share)]
    return rows + columns, ["rows"] * count + ["columns"] * count


TRAIN, GROUPS = two_kinds(64, 0, 0)
VAL, VAL_GROUPS = two_kinds(64, 1, 0.5)


def fit(make_model=linear, train=TRAIN, val=VAL, **options):
    labels = {"groups": GROUPS, "val_groups": VAL_GROUPS} if train is TRAIN and val is VAL else {}
    settings = {**QUICK, "ops": OPS, "max_depth": 2, "weight_interval": 10, **labels, **options}
    return augforest.fit_forest(make_model, train, val, **settings)


def evidence(forest):
    trees = {group: (tree.root, tree.report.steps) for group, tree in forest.trees.items()}
    weights = [value.tolist() for value in forest.model.state_dict().values()]
    return trees, forest.weights, weights
