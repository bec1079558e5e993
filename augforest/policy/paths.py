"""Drawing paths through trees."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from augforest.lazy import LazyModule
from augforest.policy.node import Node
from augforest.policy.ops import Op

OpT = TypeVar("OpT", bound=Op)
Floats: TypeAlias = NDArray[np.float64]

NO_OP = -1
# At each level a sample has a uniform for the branch, one for `any_of`, and those of the op. The
# walk writes the op's number over the first, and turns the op's own into its arguments.
OP, CHOICE, ARGUMENTS = 0, 1, 2
# One tree number stands for every sample's.
FIRST_TREE = np.zeros(1, np.int64)

# The table's last two rows: an action that does nothing, and the place where a walk has ended.
_NOTHING, _END = -2, -1
_NAME = attrgetter("name")
_compiled = LazyModule("augforest.policy.compiled_walk")


class _Place(NamedTuple):
    """A node: the rows of the actions that it picks from, and the rows of the next places."""

    first_action: int = _NOTHING
    action_count: int = 1
    left: int = _END
    right: int = _END
    neither: int = _END
    left_below: float = 0.0
    right_below: float = 0.0


class _Action(NamedTuple):
    """An op whose magnitude is `low + span * u + jump * (u >= 0.5)` for a uniform `u`."""

    op: int = NO_OP
    magnitudes: int = 0
    low: float = 0.0
    span: float = 0.0
    jump: float = 0.0


_FIRST_ACTION, _ACTION_COUNT, _LEFT, _, _, _LEFT_BELOW, _RIGHT_BELOW = range(len(_Place._fields))
_OP, _MAGNITUDES, _LOW, _SPAN, _JUMP = range(len(_Action._fields))


class OpRows(NamedTuple, Generic[OpT]):
    """The samples that get one op at one level, and an array for each of the op's arguments."""

    op: OpT
    rows: NDArray[np.intp]
    arguments: Floats


class PathSampler(Generic[OpT]):
    """Turns `width` uniforms for each sample into that sample's ops and their arguments.

    Attributes:
        own_ops: The ops of each tree. By default, those in `ops` that it names.
        ops: The ops of all the trees. A path names an op by its position here.
        table: The places and actions, for `walk`. Row t is the start of tree t.
    """

    def __init__(
        self, roots: Sequence[Node], ops: Mapping[str, OpT], own_ops: Sequence[list[OpT]] = ()
    ) -> None:
        self.own_ops = own_ops or [
            [ops[name] for name in sorted({node.op for node in root.nodes()} & set(ops))]
            for root in roots
        ]
        # Two trees may have different ops of one name, if it was registered again in between.
        self.ops = sorted({id(op): op for own in self.own_ops for op in own}.values(), key=_NAME)
        positions = {id(op): number for number, op in enumerate(self.ops)}
        self.depth = max(root.depth for root in roots)
        self.axes = max((op.magnitudes for op in self.ops), default=0)
        self._arities = [op.arity for op in self.ops]
        self.stride = ARGUMENTS + max(self._arities, default=0)
        self.width = self.depth * self.stride

        rows: list[Any] = [_Place()] * len(roots)
        for start, root in enumerate(roots):
            numbers = {op.name: positions[id(op)] for op in self.own_ops[start]}
            applied = self._add(root, numbers, rows)
            skipped = len(rows)
            rows.append(rows[applied]._replace(first_action=_NOTHING, action_count=1))
            rows[start] = _Place(left=applied, right=skipped, left_below=root.p, right_below=1)
        self.table = np.zeros((len(rows) + 2, len(_Place._fields)))
        for target, row in zip(self.table, [*rows, _Action(), _Place()], strict=True):
            target[: len(row)] = row

    def one(self, uniforms: Floats) -> list[tuple[OpT, list[float]]]:
        """The ops on one sample's path from the first root, each with its arguments.

        Like `many`, it writes over `uniforms`.
        """
        _compiled.walk_each(self.table, FIRST_TREE, uniforms, self.stride, self.axes)
        (row,) = uniforms.tolist()
        return [
            (self.ops[number], row[at + ARGUMENTS : at + ARGUMENTS + self._arities[number]])
            for at in range(0, self.width, self.stride)
            if (number := int(row[at])) != NO_OP
        ]

    def many(self, uniforms: Floats, trees: Any = None) -> list[list[OpRows[OpT]]]:
        """For each level of the tree, the rows of `uniforms` grouped by the op that they get.

        `trees` has the number of each row's root.
        """
        trees = FIRST_TREE if trees is None else trees
        _compiled.walk_each(self.table, trees, uniforms, self.stride, self.axes)
        levels = []
        for level in uniforms.reshape(-1, self.depth, self.stride).transpose(1, 2, 0):
            present, groups = set(level[OP].tolist()), []
            for number, op in enumerate(self.ops):
                if number in present:
                    (rows,) = (level[OP] == number).nonzero()
                    groups.append(OpRows(op, rows, level[ARGUMENTS : ARGUMENTS + op.arity, rows]))
            levels.append(groups)
        return levels

    def _add(self, node: Node, numbers: dict[str, int], rows: list[Any]) -> int:
        options = node.choices or [node]
        place = _Place(len(rows), len(options))
        rows.extend(self._action(option, numbers.get(option.op, NO_OP)) for option in options)
        match node.children:
            case (lone,):
                first = self._add(lone, numbers, rows)
                place = place._replace(left=first, left_below=lone.p, right_below=lone.p)
            case (left, right):
                first, second = self._add(left, numbers, rows), self._add(right, numbers, rows)
                place = place._replace(left=first, right=second, left_below=left.p, right_below=1.0)
        rows.append(place)
        return len(rows) - 1

    def _action(self, node: Node, number: int) -> _Action:
        if number == NO_OP:
            return _Action()
        op = self.ops[number]
        action = _Action(number, op.magnitudes)
        if node.magnitude is None:
            return action
        if isinstance(node.magnitude, tuple):
            low, high = node.magnitude
            return action._replace(low=low, span=high - low)
        if op.scale and op.scale.symmetric:
            return action._replace(low=-node.magnitude, jump=2 * node.magnitude)
        return action._replace(low=node.magnitude)


def walk(table: Floats, tree: Any, uniforms: Floats, stride: int, axes: int) -> None:
    """Turn uniforms into paths, in place. `axes` is the most magnitudes that any op takes.

    Numba compiles this for one sample. NumPy runs it for a batch, where `tree` and each
    `uniforms[i]` are vectors. That is why it chooses by arithmetic, and never with `if`.
    """
    place = tree
    for at in range(0, len(uniforms), stride):
        branch, choice = uniforms[at + OP], uniforms[at + CHOICE]
        way = 1 * (branch >= table[place, _LEFT_BELOW]) + (branch >= table[place, _RIGHT_BELOW])
        place = np.int64(table[place, _LEFT + way])
        picked = np.floor(choice * table[place, _ACTION_COUNT])
        action = np.int64(table[place, _FIRST_ACTION] + picked)
        uniforms[at + OP] = table[action, _OP]
        for axis in range(axes):
            u, is_magnitude = uniforms[at + ARGUMENTS + axis], axis < table[action, _MAGNITUDES]
            size = (
                table[action, _LOW] + table[action, _SPAN] * u + table[action, _JUMP] * (u >= 0.5)
            )
            uniforms[at + ARGUMENTS + axis] = size * is_magnitude + u * (1 - is_magnitude)
