"""The one place that imports matplotlib."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

try:
    from matplotlib import colormaps, pyplot, rc_context
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError('plots need matplotlib: pip install "augforest[plot]"') from error

__all__ = ["Figure", "colormaps", "new_figure", "pyplot"]

ACCENT, MUTED = "#1f6fb2", "#8a8f98"


@contextmanager
def new_figure(width: float, height: float, **options: Any) -> Iterator[Figure]:
    """In inches. Text that is added inside is literal, though a name may have dollars in it."""
    settings: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9}
    with rc_context(settings | {"axes.spines.top": False, "axes.spines.right": False}):
        yield pyplot.figure(figsize=(width, height), **options)
