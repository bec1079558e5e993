"""Seeded training, validation and test parts of the data sets."""

import numpy as np
import torch
from sklearn.model_selection import StratifiedKFold
from torchvision.transforms.v2 import functional as F

from examples.image_data import read_part

FOLDS = 5


def image_split(path, seed, sizes, side):
    """The last size is taken from the test pool, and the others from the training pool.

    `path` is a folder with `train` and `test`, or a MedMNIST file, which keeps its own split.
    Images larger than `side` are shrunk to it.
    """
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            parts = [
                zip(arrays[f"{part}_images"], arrays[f"{part}_labels"][:, 0].tolist(), strict=True)
                for part in ("train", "val", "test")
            ]
            return [[(_tensor(image, side), label) for image, label in part] for part in parts]
    generator = torch.Generator().manual_seed(seed)
    parts = []
    for pool, counts in (("train", sizes[:-1]), ("test", sizes[-1:])):
        pairs = read_part(path, pool)
        order = torch.randperm(len(pairs), generator=generator).tolist()
        for count in counts:
            chosen, order = (pairs[i] for i in order[:count]), order[count:]
            parts.append([(_tensor(image, side), label) for image, label in chosen])
    return parts


def graph_fold(graphs, fold):
    """The training and the test graphs."""
    labels = [int(graph.y) for graph in graphs]
    parts = list(StratifiedKFold(FOLDS, shuffle=True, random_state=1).split(labels, labels))[fold]
    return [[graphs[i] for i in part] for part in parts]


def shape_of(pairs):
    """The number of channels and of classes."""
    return len(pairs[0][0]), 1 + max(label for _, label in pairs)


def _tensor(image, side):
    image = F.to_image(image).as_subclass(torch.Tensor)
    return F.resize(image, [side, side]) if max(image.shape[1:]) > side else image
