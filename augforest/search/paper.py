"""Algorithm 1 of "Learning Tree-Structured Composition of Data Augmentation".

A tree's loss (equation 2) is the mean loss of its paths, weighted by their probabilities. So one
validation pass for each option, behind the new node's prefix, scores it at every probability.
"""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from augforest.policy.node import IDENTITY, Node, sequence
from augforest.search.report import Candidate, Step
from augforest.search.workbench import Workbench

PROBABILITIES = tuple(tenths / 10 for tenths in range(11))

# Childless nodes by position: the root is 1, and the children of i are 2i and 2i + 1.
Layout: TypeAlias = dict[int, Node]
Path: TypeAlias = tuple[Node, ...]


def search_paper(
    bench: Workbench, options: Sequence[Node], max_depth: int
) -> tuple[Node, list[Step]]:
    options = [Node(IDENTITY), *options]  # first, so that it wins ties
    layout: Layout = {}
    open_positions = [1]
    best_loss = math.inf
    picker = random.Random(bench.seed)
    losses: _PathLosses | None = None
    steps = []
    while open_positions and max(layout, default=0).bit_length() < max_depth:
        position = open_positions.pop(picker.randrange(len(open_positions)))
        # The tree may stop at any step, so the estimate covers the nodes now open.
        nodes_left = len(open_positions) + 1 + 2 * (not layout)
        bench.expect(nodes_left * bench.epochs, nodes_left * len(options))
        bench.progress.say(_place(position))
        # A node that changed no path would only train the same model again.
        if losses is None or losses.trained_on != _paths(layout):
            losses = _PathLosses(bench, layout)

        before = losses.of(layout)
        sibling = layout.get(position ^ 1)
        grid = PROBABILITIES if sibling is None else (1 - sibling.p,)
        candidates = []
        for option in options:
            slope = losses.slope(layout, position, option) if max(grid) > 0 else 0.0
            p = max(grid) if slope < 0 else min(grid)
            candidates.append(Candidate(replace(option, p=p), before + slope * p if p else before))
        layout[position] = min(candidates, key=lambda candidate: candidate.loss).node

        after = losses.of(layout)
        steps.append(Step(_place(position), tuple(candidates), layout[position], before - after))
        if after < best_loss:
            best_loss = after
            open_positions += [2 * position, 2 * position + 1]
    return _as_chain(layout), steps


class _PathLosses:
    """Validation losses under a model trained with one tree. Each path is evaluated once."""

    def __init__(self, bench: Workbench, layout: Layout) -> None:
        self.trained_on = _paths(layout)
        self._bench = bench
        self._model = bench.train_fresh(_as_chain(layout), bench.epochs)
        self._known: dict[Path, float] = {}

    def of(self, layout: Layout) -> float:
        return sum(share * self._loss(path) for path, share in _paths(layout).items())

    def slope(self, layout: Layout, position: int, option: Node) -> float:
        """How the loss changes with the probability of `option` at an empty position."""
        return sum(
            share * (self._loss(_extended(prefix, option)) - self._loss(prefix))
            for prefix, share in _arrivals(layout, position).items()
        )

    def _loss(self, path: Path) -> float:
        if path not in self._known:
            predictions = self._bench.predict(self._model, sequence(*path or [Node(IDENTITY)]))
            loss = float(self._bench.trainer.task.loss(predictions, self._bench.val_set.labels))
            self._known[path] = math.inf if math.isnan(loss) else loss
        return self._known[path]


def _extended(path: Path, node: Node) -> Path:
    return path if node.op == IDENTITY else (*path, replace(node, p=1))


def _arrivals(layout: Layout, position: int) -> dict[Path, float]:
    """The paths by which the walk reaches the parent of `position`, with their probabilities."""
    if position == 1:
        return {(): 1.0}
    parent = layout[position // 2]
    arrivals: dict[Path, float] = defaultdict(float)
    for prefix, share in _arrivals(layout, position // 2).items():
        arrivals[_extended(prefix, parent)] += share * parent.p
        if position // 2 == 1:  # The walk goes on when the root is skipped.
            arrivals[prefix] += share * (1 - parent.p)
    return {path: share for path, share in arrivals.items() if share > 0}


def _paths(layout: Layout) -> dict[Path, float]:
    """Every whole path with its probability. Each node moves some from its prefix to itself."""
    paths: dict[Path, float] = defaultdict(float, {(): 1.0})
    for position, node in layout.items():
        for prefix, share in _arrivals(layout, position).items():
            paths[prefix] -= share * node.p
            paths[_extended(prefix, node)] += share * node.p
    return {path: share for path, share in paths.items() if share > 0}


def _as_chain(layout: Layout) -> Node:
    """The tree without its dead nodes. A linear loss is least at p = 0 or 1: one path is left."""
    (path,) = _paths(layout)
    return sequence(*path or [Node(IDENTITY)])


def _place(position: int) -> str:
    return ".".join(["tree", *("right" if bit == "1" else "left" for bit in bin(position)[3:])])
