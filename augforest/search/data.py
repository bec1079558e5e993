"""From the user's data sets to samples and a task."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset
from tqdm.auto import tqdm

from augforest.domains import Domain, domain_named, domain_of
from augforest.search.grouping import Grouping
from augforest.search.splits import hold_out_samples, without_training_samples
from augforest.search.trials import check_deadline
from augforest.training.samples import UNLABELED, Samples, Source
from augforest.training.seeding import CPU, seeded
from augforest.training.tasks import Task, TaskName

HELD_OUT_SHARE = 0.25


@dataclass(frozen=True)
class Data:
    """`duplicates` counts the held-out samples that were left out for being in `train` too."""

    train: Samples
    held_out: Samples
    unlabeled: Samples | None
    task: Task
    domain: Domain
    duplicates: int


def find_domain(datasets: Mapping[str, Any], name: str | None) -> Domain:
    """Also checks that all are data sets, and that none is `train` again."""
    train = datasets["train"]
    for role, dataset in datasets.items():
        _check_dataset(dataset, role)
        if dataset is train and role not in ("train", UNLABELED):
            cure = "leave it out to hold out a part of train" if role == "val" else "split it first"
            raise ValueError(f"{role} is the training set itself; {cure}")
    return domain_of(train[0]) if name is None else domain_named(name)


def read_data(
    datasets: Mapping[str, Any],
    limits: Mapping[str, int | None],
    domain: Domain,
    *,
    grouping: Grouping | None,
    task: TaskName | None,
    pre_transform: Callable[[Any], Any] | None,
    seed: int,
    progress: bool,
    deadline: float,
) -> Data:
    """Read `train`, a held-out set of any name if there is one, and `unlabeled` if there is one.

    Of a data set that is larger than its limit, only a random part is ever read.
    """
    generator = torch.Generator().manual_seed(seed)
    rows = {name: _rows(len(d), limits.get(name), generator) for name, d in datasets.items()}
    total = sum(map(len, rows.values()))
    with tqdm(desc="reading", total=total, disable=not progress, delay=1, leave=False) as bar:

        def on_sample(new: int) -> None:
            check_deadline(deadline)
            bar.update(new)

        sources = {
            name: Source(dataset, rows[name], name, domain, pre_transform, on_sample)
            for name, dataset in datasets.items()
        }
    domain.collate([source[0] for source in sources.values()])
    fitted = domain.fitted(_until(deadline, chain.from_iterable(sources.values())))
    if grouping:
        grouping.assign(datasets, sources, rows)
    sets = {name: Samples(s, torch.arange(len(s.labels))) for name, s in sources.items()}
    unlabeled = sets.pop(UNLABELED, None)
    if len({samples.labels.shape[1] for samples in sets.values()}) > 1:
        raise ValueError(f"the labels of {' and '.join(sets)} differ in length; encode them alike")
    try:
        learned = Task.of(torch.cat([samples.labels for samples in sets.values()]), task)
    except ValueError as error:
        if len(rows["train"]) < len(datasets["train"]):
            error.add_note(f"(in {len(rows['train']):,} random samples; max_samples sets that)")
        raise

    train, duplicates = sets.pop("train"), 0
    if sets:
        ((name, given),) = sets.items()
        held_out = without_training_samples(given, train, name)
        duplicates = len(given) - len(held_out)
    else:
        held = hold_out_samples(train, learned, HELD_OUT_SHARE, generator)
        if not held.any():
            raise ValueError(
                "no class has a second sample that differs from its first, so none can be held "
                "out; pass val, or more data"
            )
        train, held_out = (train.at(part.nonzero()[:, 0]) for part in (~held, held))
    # In class order, an op that mixes neighbours would be scored on mixes within one class.
    return Data(train, held_out.shuffled(generator), unlabeled, learned, fitted, duplicates)


def first_input(dataset: Any, domain: Domain, pre_transform: Callable[[Any], Any] | None) -> Any:
    with seeded(0, CPU):
        return domain.prepare(dataset[0], pre_transform)[0]


def _until(deadline: float, inputs: Iterable[Any]) -> Iterator[Any]:
    for item in inputs:  # Those past the cache are read again.
        check_deadline(deadline)
        yield item


def _rows(count: int, limit: int | None, generator: torch.Generator) -> list[int]:
    if limit is None or count <= limit:
        return list(range(count))
    return sorted(torch.randperm(count, generator=generator)[:limit].tolist())


def _check_dataset(dataset: Any, name: str) -> None:
    indexable = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if not indexable or isinstance(dataset, str | bytes | DataLoader | IterableDataset):
        raise TypeError(
            f"{name} must be a map-style data set, with len() and indexing, not "
            f"{type(dataset).__name__}; pass loader.dataset for a loader, or ImageFolder(path)"
        )
    if not len(dataset):
        raise ValueError(f"{name} is empty; check its path or its split")
