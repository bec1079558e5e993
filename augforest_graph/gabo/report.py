"""The evidence from a training with early stopping."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from augforest.reports.notices import Notices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EPOCHS_SHOWN = 10


@dataclass(frozen=True, repr=False)
class GaboReport(Notices):
    """Each sequence has a value for each epoch. A higher score is better.

    Attributes:
        phi_norms: The mean L2 norm of a node's phi: the paper's Figure 3.
        seconds: The time for the epoch's steps, without validation.
        best_epoch: The one whose model and augmenter were kept, counted from 0.
    """

    metric: str
    scores: Sequence[float]
    phi_norms: Sequence[float]
    seconds: Sequence[float]
    best_epoch: int
    diverged: bool

    def plot(self) -> "Figure":
        """The norm of phi and the validation score, over the epochs."""
        from augforest.plots.reports import plot_epochs

        curves = {"mean norm of phi": self.phi_norms, f"validation {self.metric}": self.scores}
        return plot_epochs(curves, self.best_epoch)

    def __repr__(self) -> str:
        count = len(self.scores)
        lines = self.notices()
        lines += [f"{count} epochs in {sum(self.seconds):.0f} s; validation {self.metric}:"]
        shown = {*range(0, count, -(-count // _EPOCHS_SHOWN)), self.best_epoch, count - 1}
        lines += [
            f"  epoch {epoch + 1}: {self.scores[epoch]:.4g}, norm of phi "
            f"{self.phi_norms[epoch]:.3g}{' (kept)' * (epoch == self.best_epoch)}"
            for epoch in sorted(shown)
        ]
        if self.diverged:
            lines.append("Training diverged in the last of these; lower the learning rate.")
        lines.append(
            "The epoch was selected on these scores, and no other method was tried. To see whether "
            "it gains, score fit_gabo's and fit_baseline's models on test data."
        )
        return "\n".join(lines)
