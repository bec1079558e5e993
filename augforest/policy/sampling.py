"""Drawing samples so that each group has its weight."""

from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils.data import Sampler


class GroupQueues:
    """Each group's samples in a shuffled queue, so that none repeats before all have been drawn."""

    def __init__(self, numbers: Tensor, groups: int, generator: torch.Generator) -> None:
        """`numbers` has each sample's group, from 0 to `groups` - 1."""
        self.sizes = numbers.bincount(minlength=groups)
        self._members = numbers.argsort(stable=True).split(self.sizes.tolist())
        self._queues = [members[:0] for members in self._members]
        self._generator = generator

    def draw(self, count: int, weights: Tensor) -> Tensor:
        """Shuffled sample numbers. A group's count is within 1 of its share of the weight."""
        bounds = (weights.double() * (self.sizes > 0)).cumsum(0)
        offset = torch.rand((), dtype=torch.float64, generator=self._generator)
        ends = (bounds / bounds[-1] * count + offset).long().clamp_max(count)
        counts = ends.diff(prepend=ends.new_zeros(1)).tolist()
        drawn = torch.cat([self._take(group, number) for group, number in enumerate(counts)])
        return drawn[torch.randperm(count, generator=self._generator)]

    def _take(self, group: int, count: int) -> Tensor:
        members, parts = self._members[group], [self._queues[group]]
        for _ in range(len(parts[0]), count, max(len(members), 1)):
            parts.append(members[torch.randperm(len(members), generator=self._generator)])
        queue = torch.cat(parts) if len(parts) > 1 else parts[0]
        self._queues[group] = queue[count:]
        return queue[:count]


class GroupSampler(Sampler[int]):
    """An epoch is as long as the data set, and is shared out among the ranks of a process group.

    Each pass is a new epoch, so `set_epoch` is needed only to resume.
    """

    def __init__(self, numbers: Tensor, weights: Tensor, seed: int | None) -> None:
        self._numbers, self._weights = numbers, weights
        self._rank, self._ranks = rank_and_count()
        # Ranks must cut up the same epoch, and their global seeds may differ.
        self._seed = 0 if seed is None and self._ranks > 1 else seed
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return -(-len(self._numbers) // self._ranks)

    def __iter__(self) -> Iterator[int]:
        # A generator, since a DataLoader may call `iter` more than once before it reads.
        if self._seed is None:
            seed = int(torch.randint(2**31, (), device="cpu"))
        else:
            seed = hash((self._seed, self._epoch)) % 2**31
        self._epoch += 1
        queues = GroupQueues(self._numbers, len(self._weights), torch.Generator().manual_seed(seed))
        epoch = queues.draw(len(self) * self._ranks, self._weights)
        yield from epoch[self._rank :: self._ranks].tolist()


def rank_and_count() -> tuple[int, int]:
    joined = dist.is_available() and dist.is_initialized()
    return (dist.get_rank(), dist.get_world_size()) if joined else (0, 1)
