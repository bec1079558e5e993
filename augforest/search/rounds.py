"""The rounds of the default search, in which a growing tree races the fixed policies.

All go on from one short training without augmentation. In each round, each trains a little further
from its own weights, so their scores stay comparable.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from augforest.policy.node import IDENTITY, Node, sequence
from augforest.search.proposals import Proposal
from augforest.search.report import (
    NO_AUGMENTATION,
    NOISE_ERRORS,
    Candidate,
    Findings,
    Standing,
    Step,
)
from augforest.search.workbench import Model, Policy, Workbench
from augforest.training.scoring import Lead, Score

NOTHING = Node(IDENTITY)
# Shares of one plain training. Rounds half as long again chose no better.
FIRST_ROUND = 0.15
LATER_ROUND = 0.2
# The final is shortened to keep the whole search within this many.
_MOST_TRAININGS = 5.2
_FINAL = "the final"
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


class Rounds:
    def __init__(
        self,
        bench: Workbench,
        model: Model,
        added: Sequence[Node],
        fixed: dict[str, Policy],
        may_win: Sequence[str],
    ) -> None:
        self.tree = _Contestant(tree_of(bench, added), model, added=tuple(added))
        rivals = {NO_AUGMENTATION: tree_of(bench, []), **fixed}
        self._rivals = [_Contestant(policy, model, name) for name, policy in rivals.items()]
        self._dropped: list[_Contestant] = []
        self._bench = bench
        self._may_win = {*may_win, *[NO_AUGMENTATION] * (not bench.objective.needs_augmentation)}

    def run_round(self, proposals: Sequence[Proposal]) -> Step | None:
        """Grow the tree by one of the proposals, or by none. `None` means that time ran out."""
        bench, number = self._bench, len(self.tree.scores)
        bench.say(_place(number))
        grown = [(*self.tree.added, proposal.node) for proposal in proposals]
        learned = [replace(self.tree, policy=tree_of(bench, nodes), added=nodes) for nodes in grown]
        entrants = [self.tree, *learned, *self._rivals]
        runs = [(entrant.policy, entrant.model) for entrant in entrants]
        models = bench.train(runs, LATER_ROUND if number else FIRST_ROUND)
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

        candidates = [Candidate(NOTHING, control.loss)]
        candidates += [Candidate(entrant.added[-1], entrant.loss) for entrant in learned]
        chosen = NOTHING if self.tree is control else self.tree.added[-1]
        gain = control.loss - self.tree.loss
        return Step(_place(number), tuple(candidates), chosen, gain if math.isfinite(gain) else 0.0)

    def findings(self, steps: Sequence[Step]) -> Findings:
        winner = self._winner() if self.tree.scores else self.tree
        self._bench.discard(contestant.model for contestant in [self.tree, *self._rivals])
        standings = {}
        doubted = self._bench.domain.hints.optimism < 0 and NO_AUGMENTATION in self._may_win
        if doubted and winner.policy.root.most_ops() and (final := self._run_final(winner)):
            step, winner, standing = final
            steps, standings[standing.name] = [*steps, step], standing
        for rival in [*self._rivals, *self._dropped]:
            if rival.scores and winner.scores and rival is not winner:
                last = min(len(rival.scores), len(winner.scores)) - 1
                lead = winner.scores[last].lead_over(rival.scores[last])
                name, to_the_end = str(rival.name), len(rival.scores) >= len(winner.scores)
                standing = Standing(name, _place(last), to_the_end, rival.scores[last].loss, *lead)
                standings.setdefault(name, standing)
        return Findings(winner.policy, tuple(steps), tuple(standings.values()), winner.name)

    def _run_final(self, leader: _Contestant) -> tuple[Step, _Contestant, Standing] | None:
        """The best of many short trainings may be lucky, so it must win again from scratch."""
        bench = self._bench
        plain = next(r for r in [*self._rivals, *self._dropped] if r.name == NO_AUGMENTATION)
        length = min(max((_MOST_TRAININGS - bench.trainings) / 2, 0.5), 1)
        bench.expect(2 * length, 0)
        bench.say(_FINAL)
        models = bench.train(
            [(plain.policy, None), (leader.policy, None)], length, keep_weights=False
        )
        if len(models) < 2:
            return None
        pair = [replace(c, model=model) for c, model in zip((plain, leader), models, strict=True)]
        step = Step(_FINAL, tuple(Candidate(c.policy.root, c.loss) for c in pair), NOTHING, 0.0)
        confirmed = _worthwhile(models[1], models[0], optimism=0)
        loser, winner = pair if confirmed else pair[::-1]
        name, lead = loser.name or "the learned tree", winner.lead_over(loser)
        return step, leader if confirmed else plain, Standing(name, _FINAL, True, loser.loss, *lead)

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
            if rival.name == NO_AUGMENTATION:
                optimism = self._bench.domain.hints.optimism
                winner = winner if _worthwhile(winner.model, rival.model, optimism) else rival
            elif rival.lead_over(winner).exceeds(_TO_DISPLACE):
                winner = rival
        if math.isinf(winner.loss):
            dropped = [r for r in self._dropped if r.name in self._may_win and r.scores]
            return min([winner, *dropped], key=lambda contestant: contestant.loss)
        return winner


def _worthwhile(augmented: Model, plain: Model, optimism: float) -> bool:
    lead = augmented.score.lead_over(plain.score)
    return lead.size + optimism * lead.error >= _LEAST_GAIN * abs(plain.score.loss)


def tree_of(bench: Workbench, nodes: Sequence[Node]) -> Policy:
    if not nodes:
        return bench.domain.transform(NOTHING)
    return bench.domain.transform(sequence(*nodes), **bench.domain.hints.settings)


def _place(number: int) -> str:
    return f"round {number + 1}"
