"""What trees and forests share: being saved and being shown.

DataLoader workers import this module, so pydantic and matplotlib wait until they are needed.
"""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from augforest.policy.tree import TreePolicy


class Policy:
    __call__: Callable[..., Any]

    def file_content(self) -> bytes:
        """What `save` writes."""
        raise NotImplementedError

    def panels(self) -> list[tuple[str, "TreePolicy[Any]"]]:
        """The trees to draw, each with a title."""
        raise NotImplementedError

    def trace(self, sample: Any, group: Any = None) -> tuple[Any, list[str]]:
        """One augmented sample, and the ops that it got, with their magnitudes."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy as JSON. If that fails, a file already at `path` stays as it was."""
        from augforest.policy import file

        file.replace_file(path, self.file_content())

    def plot(self) -> "Figure":
        """Draw the tree or trees, with their probabilities and importances."""
        from augforest.plots.trees import plot_trees

        return plot_trees(self.panels())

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

        return png_of_trees(self.panels())
