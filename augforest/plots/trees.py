"""Trees as boxes and arrows."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from augforest.plots.figures import MUTED, Figure, colormaps, new_figure, pyplot
from augforest.policy.node import IDENTITY, Node
from augforest.policy.text import describe_op
from augforest.policy.tree import TreePolicy

MAX_NODES = 600
# A notebook shows a wider picture too small to read.
_WIDEST_IN_A_NOTEBOOK = 30
# In inches.
_LINE, _LETTER, _PADDING, _ACROSS, _DOWN, _TITLE = 0.155, 0.073, 0.22, 0.18, 0.45, 0.4
_WRAP, _MOST_CHOICES = 26, 14

Panels = Sequence[tuple[str, TreePolicy[Any]]]


@dataclass
class _Box:
    """`x` is its centre, from the left of its tree."""

    node: Node
    text: str
    level: int
    children: list["_Box"]
    x: float = 0.0

    @property
    def width(self) -> float:
        return _LETTER * max(map(len, self.text.splitlines())) + _PADDING

    @property
    def height(self) -> float:
        return _LINE * len(self.text.splitlines()) + _PADDING / 2

    def all(self) -> list["_Box"]:
        return [self, *(box for child in self.children for box in child.all())]


class _Layout:
    def __init__(self, title: str, tree: TreePolicy[Any]) -> None:
        self.title, self.importances = textwrap.shorten(title, 70), tree.importances()
        root = _boxes(tree.root, self.importances, 0)
        self.width = max(_place(root), 1.15 * _LETTER * len(self.title))
        self.boxes = root.all()
        self.shift = self.width / 2 - (_extent(root, -1) + _extent(root, 1)) / 2
        self.tops = [_TITLE * bool(title)]
        for level in range(tree.root.depth):
            tallest = max(box.height for box in self.boxes if box.level == level)
            self.tops.append(self.tops[-1] + tallest + _DOWN)
        self.height = self.tops[-1] - _DOWN / 3


def plot_trees(panels: Panels) -> Figure:
    if (count := _node_count(panels)) > MAX_NODES:
        raise ValueError(
            f"a picture holds {MAX_NODES} nodes, not {count:,}; print the policy, or plot one of "
            "its trees"
        )
    layouts = [_Layout(*panel) for panel in panels]
    rows = _rows(layouts)
    widths = [sum(layout.width + 2 * _ACROSS for layout in row) for row in rows]
    heights = [max(layout.height for layout in row) + _ACROSS for row in rows]
    largest = max((v for layout in layouts for v in layout.importances.values()), default=0)
    width, height = max(*widths, 4.2 * (largest > 0)), sum(heights) + 0.3 * (largest > 0)
    with new_figure(width, height) as figure:
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        axes.axis("off")
        top = _ACROSS
        for row, row_width, row_height in zip(rows, widths, heights, strict=True):
            left = (width - row_width) / 2 + _ACROSS
            for layout in row:
                _draw(axes, layout, left, top, largest)
                left += layout.width + 2 * _ACROSS
            top += row_height
        if largest > 0:
            note = "importance: the fall in validation loss when the op was added"
            axes.text(width / 2, height - 0.1, note, ha="center", color=MUTED, size=8)
    return figure


def png_of_trees(panels: Panels) -> bytes | None:
    if _node_count(panels) > MAX_NODES:
        return None
    figure, stream = plot_trees(panels), io.BytesIO()
    if figure.get_figwidth() <= _WIDEST_IN_A_NOTEBOOK:
        figure.savefig(stream, format="png", dpi=100)
    pyplot.close(figure)
    return stream.getvalue() or None


def _node_count(panels: Panels) -> int:
    def count(node: Node) -> int:
        return 1 + sum(map(count, node.children))

    return sum(count(tree.root) for _, tree in panels)


def _rows(layouts: Sequence[_Layout]) -> list[list[_Layout]]:
    """In order, making a picture somewhat wider than it is tall."""
    area = sum((layout.width + 2 * _ACROSS) * layout.height for layout in layouts)
    room, used = max(math.sqrt(2.4 * area), 9), math.inf
    rows: list[list[_Layout]] = []
    for layout in layouts:
        if used + layout.width > room:
            rows.append([])
            used = 0
        rows[-1].append(layout)
        used += layout.width + 2 * _ACROSS
    return rows


def _boxes(node: Node, importances: Mapping[str, float], level: int) -> _Box:
    if node.choices:
        names = [choice.op for choice in node.choices]
        if len(names) <= 3:
            names = list(map(describe_op, node.choices))
        if len(names) > _MOST_CHOICES:
            names[_MOST_CHOICES:] = [f"{len(names) - _MOST_CHOICES} more"]
        lines = ["any of", *textwrap.wrap(", ".join(names), _WRAP, break_on_hyphens=False)]
    else:
        size = describe_op(node).removeprefix(node.op).strip("()").replace("..", " to ")
        lines = [*textwrap.wrap(node.op, _WRAP), *filter(None, [size])]
    if level == 0 and node.op != IDENTITY:
        lines.append(f"p = {node.p:.2g}")
    if node.op in importances:
        lines.append(f"importance {importances[node.op]:.3f}")
    children = [_boxes(child, importances, level + 1) for child in node.children]
    return _Box(node, "\n".join(lines), level, children)


def _place(box: _Box) -> float:
    """Set each `x` in a subtree that starts at 0, and return the subtree's width."""
    left = 0.0
    for child in box.children:
        width = _place(child)
        _move(child, left)
        left += width + _ACROSS
    box.x = sum(child.x for child in box.children) / max(len(box.children), 1)
    _move(box, -_extent(box, -1))
    return _extent(box, 1)


def _move(box: _Box, distance: float) -> None:
    for own in box.all():
        own.x += distance


def _extent(box: _Box, side: int) -> float:
    return side * max(side * own.x + own.width / 2 for own in box.all())


def _draw(axes: Any, layout: _Layout, left: float, top: float, largest: float) -> None:
    axes.text(left + layout.width / 2, top + 0.2, layout.title, ha="center", weight="bold")
    left += layout.shift
    for box in layout.boxes:
        x, y = left + box.x, top + layout.tops[box.level]
        strength = max(layout.importances.get(box.node.op, 0), 0) / (largest or 1)
        idle = box.node.op == IDENTITY
        colour = "white" if idle else colormaps["Blues"](0.08 + 0.42 * strength)
        frame = {"boxstyle": "round,pad=0.45", "fc": colour, "ec": MUTED, "lw": 0.8}
        style = {"color": MUTED if idle else "black", "bbox": frame, "zorder": 3}
        axes.text(x, y + box.height / 2, box.text, ha="center", va="center", **style)
        for child in box.children:
            start = x, y + box.height + 0.02
            end = left + child.x, top + layout.tops[child.level]
            arrow = {"arrowstyle": "-|>", "color": "#444", "lw": 0.5 + 1.5 * child.node.p}
            axes.annotate("", end, start, arrowprops=arrow)
            middle = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2 - 0.04
            backing = {"boxstyle": "round,pad=0.12", "fc": "white", "ec": "none"}
            label = {"ha": "center", "va": "center", "size": 8, "bbox": backing, "zorder": 4}
            axes.text(*middle, f"p = {child.node.p:.2g}", **label)
