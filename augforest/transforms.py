"""Trees and forests as users get them: with a report and pictures. Each domain subclasses both.

DataLoader workers import this module, so pydantic and matplotlib wait until they are needed.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

from augforest.policy.base import Policy
from augforest.policy.forest import ForestPolicy, TreeT
from augforest.policy.ops import Op
from augforest.policy.tree import TreePolicy
from augforest.reports.forest import ForestReport
from augforest.reports.search import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OpT = TypeVar("OpT", bound=Op)


class _Plottable(Policy):
    def plot(self) -> "Figure":
        """Draw the tree or trees, with their probabilities and importances."""
        from augforest.plots.trees import plot_trees

        return plot_trees(self.titled_trees())

    def preview(self, samples: Any, draws: int = 5, groups: Any = None) -> "Figure":
        """Draw each sample beside some augmented versions, with the path that each took.

        Args:
            samples: One sample, a list or batch of them, or a data set. The first 8 are shown.
            groups: For a forest, a label for all the samples or for each.
        """
        from augforest.plots.previews import plot_previews

        return plot_previews(self, samples, draws, groups)

    def _repr_png_(self) -> bytes | None:
        """Notebooks show this, or the text if there is none."""
        if find_spec("matplotlib") is None:
            return None
        from augforest.plots.trees import png_of_trees

        return png_of_trees(self.titled_trees())


class Tree(TreePolicy[OpT], _Plottable):
    report: Report | None

    def __reduce__(self) -> tuple[Any, ...]:
        from augforest.policy.pickling import reduce_tree

        return reduce_tree(self, self._uniforms.rank())


class Forest(ForestPolicy[TreeT], _Plottable):
    report: ForestReport | None

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the model: a DataLoader's worker needs none, and cannot take a GPU's."""
        from augforest.policy.pickling import reduce_forest

        return reduce_forest(self, self._uniforms.rank())


class FittedTree(Tree[Any]):
    """The static type of what `fit_tree` returns: the domain's `TreeTransform`, with a report."""

    report: Report


class FittedForest(Forest[Tree[Any]]):
    """The static type of what `fit_forest` returns."""

    report: ForestReport
