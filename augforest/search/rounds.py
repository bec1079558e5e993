"""The rounds of the default search, in which a growing tree trains beside the fixed policies.

All start from one model that trained briefly without augmentation. In each round, each trains on
from its own weights, so their scores stay comparable.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from augforest.policy.decisions import NOISE_ERRORS, Candidate, Decision, Standing
from augforest.policy.node import Node
from augforest.search.evaluator import NOTHING, Evaluator, Model, Policy, SearchResult
from augforest.search.proposals import Proposal
from augforest.training.scoring import Lead, Score

NO_AUGMENTATION = "no augmentation"
# The lengths of rounds, as shares of one plain training. Longer ones chose no better.
FIRST_ROUND = 0.15
LATER_ROUND = 0.2
# The last check, from scratch, is shortened to keep the search within this many trainings.
_MOST_TRAININGS = 5.2
_FINAL = "the final"
# The lead, in standard errors, that a candidate needs to replace one that was listed before it.
_LEAD_TO_REPLACE = 1.0
# The least gain, as a share of the loss. A model that has learned little shows tiny chance gains.
_LEAST_GAIN = 0.005


@dataclass(frozen=True, eq=False)
class _Competitor:
    """A fixed policy, which has a `name`, or a tree of `added` nodes. It has a score a round."""

    policy: Policy
    model: Model
    name: str | None = None
    added: tuple[Node, ...] = ()
    scores: tuple[Score, ...] = ()

    @property
    def loss(self) -> float:
        return self.model.score.loss

    def lead_over(self, other: "_Competitor") -> Lead:
        return self.model.score.lead_over(other.model.score)


class Race:
    def __init__(
        self,
        evaluator: Evaluator,
        model: Model,
        added: Sequence[Node],
        fixed: dict[str, Policy],
        may_win: Sequence[str],
    ) -> None:
        self.tree = _Competitor(evaluator.tree_of(added), model, added=tuple(added))
        rivals = {NO_AUGMENTATION: evaluator.tree_of([]), **fixed}
        self._rivals = [_Competitor(policy, model, name) for name, policy in rivals.items()]
        self._dropped: list[_Competitor] = []
        self._evaluator = evaluator
        self._may_win = set(may_win)
        if not evaluator.objective.needs_augmentation:
            self._may_win.add(NO_AUGMENTATION)

    def run_round(self, proposals: Sequence[Proposal]) -> Decision | None:
        """Grow the tree by one of the proposals, or by none. `None` means that time ran out."""
        evaluator, number = self._evaluator, len(self.tree.scores)
        evaluator.say(_place(number))
        grown = [(*self.tree.added, proposal.node) for proposal in proposals]
        learned = [
            replace(self.tree, policy=evaluator.tree_of(nodes), added=nodes) for nodes in grown
        ]
        entries = [self.tree, *learned, *self._rivals]
        runs = [(entry.policy, entry.model) for entry in entries]
        models = evaluator.train(runs, LATER_ROUND if number else FIRST_ROUND)
        if len(models) < min(2, len(entries)):
            return None
        control, *others = (
            replace(entry, model=model, scores=(*entry.scores, model.score))
            for entry, model in zip(entries, models, strict=False)
        )
        learned, rivals = others[: len(learned)], others[len(learned) :]

        self.tree = control
        for entry, proposal in zip(learned, proposals, strict=False):
            needed = proposal.required_lead if self.tree is control else _LEAD_TO_REPLACE
            must_add = evaluator.objective.needs_augmentation and not self.tree.added
            if must_add or entry.lead_over(self.tree).exceeds(needed):
                self.tree = entry
        self._dropped += self._rivals[len(rivals) :]
        self._rivals = self._survivors(rivals)
        self._dropped += [rival for rival in rivals if rival not in self._rivals]
        still_training = {entry.model.key for entry in [self.tree, *self._rivals]}
        evaluator.discard(
            m for m in [*(e.model for e in entries), *models] if m.key not in still_training
        )

        candidates = [Candidate(NOTHING, control.loss)]
        candidates += [Candidate(entry.added[-1], entry.loss) for entry in learned]
        chosen = NOTHING if self.tree is control else self.tree.added[-1]
        gain = control.loss - self.tree.loss
        return Decision(
            _place(number), tuple(candidates), chosen, gain if math.isfinite(gain) else 0.0
        )

    def result(self, steps: Sequence[Decision]) -> SearchResult:
        winner = self._winner() if self.tree.scores else self.tree
        self._evaluator.discard(entry.model for entry in [self.tree, *self._rivals])
        standings = {}
        must_confirm = (
            self._evaluator.domain.hints.required_lead > 0 and NO_AUGMENTATION in self._may_win
        )
        if must_confirm and winner.policy.root.most_ops() and (final := self._run_final(winner)):
            step, winner, standing = final
            steps, standings[standing.name] = [*steps, step], standing
        for rival in [*self._rivals, *self._dropped]:
            if rival.scores and winner.scores and rival is not winner:
                last = min(len(rival.scores), len(winner.scores)) - 1
                lead = winner.scores[last].lead_over(rival.scores[last])
                name, to_the_end = str(rival.name), len(rival.scores) >= len(winner.scores)
                standing = Standing(name, _place(last), to_the_end, rival.scores[last].loss, *lead)
                standings.setdefault(name, standing)
        return SearchResult(winner.policy, tuple(steps), tuple(standings.values()), winner.name)

    def _run_final(self, leader: _Competitor) -> tuple[Decision, _Competitor, Standing] | None:
        """The best of many short trainings may be lucky, so it must win again from scratch."""
        evaluator = self._evaluator
        plain = next(r for r in [*self._rivals, *self._dropped] if r.name == NO_AUGMENTATION)
        length = min(max((_MOST_TRAININGS - evaluator.trainings) / 2, 0.5), 1)
        evaluator.expect(2 * length, 0)
        evaluator.say(_FINAL)
        models = evaluator.train(
            [(plain.policy, None), (leader.policy, None)], length, keep_weights=False
        )
        if len(models) < 2:
            return None
        pair = [replace(c, model=model) for c, model in zip((plain, leader), models, strict=True)]
        step = Decision(_FINAL, tuple(Candidate(c.policy.root, c.loss) for c in pair), NOTHING, 0.0)
        confirmed = _worthwhile(models[1], models[0], required_lead=0)
        loser, winner = pair if confirmed else pair[::-1]
        name, lead = loser.name or "the learned tree", winner.lead_over(loser)
        return step, leader if confirmed else plain, Standing(name, _FINAL, True, loser.loss, *lead)

    def _survivors(self, rivals: Sequence[_Competitor]) -> list[_Competitor]:
        """No augmentation and the best fixed policy stay in, unless they are clearly behind."""
        close = [r for r in rivals if not self.tree.lead_over(r).exceeds(NOISE_ERRORS)]
        fixed = sorted((r for r in close if r.name != NO_AUGMENTATION), key=lambda r: r.loss)
        best = fixed[:1] + [rival for rival in fixed if rival.name in self._may_win][:1]
        return [rival for rival in close if rival.name == NO_AUGMENTATION or rival in best]

    def _winner(self) -> _Competitor:
        winner = self.tree
        allowed = [rival for rival in self._rivals if rival.name in self._may_win]
        # In reverse, so that the winner is compared with no augmentation last.
        for rival in reversed(allowed):
            if rival.name == NO_AUGMENTATION:
                needed = self._evaluator.domain.hints.required_lead
                winner = winner if _worthwhile(winner.model, rival.model, needed) else rival
            elif rival.lead_over(winner).exceeds(_LEAD_TO_REPLACE):
                winner = rival
        if math.isinf(winner.loss):
            dropped = [r for r in self._dropped if r.name in self._may_win and r.scores]
            return min([winner, *dropped], key=lambda entry: entry.loss)
        return winner


def _worthwhile(augmented: Model, plain: Model, required_lead: float) -> bool:
    lead = augmented.score.lead_over(plain.score)
    return lead.size - required_lead * lead.error >= _LEAST_GAIN * abs(plain.score.loss)


def _place(number: int) -> str:
    return f"round {number + 1}"
