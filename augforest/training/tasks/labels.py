"""What the tasks share whose target is a label for the whole sample: a number, or a few."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from augforest.training.tasks.base import Task

# As in UDA: a teacher's prediction is sharpened, and counts only where it is this confident.
TEACHER_TEMPERATURE, TEACHER_CONFIDENCE = 0.4, 0.8


class LabelTask(Task):
    """Collated labels are (N, K) floats, where NaN is unknown."""

    @classmethod
    def accepts(cls, target: Any) -> bool:
        plain = type(target) is Tensor and target.numel() > 0
        return plain and sum(side > 1 for side in target.shape) < 2

    @classmethod
    def check_alike(cls, target: Any, first: Any) -> None:
        if not cls.accepts(first) or target.numel() != first.numel():
            raise ValueError(
                f"this label has {target.numel()} values, and the first has not; give all labels "
                "one length, with 0 or 1 for each class and NaN where it is unknown"
            )

    @classmethod
    def of(cls, targets: Sequence[Any]) -> Self:
        known = known_values(targets)
        if not len(known) or known.isinf().any():
            raise ValueError("the labels are all NaN, or some are infinite; correct them")
        if known.min() == known.max():
            raise ValueError(f"every label is {known[0]:g}; a search needs labels that differ")
        return cls((targets[0].numel(),))

    def collate(self, targets: Sequence[Any]) -> Tensor:
        return as_table(targets).float()

    def predict(self, model: Callable[..., Any], inputs: Any, count: int | None = None) -> Tensor:
        return self._checked(as_rows(model(inputs), count))

    def _checked(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1:] != self.shape:
            raise ValueError(
                f"the model returns {outputs.shape[1]} values a sample, but the labels need "
                f"{self.shape[0]} (task={self.name!r}); resize its last layer, or change task="
            )
        return outputs


def as_table(labels: Sequence[Tensor]) -> Tensor:
    return torch.cat([label.flatten() for label in labels]).view(len(labels), -1)


def known_values(labels: Sequence[Tensor]) -> Tensor:
    table = as_table(labels).double()
    return table[~table.isnan()]


def over_known_values(
    measure: Callable[..., Tensor], predictions: Tensor, labels: Tensor
) -> Tensor:
    """A loss for each sample, whose mean is that of `measure` over the labels that are known."""
    known = ~labels.isnan()
    losses = measure(predictions, labels.nan_to_num(), reduction="none") * known
    return losses.sum(1) * len(known) / known.sum().clamp_min(1)


def log_average(first: Tensor, second: Tensor, share: float) -> Tensor:
    """The weighted mean of two probabilities, which are given and returned as logarithms."""
    weights = torch.tensor([1 - share, share]).log().view(2, 1, 1)
    return (torch.stack([first, second]) + weights).logsumexp(0)


def as_rows(output: object, count: int | None = None) -> Tensor:
    if not isinstance(output, Tensor):
        raise TypeError(f"the model must return a tensor, not {type(output).__name__}")
    if output.ndim == 0 or count not in (None, len(output)):
        raise ValueError(
            f"the model returned shape {tuple(output.shape)} for {count} samples; "
            "it must return a row for each"
        )
    return output.reshape(len(output), -1).float()
