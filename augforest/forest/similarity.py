"""Appendix B: how alike two groups' features are."""

from collections.abc import Mapping
from itertools import product

import torch
from torch import Tensor

from augforest.policy.groups import Group

_KEPT = 0.99


def feature_similarity(features: Mapping[Group, Tensor]) -> dict[tuple[Group, Group], float]:
    """Equation 11, from 0 to 1, for each pair of groups' (samples, features) matrices.

    A group's similarity to itself is below 1, unless its features lie on one line.
    """
    roots = {group: _root_of_covariance(rows) for group, rows in features.items()}
    return {(a, b): float((roots[a].T @ roots[b]).norm()) for a, b in product(roots, roots)}


def _root_of_covariance(rows: Tensor) -> Tensor:
    _, values, directions = torch.linalg.svd(rows.double(), full_matrices=False)
    shares = values.square().cumsum(0) / values.square().sum()
    rank = int((shares < _KEPT).sum()) + 1
    root = directions[:rank].T * values[:rank]
    return root / root.norm().clamp_min(1e-300)
