"""One or more real numbers for each sample."""

import torch.nn.functional as F
from torch import Tensor

from augforest.training.tasks import labels

_STRATA = 5


class Regression(labels.LabelTask):
    name, metric_name, has_logits = "regression", "negative RMSE", False

    def strata(self, targets: Tensor) -> Tensor:
        """Quantiles of the first value."""
        ranks = targets[:, 0].argsort(stable=True).argsort()
        return ranks * min(_STRATA, len(ranks) // 2) // len(ranks)

    def sample_losses(self, predictions: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return labels.over_known_values(F.mse_loss, predictions, targets)

    def metric(self, predictions: Tensor, targets: Tensor) -> Tensor:
        return -(predictions - targets).square().nanmean().sqrt()
