"""A user's samples: kept in memory as far as they fit, and read again beyond that."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from augforest.data.domain import FitDomain
from augforest.policy.groups import Group
from augforest.seeding import CPU, random_state, seeded

CACHE_BYTES = 2**30
UNLABELED = "unlabeled"
# Collating graphs two at a time would take longer than reading them.
_CHECKED_AT_ONCE = 32
# Up to this many samples are read a second time, to find a transform with a generator of its own.
_READ_TWICE = 64
_NUMBERS = Number | np.generic | np.ndarray


class SampleStore:
    """Reads each sample in `rows` at once, so that a faulty one stops a fit before any training.

    Args:
        on_sample: Gets each sample's target. It may raise to stop.
        on_repeat: Is called when a sample is read again, and may raise too.

    Attributes:
        targets: Each sample's. Numbers and arrays become tensors, of the same shape.
        digests: Equal inputs have equal digests.
        is_random: Whether the data set or `pre_transform` makes random draws of its own. Training
            then reads each sample anew, and everything else uses one draw.
        is_repeatable: Whether a seed fixes those draws.
    """

    def __init__(
        self,
        dataset: Any,
        rows: Sequence[int],
        name: str,
        domain: FitDomain,
        pre_transform: Callable[[Any], Any] | None = None,
        on_sample: Callable[[Any], object] = id,
        on_repeat: Callable[[], object] = bool,
    ) -> None:
        self.domain = domain
        self.groups: list[Group] | None = None
        self.targets: list[Any] = []
        self.digests: list[bytes] = []
        self._dataset, self._pre_transform = dataset, pre_transform
        self._rows, self._name = rows, name
        self._cache: list[Any] = []
        read_bytes, state = 0, random_state()
        unchecked: list[tuple[int, Any]] = []
        for index, row in enumerate(rows):
            item, target = self.read(index)
            with self._naming(row):
                on_sample(target)
            self.targets.append(target)
            self.digests.append(digest_of(tensors := domain.tensors(item)))
            read_bytes += sum(tensor.nbytes for tensor in tensors)
            if read_bytes <= CACHE_BYTES or not self._cache:
                self._cache.append(item)
            unchecked.append((row, item))
            if len(unchecked) == _CHECKED_AT_ONCE or index == len(rows) - 1:
                self._check_they_collate(unchecked)
                unchecked.clear()
        self._look_for_randomness(random_state() != state, on_repeat)
        # Workers are sent this object, and need the data set only for what they read again.
        if self.in_memory and not self.is_random:
            self._dataset = self._pre_transform = None

    @property
    def in_memory(self) -> bool:
        return len(self._cache) == len(self._rows)

    @property
    def is_labeled(self) -> bool:
        return self._name != UNLABELED

    def read(self, index: int) -> tuple[Any, Any]:
        """An input and its target, from the data set."""
        with self._naming(self._rows[index]):
            item, target = self.domain.prepare(
                self._dataset[self._rows[index]], self._pre_transform
            )
        return item, _own_copy(target) if self.is_labeled else None

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self._rows)))

    def __getitem__(self, index: int) -> Any:
        if index < len(self._cache):
            return self._cache[index]
        with seeded(index, CPU) if self.is_random else nullcontext():
            return self.read(index)[0]

    def _look_for_randomness(self, drew_numbers: bool, on_repeat: Callable[[], object]) -> None:
        def read_again(index: int) -> tuple[bytes, bytes]:
            with seeded(0, CPU):
                item, target = self.read(index)
            on_repeat()
            return digest_of(self.domain.tensors(item)), digest_of_target(target)

        def repeats(known: Sequence[tuple[bytes, bytes]]) -> bool:
            some = range(0, len(known), -(-len(known) // _READ_TWICE))
            return all(read_again(index) == known[index] for index in some)

        known = list(zip(self.digests, map(digest_of_target, self.targets), strict=True))
        self.is_random, self.is_repeatable = drew_numbers or not repeats(known), True
        if self.is_random:
            # Under one seed, two copies of a sample get the same draws, and so the same digest.
            known = list(map(read_again, range(len(known))))
            self.digests, self.is_repeatable = [digest for digest, _ in known], repeats(known)
        if not self.is_repeatable:  # It has a generator of its own, as albumentations does.
            known = [(b"", target) for _, target in known]
        self.checksum = zlib.crc32(b"".join(digest + target for digest, target in known))

    def _check_they_collate(self, items: list[tuple[int, Any]]) -> None:
        try:
            self.domain.collate([self._cache[0], *(item for _, item in items)])
        except Exception:
            for row, item in items:
                with self._naming(row):
                    self.domain.collate([self._cache[0], item])
            raise

    @contextmanager
    def _naming(self, row: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            error.add_note(f"(while reading sample {row} of {self._name})")
            raise


@dataclass(frozen=True)
class Samples:
    """Some of a store's samples, in a fixed order."""

    store: SampleStore
    indices: Tensor
    _collated: dict[tuple[int, ...], Any] | None = None
    _redrawn: tuple[Sequence[Any], Sequence[Any]] | None = None

    @classmethod
    def all_of(cls, store: SampleStore) -> "Samples":
        return cls(store, torch.arange(len(store.targets)))

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def targets(self) -> Sequence[Any]:
        return self._redrawn[1] if self._redrawn else self._own(self.store.targets)

    @property
    def digests(self) -> list[bytes]:
        return self._own(self.store.digests)

    @property
    def groups(self) -> list[Group] | None:
        return self.store.groups and self._own(self.store.groups)

    def by_group(self) -> dict[Group, Tensor]:
        """The positions of each group's samples."""
        members: dict[Group, list[int]] = {}
        for position, group in enumerate(self.groups or ()):
            members.setdefault(group, []).append(position)
        return {group: torch.tensor(positions) for group, positions in members.items()}

    def at(self, positions_or_mask: Tensor) -> "Samples":
        return Samples(self.store, self.indices[positions_or_mask])

    def first(self, count: int | None) -> "Samples":
        return Samples(self.store, self.indices[:count])

    def shuffled(self, generator: torch.Generator) -> "Samples":
        return self.at(torch.randperm(len(self), generator=generator))

    def batch_count(self, batch_size: int) -> int:
        # No batch of one is left over: batch norm cannot train on it.
        return max(1, min(-(-len(self) // batch_size), len(self) // min(2, batch_size)))

    def parts(self, batch_size: int) -> list["Samples"]:
        """The samples of each batch. Their sizes are nearly equal."""
        splits = self.indices.tensor_split(self.batch_count(batch_size))
        return [Samples(self.store, indices, self._collated) for indices in splits]

    def same_in_each_run(self, count: int) -> "Samples":
        """The first samples; or, for images that no seed repeats, noise with their targets."""
        some = self.first(count)
        if self.store.is_repeatable or not isinstance(like := self.store[0], Tensor):
            return some
        top = 1 if like.is_floating_point() else torch.iinfo(like.dtype).max
        noise = torch.rand(len(some), *like.shape, generator=torch.Generator().manual_seed(0))
        pairs = list(zip((noise * top).to(like.dtype), some.targets, strict=True))
        name = "noise" if self.store.is_labeled else UNLABELED
        store = SampleStore(pairs, range(len(pairs)), name, self.store.domain)
        store.groups = some.groups
        return Samples.all_of(store)

    def for_many_passes(self) -> "Samples":
        """The same samples, whose parts are collated once and then copied, if they fit."""
        return Samples(self.store, self.indices, {} if self.store.in_memory else None)

    def redrawn(self, generator: torch.Generator) -> "Samples":
        """The same samples, drawn anew if the data set has random transforms."""
        if not self.store.is_random:
            return self
        with seeded(int(torch.randint(2**31, (), generator=generator)), CPU):
            inputs, targets = zip(*map(self.store.read, self.indices.tolist()), strict=True)
        return replace(self, _redrawn=(inputs, targets))

    def collated_inputs(self) -> Any:
        collate = self.store.domain.collate
        if self._collated is None:
            return collate(self._redrawn[0] if self._redrawn else self._own(self.store))
        if (key := tuple(self.indices.tolist())) not in self._collated:
            self._collated[key] = collate(self._own(self.store))
        return self._collated[key].clone()

    def _own(self, values: Any) -> list[Any]:
        return [values[index] for index in self.indices.tolist()]


def digest_of(tensors: Iterable[Tensor]) -> bytes:
    digest = hashlib.sha256()
    for tensor in tensors:
        # `view(-1)` would leave a lone value with any stride, which cannot be viewed as bytes.
        values = tensor.detach().cpu().contiguous().as_strided([tensor.numel()], [1])
        digest.update(repr((tensor.shape, tensor.dtype)).encode())
        digest.update(values.view(torch.uint8).numpy().data)
    return digest.digest()[:16]


def digest_of_target(target: Any) -> bytes:
    return digest_of(leaf for leaf in tree_leaves(target) if isinstance(leaf, Tensor))


def _own_copy(target: Any) -> Any:
    """Numbers become int64 or float32. Anything else is left for a task to take or refuse."""
    if isinstance(target, Tensor):
        target = target.detach().to("cpu", copy=True)  # `cpu()` would lose a mask's type.
        if type(target) is Tensor:
            return target.float() if target.is_floating_point() else target.long()
    elif all(isinstance(x, _NUMBERS) or type(x) is Tensor for x in tree_leaves(target)):
        with suppress(ValueError):  # It is no array.
            if (values := np.array(target)).dtype.kind in "biuf":
                return torch.from_numpy(values.astype("f4" if values.dtype.kind == "f" else "i8"))
    return target
