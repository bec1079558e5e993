"""Searches that train from scratch for every candidate, to measure the cheap ones against."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from augforest.policy.decisions import Candidate, Decision
from augforest.policy.node import Node, sequence
from augforest.search.evaluator import NOTHING, Evaluator, SearchResult

PROBABILITIES = (0.5, 1.0)
MAX_TREES = 10_000


def search_retrain(evaluator: Evaluator, options: Sequence[Node], max_depth: int) -> SearchResult:
    """Add the best op at the best probability, until none helps."""
    nodes = _at_each_probability(options)
    added: list[Node] = []
    steps = []
    while len(added) < max_depth and not evaluator.out_of_time:
        evaluator.expect((max_depth - len(added)) * len(nodes) + (not added), 0)
        trees = [sequence(*added or [NOTHING]), *(sequence(*added, node) for node in nodes)]
        step = _best_of(evaluator, f"depth {len(added) + 1}", trees, [NOTHING, *nodes])
        steps += [step] if step.candidates else []
        if step.chosen is NOTHING:
            break
        added.append(step.chosen)
    return SearchResult(evaluator.transform(sequence(*added or [NOTHING])), tuple(steps))


def search_exhaustive(
    evaluator: Evaluator, options: Sequence[Node], max_depth: int
) -> SearchResult:
    """Try every tree of depth 2: a root, and one child or two that are equally likely."""
    nodes = _at_each_probability(options)
    pairs = math.comb(len(options), 2) if max_depth > 1 else 0
    count = 1 + len(nodes) * (1 + (max_depth > 1) * len(nodes) + pairs) + pairs
    if count > MAX_TREES:
        raise ValueError(
            f"search='exhaustive' would train {count:,} models, and stops at {MAX_TREES:,}; "
            "list a few nodes in ops="
        )
    trees = [NOTHING, *nodes]
    if max_depth > 1:
        forks = list(combinations((replace(option, p=0.5) for option in options), 2))
        trees += [replace(root, left=child) for root in nodes for child in nodes]
        trees += [replace(root, left=a, right=b) for root in [NOTHING, *nodes] for a, b in forks]
    evaluator.expect(len(trees), 0)
    step = _best_of(evaluator, "all trees", trees, trees)
    return SearchResult(evaluator.transform(step.chosen), (step,) if step.candidates else ())


def _at_each_probability(options: Sequence[Node]) -> list[Node]:
    return [replace(option, p=p) for option in options for p in PROBABILITIES]


def _best_of(
    evaluator: Evaluator, place: str, trees: Sequence[Node], shown: Sequence[Node]
) -> Decision:
    """The first tree is the one to beat. `shown` has what the report lists for each tree."""
    evaluator.say(place)
    models = evaluator.train([(evaluator.transform(t), None) for t in trees], keep_weights=False)
    if not models:
        return Decision(place, (), NOTHING, 0.0)
    plain = trees[0] == NOTHING
    if plain:
        evaluator.check_finite(models[0])
    candidates = [Candidate(n, m.score.loss) for n, m in zip(shown, models, strict=False)]
    allowed = candidates[plain and evaluator.objective.needs_augmentation :] or candidates
    best = min(allowed, key=lambda candidate: candidate.loss)
    return Decision(place, tuple(candidates), best.node, candidates[0].loss - best.loss)
