"""The table of graph ops, by name."""

from collections.abc import Callable

from augforest.policy.ops import Op, Scale
from augforest_graph.structure import Floats, Structure

OPS: dict[str, Op] = {}
# A kernel counts up from its seed, so the seeds for two node or edge types start this far apart.
SEED_STEP = 2**53

_Function = Callable[[Structure, Floats, int], None]


def graph_op(
    family: str, unit: str, trials: tuple[float, ...] = (0.05, 0.1, 0.2, 0.3), most: float = 1
) -> Callable[[_Function], _Function]:
    """Register a function as an op. It must leave a graph alone whose magnitude is 0."""

    def register(function: _Function) -> _Function:
        name = function.__name__
        OPS[name] = Op(name, function, family, Scale(unit, 0.2, 0, most), trials, uniforms=1)
        return function

    return register
