"""Several yes-or-no labels for each sample."""

from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from augforest.training.metrics import mean_auroc
from augforest.training.tasks import labels


class MultiLabel(labels.LabelTask):
    name, metric_name = "multilabel", "mean AUROC, %"

    @classmethod
    def suits(cls, targets: Sequence[Any]) -> bool:
        known = labels.known_values(targets)
        return bool(((known == 0) | (known == 1)).all())

    @classmethod
    def of(cls, targets: Sequence[Any]) -> Self:
        if not MultiLabel.suits(targets):
            raise ValueError(f"task={cls.name!r} needs labels of 0, 1 or NaN; recode them")
        return super().of(targets)

    def strata(self, targets: Tensor) -> Tensor:
        """A sample's rarest positive label, or -1 if it has none."""
        positive = targets == 1
        rarest = torch.where(positive, positive.sum(0), len(targets) + 1).argmin(1)
        return torch.where(positive.any(1), rarest, -1)

    def sample_losses(self, predictions: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return labels.over_known_values(F.binary_cross_entropy_with_logits, predictions, targets)

    def metric(self, predictions: Tensor, targets: Tensor) -> float:
        return 100 * mean_auroc(predictions, targets)

    def average(self, first: Tensor, second: Tensor, share: float) -> Tensor:
        yes = labels.log_average(F.logsigmoid(first), F.logsigmoid(second), share)
        return yes - labels.log_average(F.logsigmoid(-first), F.logsigmoid(-second), share)

    def consistency(self, student: Tensor, teacher: Tensor) -> Tensor:
        sharpened = (teacher / labels.TEACHER_TEMPERATURE).sigmoid()
        losses = F.binary_cross_entropy_with_logits(student, sharpened, reduction="none")
        return (losses * (teacher.abs().sigmoid() > labels.TEACHER_CONFIDENCE)).mean()
