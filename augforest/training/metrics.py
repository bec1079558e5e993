"""Scores of a model's predictions."""

from sklearn.metrics import roc_auc_score
from torch import Tensor


def mean_auroc(scores: Tensor, labels: Tensor) -> float:
    """The mean area under the ROC curve, over the tasks that have both classes.

    Both are (samples, tasks). A label is 0, 1, or NaN where it is unknown.
    """
    areas = []
    for score, label in zip(scores.detach().cpu().T, labels.cpu().T, strict=True):
        known = ~label.isnan()
        if len(label[known].unique()) == 2:
            areas.append(roc_auc_score(label[known], score[known].float()))
    if not areas:
        raise ValueError("no task has both a 0 and a 1 among its labels; score more samples")
    return float(sum(areas) / len(areas))
