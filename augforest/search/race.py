"""The default search: screen every option by forward passes, then race the best by training.

The learned tree and the fixed policies all go on from one short training without augmentation. In
each round, each trains a little further from its own weights, so their scores stay comparable.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from augforest.policy.node import IDENTITY, Node, sequence
from augforest.search.proposals import Proposal, Proposals
from augforest.search.report import (
    NO_AUGMENTATION,
    NOISE_ERRORS,
    Candidate,
    Findings,
    Standing,
    Step,
)
from augforest.search.screen import affordable_samples, screen
from augforest.search.workbench import Model, Policy, Workbench
from augforest.training.scoring import Lead, Score

_NOTHING = Node(IDENTITY)
# Shares of one plain training. Rounds half as long again chose no better.
_WARM_UP = 0.35
_FIRST_ROUND = 0.15
_LATER_ROUND = 0.2
# The first round has this many proposals and fixed policies in all. Later rounds have proposals.
_FIRST_WIDTH, _SECOND_WIDTH, _LATER_WIDTH = 7, 3, 2
_LEAST_CHANGE = 0.02
# The lead, in standard errors, that takes the place of a likelier choice.
_TO_DISPLACE = 1.0
# A share of the loss. A model that has learnt little prefers some op, any op, by a hair.
_LEAST_GAIN = 0.005


@dataclass(frozen=True, eq=False)
class _Contestant:
    """A fixed policy has a `name`, and a learned one `added` nodes. `scores` has one a round."""

    policy: Policy
    model: Model
    name: str | None = None
    added: tuple[Node, ...] = ()
    scores: tuple[Score, ...] = ()

    @property
    def loss(self) -> float:
        return self.model.score.loss

    def lead_over(self, other: "_Contestant") -> Lead:
        return self.model.score.lead_over(other.model.score)


def search_race(
    bench: Workbench, options: Sequence[Node], max_depth: int, *, any_op: bool
) -> Findings:
    """`any_op` says that the user did not restrict the ops, so a fixed policy may be returned."""
    fixed = _fixed_policies(bench)
    may_win = [name for name, p in fixed.items() if any_op and p.root.most_ops() <= max_depth]
    options = [o for o in options if bench.change(_tree(bench, [o])) > _LEAST_CHANGE]
    if bench.objective.needs_augmentation and not options:
        raise ValueError("none of the ops changes this data, so the views are equal; list others")
    samples = affordable_samples(bench, len(options))
    widths = [max(_FIRST_WIDTH - len(fixed), 2), _SECOND_WIDTH, *[_LATER_WIDTH] * max_depth]
    costs = [(_FIRST_WIDTH + 2) * _FIRST_ROUND]
    costs += [(width + 2) * _LATER_ROUND for width in widths[1:max_depth]]
    bench.expect(_WARM_UP + sum(costs[:3]), len(options), samples)

    bench.say("first model")
    first = bench.train([(_tree(bench, []), None)], _WARM_UP)
    if not first:
        return _without_evidence(bench, {name: fixed[name] for name in may_win}, options)
    bench.check_finite(first[0])
    bench.say("screening")
    screened = screen(bench, first[0], options, samples)
    proposals = Proposals(screened, bench.domain)
    # Symmetries need no race: the screen measures them with less noise than a training could.
    symmetries = proposals.symmetries()[: max_depth // 2]
    candidates = tuple(Candidate(result.option, result.loss) for result in screened)
    steps = [Step("screen", candidates, *choice) for choice in symmetries or [(_NOTHING, 0.0)]]

    tried = [node for node, _ in symmetries]
    race = _Race(bench, first[0], tried, fixed, may_win)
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
        if number and step.chosen is _NOTHING:
            break

    if race.tree.scores or race.tree.added:
        return race.findings(steps)
    unfinished = _without_evidence(bench, {name: fixed[name] for name in may_win}, options)
    return replace(unfinished, steps=tuple(steps) if screened else ())


class _Race:
    def __init__(
        self,
        bench: Workbench,
        model: Model,
        added: Sequence[Node],
        fixed: dict[str, Policy],
        may_win: Sequence[str],
    ) -> None:
        self.tree = _Contestant(_tree(bench, added), model, added=tuple(added))
        rivals = {NO_AUGMENTATION: _tree(bench, []), **fixed}
        self._rivals = [_Contestant(policy, model, name) for name, policy in rivals.items()]
        self._dropped: list[_Contestant] = []
        self._bench = bench
        self._may_win = {*may_win, *[NO_AUGMENTATION] * (not bench.objective.needs_augmentation)}

    def run_round(self, proposals: Sequence[Proposal]) -> Step | None:
        """Grow the tree by one of the proposals, or by none. `None` means that time ran out."""
        bench, number = self._bench, len(self.tree.scores)
        bench.say(_place(number))
        grown = [(*self.tree.added, proposal.node) for proposal in proposals]
        learned = [replace(self.tree, policy=_tree(bench, nodes), added=nodes) for nodes in grown]
        entrants = [self.tree, *learned, *self._rivals]
        runs = [(entrant.policy, entrant.model) for entrant in entrants]
        models = bench.train(runs, _LATER_ROUND if number else _FIRST_ROUND)
        if len(models) < min(2, len(entrants)):
            return None
        control, *others = (
            replace(entrant, model=model, scores=(*entrant.scores, model.score))
            for entrant, model in zip(entrants, models, strict=False)
        )
        learned, rivals = others[: len(learned)], others[len(learned) :]

        self.tree = control
        for entrant, proposal in zip(learned, proposals, strict=False):
            needed = proposal.doubt if self.tree is control else _TO_DISPLACE
            must_add = bench.objective.needs_augmentation and not self.tree.added
            if must_add or entrant.lead_over(self.tree).exceeds(needed):
                self.tree = entrant
        self._dropped += self._rivals[len(rivals) :]
        self._rivals = self._survivors(rivals)
        self._dropped += [rival for rival in rivals if rival not in self._rivals]
        going_on = {entrant.model.key for entrant in [self.tree, *self._rivals]}
        bench.discard(m for m in [*(e.model for e in entrants), *models] if m.key not in going_on)

        candidates = [Candidate(_NOTHING, control.loss)]
        candidates += [Candidate(entrant.added[-1], entrant.loss) for entrant in learned]
        chosen = _NOTHING if self.tree is control else self.tree.added[-1]
        gain = control.loss - self.tree.loss
        return Step(_place(number), tuple(candidates), chosen, gain if math.isfinite(gain) else 0.0)

    def findings(self, steps: Sequence[Step]) -> Findings:
        winner = self._winner() if self.tree.scores else self.tree
        self._bench.discard(contestant.model for contestant in [self.tree, *self._rivals])
        standings = []
        for rival in [*self._rivals, *self._dropped]:
            if rival.scores and rival is not winner:
                last = min(len(rival.scores), len(winner.scores)) - 1
                lead = winner.scores[last].lead_over(rival.scores[last])
                loss, final = rival.scores[last].loss, len(rival.scores) == len(winner.scores)
                standings.append(Standing(str(rival.name), _place(last), final, loss, *lead))
        return Findings(winner.policy, tuple(steps), tuple(standings), winner.name)

    def _survivors(self, rivals: Sequence[_Contestant]) -> list[_Contestant]:
        """No augmentation and the best fixed policy go on, unless they are clearly behind."""
        close = [r for r in rivals if not self.tree.lead_over(r).exceeds(NOISE_ERRORS)]
        fixed = sorted((r for r in close if r.name != NO_AUGMENTATION), key=lambda r: r.loss)
        best = fixed[:1] + [rival for rival in fixed if rival.name in self._may_win][:1]
        return [rival for rival in close if rival.name == NO_AUGMENTATION or rival in best]

    def _winner(self) -> _Contestant:
        winner = self.tree
        allowed = [rival for rival in self._rivals if rival.name in self._may_win]
        # No augmentation comes first in the list, and has the last word.
        for rival in reversed(allowed):
            lead = winner.lead_over(rival)
            if rival.name == NO_AUGMENTATION:
                hoped_for = lead.size + self._bench.domain.hints.optimism * lead.error
                winner = winner if hoped_for >= _LEAST_GAIN * abs(rival.loss) else rival
            elif lead.size < -_TO_DISPLACE * lead.error:
                winner = rival
        if math.isinf(winner.loss):
            dropped = [r for r in self._dropped if r.name in self._may_win and r.scores]
            return min([winner, *dropped], key=lambda contestant: contestant.loss)
        return winner


def _fixed_policies(bench: Workbench) -> dict[str, Policy]:
    usable = {}
    sample = bench.rig.train_set.source[0]
    for name, policy in bench.domain.fixed_policies(sample, bench.objective.name).items():
        try:
            bench.change(policy)
        except ValueError:  # It refuses this data, which the user's choice of ops may not.
            continue
        usable[name] = policy
    return usable


def _without_evidence(
    bench: Workbench, fixed: dict[str, Policy], options: Sequence[Node]
) -> Findings:
    if not bench.objective.needs_augmentation:
        return Findings(_tree(bench, []), ())
    name = next(iter(fixed), None)
    return Findings(fixed[name] if name else _tree(bench, options[:1]), (), (), name)


def _tree(bench: Workbench, nodes: Sequence[Node]) -> Policy:
    if not nodes:
        return bench.domain.transform(_NOTHING)
    return bench.domain.transform(sequence(*nodes), **bench.domain.hints.settings)


def _place(number: int) -> str:
    return f"round {number + 1}"
