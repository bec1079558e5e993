"""The default search: screen every option by forward passes, then race the best by training."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from augforest.domains import Domain
from augforest.policy.node import Node
from augforest.search.proposals import Proposals
from augforest.search.report import (
    Candidate,
    Findings,
    Step,
)
from augforest.search.rounds import FIRST_ROUND, LATER_ROUND, NOTHING, Rounds, tree_of
from augforest.search.screen import affordable_samples, screen
from augforest.search.workbench import Policy, Workbench

# A share of one plain training.
_WARM_UP = 0.35
# The first round has this many proposals and fixed policies in all. Later rounds have proposals.
_FIRST_WIDTH, _SECOND_WIDTH, _LATER_WIDTH = 7, 3, 2
_LEAST_CHANGE = 0.02


def search_race(bench: Workbench, options: Sequence[Node], max_depth: int) -> Findings:
    sample = bench.rig.train_set.source[0]
    bench.fixed = dict(bench.domain.fixed_policies(sample, bench.objective.name))
    fixed = {name: p for name, p in bench.fixed.items() if not math.isnan(bench.change(p))}
    allowed = may_be_returned(fixed, bench.any_op, max_depth)
    options = [o for o in options if bench.change(tree_of(bench, [o])) > _LEAST_CHANGE]
    if bench.objective.needs_augmentation and not options:
        raise ValueError("none of the ops changes this data, so the views are equal; list others")
    samples = affordable_samples(bench, len(options))
    widths = [max(_FIRST_WIDTH - len(fixed), 2), _SECOND_WIDTH, *[_LATER_WIDTH] * max_depth]
    costs = [(_FIRST_WIDTH + 2) * FIRST_ROUND]
    costs += [(width + 2) * LATER_ROUND for width in widths[1:max_depth]]
    bench.expect(_WARM_UP + sum(costs[:3]), len(options), samples)

    bench.say("first model")
    first = bench.train([(tree_of(bench, []), None)], _WARM_UP)
    unfinished = without_evidence(
        bench.domain, bench.objective.needs_augmentation, allowed, options
    )
    if not first:
        return unfinished
    bench.check_finite(first[0])
    bench.say("screening")
    screened = screen(bench, first[0], options, samples)
    proposals = Proposals([s for s in screened if s.option.op not in bench.left_out], bench.domain)
    # Symmetries need no race: the screen measures them with less noise than a training could.
    symmetries = proposals.symmetries()[: max_depth // 2]
    candidates = tuple(Candidate(result.option, result.loss) for result in screened)
    steps = [Step("screen", candidates, *choice) for choice in symmetries or [(NOTHING, 0.0)]]

    tried = [node for node, _ in symmetries]
    race = Rounds(bench, first[0], tried, fixed, list(allowed))
    for number in range(max_depth):
        room = max_depth - len(race.tree.added)
        entries = (
            proposals.for_round(number, race.tree.added, tried)[: widths[number]] if room else []
        )
        if number and not entries:
            break
        tried += [entry.node for entry in entries]
        bench.expect(sum(costs[number : max(3, number + 1)][: max(room, 1)]), 0)
        if (step := race.run_round(entries)) is None:
            break
        steps.append(step)
        if number and step.chosen is NOTHING:
            break

    if race.tree.scores or race.tree.added:
        return race.findings(steps)
    return replace(unfinished, steps=tuple(steps) if screened else ())


def may_be_returned(fixed: Mapping[str, Policy], any_op: bool, max_depth: int) -> dict[str, Policy]:
    """A user who listed ops wants a tree of those."""
    return {name: p for name, p in fixed.items() if any_op and p.root.most_ops() <= max_depth}


def without_evidence(
    domain: Domain, needs_augmentation: bool, fixed: Mapping[str, Policy], options: Sequence[Node]
) -> Findings:
    """The result of a search whose scores are missing, or mean nothing."""
    if not needs_augmentation:
        return Findings(domain.transform(NOTHING), ())
    name = next(iter(fixed), None)
    policy = fixed[name] if name else domain.transform(options[0], **domain.hints.settings)
    return Findings(policy, (), (), name)
