"""Judging options by forward passes alone.

If an op keeps the label and moves the model's prediction, then averaging the predictions for clean
and augmented views lowers the loss. That finds symmetries and rules out harm, at a small cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from augforest.policy.node import Node
from augforest.runtime.progress import TRAINING_COST
from augforest.search.evaluator import Evaluator, Model
from augforest.training.scoring import Lead

# The model has never trained on the op, so equal weights would rule out every strong magnitude.
_AUGMENTED_SHARE = 0.15
# The most that the screen may cost, in plain trainings.
_ALLOWANCE = 0.5
_LEAST_SAMPLES, _MOST_SAMPLES = 64, 1000


@dataclass(frozen=True)
class Screened:
    """How far an average of clean and augmented predictions lowered the clean one's loss.

    `gain` is with a small weight on the augmented view, and `equal_gain` with equal weights.
    """

    option: Node
    loss: float
    gain: Lead
    equal_gain: Lead


def affordable_samples(evaluator: Evaluator, options: int) -> int:
    """How many validation samples each option is screened on."""
    steps, _ = evaluator.experiment.batch_counts(evaluator.epochs)
    batches = _ALLOWANCE * TRAINING_COST * steps / max(options, 1)
    samples = round(batches * evaluator.experiment.config.batch_size)
    return min(max(samples, _LEAST_SAMPLES), _MOST_SAMPLES)


def screen(
    evaluator: Evaluator, model: Model, options: Sequence[Node], samples: int
) -> list[Screened]:
    task, policies = evaluator.scorer.task, [evaluator.tree_of([option]) for option in options]
    clean = model.predictions[:samples]
    alone = evaluator.scorer.calibrated(clean)
    results = []
    for option, augmented in zip(
        options, evaluator.predict(model, policies, samples), strict=False
    ):
        if augmented.shape != clean.shape:  # The op failed.
            augmented = torch.full_like(clean, torch.nan)
        gentle, equal = (
            evaluator.scorer.calibrated(task.average(clean, augmented, share))
            for share in (_AUGMENTED_SHARE, 0.5)
        )
        results.append(
            Screened(option, gentle.loss, gentle.lead_over(alone), equal.lead_over(alone))
        )
    return results
