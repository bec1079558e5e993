"""Judging options by forward passes alone.

If an op keeps the label and moves the model's prediction, then averaging the predictions for clean
and augmented views lowers the loss. That finds symmetries and rules out harm, at a small cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from augforest.policy.node import Node
from augforest.search.progress import TRAINING_COST
from augforest.search.trials import Trial
from augforest.search.workbench import Model, Workbench
from augforest.training.scoring import Lead

# The model has never trained on the op, so an even average would punish every strong magnitude.
_AUGMENTED_SHARE = 0.15
# The most that the screen may cost, in plain trainings.
_ALLOWANCE = 0.5
_LEAST_SAMPLES, _MOST_SAMPLES = 64, 1000


@dataclass(frozen=True)
class Screened:
    """`gain` is over the clean prediction alone, and `even_gain` that of an even average."""

    option: Node
    loss: float
    gain: Lead
    even_gain: Lead


def affordable_samples(bench: Workbench, options: int) -> int:
    """How many validation samples each option is screened on."""
    steps, _ = bench.rig.batch_counts(Trial("", 0, epochs=bench.epochs))
    batches = _ALLOWANCE * TRAINING_COST * steps / max(options, 1)
    samples = round(batches * bench.rig.trainer.feed.batch_size)
    return min(max(samples, _LEAST_SAMPLES), _MOST_SAMPLES)


def screen(bench: Workbench, model: Model, options: Sequence[Node], samples: int) -> list[Screened]:
    settings, task = bench.domain.hints.settings, bench.scorer.task
    policies = [bench.domain.transform(option, **settings) for option in options]
    clean = model.predictions[:samples]
    alone = bench.scorer.calibrated(clean)
    results = []
    for option, augmented in zip(options, bench.predict(model, policies, samples), strict=False):
        if augmented.shape != clean.shape:  # The op failed.
            augmented = torch.full_like(clean, torch.nan)
        gentle, even = (
            bench.scorer.calibrated(task.average(clean, augmented, share))
            for share in (_AUGMENTED_SHARE, 0.5)
        )
        results.append(
            Screened(option, gentle.loss, gentle.lead_over(alone), even.lead_over(alone))
        )
    return results
