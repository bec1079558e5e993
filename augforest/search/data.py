"""From the user's data sets to a training set, a validation set and a task."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset
from tqdm.auto import tqdm

from augforest.domains import Domain, domain_named, domain_of
from augforest.training.samples import Samples, Source, hold_out
from augforest.training.tasks import Task, TaskName

HELD_OUT_SHARE = 0.25
_REGRESSION_STRATA = 5


def find_domain(train: Any, val: Any, name: str | None) -> Domain:
    """Also checks that both are data sets."""
    _check_dataset(train, "train")
    if val is not None:
        _check_dataset(val, "val")
    if val is train:
        raise ValueError("val is the training set itself; leave it out to hold out a part of train")
    return domain_of(train[0]) if name is None else domain_named(name)


def read_data(
    train: Any,
    val: Any,
    domain: Domain,
    *,
    task: TaskName | None,
    pre_transform: Callable[[Any], Any] | None,
    seed: int,
    progress: bool,
) -> tuple[Samples, Samples, Task]:
    datasets = {"train": train} if val is None else {"train": train, "val": val}
    total = sum(map(len, datasets.values()))
    with tqdm(desc="reading", total=total, disable=not progress, delay=1, leave=False) as bar:
        sources = [
            Source(d, name, domain, pre_transform, bar.update) for name, d in datasets.items()
        ]
    domain.collate([source[0] for source in sources])
    if sources[0].labels.shape[1] != sources[-1].labels.shape[1]:
        raise ValueError("the labels of train and val differ in length; encode them alike")
    learned = Task.of(torch.cat([source.labels for source in sources]), task)

    generator = torch.Generator().manual_seed(seed)
    if val is None:
        held = hold_out(_strata(sources[0].labels, learned), HELD_OUT_SHARE, generator)
        if not held.any():
            raise ValueError("no class has a second sample to hold out; pass val, or more data")
        train_set, val_set = (Samples(sources[0], part.nonzero()[:, 0]) for part in (~held, held))
    else:
        train_set, val_set = (Samples(s, torch.arange(len(s.labels))) for s in sources)
    # In class order, an op that mixes neighbours would be scored on mixes within one class.
    return train_set, val_set.shuffled(generator), learned


def _check_dataset(dataset: Any, name: str) -> None:
    indexable = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if not indexable or isinstance(dataset, str | bytes | DataLoader | IterableDataset):
        raise TypeError(
            f"{name} must be a map-style data set, with len() and indexing, not "
            f"{type(dataset).__name__}; pass loader.dataset for a loader, or ImageFolder(path)"
        )
    if not len(dataset):
        raise ValueError(f"{name} is empty; check its path or its split")


def _strata(labels: Tensor, task: Task) -> Tensor:
    if task.name == "regression":
        ranks = labels[:, 0].argsort(stable=True).argsort()
        return ranks * min(_REGRESSION_STRATA, len(ranks) // 2) // len(ranks)
    if task.name == "multilabel":
        # Each sample stands with its rarest positive label, or with those that have none.
        positive = labels == 1
        rarest = torch.where(positive, positive.sum(0), len(labels) + 1).argmin(1)
        return torch.where(positive.any(1), rarest, -1)
    return labels[:, 0].float().nan_to_num(-1).long()
