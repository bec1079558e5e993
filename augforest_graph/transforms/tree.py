"""A tree as a PyG transform."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from torch_geometric.transforms import BaseTransform

from augforest.policy.node import Node
from augforest.policy.ops import Op
from augforest.policy.paths import OpRows
from augforest.transforms import Tree
from augforest_graph.ops import OPS
from augforest_graph.transforms.editor import GraphEditor
from augforest_graph.transforms.roles.names import Changes, check_roles

_SEEDS = 2**52
_CHANGES_BY_FAMILY = {"nodes": Changes.NODES, "edges": Changes.EDGES}


class TreeTransform(Tree[Op], BaseTransform):
    """Augments a graph along a random path through a tree.

    Takes a `Data`, a `HeteroData` or a `Batch` of either, on any device, and returns a new one.
    Each graph of a batch draws its own path.

    Args:
        root: The tree.
        roles: What attributes belong to, such as `"node"`, `"edge"` or `"graph"`, where the data
            leaves that open.

    >>> import torch
    >>> from torch_geometric.data import Data
    >>> pair = Data(x=torch.ones(2, 1), edge_index=torch.tensor([[0, 1], [1, 0]]))
    >>> TreeTransform(Node("drop_nodes", 0.5))(pair)
    Data(x=[1, 1], edge_index=[2, 0])
    """

    domain = "graph"

    def __init__(self, root: Node, *, roles: Mapping[str, str] | None = None) -> None:
        super().__init__(root, OPS)
        self._roles = check_roles({} if roles is None else roles)
        built_in = [op for op in self.ops if not op.is_custom]
        self.changes = max(
            (_CHANGES_BY_FAMILY.get(op.family, Changes.FEATURES) for op in built_in),
            default=Changes.FEATURES,
        )

    @property
    def settings(self) -> dict[str, Any]:
        return {"roles": dict(self._roles)}

    def with_roles(self, /, **roles: str) -> Self:
        """A copy of this policy that also knows these attributes' roles."""
        return self.with_settings(roles=self._roles | roles)

    def __call__(self, data: Any) -> Any:
        return self.forward(data)  # The base class would make a second shallow copy.

    def forward(self, data: Any) -> Any:
        return self.augment(GraphEditor(data, self._roles, self.changes))

    def augment(self, editor: GraphEditor) -> Any:
        """Draw and apply a path for each of the editor's graphs, and return the result."""
        if (graphs := editor.structure.num_graphs) != 1:
            return apply_levels(editor, self._sampler.many(self._uniforms.many(graphs)))
        for op, arguments in self._sampler.one(self._uniforms.one()):
            if op.is_custom:
                op.function(editor, [0], *([size] for size in arguments))
            else:
                op.function(editor.structure, np.array(arguments[:1]), int(arguments[1] * _SEEDS))
        return editor.write()


def apply_levels(editor: GraphEditor, levels: list[list[OpRows[Op]]]) -> Any:
    """At each level of the tree, run each op once, on all the graphs that drew it."""
    for groups in levels:
        for op, rows, columns in groups:
            if op.is_custom:
                op.function(editor, rows, *columns)
            else:
                magnitudes = np.bincount(rows, columns[0], editor.structure.num_graphs)
                op.function(editor.structure, magnitudes, int(columns[1][0] * _SEEDS))
    return editor.write()
