"""Everything in a fit that depends on what the targets are."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

import torch
from torch import Tensor, nn

# Both take (predictions, targets). A higher metric is better.
Loss: TypeAlias = Callable[[Tensor, Tensor], Tensor]
Metric: TypeAlias = Callable[[Tensor, Tensor], float | Tensor]


@dataclass(frozen=True)
class Task(ABC):
    """The defaults are for targets that no op changes.

    Attributes:
        shape: Of the predictions for one sample.
        own_loss: The user's, which replaces the task's.
    """

    name: ClassVar[str]
    metric_name: ClassVar[str]
    # Whether predictions are logits, whose scale is only the model's confidence.
    has_logits: ClassVar[bool] = True

    shape: tuple[int, ...]
    own_loss: Loss | None = None

    @classmethod
    @abstractmethod
    def accepts(cls, target: Any) -> bool:
        """Whether one sample's target has the form that this task takes."""

    @classmethod
    @abstractmethod
    def check_alike(cls, target: Any, first: Any) -> None:
        """Raise if this target cannot be in one data set with the first."""

    @classmethod
    def suits(cls, targets: Sequence[Any]) -> bool:
        """Whether this task is the natural one for a data set's targets."""
        return True

    @classmethod
    @abstractmethod
    def of(cls, targets: Sequence[Any]) -> Self:
        """The task for a data set's targets, or an error that says what is wrong with them."""

    @abstractmethod
    def collate(self, targets: Sequence[Any]) -> Tensor: ...

    def strata(self, targets: Tensor) -> Tensor:
        """A number for each sample. A split holds out the same share of each."""
        return torch.zeros(len(targets), dtype=torch.long)

    def augment(self, policy: Callable[..., Any], inputs: Any, targets: Any) -> tuple[Any, Any]:
        """For a batch, or for one sample."""
        return policy(inputs), targets

    @abstractmethod
    def predict(self, model: Callable[..., Any], inputs: Any, count: int | None = None) -> Tensor:
        """Float predictions for a batch. With `count`, check that they are for so many samples."""

    def line_up(
        self, predict: Callable[[Sequence[Any]], tuple[Tensor, Any]], targets: Sequence[Any]
    ) -> Tensor:
        """Predictions on an augmented view, moved back to where the clean samples have them.

        `predict(targets)` augments a batch with these targets, and returns its predictions and the
        moved targets. A task whose targets move passes markers instead, to see where each went.
        """
        return predict(targets)[0]

    @abstractmethod
    def sample_losses(self, predictions: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        """A loss for each sample, whose mean is the batch's loss."""

    def loss(self, predictions: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        if self.own_loss is not None:
            return self.own_loss(predictions, targets)
        return self.sample_losses(predictions, targets, smoothing).mean()

    @abstractmethod
    def metric(self, predictions: Tensor, targets: Tensor) -> float | Tensor:
        """The score that people report for this task."""

    def average(self, first: Tensor, second: Tensor, share: float) -> Tensor:
        """Two views' predictions as one, with `share` of the weight on the second."""
        return first.lerp(second, share)

    def consistency(self, student: Tensor, teacher: Tensor) -> Tensor:
        """The loss that pulls one view's predictions towards another's."""
        return nn.functional.mse_loss(student, teacher)

    def on(self, device: torch.device) -> Self:
        """With the tensors of the user's loss, such as class weights, on `device`."""
        if not isinstance(self.own_loss, nn.Module):
            return self
        return replace(self, own_loss=copy.deepcopy(self.own_loss).to(device))
