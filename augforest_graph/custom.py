"""Ops that users write."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from torch_geometric.data import Data, HeteroData

from augforest.policy.node import Magnitude
from augforest.policy.ops import UserFunction, add_user_op
from augforest_graph.ops import OPS
from augforest_graph.transforms.editor import GraphEditor
from augforest_graph.transforms.separation import SeparatedBatch


def register_op(
    name: str,
    function: Callable[..., Any],
    *,
    magnitudes: Sequence[Magnitude] = (),
    unit: str = "magnitude",
    limits: tuple[float, float] = (-math.inf, math.inf),
    symmetric: bool = False,
) -> None:
    """Make `function` an op that trees, files and searches can name.

    `function` takes a copy of one graph, and a magnitude if `magnitudes` lists any, and returns a
    graph with the same attributes. A PyG transform will do. A batch is split for it and collated
    again. The other arguments are those of `augforest_vision.register_op`.
    """
    add_user_op(OPS, _GraphFunction(name, function), magnitudes, unit, limits, symmetric)


class _GraphFunction(UserFunction):
    """Pickles of policies name this class, so it must stay in this module."""

    def __call__(self, editor: GraphEditor, /, *arguments: Any) -> None:
        chosen, *magnitudes = arguments
        batch = SeparatedBatch(editor.write(), editor.roles, editor.found)
        graphs = batch.graphs
        for row, *size in zip(chosen if len(graphs) > 1 else [0], *magnitudes, strict=False):
            result = self.function(graphs[row].clone(), *map(float, size))
            if not isinstance(result, Data | HeteroData):
                raise TypeError(
                    f"the op {self.name!r} must return a graph, not {type(result).__name__}"
                )
            graphs[row] = result
        editor.read(batch.collate())
