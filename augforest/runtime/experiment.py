"""What the trials of one fit share: the model, the data and the trainer."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import nn

from augforest.data.batches import BatchLoader
from augforest.data.datasets import Datasets
from augforest.data.domain import FitDomain
from augforest.data.grouping import Grouping
from augforest.data.samples import UNLABELED, Samples
from augforest.data.splits import hold_out_samples, without_training_samples
from augforest.runtime.summaries import ROUNDING, distance, summary_of
from augforest.seeding import derive_seed, random_state, seeded
from augforest.training.config import TrainingConfig
from augforest.training.objectives import OBJECTIVES
from augforest.training.scoring import Scorer
from augforest.training.tasks import check_target, task_for
from augforest.training.tasks.base import Metric, Task
from augforest.training.trainer import Trainer

HELD_OUT_SHARE = 0.25
_POST_TRANSFORM_TRIES = 50


class OutOfTime(BaseException):
    """The budget is spent. No `except Exception` in a user's training function may swallow it."""


def check_deadline(deadline: float) -> None:
    if time.time() >= deadline:
        raise OutOfTime


@dataclass
class Experiment:
    """It is sent to workers, where it gives the same results.

    Attributes:
        duplicates: How many held-out samples were left out for being in the training set too.
    """

    make_model: Callable[[], nn.Module]
    trainer: Trainer
    train_set: Samples
    held_out: Samples
    duplicates: int = 0
    deadline: float = math.inf
    # Sums on the CPU round differently with each number of threads.
    threads: int = field(default_factory=torch.get_num_threads)
    # The latest fresh model, by its seed. Copies of an experiment share it.
    made: dict[int, nn.Module] = field(default_factory=dict)

    @property
    def config(self) -> TrainingConfig:
        return self.trainer.config

    @property
    def device(self) -> torch.device:
        return self.trainer.loader.device

    @property
    def domain(self) -> FitDomain:
        return self.trainer.loader.domain

    def scorer(self, default_metric: Metric | None = None) -> Scorer:
        """For the held-out samples: by the user's metric, or else this one, or else the loss."""
        task, metric = self.trainer.task, self.config.metric
        targets = task.collate(self.held_out.targets)
        return Scorer(task, targets, self.device, default_metric if metric is None else metric)

    def batch_counts(
        self, epochs: float, passes: int = 1, samples: int | None = None
    ) -> tuple[int, int]:
        """The batches in a training, and in some passes over the first held-out `samples`."""
        batches = self.held_out.first(samples).batch_count(self.config.batch_size)
        return self.trainer.steps(self.train_set, epochs), passes * batches

    def fresh_model(self, seed: int) -> nn.Module:
        """A model on the CPU that depends on the seed alone."""
        if seed not in self.made:
            with seeded(derive_seed(seed, "model"), self.device):
                made = _checked(self.make_model())
                # A factory may share a backbone with its owner.
                model = self.trainer.prepare(copy.deepcopy(made), self.train_set)
            self.made.clear()
            self.made[seed] = model.cpu()
        return copy.deepcopy(self.made[seed])

    def timed_trainer(self, on_batch: Callable[[bool], object] = bool) -> Trainer:
        """A trainer that raises `OutOfTime` at the deadline."""

        def tick(training: bool) -> None:
            check_deadline(self.deadline)
            on_batch(training)

        return self.trainer.with_loader(on_batch=tick)


def prepare_experiment(
    make_model: Callable[[], nn.Module],
    datasets: Datasets,
    config: TrainingConfig,
    *,
    limits: Mapping[str, int | None] | None = None,
    grouping: Grouping | None = None,
    deadline: float = math.inf,
) -> Experiment:
    """Read the data, up to a limit for each set. Raises `OutOfTime` if the deadline passes."""
    _check_arguments(make_model, config.objective, UNLABELED in datasets.by_name)
    generator = torch.Generator().manual_seed(derive_seed(config.seed, "split"))
    rows = datasets.choose_rows(limits or {}, generator)
    check_time = partial(check_deadline, deadline)

    def inputs() -> Iterator[Any]:
        for store in stores.values():
            for item in store:  # Those past the cache are read again.
                check_time()
                yield item

    with seeded(derive_seed(config.seed, "data"), config.device):
        stores = datasets.read(rows, check_target, check_time, config.progress)
        domain = datasets.domain.fitted(inputs())
        if grouping:
            grouping.assign(stores, rows)
    sets = {name: Samples.all_of(store) for name, store in stores.items()}
    objective = OBJECTIVES[config.objective](sets.pop(UNLABELED, None))
    try:
        task = task_for([t for samples in sets.values() for t in samples.targets], config.task)
    except ValueError as error:
        if len(rows["train"]) < len(datasets.by_name["train"]):
            error.add_note(f"(in {len(rows['train']):,} random samples; max_samples sets that)")
        raise
    train, held_out, duplicates = _split(sets, task, generator)

    loader = BatchLoader(domain, task, config.device, config.batch_size, config.post_transform)
    _check_is_deterministic(loader, train)
    if (mixed := config.mixed_precision) is None:
        mixed = config.device.type == "cuda" and domain.hints.mixed_precision
    # Workers get the trainer, and have no use for `pre_transform`, which may be hard to send.
    config = replace(config, pre_transform=None)
    trainer = Trainer(config, replace(task, own_loss=config.loss), objective, loader, mixed)
    # In class order, an op that mixes neighbours would be scored on mixes within one class.
    return Experiment(
        make_model, trainer, train, held_out.shuffled(generator), duplicates, deadline
    )


def _split(
    sets: dict[str, Samples], task: Task, generator: torch.Generator
) -> tuple[Samples, Samples, int]:
    """The training and the held-out samples, and the number of duplicates that were left out."""
    train = sets.pop("train")
    for name, given in sets.items():
        held_out = without_training_samples(given, train, name)
        return train, held_out, len(given) - len(held_out)
    held = hold_out_samples(
        train, task.strata(task.collate(train.targets)), HELD_OUT_SHARE, generator
    )
    if not held.any():
        raise ValueError(
            "no class has a second sample that differs from its first, so none can be held out; "
            "pass val, or more data"
        )
    return train.at(~held), train.at(held), 0


def _check_arguments(make_model: object, objective: str, has_unlabeled: bool) -> None:
    if isinstance(make_model, nn.Module) or not callable(make_model):
        raise TypeError("make_model must be a function that returns a model: lambda: MyModel()")
    if objective == "semi_supervised" and not has_unlabeled:
        raise ValueError("objective='semi_supervised' needs a data set as unlabeled=")
    if objective == "supervised" and has_unlabeled:
        raise ValueError(
            "supervised training has no use for unlabeled; "
            "pass objective='semi_supervised' or 'contrastive'"
        )


def _check_is_deterministic(loader: BatchLoader, samples: Samples) -> None:
    summaries = []
    for seed in range(0 if loader.post_transform is None else _POST_TRANSFORM_TRIES):
        with seeded(seed, loader.device):
            state = random_state()
            summaries.append(summary_of(loader.load(samples.first(2)).inputs, loader.domain))
            drew_numbers = random_state() != state
        if distance(summaries[0], summaries[-1]) > ROUNDING:
            raise ValueError(
                "post_transform is random, but held-out data goes through it too; keep only fixed "
                "steps such as Normalize there, and move the others to the data set or a policy"
            )
        if seed and not drew_numbers:
            return


def _checked(model: object) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise TypeError(f"make_model() must return an nn.Module, not {type(model).__name__}")
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise ValueError("make_model() returned a model with nothing to train; unfreeze a layer")
    return model
