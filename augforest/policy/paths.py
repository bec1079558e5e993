"""Drawing paths through a tree: in plain Python for one sample, in NumPy for many.

Both walks read the same tables and the same uniforms, so they draw the same paths.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from augforest.policy.node import Node
from augforest.policy.ops import Op

OpT = TypeVar("OpT", bound=Op)

_END, _START = 0, 1
_NO_OP = -1


class _Stop(NamedTuple):
    """A place on the walk: the actions that it picks from, and the way on."""

    first_action: int = 0
    action_count: int = 1
    left: int = _END
    right: int = _END
    left_below: float = 0.0
    right_below: float = 0.0


class _Action(NamedTuple):
    """An op whose magnitude is `low + span * u + jump * (u >= 0.5)` for a uniform `u`."""

    op: int = _NO_OP
    low: float = 0.0
    span: float = 0.0
    jump: float = 0.0


class Group(NamedTuple, Generic[OpT]):
    """The samples that get one op at one level, and an array for each of the op's arguments."""

    op: OpT
    rows: NDArray[np.intp]
    arguments: list[NDArray[np.float64]]


class PathSampler(Generic[OpT]):
    """Turns `width` uniforms for each sample into that sample's ops and their arguments."""

    def __init__(self, roots: Sequence[Node], ops: Mapping[str, OpT]) -> None:
        names = {node.op for root in roots for node in root.nodes()}
        self.ops = [ops[name] for name in sorted(names & set(ops))]
        self._numbers = {op.name: number for number, op in enumerate(self.ops)}
        self._arities = [(op.magnitudes, op.magnitudes + op.uniforms) for op in self.ops]
        # Each level has a uniform for the branch, one for `any_of`, and those of the op.
        self._stride = 2 + max((total for _, total in self._arities), default=0)
        self.width = max(root.depth for root in roots) * self._stride

        self._actions = [_Action()]
        self._stops = [_Stop()] * (_START + len(roots))
        for start, root in enumerate(roots, _START):
            applied = self._add(root)
            self._stops.append(self._stops[applied]._replace(first_action=0, action_count=1))
            skipped = len(self._stops) - 1
            self._stops[start] = _Stop(
                left=applied, right=skipped, left_below=root.p, right_below=1.0
            )
        self._stop_table = np.array(self._stops, dtype=np.float64).T
        self._action_table = np.array(self._actions, dtype=np.float64).T
        # The walk for one sample is hot, and CPython unpacks plain tuples fastest.
        kinds = [
            (op, range(magnitudes), total)
            for op, (magnitudes, total) in zip(self.ops, self._arities, strict=True)
        ]
        self._stop_rows: list[Any] = [tuple(stop) for stop in self._stops]
        self._action_rows: list[Any] = [
            None if action.op == _NO_OP else (*kinds[action.op], *action[1:])
            for action in self._actions
        ]
        self._levels = range(0, self.width, self._stride)

    def one(self, uniforms: list[float]) -> list[tuple[OpT, list[float]]]:
        """The ops on one sample's path from the first root, each with its arguments."""
        path = []
        stops, actions = self._stop_rows, self._action_rows
        _, _, left, right, left_below, right_below = stops[_START]
        for at in self._levels:
            branch = uniforms[at]
            if branch >= right_below:
                break
            stop = stops[left if branch < left_below else right]
            first, count, left, right, left_below, right_below = stop
            if action := actions[first if count == 1 else first + int(uniforms[at + 1] * count)]:
                op, axes, total, low, span, jump = action
                arguments = uniforms[at + 2 : at + 2 + total]
                for axis in axes:
                    u = arguments[axis]
                    arguments[axis] = low + span * u + (jump if u >= 0.5 else 0.0)
                path.append((op, arguments))
        return path

    def many(
        self, uniforms: NDArray[np.float64], trees: NDArray[np.intp] | int = 0
    ) -> list[list[Group[OpT]]]:
        """For each level of the tree, the rows of `uniforms` grouped by the op that they get.

        `trees` has the number of each row's root.
        """
        levels = []
        stops = self._stop_table[:, np.full(len(uniforms), _START) + trees]
        for at in self._levels:
            branch, choice, *draws = uniforms[:, at : at + self._stride].T
            _, _, left, right, left_below, right_below = stops
            entered = np.where(branch < left_below, left, right)
            stops = self._stop_table[:, np.where(branch < right_below, entered, _END).astype(int)]
            actions = stops[0].astype(int) + (choice * stops[1]).astype(int)
            numbers, low, span, jump = self._action_table[:, actions]
            sizes = [low + span * u + jump * (u >= 0.5) for u in draws]
            groups = []
            for number, (magnitudes, total) in enumerate(self._arities):
                rows = np.flatnonzero(numbers == number)
                if len(rows):
                    columns = sizes[:magnitudes] + draws[magnitudes:total]
                    groups.append(Group(self.ops[number], rows, [c[rows] for c in columns]))
            levels.append(groups)
        return levels

    def _add(self, node: Node) -> int:
        options = node.choices or [node]
        stop = _Stop(len(self._actions), len(options))
        self._actions.extend(map(self._action, options))
        match node.children:
            case (lone,):
                stop = stop._replace(left=self._add(lone), left_below=lone.p, right_below=lone.p)
            case (left, right):
                stop = stop._replace(
                    left=self._add(left), right=self._add(right), left_below=left.p, right_below=1.0
                )
        self._stops.append(stop)
        return len(self._stops) - 1

    def _action(self, node: Node) -> _Action:
        number = self._numbers.get(node.op, _NO_OP)
        if node.magnitude is None:
            return _Action(number)
        if isinstance(node.magnitude, tuple):
            low, high = node.magnitude
            return _Action(number, low, span=high - low)
        scale = self.ops[number].scale
        if scale and scale.symmetric:
            return _Action(number, -node.magnitude, jump=2 * node.magnitude)
        return _Action(number, node.magnitude)
