"""The data sets that a fit was given: checked, read, and split."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset
from tqdm.auto import tqdm

from augforest.data.domain import FitDomain
from augforest.data.samples import UNLABELED, SampleStore
from augforest.policy.domain import all_domains, domain_named
from augforest.seeding import CPU, seeded


class Datasets:
    """`by_name` has `train`, and perhaps a held-out set of any name and `unlabeled`."""

    def __init__(
        self,
        given: Mapping[str, Any],
        domain: str | None,
        pre_transform: Callable[[Any], Any] | None,
    ) -> None:
        self.by_name = {name: d for name, d in given.items() if d is not None or name == "train"}
        for name, dataset in self.by_name.items():
            _check_dataset(dataset, name)
            if dataset is given["train"] and name not in ("train", UNLABELED):
                cure = "leave it out to hold out a part of train" if name == "val" else "split it"
                raise ValueError(f"{name} is the training set itself; {cure}")
        with seeded(0, CPU):  # A data set may draw random numbers.
            found = _domain_of(given["train"][0]) if domain is None else domain_named(domain)
        self.domain: FitDomain = found
        self.pre_transform = pre_transform

    def first_input(self) -> Any:
        with seeded(0, CPU):
            return self.domain.prepare(self.by_name["train"][0], self.pre_transform)[0]

    def choose_rows(
        self, limits: Mapping[str, int | None], generator: torch.Generator
    ) -> dict[str, list[int]]:
        """All of a data set, or a random part of one that is larger than its limit."""
        rows = {}
        for name, dataset in self.by_name.items():
            count, limit = len(dataset), limits.get(name)
            fits = limit is None or count <= limit
            chosen = torch.arange(count) if fits else torch.randperm(count, generator=generator)
            rows[name] = sorted(chosen[:limit].tolist())
        return rows

    def read(
        self,
        rows: Mapping[str, list[int]],
        check_target: Callable[[Any, Any], object],
        check_time: Callable[[], object],
        progress: bool,
    ) -> dict[str, SampleStore]:
        """`check_target` gets each target, and the first."""
        stores, first = {}, list[Any]()

        def on_sample(target: Any) -> None:
            if name != UNLABELED:
                first[:] = first or [target]
                check_target(target, first[0])
            check_time()
            bar.update()

        total = sum(map(len, rows.values()))
        with tqdm(desc="reading", total=total, disable=not progress, delay=1, leave=False) as bar:
            for name, dataset in self.by_name.items():
                reading = self.domain, self.pre_transform, on_sample, check_time
                stores[name] = SampleStore(dataset, rows[name], name, *reading)
        self.domain.collate([store[0] for store in stores.values()])
        return stores


def _check_dataset(dataset: Any, name: str) -> None:
    indexable = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if not indexable or isinstance(dataset, str | bytes | DataLoader | IterableDataset):
        raise TypeError(
            f"{name} must be a map-style data set, with len() and indexing, not "
            f"{type(dataset).__name__}; pass loader.dataset for a loader, or ImageFolder(path)"
        )
    if not len(dataset):
        raise ValueError(f"{name} is empty; check its path or its split")


def _domain_of(sample: Any) -> FitDomain:
    for domain in all_domains():
        if domain.recognises(sample):
            return domain
    parts = sample if isinstance(sample, tuple | list) else [sample]
    raise TypeError(
        "no installed domain recognises a sample made of "
        f"({', '.join(type(part).__name__ for part in parts[:5])}); "
        "a data set must return (image, label) pairs, or PyG Data with a label in y"
    )
