"""A few numbers that stand for many, so that two results can be compared to within rounding."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_leaves

from augforest.data.domain import FitDomain

# The distance that other hardware, or another number of threads, may cause.
ROUNDING = 1e-3
_LENGTH = 32


def tensors_in(value: Any, domain: FitDomain) -> Sequence[Tensor]:
    """Those of a model's input or output. `post_transform` may turn a batch into anything."""
    if hasattr(value, "to") and not isinstance(value, Tensor):
        return domain.tensors(value)
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def summary_of(value: Any, domain: FitDomain) -> list[float]:
    """A random projection of its tensors, which roughly keeps distances."""
    total, generator = torch.zeros(_LENGTH, dtype=torch.float64), torch.Generator().manual_seed(0)
    for tensor in tensors_in(value, domain):
        values = tensor.detach().cpu().double().flatten().nan_to_num(0, 0, 0)
        values = values * torch.randn(len(values), generator=generator)
        total += F.pad(values, (0, -len(values) % _LENGTH)).view(-1, _LENGTH).sum(0)
    return total.tolist()


def distance(first: Sequence[float], second: Sequence[float]) -> float:
    """As a share of the larger one's size."""
    if len(first) != len(second):
        return math.inf
    return math.dist(first, second) / (max(math.hypot(*first), math.hypot(*second)) or 1)
