"""The evidence from a search."""

from collections import defaultdict
from dataclasses import dataclass

from augforest.policy.node import IDENTITY, Node
from augforest.policy.text import describe_op


@dataclass(frozen=True)
class Candidate:
    """An op with its probability, and validation losses with it (lower is better).

    `loss` comes from forward passes alone. `race_loss` comes after training with the op.
    """

    node: Node
    loss: float
    race_loss: float | None = None


@dataclass(frozen=True)
class Step:
    """One decision. `gain` is the fall in validation loss against adding nothing."""

    place: str
    candidates: tuple[Candidate, ...]
    chosen: Node
    gain: float


@dataclass(frozen=True, repr=False)
class Report:
    search: str
    steps: tuple[Step, ...]
    seconds: float
    epochs_trained: int
    validation_passes: int

    def importances(self) -> dict[str, float]:
        """Each op's gains, summed over the steps that added it."""
        totals: dict[str, float] = defaultdict(float)
        for step in self.steps:
            if step.chosen.op != IDENTITY and step.chosen.p > 0:
                totals[step.chosen.op] += step.gain
        return dict(totals)

    def __repr__(self) -> str:
        lines = [
            f"search={self.search!r}: {self.seconds:.0f} s, {self.epochs_trained} epochs, "
            f"{self.validation_passes} validation passes"
        ]
        for step in self.steps:
            outcome = "nothing added"
            if step.chosen.op != IDENTITY:
                outcome = f"{describe_op(step.chosen)} p={step.chosen.p:.3g}, gain {step.gain:.4f}"
            lines.append(f"  {step.place}: {len(step.candidates)} candidates; {outcome}")
        lines.append(
            "The search selected on these gains, so they are optimistic, and it did not compare "
            "with fixed policies. Measure the policy on test data."
        )
        return "\n".join(lines)
