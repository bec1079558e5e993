"""A user's data set as batches: kept in memory as far as it fits, and streamed beyond."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from augforest.domains import Domain
from augforest.policy.groups import Group

CACHE_BYTES = 2**30
UNLABELED = "unlabeled"
# Collating graphs two at a time would take longer than reading them.
_CHECKED_AT_ONCE = 32


class Source:
    """Reads each sample in `rows` once, so that a faulty one stops a fit before any training."""

    def __init__(
        self,
        dataset: Any,
        rows: Sequence[int],
        name: str,
        domain: Domain,
        pre_transform: Callable[[Any], Any] | None,
        on_sample: Callable[[], object] = lambda: None,
    ) -> None:
        self.domain = domain
        self.groups: list[Group] | None = None
        self._rows = rows
        self._cache: list[Any] = []
        labels: list[np.ndarray] = []
        read_bytes, checksum = 0, 0
        unchecked: list[tuple[int, Any]] = []
        for row in rows:
            with _reading(row, name):
                item, label = domain.prepare(dataset[row], pre_transform)
                label = 0 if name == UNLABELED else label
                labels.append(_as_row(label, labels[0] if labels else None))
            tensors = domain.tensors(item)
            checksum = checksum_of(tensors, checksum)
            read_bytes += sum(tensor.nbytes for tensor in tensors)
            if read_bytes <= CACHE_BYTES or not self._cache:
                self._cache.append(item)
            unchecked.append((row, item))
            if len(unchecked) == _CHECKED_AT_ONCE or len(labels) == len(rows):
                self._check_they_collate(unchecked, name)
                unchecked.clear()
            on_sample()
        table = np.stack(labels)
        self.labels = torch.from_numpy(table.astype("f4" if table.dtype.kind == "f" else "i8"))
        self.checksum = checksum_of([self.labels], checksum)
        # Workers are sent this object, and need the data set only for what is not cached.
        streamed = len(self._cache) < len(rows)
        self._dataset: Any = dataset if streamed else None
        self._pre_transform = pre_transform if streamed else None

    @property
    def in_memory(self) -> bool:
        return self._dataset is None

    def _check_they_collate(self, items: list[tuple[int, Any]], name: str) -> None:
        try:
            self.domain.collate([self._cache[0], *(item for _, item in items)])
        except Exception:
            for row, item in items:
                with _reading(row, name):
                    self.domain.collate([self._cache[0], item])
            raise

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self._rows)))

    def __getitem__(self, index: int) -> Any:
        if self._dataset is None or index < len(self._cache):
            return self._cache[index]
        return self.domain.prepare(self._dataset[self._rows[index]], self._pre_transform)[0]


@dataclass(frozen=True)
class Samples:
    """Some of a source's samples, in a fixed order."""

    source: Source
    indices: Tensor
    _batches: dict[tuple[int, ...], Any] | None = None

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def labels(self) -> Tensor:
        return self.source.labels[self.indices]

    @property
    def groups(self) -> list[Group] | None:
        groups = self.source.groups
        return None if groups is None else [groups[index] for index in self.indices.tolist()]

    def by_group(self) -> dict[Group, Tensor]:
        """The positions of each group's samples."""
        members: dict[Group, list[int]] = {}
        for position, group in enumerate(self.groups or ()):
            members.setdefault(group, []).append(position)
        return {group: torch.tensor(positions) for group, positions in members.items()}

    def at(self, positions: Tensor) -> "Samples":
        return Samples(self.source, self.indices[positions])

    def shuffled(self, generator: torch.Generator) -> "Samples":
        return self.at(torch.randperm(len(self), generator=generator))

    def batch_count(self, batch_size: int) -> int:
        # No batch of one is left over: batch norm cannot train on it.
        return max(1, min(-(-len(self) // batch_size), len(self) // min(2, batch_size)))

    def parts(self, batch_size: int) -> list["Samples"]:
        """The samples of each batch. Their sizes are nearly equal."""
        splits = self.indices.tensor_split(self.batch_count(batch_size))
        return [Samples(self.source, indices, self._batches) for indices in splits]

    def first(self, count: int | None) -> "Samples":
        return Samples(self.source, self.indices[:count])

    def for_many_passes(self) -> "Samples":
        """The same samples, whose parts are collated once and then copied, if they fit."""
        return Samples(self.source, self.indices, {} if self.source.in_memory else None)

    def collated(self) -> Any:
        rows = tuple(self.indices.tolist())
        batches = {} if self._batches is None else self._batches
        if rows not in batches:
            batches[rows] = self.source.domain.collate([self.source[row] for row in rows])
        return batches[rows] if self._batches is None else batches[rows].clone()


@contextmanager
def _reading(row: int, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"(while reading sample {row} of {name})")
        raise


def checksum_of(tensors: Iterable[Tensor], checksum: int = 0) -> int:
    for tensor in tensors:
        values = tensor.detach().cpu().contiguous().view(-1)
        checksum = zlib.crc32(repr((tensor.shape, tensor.dtype)).encode(), checksum)
        if len(values):
            checksum = zlib.crc32(values.view(torch.uint8).numpy().data, checksum)
    return checksum


def hold_out(strata: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """A mask of about `share` of each stratum. A stratum's only sample is never held out."""
    held = torch.zeros(len(strata), dtype=torch.bool)
    order = torch.randperm(len(strata), generator=generator)
    order = order[strata[order].argsort(stable=True)]
    for members in order.split(strata.unique(return_counts=True)[1].tolist()):
        held[members[: min(max(round(share * len(members)), 1), len(members) - 1)]] = True
    return held


def _as_row(label: Any, first: np.ndarray | None) -> np.ndarray:
    if label is None:
        raise ValueError("the sample has no label; return (image, label), or put it in data.y")
    if isinstance(label, Tensor):
        label = label.detach().cpu()
        label = (label.float() if label.is_floating_point() else label).numpy()
    row = np.array(label).reshape(-1)
    if row.dtype.kind not in "biuf" or not row.size:
        raise TypeError(f"a label must be a number or numbers, not {label!r}; number the classes")
    if first is not None and len(row) != len(first):
        raise ValueError(
            f"this label has {len(row)} values and the first has {len(first)}; give all labels "
            "one length, with 0 or 1 for each class and NaN where it is unknown"
        )
    return row
