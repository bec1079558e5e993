import dataclasses
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from augforest import Node, sequence
from augforest_vision import TreeTransform
from tests.helpers import path_probabilities


def test_nodes_are_immutable_values():
    node = Node("rotate", [1, 2], 1)
    assert {node} == {Node("rotate", (1.0, np.float32(2)), 1.0)}
    with pytest.raises(dataclasses.FrozenInstanceError):
        node.p = 0.5


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Node("a", p=1.5), "from 0 to 1"),
        (lambda: Node("a", p=math.nan), "finite"),
        (lambda: Node("a", p=True), "must be a number"),
        (lambda: Node("a", "3"), "must be a number"),
        (lambda: Node("a", (2, 1)), "low <= high"),
        (lambda: Node("a", (1, 2, 3)), "is a pair"),
        (lambda: Node(len), "op's name"),
        (lambda: Node("a", left="b"), r"write Node\('b'\)"),
        (lambda: Node("a", left=Node("b", p=0.5), right=Node("c", p=0.6)), "sum to 1.1"),
        (lambda: Node("any_of"), "needs choices"),
        (lambda: Node("a", choices=[Node("b")]), "no other op"),
        (lambda: Node("any_of", choices=[Node("b", p=0.5)]), "put p and children"),
        (lambda: sequence(Node("a", left=Node("b"))), "childless"),
        (lambda: sequence(*[Node("a")] * 33), "depth 33"),
        (lambda: sequence(*[Node("a", p=0.5)] * 30), "10,000 nodes"),
        (lambda: TreeTransform(Node("invert", left=Node("rotat"))), "tree.left.*mean 'rotate'"),
        (lambda: TreeTransform(Node("horizontal_flip", 0.5)), "probability as p="),
        (lambda: TreeTransform(Node("solarize", 128)), "use 0 to 1"),
        (lambda: TreeTransform(Node("rotate", -10)), r"range \(-10, -10\)"),
        (lambda: TreeTransform(Node("invert"), padding_mode="reflect"), "'symmetric'"),
        (lambda: TreeTransform(Node("invert"), fill=128), "divide 8-bit levels by 255"),
        (lambda: TreeTransform(Node("invert"), interpolation="bicubic"), "'bilinear', 'nearest'"),
        (lambda: TreeTransform("policy.json"), "augforest.load"),
    ],
)
def test_a_wrong_tree_is_refused_with_the_cure(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@given(st.lists(st.sampled_from([0, 0.2, 0.5, 1]), min_size=1, max_size=5))
def test_a_sequence_applies_its_ops_independently(shares):
    found = path_probabilities(sequence(*(Node(str(i), p=p) for i, p in enumerate(shares))))
    for chosen in itertools.product([False, True], repeat=len(shares)):
        path = tuple(str(i) for i, on in enumerate(chosen) if on)
        expected = math.prod(p if on else 1 - p for p, on in zip(shares, chosen, strict=True))
        assert found.get(path, 0) == pytest.approx(expected)


def test_a_policy_prints_as_its_tree():
    left = Node("rotate", (-10, 10), 0.25, Node("cutout"))
    policy = TreeTransform(Node("invert", None, 0.5, left, Node("identity", p=0.75)))
    policy.annotate({"invert": 0.01, "rotate": 0.2}, {})
    assert str(policy).splitlines() == [
        "TreeTransform(interpolation='bilinear', fill=0.0, padding_mode='constant')",
        "invert  p=0.5",
        "|-- rotate(-10..10)  p=0.25",
        "|   `-- cutout(0.25)  p=1",
        "`-- identity  p=0.75",
        "importances (fall in validation loss):",
        "  rotate  0.2000",
        "  invert  0.0100",
    ]
