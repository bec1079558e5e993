"""Searches that train from scratch for every candidate, as yardsticks for the cheap ones."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from augforest.policy.node import IDENTITY, Node, sequence
from augforest.search.report import Candidate, Findings, Step
from augforest.search.workbench import Workbench

PROBABILITIES = (0.5, 1.0)
MAX_TREES = 10_000
_NOTHING = Node(IDENTITY)


def search_retrain(bench: Workbench, options: Sequence[Node], max_depth: int) -> Findings:
    """Add the best op at the best probability, until none helps."""
    nodes = _at_each_probability(options)
    added: list[Node] = []
    steps = []
    while len(added) < max_depth and not bench.out_of_time:
        bench.expect((max_depth - len(added)) * len(nodes) + (not added), 0)
        trees = [sequence(*added or [_NOTHING]), *(sequence(*added, node) for node in nodes)]
        step = _best_of(bench, f"depth {len(added) + 1}", trees, [_NOTHING, *nodes])
        steps += [step] if step.candidates else []
        if step.chosen is _NOTHING:
            break
        added.append(step.chosen)
    root = sequence(*added or [_NOTHING])
    return Findings(bench.domain.transform(root, **bench.domain.hints.settings), tuple(steps))


def search_exhaustive(bench: Workbench, options: Sequence[Node], max_depth: int) -> Findings:
    """Try every tree of depth 2: a root, and one child or two that are equally likely."""
    nodes = _at_each_probability(options)
    pairs = math.comb(len(options), 2) if max_depth > 1 else 0
    count = 1 + len(nodes) * (1 + (max_depth > 1) * len(nodes) + pairs) + pairs
    if count > MAX_TREES:
        raise ValueError(
            f"search='exhaustive' would train {count:,} models, and stops at {MAX_TREES:,}; "
            "list a few nodes in ops="
        )
    trees = [_NOTHING, *nodes]
    if max_depth > 1:
        forks = list(combinations((replace(option, p=0.5) for option in options), 2))
        trees += [replace(root, left=child) for root in nodes for child in nodes]
        trees += [replace(root, left=a, right=b) for root in [_NOTHING, *nodes] for a, b in forks]
    bench.expect(len(trees), 0)
    step = _best_of(bench, "all trees", trees, trees)
    policy = bench.domain.transform(step.chosen, **bench.domain.hints.settings)
    return Findings(policy, (step,) if step.candidates else ())


def _at_each_probability(options: Sequence[Node]) -> list[Node]:
    return [replace(option, p=p) for option in options for p in PROBABILITIES]


def _best_of(bench: Workbench, place: str, trees: Sequence[Node], shown: Sequence[Node]) -> Step:
    """The first tree is the one to beat. `shown` has what the report lists for each tree."""
    bench.say(place)
    policies = [bench.domain.transform(tree, **bench.domain.hints.settings) for tree in trees]
    models = bench.train([(policy, None) for policy in policies], keep_weights=False)
    if not models:
        return Step(place, (), _NOTHING, 0.0)
    plain = trees[0] == _NOTHING
    if plain:
        bench.check_finite(models[0])
    candidates = [Candidate(n, m.score.loss) for n, m in zip(shown, models, strict=False)]
    allowed = candidates[plain and bench.objective.needs_augmentation :] or candidates
    best = min(allowed, key=lambda candidate: candidate.loss)
    return Step(place, tuple(candidates), best.node, candidates[0].loss - best.loss)
