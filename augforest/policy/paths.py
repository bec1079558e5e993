"""Drawing paths through trees, with one compiled walk for a sample and for a batch."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from augforest.jit.compiling import helper, kernel, readable
from augforest.jit.pointers import Pointer, after, pointer
from augforest.policy.node import Node
from augforest.policy.ops import Op

OpT = TypeVar("OpT", bound=Op)
Floats: TypeAlias = NDArray[np.float64]

NO_OP = -1
# At each level a sample has a uniform for the branch, one for `any_of`, and those of the op. The
# walk turns these into the op's number, the count of its arguments, and the arguments.
OP, ARITY, ARGUMENTS = 0, 1, 2

_END = -1
_NAME = attrgetter("name")


class _Stop(NamedTuple):
    """A place on the walk: the rows of the actions that it picks from, and the way on."""

    first_action: int = 0
    action_count: int = 1
    left: int = _END
    right: int = _END
    left_below: float = 0.0
    right_below: float = 0.0


class _Action(NamedTuple):
    """An op whose magnitude is `low + span * u + jump * (u >= 0.5)` for a uniform `u`."""

    op: int = NO_OP
    magnitudes: int = 0
    arity: int = 0
    low: float = 0.0
    span: float = 0.0
    jump: float = 0.0


_COLUMNS = len(_Stop._fields)


class Group(NamedTuple, Generic[OpT]):
    """The samples that get one op at one level, and an array for each of the op's arguments."""

    op: OpT
    rows: NDArray[np.intp]
    arguments: Floats


class PathSampler(Generic[OpT]):
    """Turns `width` uniforms for each sample into that sample's ops and their arguments.

    Attributes:
        own_ops: The ops of each tree. By default, those in `ops` that it names.
        numbered: The ops that the trees use, by their position in `ops`, or after those.
        table: The stops and actions, for `walk`. Row t is the start of tree t.
    """

    def __init__(
        self, roots: Sequence[Node], ops: Mapping[str, OpT], own_ops: Sequence[list[OpT]] = ()
    ) -> None:
        self.own_ops = own_ops or [
            [ops[name] for name in sorted({node.op for node in root.nodes()} & set(ops))]
            for root in roots
        ]
        # A name may have been registered again since a tree was built.
        known = list(ops.values())
        used = sorted({id(op): op for own in self.own_ops for op in own}.values(), key=_NAME)
        known += [op for op in used if op not in known]
        positions = {id(op): known.index(op) for op in used}
        self.numbered = {positions[id(op)]: op for op in used}
        self.ops = list(self.numbered.values())
        self.depth = max(root.depth for root in roots)
        self.stride = ARGUMENTS + max((op.arity for op in self.ops), default=0)
        self.width = self.depth * self.stride

        rows: list[Any] = [*[_Stop()] * len(roots), _Action()]
        for start, root in enumerate(roots):
            numbers = {op.name: positions[id(op)] for op in self.own_ops[start]}
            applied = self._add(root, numbers, rows)
            rows.append(rows[applied]._replace(first_action=len(roots), action_count=1))
            rows[start] = _Stop(left=applied, right=len(rows) - 1, left_below=root.p, right_below=1)
        self.table = np.array(rows, np.float64)

    def one(self, uniforms: Floats) -> list[tuple[OpT, list[float]]]:
        """The ops on one sample's path from the first root, each with its arguments.

        Like `many`, it writes over `uniforms`.
        """
        _walk_each(self.table, uniforms, self.stride, FIRST_TREE)
        (row,) = uniforms.tolist()
        return [
            (self.numbered[row[at]], row[at + ARGUMENTS : at + ARGUMENTS + int(row[at + ARITY])])
            for at in range(0, self.width, self.stride)
            if row[at] != NO_OP
        ]

    def many(self, uniforms: Floats, trees: Any = None) -> list[list[Group[OpT]]]:
        """For each level of the tree, the rows of `uniforms` grouped by the op that they get.

        `trees` has the number of each row's root.
        """
        _walk_each(self.table, uniforms, self.stride, FIRST_TREE if trees is None else trees)
        levels = []
        for level in uniforms.reshape(-1, self.depth, self.stride).transpose(1, 2, 0):
            present, groups = set(level[OP].tolist()), []
            for number, op in self.numbered.items():
                if number in present:
                    (rows,) = (level[OP] == number).nonzero()
                    groups.append(Group(op, rows, level[ARGUMENTS : ARGUMENTS + op.arity, rows]))
            levels.append(groups)
        return levels

    def _add(self, node: Node, numbers: dict[str, int], rows: list[Any]) -> int:
        options = node.choices or [node]
        stop = _Stop(len(rows), len(options))
        rows.extend(self._action(option, numbers.get(option.op, NO_OP)) for option in options)
        match node.children:
            case (lone,):
                first = self._add(lone, numbers, rows)
                stop = stop._replace(left=first, left_below=lone.p, right_below=lone.p)
            case (left, right):
                first, second = self._add(left, numbers, rows), self._add(right, numbers, rows)
                stop = stop._replace(left=first, right=second, left_below=left.p, right_below=1.0)
        rows.append(stop)
        return len(rows) - 1

    def _action(self, node: Node, number: int) -> _Action:
        if number == NO_OP:
            return _Action()
        op = self.numbered[number]
        action = _Action(number, op.magnitudes, op.arity)
        if node.magnitude is None:
            return action
        if isinstance(node.magnitude, tuple):
            low, high = node.magnitude
            return action._replace(low=low, span=high - low)
        if op.scale and op.scale.symmetric:
            return action._replace(low=-node.magnitude, jump=2 * node.magnitude)
        return action._replace(low=node.magnitude)


# One tree number stands for every sample's.
FIRST_TREE = np.zeros(1, np.int64)


@helper
def walk(table: Pointer, tree: int, uniforms: Pointer, width: int, stride: int) -> None:
    """Turn one sample's uniforms into its path, in place."""
    place = tree
    for at in range(0, width, stride):
        level = after(uniforms, at)
        branch, choice = level[0], level[1]
        level[OP] = NO_OP
        if place != _END:
            _, _, left, right, left_below, right_below = _row(table, place)
            place = int(left if branch < left_below else right if branch < right_below else _END)
        if place != _END:
            first, count, _, _, _, _ = _row(table, place)
            op, magnitudes, arity, low, span, jump = _row(table, int(first) + int(choice * count))
            level[OP], level[ARITY] = op, arity
            for axis in range(ARGUMENTS, ARGUMENTS + int(magnitudes)):
                level[axis] = low + span * level[axis] + (jump if level[axis] >= 0.5 else 0.0)


@helper
def _row(table: Pointer, number: int) -> tuple[float, float, float, float, float, float]:
    row = after(table, number * _COLUMNS)
    return row[0], row[1], row[2], row[3], row[4], row[5]


@kernel(f"{readable('f8', 2)}, f8[:, ::1], i8, i8[::1]")
def _walk_each(table: Floats, uniforms: Floats, stride: int, trees: NDArray[np.int64]) -> None:
    count, width = uniforms.shape
    for row in range(count):
        own = after(pointer(uniforms, np.float64), row * width)
        walk(pointer(table, np.float64), trees[row % len(trees)], own, width, stride)
