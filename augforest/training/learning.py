"""Noticing a model that learned nothing, whose scores say nothing about augmentation."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from augforest.training.scoring import Scorer

# As a share of the weights' size. Even a short fine-tuning moves them further.
_LEAST_MOVEMENT = 1e-4


@torch.no_grad()
def weight_movement(before: nn.Module, after: nn.Module) -> float:
    """How far training moved the trainable weights, as a share of their size."""
    old, moved, size = dict(before.named_parameters()), 0.0, 0.0
    for name, new in after.named_parameters():
        if name not in old or old[name].shape != new.shape:
            return math.inf  # The user's training function changed the layers.
        if new.requires_grad:
            start = old[name].cpu().float()
            moved += float((new.cpu().float() - start).square().sum())
            size += float(start.square().sum())
    return math.sqrt(moved / (size or 1))


def why_not_learned(scorer: Scorer, predictions: Sequence[Tensor], movement: float) -> str | None:
    """`predictions` are each trained model's, on held-out data. One that learned is enough."""
    if movement < _LEAST_MOVEMENT:
        return "training hardly changed its weights. Raise the learning rate"
    finite = [rows for rows in predictions if rows.isfinite().all()]
    if not finite:
        return None  # Reports say that it diverged.
    for rows in reversed(finite):
        constant = scorer.calibrated(rows.mean(0).expand_as(rows))
        if scorer.calibrated(rows).lead_over(constant).exceeds(1):
            return None
    return (
        "on held-out data it does no better than one answer for every sample, within noise. "
        "Check the labels and the learning rate, and train for longer or on more data"
    )
