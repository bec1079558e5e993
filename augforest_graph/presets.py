"""Published graph policies and settings. None of them was learned by this library."""

from functools import partial
from typing import Any

import torch

from augforest.policy.node import ANY_OF, Node
from augforest_graph.domain import PAPER_OPS
from augforest_graph.transforms.tree import TreeTransform


def graphcl(share: float = 0.2) -> TreeTransform:
    """One of the four ops of GraphCL (You et al., 2020) for each graph, at its default share."""
    return TreeTransform(Node(ANY_OF, choices=[Node(op, share) for op in PAPER_OPS]))


def gabo_paper() -> dict[str, Any]:
    """The schedule and regularisation of GABO (Chung et al.), as in `fit_gabo(..., **preset)`."""
    sgd = partial(torch.optim.SGD, lr=0.1, momentum=0.9)
    return {
        "epochs": 200,
        "patience": 30,
        "rate_drops": (60, 120, 160),
        "optimizer": partial(sgd, weight_decay=5e-4),
        "augmenter_optimizer": partial(sgd, weight_decay=0.01),
    }
