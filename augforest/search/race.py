"""The default search: screen every option by forward passes, then train briefly with the best."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from augforest.data.domain import FitDomain
from augforest.policy.decisions import Candidate, Decision
from augforest.policy.node import Node
from augforest.search.evaluator import NOTHING, Evaluator, Policy, SearchResult
from augforest.search.proposals import Proposals
from augforest.search.rounds import FIRST_ROUND, LATER_ROUND, Race
from augforest.search.screen import affordable_samples, screen

# The length of the first model's training, as a share of one plain training.
_WARM_UP = 0.35
# How many proposals train in a round. The first round's number includes the fixed policies.
_FIRST_WIDTH, _SECOND_WIDTH, _LATER_WIDTH = 7, 3, 2
_LEAST_CHANGE = 0.02


def search_race(evaluator: Evaluator, options: Sequence[Node], max_depth: int) -> SearchResult:
    sample = evaluator.experiment.train_set.store[0]
    evaluator.fixed = dict(evaluator.domain.fixed_policies(sample, evaluator.objective.name))
    fixed = {name: p for name, p in evaluator.fixed.items() if not math.isnan(evaluator.change(p))}
    allowed = may_be_returned(fixed, evaluator.any_op, max_depth)
    options = [o for o in options if evaluator.change(evaluator.tree_of([o])) > _LEAST_CHANGE]
    if evaluator.objective.needs_augmentation and not options:
        raise ValueError("none of the ops changes this data, so the views are equal; list others")
    samples = affordable_samples(evaluator, len(options))
    widths = [max(_FIRST_WIDTH - len(fixed), 2), _SECOND_WIDTH, *[_LATER_WIDTH] * max_depth]
    costs = [(_FIRST_WIDTH + 2) * FIRST_ROUND]
    costs += [(width + 2) * LATER_ROUND for width in widths[1:max_depth]]
    evaluator.expect(_WARM_UP + sum(costs[:3]), len(options), samples)

    evaluator.say("first model")
    first = evaluator.train([(evaluator.tree_of([]), None)], _WARM_UP)
    unfinished = without_evidence(
        evaluator.domain, evaluator.objective.needs_augmentation, allowed, options
    )
    if not first:
        return unfinished
    evaluator.check_finite(first[0])
    evaluator.say("screening")
    screened = screen(evaluator, first[0], options, samples)
    proposals = Proposals(
        [s for s in screened if s.option.op not in evaluator.left_out], evaluator.domain
    )
    # Symmetries are added at once: the screen measures them with less noise than a training could.
    symmetries = proposals.symmetries()[: max_depth // 2]
    candidates = tuple(Candidate(result.option, result.loss) for result in screened)
    steps = [Decision("screen", candidates, *choice) for choice in symmetries or [(NOTHING, 0.0)]]

    tried = [node for node, _ in symmetries]
    race = Race(evaluator, first[0], tried, fixed, list(allowed))
    for number in range(max_depth):
        room = max_depth - len(race.tree.added)
        offered = (
            proposals.for_round(number, race.tree.added, tried)[: widths[number]] if room else []
        )
        if number and not offered:
            break
        tried += [proposal.node for proposal in offered]
        evaluator.expect(sum(costs[number : max(3, number + 1)][: max(room, 1)]), 0)
        if (step := race.run_round(offered)) is None:
            break
        steps.append(step)
        if number and step.chosen is NOTHING:
            break

    if race.tree.scores or race.tree.added:
        return race.result(steps)
    return replace(unfinished, steps=tuple(steps) if screened else ())


def may_be_returned(fixed: Mapping[str, Policy], any_op: bool, max_depth: int) -> dict[str, Policy]:
    """A user who listed ops wants a tree of those."""
    return {name: p for name, p in fixed.items() if any_op and p.root.most_ops() <= max_depth}


def without_evidence(
    domain: FitDomain,
    needs_augmentation: bool,
    fixed: Mapping[str, Policy],
    options: Sequence[Node],
) -> SearchResult:
    """The result of a search whose scores are missing, or mean nothing."""
    if not needs_augmentation:
        return SearchResult(domain.transform(NOTHING), ())
    name = next(iter(fixed), None)
    policy = fixed[name] if name else domain.transform(options[0], **domain.hints.settings)
    return SearchResult(policy, (), (), name)
