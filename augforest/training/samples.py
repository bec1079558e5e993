"""A user's data set as batches: kept in memory as far as it fits, and streamed beyond."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from augforest.domains import Domain
from augforest.policy.groups import Group
from augforest.training.seeding import CPU, random_state, seeded

CACHE_BYTES = 2**30
UNLABELED = "unlabeled"
# Collating graphs two at a time would take longer than reading them.
_CHECKED_AT_ONCE = 32
# Up to this many samples are read a second time, to find a transform with a generator of its own.
_READ_TWICE = 64


class Source:
    """Reads each sample in `rows`, so that a faulty one stops a fit before any training.

    Attributes:
        is_random: Whether the data set or `pre_transform` makes random draws of its own. Training
            then reads each sample anew, and everything else uses one draw.
        is_repeatable: Whether a seed fixes those draws.
        digests: Equal inputs have equal digests.
    """

    def __init__(
        self,
        dataset: Any,
        rows: Sequence[int],
        name: str,
        domain: Domain,
        pre_transform: Callable[[Any], Any] | None,
        on_sample: Callable[[int], object] = bool,
    ) -> None:
        """`on_sample` gets 1 after each new sample, and 0 after a repeat. It may raise to stop."""
        self.domain = domain
        self.groups: list[Group] | None = None
        self.digests: list[bytes] = []
        self._dataset, self._pre_transform = dataset, pre_transform
        self._rows, self._name = rows, name
        self._cache: list[Any] = []
        self._labels: list[np.ndarray] = []
        read_bytes, state = 0, random_state()
        unchecked: list[tuple[int, Any]] = []
        for index, row in enumerate(rows):
            item, label = self.read(index)
            self._labels.append(label)
            self.digests.append(digest_of(tensors := domain.tensors(item)))
            read_bytes += sum(tensor.nbytes for tensor in tensors)
            if read_bytes <= CACHE_BYTES or not self._cache:
                self._cache.append(item)
            unchecked.append((row, item))
            if len(unchecked) == _CHECKED_AT_ONCE or index == len(rows) - 1:
                self._check_they_collate(unchecked, name)
                unchecked.clear()
            on_sample(1)
        self.labels = _as_table(self._labels)
        self._look_for_randomness(random_state() != state, on_sample)
        del self._labels[1:]
        # Workers are sent this object, and need the data set only for what they read again.
        if self.in_memory and not self.is_random:
            self._dataset = self._pre_transform = None

    def _look_for_randomness(self, drew_numbers: bool, on_sample: Callable[[int], object]) -> None:
        def read_again(index: int) -> tuple[bytes, bytes]:
            with seeded(0, CPU):
                item, label = self.read(index)
            on_sample(0)
            return digest_of(self.domain.tensors(item)), label.tobytes()

        def repeats(known: Sequence[tuple[bytes, bytes]]) -> bool:
            some = range(0, len(known), -(-len(known) // _READ_TWICE))
            return all(read_again(index) == known[index] for index in some)

        known = list(zip(self.digests, (label.tobytes() for label in self._labels), strict=True))
        self.is_random = drew_numbers or not repeats(known)
        self.is_repeatable = True
        if self.is_random:
            # Under one seed, two copies of a sample get the same draws, and so the same digest.
            known = list(map(read_again, range(len(known))))
            self.digests, self.is_repeatable = [digest for digest, _ in known], repeats(known)
        if not self.is_repeatable:  # It has a generator of its own, as albumentations does.
            known = [(b"", label) for _, label in known]
        self.checksum = zlib.crc32(b"".join(digest + label for digest, label in known))

    def read(self, index: int) -> tuple[Any, np.ndarray]:
        """An input and its label, from the data set."""
        with _reading(self._rows[index], self._name):
            sample = self._dataset[self._rows[index]]
            if self._name == UNLABELED:
                pair = isinstance(sample, tuple | list) and len(sample) == 2
                item, _ = self.domain.prepare(sample[0] if pair else sample, self._pre_transform)
                return item, np.zeros(1, np.int64)
            item, label = self.domain.prepare(sample, self._pre_transform)
            return item, _as_row(label, self._labels[0] if self._labels else None)

    @property
    def in_memory(self) -> bool:
        return len(self._cache) == len(self._rows)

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
        if index < len(self._cache):
            return self._cache[index]
        with seeded(index, CPU) if self.is_random else nullcontext():
            return self.read(index)[0]


@dataclass(frozen=True)
class Samples:
    """Some of a source's samples, in a fixed order."""

    source: Source
    indices: Tensor
    _batches: dict[tuple[int, ...], Any] | None = None
    _redrawn: tuple[Sequence[Any], Tensor] | None = None

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def labels(self) -> Tensor:
        return self._redrawn[1] if self._redrawn else self.source.labels[self.indices]

    @property
    def digests(self) -> list[bytes]:
        return [self.source.digests[index] for index in self.indices.tolist()]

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

    def same_in_each_run(self, count: int) -> "Samples":
        """The first samples; or, for images that no seed repeats, noise with their labels."""
        source, some = self.source, self.first(count)
        if source.is_repeatable or not isinstance(like := source[0], Tensor):
            return some
        top = 1 if like.is_floating_point() else torch.iinfo(like.dtype).max
        noise = torch.rand(len(some), *like.shape, generator=torch.Generator().manual_seed(0))
        pairs = list(zip((noise * top).to(like.dtype), some.labels, strict=True))
        stand_in = Source(pairs, range(len(pairs)), "noise", source.domain, None)
        stand_in.groups = some.groups
        return Samples(stand_in, torch.arange(len(pairs)))

    def for_many_passes(self) -> "Samples":
        """The same samples, whose parts are collated once and then copied, if they fit."""
        return Samples(self.source, self.indices, {} if self.source.in_memory else None)

    def redrawn(self, generator: torch.Generator) -> "Samples":
        """The same samples, drawn anew if the data set has random transforms."""
        if not self.source.is_random:
            return self
        with seeded(int(torch.randint(2**31, (), generator=generator)), CPU):
            inputs, labels = zip(*map(self.source.read, self.indices.tolist()), strict=True)
        return replace(self, _redrawn=(inputs, _as_table(labels)))

    def collated(self) -> Any:
        if self._redrawn:
            return self.source.domain.collate(self._redrawn[0])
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


def digest_of(tensors: Iterable[Tensor]) -> bytes:
    digest = hashlib.sha256()
    for tensor in tensors:
        values = tensor.detach().cpu().contiguous().view(-1)
        digest.update(repr((tensor.shape, tensor.dtype)).encode())
        if len(values):
            digest.update(values.view(torch.uint8).numpy().data)
    return digest.digest()[:16]


def _as_table(labels: Sequence[np.ndarray]) -> Tensor:
    table = np.stack(labels)
    return torch.from_numpy(table.astype("f4" if table.dtype.kind == "f" else "i8"))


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
