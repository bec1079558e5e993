"""A forest as a PyG transform."""

from typing import Any, Self

from torch_geometric.transforms import BaseTransform

from augforest.transforms import Forest
from augforest_graph.ops import OPS
from augforest_graph.transforms.editor import GraphEditor
from augforest_graph.transforms.tree import TreeTransform, apply_levels


class ForestTransform(Forest[TreeTransform], BaseTransform):
    """Augments each graph with its group's tree. It takes what a `TreeTransform` takes.

    `group=` is a label, or a label for each graph of a batch. Without it, the forest asks its
    grouper. Only in a `mixture` does each graph draw a tree by weight.
    """

    tree_type = TreeTransform

    def _prepare(self) -> None:
        # One sampler draws the paths of all trees, so each op runs once at each level of a batch.
        self._paths, self._path_uniforms = self._joint_sampler(OPS)
        self._roles = {k: v for tree in self._tree_list for k, v in tree.settings["roles"].items()}
        self._changes = max(tree.changes for tree in self._tree_list)

    def with_roles(self, /, **roles: str) -> Self:
        """A copy of this forest that also knows these attributes' roles."""
        return self._with_trees({g: tree.with_roles(**roles) for g, tree in self._trees.items()})

    def __call__(self, data: Any, group: Any = None) -> Any:
        return self.forward(data, group)

    def forward(self, data: Any, group: Any = None) -> Any:
        editor = GraphEditor(data, self._roles, self._changes)
        if editor.structure.num_graphs == 1:
            return self._tree_list[self.route_one(data, group)].augment(editor)
        numbers = self.route(data, group, editor.structure.num_graphs)
        uniforms = self._path_uniforms.many(len(numbers))
        return apply_levels(editor, self._paths.many(uniforms, numbers))
