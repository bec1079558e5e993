"""Samples beside what a policy makes of them."""

import textwrap
from collections.abc import Sequence
from typing import Any, Protocol

from augforest.plots.figures import Figure, new_figure
from augforest.policy.domain import domain_named
from augforest.policy.groups import as_groups

MOST_SAMPLES, MOST_DRAWS = 8, 16
# In inches.
_SIDE, _LINE = 1.6, 0.14


class Viewer(Protocol):
    """A domain's `viewer`."""

    def first(self, samples: Any, count: int) -> Sequence[Any]:
        """Up to `count` inputs from a sample, a batch or a data set, ready for `draw`."""

    def draw(self, axes: Any, item: Any) -> None:
        """Draw one of those inputs, or what a policy made of it, on matplotlib's axes."""


def plot_previews(policy: Any, samples: Any, draws: int, groups: Any) -> Figure:
    if not 1 <= draws <= MOST_DRAWS:
        raise ValueError(f"draws must be from 1 to {MOST_DRAWS}, not {draws}")
    viewer: Viewer = domain_named(policy.domain).viewer
    originals = viewer.first(samples, MOST_SAMPLES)
    labels: list[Any] = [None] if groups is None else as_groups(groups)
    labels = labels * len(originals) if len(labels) == 1 else labels
    if not 0 < len(originals) <= len(labels):
        raise ValueError("preview needs some samples, and one group for them all or one for each")
    rows = [
        [(original, ["original"]), *(policy.trace(original, label) for _ in range(draws))]
        for original, label in zip(originals, labels, strict=False)
    ]
    lines = max(len(steps) for row in rows for _, steps in row)
    size = (1 + draws) * _SIDE, len(rows) * (_SIDE + _LINE * lines)
    with new_figure(*size, layout="constrained") as figure:
        for row, cells in zip(
            rows, figure.subplots(len(rows), 1 + draws, squeeze=False), strict=True
        ):
            for (sample, steps), axes in zip(row, cells, strict=True):
                viewer.draw(axes, sample)
                axes.set(xticks=[], yticks=[], frame_on=False)
                caption = "\n".join(textwrap.fill(step, 28) for step in steps or ["unchanged"])
                axes.set_xlabel(caption, size=7.5)
    return figure
