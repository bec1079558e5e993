"""What the core knows about an op, and checking a tree against a domain's ops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from augforest.policy.node import ANY_OF, IDENTITY, Magnitude, Node


class UnsuitableOpError(ValueError):
    """An op has no meaning for this kind of input. A search leaves it out."""


@dataclass(frozen=True)
class Scale:
    """The magnitudes that an op accepts. A symmetric scale has `low == -high`."""

    unit: str
    default: float | tuple[float, float]
    low: float
    high: float
    symmetric: bool = False

    def check(self, magnitude: float | tuple[float, float]) -> None:
        if not isinstance(magnitude, tuple) and self.symmetric and magnitude < 0:
            raise ValueError(
                f"a single magnitude gets a random sign, so write {-magnitude:g}; for one "
                f"direction only, write the range ({magnitude:g}, {magnitude:g})"
            )
        for end in magnitude if isinstance(magnitude, tuple) else (magnitude,):
            if not self.low <= end <= self.high:
                raise ValueError(
                    f"magnitude {end:g} is out of range; "
                    f"use {self.low:g} to {self.high:g} (unit: {self.unit})"
                )


@dataclass(frozen=True)
class Op:
    """An op. Its domain calls `function` with `axes` magnitudes, then `uniforms` draws in [0, 1).

    Attributes:
        family: Groups ops of like effect.
        trials: The magnitudes that a search tries.
        extra: Whether a search tries this built-in op only when `ops=` names it, and a user's op
            may take its name. Any new op needs this, since users may have taken the name already.
    """

    name: str
    function: Callable[..., Any]
    family: str
    scale: Scale | None = None
    trials: tuple[Magnitude, ...] = (None,)
    axes: int = 1
    uniforms: int = 0
    extra: bool = False

    @property
    def is_custom(self) -> bool:
        """Whether it came from `register_op`."""
        return isinstance(self.function, UserFunction)

    @property
    def magnitudes(self) -> int:
        return self.axes if self.scale else 0

    @property
    def arity(self) -> int:
        return self.magnitudes + self.uniforms


@dataclass(frozen=True)
class UserFunction(ABC):
    """A user's function, which a domain's subclass adapts to the way its ops are called."""

    name: str
    function: Callable[..., Any]

    @abstractmethod
    def __call__(self, target: Any, /, *magnitude: Any) -> Any: ...


def resolve(node: Node, ops: Mapping[str, Op], where: str = "tree") -> Node:
    """Check each node against `ops`, and write out default magnitudes."""
    try:
        magnitude = _checked_magnitude(node, ops)
    except ValueError as error:
        raise ValueError(f"{where} ({node.op!r}): {error}") from None
    return replace(
        node,
        magnitude=magnitude,
        left=node.left and resolve(node.left, ops, f"{where}.left"),
        right=node.right and resolve(node.right, ops, f"{where}.right"),
        choices=[resolve(c, ops, f"{where}.choices.{i}") for i, c in enumerate(node.choices)],
    )


def add_user_op(
    ops: dict[str, Op],
    call: UserFunction,
    magnitudes: Sequence[Magnitude],
    unit: str,
    limits: tuple[float, float],
    symmetric: bool,
) -> None:
    """The part of `register_op` that every domain shares."""
    name = call.name
    if not isinstance(name, str) or not name or not callable(call.function):
        raise TypeError("call register_op(name, function), with a non-empty string as the name")
    built_in = name in ops and not ops[name].is_custom
    if (built_in and not ops[name].extra) or name in (IDENTITY, ANY_OF):
        raise ValueError(f"{name!r} is a built-in op; choose another name")
    trials = tuple(Node(name, magnitude).magnitude for magnitude in magnitudes) or (None,)
    scale = None if trials[0] is None else Scale(unit, trials[0], *limits, symmetric)
    if scale and symmetric and scale.low != -scale.high:
        raise ValueError(f"a symmetric op needs limits like (-1, 1), not {limits}")
    op = Op(name, call, f"user's {name}", scale, trials)
    for magnitude in trials:
        resolve(Node(name, magnitude), {name: op}, "magnitudes")
    if built_in:  # A search tries users' ops last, in the order of their registration.
        del ops[name]
    ops[name] = op


def nearest_name(name: str, known: Iterable[str]) -> str:
    return get_close_matches(name.lower()[:100], list(known), n=1, cutoff=0)[0]


def _checked_magnitude(node: Node, ops: Mapping[str, Op]) -> Magnitude:
    if node.op not in ops and node.op not in (IDENTITY, ANY_OF):
        raise ValueError(
            f"unknown op. Did you mean {nearest_name(node.op, [*ops, IDENTITY, ANY_OF])!r}? "
            "If the op is your own, call register_op first"
        )
    scale = ops[node.op].scale if node.op in ops else None
    if scale is None:
        if node.magnitude is not None:
            raise ValueError("this op takes no magnitude; remove it, or pass a probability as p=")
        return None
    magnitude = scale.default if node.magnitude is None else node.magnitude
    scale.check(magnitude)
    return magnitude
