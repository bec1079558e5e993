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

from augforest.policy.decisions import Candidate, Decision
from augforest.policy.node import IDENTITY, Node, sequence
from augforest.search.evaluator import NOTHING, Evaluator, Model, SearchResult

PROBABILITIES = tuple(tenths / 10 for tenths in range(11))

# Childless nodes by position: the root is 1, and the children of i are 2i and 2i + 1.
Layout: TypeAlias = dict[int, Node]
Path: TypeAlias = tuple[Node, ...]


def search_paper(evaluator: Evaluator, options: Sequence[Node], max_depth: int) -> SearchResult:
    options = [NOTHING, *options]  # first, so that it wins ties
    layout: Layout = {}
    open_positions = [1]
    best_loss = math.inf
    picker = random.Random(evaluator.seed)
    losses = _PathLosses(evaluator)
    steps: list[Decision] = []
    while open_positions and max(layout, default=0).bit_length() < max_depth:
        position = open_positions.pop(picker.randrange(len(open_positions)))
        # The tree may stop at any step, so the estimate covers the nodes now open.
        nodes_left = len(open_positions) + 1 + 2 * (not layout)
        evaluator.expect(nodes_left, nodes_left * len(options))
        evaluator.say(_place(position))
        sibling = layout.get(position ^ 1)
        grid = PROBABILITIES if sibling is None else (1 - sibling.p,)
        prefixes = _arrivals(layout, position) if max(grid) > 0 else {}
        losses.measure(layout, [_extended(prefix, o) for prefix in prefixes for o in options])
        if evaluator.out_of_time:
            break

        before = losses.of(layout)
        if math.isinf(before):  # The last op to be added made training diverge, so it loses.
            while steps and _paths(layout) == losses.trained_on:
                layout.popitem()
                steps.pop()
            break
        candidates = []
        for option in options:
            slope = losses.slope(prefixes, option)
            p = max(grid) if slope < 0 else min(grid)
            candidates.append(Candidate(replace(option, p=p), before + slope * p if p else before))
        layout[position] = min(candidates, key=lambda candidate: candidate.loss).node

        after = losses.of(layout)
        steps.append(
            Decision(_place(position), tuple(candidates), layout[position], before - after)
        )
        if after < best_loss:
            best_loss = after
            open_positions += [2 * position, 2 * position + 1]
    return SearchResult(evaluator.domain.transform(_as_chain(layout)), tuple(steps))


class _PathLosses:
    """Validation losses under a model trained with one tree. Each path is evaluated once."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.trained_on: dict[Path, float] = {}
        self._evaluator = evaluator
        self._models: list[Model] = []
        self._known: dict[Path, float] = {}

    def measure(self, layout: Layout, paths: Sequence[Path]) -> None:
        evaluator = self._evaluator
        # A node that changed no path would only train the same model again.
        if self.trained_on != _paths(layout):
            evaluator.discard(self._models)
            self.trained_on, self._known = _paths(layout), {}
            self._models = evaluator.train([(evaluator.domain.transform(_as_chain(layout)), None)])
        for model in self._models:
            if not layout:
                evaluator.check_finite(model)
            self._known.setdefault((), evaluator.scorer.uncalibrated(model.predictions).loss)
            new = [p for p in dict.fromkeys([*_paths(layout), *paths]) if p not in self._known]
            views = [evaluator.domain.transform(sequence(*path or [NOTHING])) for path in new]
            for path, predictions in zip(new, evaluator.predict(model, views), strict=False):
                self._known[path] = evaluator.scorer.uncalibrated(predictions).loss

    def of(self, layout: Layout) -> float:
        return sum(share * self._known[path] for path, share in _paths(layout).items())

    def slope(self, prefixes: dict[Path, float], option: Node) -> float:
        """How the loss changes with the probability of `option` behind these paths."""
        return sum(
            share * (self._known[_extended(prefix, option)] - self._known[prefix])
            for prefix, share in prefixes.items()
        )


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
    return sequence(*path or [NOTHING])


def _place(position: int) -> str:
    return ".".join(["tree", *("right" if bit == "1" else "left" for bit in bin(position)[3:])])
