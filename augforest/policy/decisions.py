"""The record of how a search chose a tree."""

import math
from dataclasses import dataclass

from augforest.policy.node import Node

# A difference within this many standard errors is called noise.
NOISE_ERRORS = 2


@dataclass(frozen=True)
class Candidate:
    """A node or tree, and the validation loss with it. Lower is better; infinite is diverged."""

    node: Node
    loss: float


@dataclass(frozen=True)
class Decision:
    """One choice among candidates. `gain` is the fall in validation loss against adding nothing.

    Losses can be compared within a decision, and not between decisions.
    """

    place: str
    candidates: tuple[Candidate, ...]
    chosen: Node
    gain: float


@dataclass(frozen=True)
class Standing:
    """How the result compared with a fixed policy, in the last round that both trained in.

    `lead` is how much lower the result's loss was. `error` is its paired standard error.
    If `final` is false, the fixed policy dropped out early, and was compared with the tree so far.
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
