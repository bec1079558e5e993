"""The evidence from fitting a forest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from augforest.policy.groups import Group
from augforest.reports.notices import Notices
from augforest.reports.search import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class GroupReport:
    """`pooled_because` says why a group has the pooled tree. `search` is then the pooled one's.

    `weights` has the group's weight at the start and after each update. `loss` is the final model's
    on the group's validation samples.
    """

    train_samples: int
    val_samples: int
    pooled_because: str | None
    search: Report | None
    weights: Sequence[float]
    loss: float | None


@dataclass(frozen=True, repr=False)
class ForestReport(Notices):
    """`similarity` is that of the final model's last features, on validation data."""

    groups: Mapping[Group, GroupReport]
    similarity: Mapping[tuple[Group, Group], float]
    out_of_time: bool
    search_seconds: float
    training_seconds: float

    def plot(self) -> "Figure":
        """The groups' weights over time."""
        from augforest.plots.reports import plot_weights

        return plot_weights({name: group.weights for name, group in self.groups.items()})

    def __repr__(self) -> str:
        lines = self.notices()
        lines += [
            f"{len(self.groups)} groups: {self.search_seconds:.0f} s for the trees, "
            f"{self.training_seconds:.0f} s for the weights and the model"
        ]
        for name, group in self.groups.items():
            loss = "" if group.loss is None else f"; loss {group.loss:.4f}"
            lines.append(
                f"  {name!r}: {group.train_samples} + {group.val_samples} samples; weight "
                f"{group.weights[0]:.3f} to {group.weights[-1]:.3f}{loss}; {_origin(group)}"
            )
        if all(len(group.weights) == 1 for group in self.groups.values()):
            lines.append("The weights were never updated; raise epochs, or lower weight_interval.")
        if self.out_of_time:
            lines.append("The budget ran out, so trees, weights and model are the best so far.")
        lines.append(
            "Trees and weights were selected on these validation samples. For an unbiased figure, "
            "run augforest.compare on test data."
        )
        return "\n".join(lines)


def _origin(group: GroupReport) -> str:
    if group.pooled_because:
        return f"the pooled tree, since {group.pooled_because}"
    if group.search and group.search.not_learned:
        return "its own search, whose model did not learn"
    if group.search and group.search.fixed_policy:
        return f"its own search, which {group.search.fixed_policy} won"
    return "its own tree"
