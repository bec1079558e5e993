"""The unit of a fit's work: train a model, predict with it, or both."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from augforest.data.batches import Augment
from augforest.policy.network_file import host_copies
from augforest.runtime.experiment import Experiment
from augforest.runtime.failures import attempt
from augforest.seeding import derive_seed
from augforest.training.learning import weight_movement

Weights: TypeAlias = Mapping[str, Tensor]

# Trials seed the global generators, so two cannot share a process at one time.
ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True)
class TrialResult:
    """What a trial gives, for each of its views.

    Attributes:
        errors: The error, or "". A view that failed has NaN as its predictions.
        movement: How far a training from scratch moved the weights.
    """

    predictions: list[Tensor]
    seconds: float
    weights: Weights = field(default_factory=dict)
    errors: Sequence[str] = ()
    movement: float = 0.0


@dataclass(frozen=True)
class Trial:
    """Train for `epochs`, if any; then predict each view of the first `samples` held-out samples.

    Attributes:
        key: Names the result. Trials with one key must do the same thing.
        start: The key of the trial whose weights to begin from.
        may_fail: Whether an error that a policy causes is a result, and does not stop the fit.
        post_transform: For a trial that has one of its own.
    """

    key: str
    model_seed: int
    start: str | None = None
    augment: Augment = None
    epochs: float = 0
    seed: int = 0
    views: tuple[Augment, ...] = (None,)
    samples: int | None = None
    keeps_weights: bool = False
    may_fail: bool = False
    post_transform: Callable[[Any], Any] | None = None

    def batch_counts(self, experiment: Experiment) -> tuple[int, int]:
        """How many batches it trains on, and how many it predicts."""
        return experiment.batch_counts(self.epochs, len(self.views), self.samples)

    def run(
        self,
        experiment: Experiment,
        start: Weights | None,
        on_batch: Callable[[bool], object] = bool,
    ) -> TrialResult:
        trainer, started = experiment.timed_trainer(on_batch), time.perf_counter()
        if self.post_transform is not None:
            trainer = trainer.with_loader(post_transform=self.post_transform)
        samples = experiment.held_out.first(self.samples)
        if len(self.views) > 1:
            samples = samples.for_many_passes()

        def train(augment: Augment) -> nn.Module:
            model = experiment.fresh_model(self.model_seed).to(experiment.device)
            if start is not None:
                model.load_state_dict(start, strict=False)
            if self.epochs:
                run = partial(trainer.train, model, experiment.train_set, augment)
                run(epochs=self.epochs, seed=self.seed, trained_before=start is not None)
            return model

        with ONE_AT_A_TIME:
            model, error = attempt(train, self.augment, self.may_fail)
            views: list[tuple[Tensor | None, str]] = [(None, error)] * len(self.views)
            if model is not None:
                seed = derive_seed(self.seed, "predict")
                predict = partial(trainer.predict, model, samples, seed=seed)
                views = [attempt(predict, view, self.may_fail) for view in self.views]
            fresh = experiment.made[self.model_seed]
        model = fresh if model is None else model
        failed = torch.tensor(torch.nan).expand(len(samples), *trainer.task.shape)
        return TrialResult(
            [failed if predictions is None else predictions for predictions, _ in views],
            time.perf_counter() - started,
            weights_of(model) if self.keeps_weights else {},
            [error for _, error in views],
            weight_movement(fresh, model) if start is None else 0.0,
        )


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    return host_copies(model.state_dict())
