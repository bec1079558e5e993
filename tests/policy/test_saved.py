"""Files in each released format. They must open in every later release: never edit them."""

from pathlib import Path

import pytest

import augforest
from augforest import Node

EITHER = Node("any_of", p=0.25, choices=[Node("cutout", 0.5), Node("invert")])


@pytest.mark.parametrize(
    ("name", "root", "settings"),
    [
        (
            "vision-tree-1",
            Node("horizontal_flip", None, 0.5, Node("rotate", (-15, 15), 0.75), EITHER),
            {"interpolation": "nearest", "fill": [0, 0.5, 1], "padding_mode": "constant"},
        ),
        (
            "graph-tree-1",
            Node("drop_nodes", 0.1, 0.5, Node("subgraph", (0.1, 0.3), 0.25)),
            {"roles": {"charge": "node"}},
        ),
    ],
)
def test_a_released_file_opens_whole(name, root, settings):
    policy = augforest.load(Path(__file__).parent / "saved" / f"{name}.json")
    assert (policy.root, policy.settings) == (root, settings)
    assert (policy.importances(), policy.provenance) == ({root.op: 0.125}, {"seed": 0})
