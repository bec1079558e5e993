"""The one source of a policy's randomness."""

import os
import threading
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

_DISTRIBUTED = dist.is_available()
# While a policy is being unpickled, the rank of the process that pickled it.
rank_of_pickle: ContextVar[int | None] = ContextVar("rank_of_pickle", default=None)


class Uniforms:
    """Draws in [0, 1) from torch's CPU generator, made different on each distributed rank.

    DataLoader already reseeds that generator for each worker and epoch. Ranks often share a seed.
    """

    def __init__(self, width: int, parent_rank: int | None = None) -> None:
        self._width = width
        rank = rank_of_pickle.get() if parent_rank is None else parent_rank
        self._parent_rank = int(os.environ.get("RANK", 0)) if rank is None else rank
        self._buffer = _Buffer(width)

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned DataLoader worker is in no process group, so it carries its parent's rank.
        return type(self), (self._width, self.rank())

    def one(self) -> NDArray[np.float64]:
        """A row of one sample's draws, which the next call writes over."""
        tensor, array = self._buffer.views
        tensor.uniform_()
        if rank := self.rank():
            _decorrelate(array, rank)
        return array

    def many(self, count: int) -> NDArray[np.float64]:
        """The rows that `count` calls of `one` would give."""
        array = torch.rand(count, self._width, dtype=torch.float64, device="cpu").numpy()
        if rank := self.rank():
            _decorrelate(array, rank)
        return array

    def rank(self) -> int:
        return dist.get_rank() if _DISTRIBUTED and dist.is_initialized() else self._parent_rank


class _Buffer(threading.local):
    """Refilling a tensor takes half the time of making one. Each thread has its own."""

    def __init__(self, width: int) -> None:
        array = np.empty((1, width))
        with torch.inference_mode(False):
            self.views = torch.from_numpy(array), array


def _decorrelate(uniforms: NDArray[np.float64], rank: int) -> None:
    """The fraction of a large multiple is uniform again, and unrelated to the original."""
    uniforms *= 500_009 + 7_919 * rank
    uniforms -= np.floor(uniforms)
