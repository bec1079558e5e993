"""The evidence from a search."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from augforest.policy.node import IDENTITY, Node
from augforest.policy.text import describe_op
from augforest.policy.tree import TreePolicy
from augforest.search.notices import Notices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NO_AUGMENTATION = "no augmentation"
NOISE_ERRORS = 2


@dataclass(frozen=True)
class Candidate:
    """A node or tree, and the validation loss with it. Lower is better; infinite is diverged."""

    node: Node
    loss: float


@dataclass(frozen=True)
class Step:
    """One decision. `gain` is the fall in validation loss against adding nothing.

    Losses can be compared within a step, and not between steps.
    """

    place: str
    candidates: tuple[Candidate, ...]
    chosen: Node
    gain: float


@dataclass(frozen=True)
class Standing:
    """A fixed policy against the result, after the same training, in the last round it ran in.

    `lead` is how much lower the result's loss was. `error` is its paired standard error.
    Unless that round was the `final` one, the result stands for the tree as it was then.
    """

    name: str
    place: str
    final: bool
    loss: float
    lead: float
    error: float

    @property
    def within_noise(self) -> bool:
        return abs(self.lead) <= NOISE_ERRORS * self.error

    def __str__(self) -> str:
        if math.isinf(self.loss):
            return f"{self.name}: diverged"
        verdict = "the result is better" if self.lead > 0 else "the result is WORSE"
        if not self.final:
            verdict = "it dropped out" if self.lead > 0 else "it lost to another fixed policy"
        verdict = "within noise" if self.within_noise else verdict
        margin = NOISE_ERRORS * self.error
        return f"{self.name}: {self.lead:+.4f} +/- {margin:.4f} in {self.place}, {verdict}"


@dataclass(frozen=True)
class Findings:
    """What a search hands back. `fixed_policy` names the policy, if a fixed one won."""

    policy: TreePolicy[Any]
    steps: tuple[Step, ...]
    standings: tuple[Standing, ...] = ()
    fixed_policy: str | None = None


@dataclass(frozen=True, repr=False)
class Report(Notices):
    """A loss here is the negated `metric`, where the user gave one and models were trained."""

    search: str
    steps: tuple[Step, ...]
    standings: tuple[Standing, ...]
    fixed_policy: str | None
    out_of_time: bool
    seconds: float
    epochs_trained: float
    validation_passes: float

    def importances(self) -> dict[str, float]:
        """Each op's gains, summed over the steps that added it."""
        totals: dict[str, float] = defaultdict(float)
        for step in self.steps if self.fixed_policy is None else ():
            if step.chosen.op != IDENTITY and step.chosen.p > 0 and not step.chosen.children:
                totals[step.chosen.op] += step.gain
        return dict(totals)

    def plot(self) -> "Figure":
        """Each step's best candidates, and the result's lead over the fixed policies."""
        from augforest.plots.reports import plot_search

        return plot_search(self, NOISE_ERRORS)

    def __repr__(self) -> str:
        lines = self.notices()
        lines += [
            f"search={self.search!r}: {self.seconds:.0f} s, {self.epochs_trained:.0f} epochs, "
            f"{self.validation_passes:.0f} validation passes"
        ]
        lines += [f"  {_describe(step)}" for step in self.steps]
        if self.out_of_time:
            lines.append("The budget ran out, so the result is the best so far.")
        if self.not_learned:
            return "\n".join([*lines, "So these scores say nothing about augmentation."])
        if self.fixed_policy:
            lines.append(
                f"No learned tree did better than {self.fixed_policy}, which is the result."
            )
        if self.standings:
            lines.append(
                f"The result's lead in validation loss, +/- {NOISE_ERRORS} standard errors:"
            )
            lines += [f"  {standing}" for standing in self.standings]
        else:
            lines.append("The result was not compared with fixed policies.")
        lines.append(
            "The search selected on these scores, so they are optimistic. For an unbiased figure, "
            "run augforest.compare on test data."
        )
        return "\n".join(lines)


def _describe(step: Step) -> str:
    chosen = step.chosen
    outcome = "nothing added"
    if chosen.children:
        outcome = f"a tree of {chosen.size} nodes, gain {step.gain:.4f}"
    elif chosen.op != IDENTITY:
        name = f"any of {len(chosen.choices)} ops" if chosen.choices else describe_op(chosen)
        outcome = f"{name} p={chosen.p:.3g}, gain {step.gain:.4f}"
    return f"{step.place}: {len(step.candidates)} candidates; {outcome}"
