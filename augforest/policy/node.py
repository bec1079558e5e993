"""The tree of ops, as immutable data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TypeAlias

IDENTITY = "identity"
ANY_OF = "any_of"
MAX_DEPTH = 32
MAX_NODES = 10_000
_SUM_TOLERANCE = 1e-6

Magnitude: TypeAlias = float | tuple[float, float] | None


@dataclass(frozen=True)
class Node:
    """One op of a tree, with the subtrees that may follow it.

    The root's op is applied with probability `p`, and the walk goes on either way. From a node the
    walk enters `left` with `left.p` or `right` with `right.p`, and applies that child's op. Where
    a lone child is not entered, the walk ends.

    Args:
        op: The op's name.
        magnitude: A size in the op's unit, given a random sign if the op is symmetric; or a
            `(low, high)` range to draw from uniformly; or `None` for the op's default.
        p: See above. Two siblings sum to 1.
        choices: For `any_of` alone: childless nodes, of which one is drawn uniformly.

    >>> tree = Node("horizontal_flip", p=0.5, left=Node("rotate", (-15, 15), p=0.8))
    >>> tree.depth
    2
    """

    op: str
    magnitude: Magnitude = None
    p: float = 1.0
    left: Node | None = None
    right: Node | None = None
    choices: Sequence[Node] = field(default=(), kw_only=True)
    depth: int = field(init=False, repr=False, compare=False)
    size: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.op, str):
            raise TypeError(f"op must be an op's name, such as 'identity', not {self.op!r}")
        self._set("magnitude", _magnitude(self.magnitude))
        self._set("p", _number(self.p, "p"))
        self._set("choices", tuple(self.choices))
        if not 0 <= self.p <= 1:
            raise ValueError(f"p is a probability, from 0 to 1, not {self.p:g}")
        for other in (*self.children, *self.choices):
            if not isinstance(other, Node):
                raise TypeError(f"children and choices must be Nodes: write Node({other!r})")
        self._check_siblings()
        self._check_choices()
        self._set("depth", 1 + max((child.depth for child in self.children), default=0))
        self._set("size", 1 + len(self.choices) + sum(child.size for child in self.children))
        if self.depth > MAX_DEPTH or self.size > MAX_NODES:
            raise ValueError(
                f"the tree has depth {self.depth} and {self.size:,} nodes; "
                f"shrink it to at most depth {MAX_DEPTH} and {MAX_NODES:,} nodes"
            )

    @property
    def children(self) -> tuple[Node, ...]:
        return tuple(child for child in (self.left, self.right) if child is not None)

    def nodes(self) -> Iterator[Node]:
        """This node, its choices, and those of every node below it."""
        yield self
        yield from self.choices
        for child in self.children:
            yield from child.nodes()

    def most_ops(self) -> int:
        """The most ops that any path applies."""
        return (self.op != IDENTITY) + max((c.most_ops() for c in self.children), default=0)

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check_siblings(self) -> None:
        if self.left and self.right and abs(self.left.p + self.right.p - 1) > _SUM_TOLERANCE:
            raise ValueError(
                f"the children {self.left.op!r} (p={self.left.p:.7g}) and {self.right.op!r} "
                f"(p={self.right.p:.7g}) sum to {self.left.p + self.right.p:.7g}; "
                "make two siblings sum to 1"
            )

    def _check_choices(self) -> None:
        if (self.op == ANY_OF) != bool(self.choices):
            raise ValueError("'any_of' needs choices=[Node(...), ...], and no other op takes them")
        for choice in self.choices:
            if choice.children or choice.choices or choice.p != 1:
                raise ValueError(
                    f"the choice {choice.op!r} must have an op and a magnitude only; "
                    "put p and children on the 'any_of' node"
                )


def sequence(first: Node, *rest: Node) -> Node:
    """The tree that applies childless nodes in turn, each with its own independent `p`.

    >>> tree = sequence(Node("horizontal_flip", p=0.5), Node("cutout", p=0.25), Node("invert"))
    >>> [(child.op, child.p, child.left.op) for child in tree.children]
    [('cutout', 0.25, 'invert'), ('identity', 0.75, 'invert')]
    """
    if any(step.children for step in (first, *rest)):
        raise ValueError("sequence() joins childless nodes; pass each op as a Node of its own")
    left = right = None
    for step in reversed(rest):
        skip = Node(IDENTITY, p=round(1 - step.p, 12), left=left, right=right)
        left = replace(step, left=left, right=right)
        right = skip if skip.children and skip.p > 0 else None
    return replace(first, left=left, right=right)


def one_of(first: Node, *rest: Node) -> Node:
    """The tree that runs one of several trees, each as likely as the others."""

    def choice(trees: Sequence[Node], p: float) -> Node:
        if len(trees) > 1:
            half = len(trees) // 2
            share = half / len(trees)
            left, right = choice(trees[:half], share), choice(trees[half:], 1 - share)
            return Node(IDENTITY, None, p, left, right)
        # A root is passed through when it is skipped, but a child is not.
        (root,) = trees
        skip = Node(IDENTITY, None, 1 - root.p, root.left, root.right)
        return Node(IDENTITY, None, p, root, skip)

    return choice((first, *rest), 1)


def _number(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value}")
    return float(value)


def _magnitude(value: object) -> Magnitude:
    if value is None:
        return None
    if not isinstance(value, tuple | list):
        return _number(value, "magnitude")
    ends = [_number(end, "magnitude") for end in value]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError(f"a magnitude range is a pair (low, high) with low <= high, not {value}")
    return ends[0], ends[1]
