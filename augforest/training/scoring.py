"""How good predictions are, and how sure one can be that some are better than others."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from torch import Tensor

from augforest.training.tasks.base import Metric, Task

_BLOCKS = 25


class Lead(NamedTuple):
    """A fall in loss, with the standard error that comes from the choice of samples."""

    size: float
    error: float

    def exceeds(self, errors: float) -> bool:
        return self.size > errors * self.error


@dataclass(frozen=True, eq=False)
class Score:
    """A loss: lower is better, and predictions that are not finite have an infinite one."""

    measure: Callable[[Tensor, Tensor], float]
    predictions: Tensor
    targets: Tensor

    @cached_property
    def loss(self) -> float:
        finite = self.predictions.isfinite().all()
        loss = self.measure(self.predictions, self.targets) if finite else math.nan
        return math.inf if math.isnan(loss) else loss

    def lead_over(self, other: "Score") -> Lead:
        if math.isinf(self.loss) or math.isinf(other.loss):
            return Lead(0.0 if self.loss == other.loss else other.loss - self.loss, 0.0)
        # A jackknife, since a metric such as AUROC is no mean over samples.
        leads = other._without_each_block - self._without_each_block
        leads = leads[np.isfinite(leads)]
        error = math.sqrt((len(leads) - 1) * leads.var()) if len(leads) > 1 else math.inf
        return Lead(other.loss - self.loss, error)

    @cached_property
    def _without_each_block(self) -> NDArray[np.float64]:
        count = len(self.targets)
        blocks = torch.arange(count) % _BLOCKS
        kept = (blocks != block for block in range(min(_BLOCKS, count) if count > 1 else 0))
        return np.array([self.measure(self.predictions[k], self.targets[k]) for k in kept])


@dataclass(frozen=True)
class Scorer:
    """Scores predictions for the first samples of a set, or for all."""

    task: Task
    targets: Tensor
    device: torch.device
    metric: Metric | None = None

    @property
    def metric_name(self) -> str:
        return self.task.metric_name if self.metric == self.task.metric else "metric"

    def __call__(self, predictions: Tensor) -> Score:
        """By the metric, negated, if there is one; or else by the calibrated loss."""
        return (
            self.calibrated(predictions) if self.metric is None else self.uncalibrated(predictions)
        )

    def uncalibrated(self, predictions: Tensor) -> Score:
        if self.metric is None:
            return self.plain(predictions)
        return Score(partial(_negated, self.metric), predictions, self.targets[: len(predictions)])

    def plain(self, predictions: Tensor) -> Score:
        # The user's loss may hold class weights on the training device.
        device = self.device if self.task.own_loss else predictions.device
        task = self.task.on(device)

        def loss(predictions: Tensor, targets: Tensor) -> float:
            return float(task.loss(predictions.to(device), targets.to(device)))

        return Score(loss, predictions, self.targets[: len(predictions)])

    def calibrated(self, predictions: Tensor) -> Score:
        """The loss at the best temperature, which a change in confidence alone cannot move."""
        score = self.plain(predictions)
        if not self.task.has_logits or math.isinf(score.loss):
            return score
        best = minimize_scalar(
            lambda log_scale: score.measure(predictions * 2.0**log_scale, score.targets),
            bounds=(-6, 4),
            options={"xatol": 0.01},
        )
        return Score(score.measure, predictions * 2.0**best.x, score.targets)


def _negated(metric: Metric, predictions: Tensor, targets: Tensor) -> float:
    return -float(metric(predictions.clone(), targets.clone()))
