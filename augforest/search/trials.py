"""The unit of a search's work: train a model, predict with it, or both."""

import copy
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from augforest.search.failures import attempt
from augforest.training.feed import Augment
from augforest.training.learning import weight_movement
from augforest.training.loop import Trainer
from augforest.training.samples import Samples
from augforest.training.seeding import derive_seed, seeded

Weights: TypeAlias = Mapping[str, Tensor]

# Trials seed the global generators, so two cannot share a process at one time.
ONE_AT_A_TIME = threading.RLock()


class OutOfTime(BaseException):
    """The budget is spent. No `except Exception` in a user's training function may swallow it."""


def check_deadline(deadline: float) -> None:
    if time.time() >= deadline:
        raise OutOfTime


@dataclass(frozen=True)
class Trial:
    """Train for `epochs`, if any; then predict each view of the first `samples` held-out samples.

    `key` names the outcome: trials with one key must do the same thing. `start` is the key of the
    trial whose weights to begin from. With `may_fail`, an error that a policy causes is an outcome.
    `post_transform` is for a trial that has one of its own.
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


@dataclass(frozen=True)
class Outcome:
    """`errors` has the error, or "", for each view. One that failed has NaN as its predictions.

    `movement` is how far a training from scratch moved the weights.
    """

    predictions: list[Tensor]
    seconds: float
    weights: Weights = field(default_factory=dict)
    errors: Sequence[str] = ()
    movement: float = 0.0


@dataclass
class Rig:
    """Everything that trials share. It travels to workers, where it gives the same outcomes."""

    make_model: Callable[[], nn.Module]
    trainer: Trainer
    train_set: Samples
    held_out: Samples
    duplicates: int = 0
    deadline: float = math.inf
    # Sums on the CPU round differently with each number of threads.
    threads: int = field(default_factory=torch.get_num_threads)
    # The latest fresh model, by its seed. Copies of a rig share it.
    made: dict[int, nn.Module] = field(default_factory=dict)

    def fresh_model(self, seed: int) -> nn.Module:
        """A model on the CPU that depends on the seed alone."""
        if seed not in self.made:
            with seeded(derive_seed(seed, "model"), self.trainer.feed.device):
                made = _checked(self.make_model())
                # A factory may share a backbone with its owner.
                model = self.trainer.prepare(copy.deepcopy(made), self.train_set)
            self.made.clear()
            self.made[seed] = model.cpu()
        return copy.deepcopy(self.made[seed])

    def batch_counts(self, trial: Trial) -> tuple[int, int]:
        """How many batches a trial trains on, and how many it predicts."""
        batches = self.held_out.first(trial.samples).batch_count(self.trainer.feed.batch_size)
        return self.trainer.steps(self.train_set, trial.epochs), batches * len(trial.views)

    def timed(self, on_batch: Callable[[bool], object]) -> Trainer:
        """A trainer that raises `OutOfTime` at the deadline."""

        def tick(training: bool) -> None:
            check_deadline(self.deadline)
            on_batch(training)

        return replace(self.trainer, feed=replace(self.trainer.feed, on_batch=tick))

    def run(
        self, trial: Trial, start: Weights | None, on_batch: Callable[[bool], object] = bool
    ) -> Outcome:
        trainer, started = self.timed(on_batch), time.perf_counter()
        if trial.post_transform is not None:
            feed = replace(trainer.feed, post_transform=trial.post_transform)
            trainer = replace(trainer, feed=feed)
        samples, seed = self.held_out.first(trial.samples), derive_seed(trial.seed, "predict")
        if len(trial.views) > 1:
            samples = samples.for_many_passes()

        def train(augment: Augment) -> nn.Module:
            model = self.fresh_model(trial.model_seed).to(trainer.feed.device)
            if start is not None:
                model.load_state_dict(start, strict=False)
            if trial.epochs:
                trainer.train(
                    model,
                    self.train_set,
                    augment,
                    epochs=trial.epochs,
                    seed=trial.seed,
                    trained_before=start is not None,
                )
            return model

        with ONE_AT_A_TIME:
            model, error = attempt(train, trial.augment, trial.may_fail)
            results: list[tuple[Tensor | None, str]] = [(None, error)] * len(trial.views)
            if model is not None:
                predict = partial(trainer.predict, model, samples, seed=seed)
                results = [attempt(predict, view, trial.may_fail) for view in trial.views]
            fresh = self.made[trial.model_seed]
        model = fresh if model is None else model
        failed = torch.full((len(samples), trainer.task.width), torch.nan)
        return Outcome(
            [failed if predictions is None else predictions for predictions, _ in results],
            time.perf_counter() - started,
            weights_of(model) if trial.keeps_weights else {},
            [error for _, error in results],
            weight_movement(fresh, model) if start is None else 0.0,
        )


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    return {
        name: value.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, value in model.state_dict().items()
        if isinstance(value, Tensor)
    }


def _checked(model: object) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise TypeError(f"make_model() must return an nn.Module, not {type(model).__name__}")
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise ValueError("make_model() returned a model with nothing to train; unfreeze a layer")
    return model
