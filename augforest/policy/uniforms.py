"""The one source of a policy's randomness."""

import os

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray


class Uniforms:
    """Draws in [0, 1) from torch's CPU generator, made different on each distributed rank.

    DataLoader already reseeds that generator for each worker and epoch. Ranks often share a seed.
    """

    def __init__(self) -> None:
        self._parent_rank = int(os.environ.get("RANK", 0))

    def __getstate__(self) -> dict[str, int]:
        # A spawned DataLoader worker is in no process group, so it carries its parent's rank.
        return {"_parent_rank": self._rank()}

    def draw(self, *shape: int) -> NDArray[np.float64]:
        uniforms = torch.rand(shape, dtype=torch.float64, device="cpu").numpy()
        if rank := self._rank():
            # The fraction of a large multiple is uniform again, and unrelated to the original.
            return uniforms * (500_009 + 7_919 * rank) % 1
        return uniforms

    def _rank(self) -> int:
        if dist.is_available() and dist.is_initialized():
            return dist.get_rank()
        return self._parent_rank
