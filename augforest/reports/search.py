"""What a search found out."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from augforest.policy.decisions import NOISE_ERRORS, Decision, Standing
from augforest.policy.node import IDENTITY
from augforest.policy.text import describe_op
from augforest.reports.notices import Notices

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Report(Notices):
    """A loss here is the negated `metric`, where the user gave one and models were trained."""

    search: str
    steps: tuple[Decision, ...]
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

        return plot_search(self.steps, self.standings)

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


def _describe(step: Decision) -> str:
    chosen = step.chosen
    result = "nothing added"
    if chosen.children:
        result = f"a tree of {chosen.size} nodes, gain {step.gain:.4f}"
    elif chosen.op != IDENTITY:
        name = f"any of {len(chosen.choices)} ops" if chosen.choices else describe_op(chosen)
        result = f"{name} p={chosen.p:.3g}, gain {step.gain:.4f}"
    return f"{step.place}: {len(step.candidates)} candidates; {result}"
