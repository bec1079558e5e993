import os
from functools import cache
from pathlib import Path

import pytest
import torch
from hypothesis import strategies as st
from sklearn.datasets import load_sample_image
from torchvision.transforms.v2 import functional as F

from augforest import Node
from augforest_vision.ops import OPS

REAL_DATA = Path(os.environ.get("AUGFOREST_DATA", Path(__file__).parents[2] / "shared/data"))
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
BACK_ENDS = ["compiled", "kornia", pytest.param("cuda", marks=needs_cuda)]
BUILT_IN = sorted(OPS)
SEARCHED = [name for name in BUILT_IN if not OPS[name].extra]


def run(policy, batch, back_end):
    """Augment a CPU batch on one back end."""
    if back_end == "kornia":
        return policy.runner.on_kornia(batch)  # Users reach this on the CPU with gradients alone.
    return policy(batch.cuda()).cpu() if back_end == "cuda" else policy(batch)


@cache
def _photo(name, height, width):
    image = torch.tensor(load_sample_image(name)).permute(2, 0, 1)[:, 60:360, 150:500]
    return F.resize(image, [height, width]).contiguous()


def photo(height=40, width=56, name="flower.jpg"):
    return _photo(name, height, width).clone()


def levels_apart(first, second):
    """Absolute differences in 8-bit levels, whatever the two types."""
    assert first.shape == second.shape
    first, second = (x.double() * (255 if x.is_floating_point() else 1) for x in (first, second))
    return (first - second).abs()


def exactly(op, magnitude, **fields):
    """A node with no random sign."""
    return Node(op, None if magnitude is None else (magnitude, magnitude), **fields)


def path_probabilities(root):
    """Each sequence of op names with its probability, straight from the definition of a tree."""
    totals = {}

    def visit(node, path, share, applied=True):
        for option in (node.choices or [node]) if applied else [Node("identity")]:
            part = share / len(node.choices) if applied and node.choices else share
            here = path if option.op == "identity" else (*path, option.op)
            for child in node.children:
                visit(child, here, part * child.p)
            totals[here] = totals.get(here, 0) + part * (1 - sum(c.p for c in node.children))

    visit(root, (), root.p)
    visit(root, (), 1 - root.p, applied=False)
    return {path: share for path, share in totals.items() if share > 1e-12}


@st.composite
def trees(draw, names=tuple(BUILT_IN), depth=4, p=None):
    def leaf():
        name = draw(st.sampled_from([*names, "identity"]))
        return name, draw(st.sampled_from([None, *OPS[name].trials])) if name in OPS else None

    shares = st.sampled_from([0, 0.1, 0.3, 0.5, 0.8, 1])
    p = draw(shares) if p is None else p
    left = right = None
    shape = draw(st.sampled_from(["left", "right", "both", "both", "none"])) if depth > 1 else ""
    if shape in ("left", "both"):
        left = draw(trees(names, depth - 1))
    if shape in ("right", "both"):
        right = draw(trees(names, depth - 1, 1 - left.p if left else None))
    if draw(st.integers(0, 4)) == 4:
        choices = [Node(*leaf()) for _ in range(draw(st.integers(1, 3)))]
        return Node("any_of", None, p, left, right, choices=choices)
    return Node(*leaf(), p, left, right)
