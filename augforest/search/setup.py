"""The arguments that `fit_tree` and `compare` share: checked, and turned into a rig."""

import math
import operator
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from augforest.policy.sampling import rank_and_count
from augforest.search.data import find_domain, read_data
from augforest.search.grouping import Grouping
from augforest.search.trials import Rig
from augforest.training.feed import Feed
from augforest.training.loop import MakeOptimizer, Trainer, TrainFunction
from augforest.training.objectives import OBJECTIVES, ObjectiveName
from augforest.training.samples import UNLABELED, Samples
from augforest.training.seeding import derive_seed, random_state, seeded
from augforest.training.summaries import ROUNDING, distance
from augforest.training.tasks import Loss, TaskName

_POST_TRANSFORM_TRIES = 50


def build_rig(
    make_model: Callable[[], nn.Module],
    datasets: Mapping[str, Any],
    limits: Mapping[str, int | None],
    *,
    batch_size: int,
    learning_rate: float,
    seed: int,
    device: str | torch.device | None,
    progress: bool,
    objective: ObjectiveName,
    pre_transform: Callable[[Any], Any] | None,
    post_transform: Callable[[Any], Any] | None,
    loss: Loss | None,
    optimizer: MakeOptimizer | None,
    train_fn: TrainFunction | None,
    mixed_precision: bool | None,
    task: TaskName | None,
    domain: str | None,
    grouping: Grouping | None = None,
    before_reading: Callable[[Any], object] = bool,
    deadline: float = math.inf,
) -> Rig:
    """`before_reading` is called with the domain, for checks that should not wait for the data.

    Raises:
        OutOfTime: If the deadline passes while the data is being read.
    """
    datasets = {name: d for name, d in datasets.items() if d is not None or name == "train"}
    _check_factories(make_model, optimizer, train_fn)
    _check_objective(objective, UNLABELED in datasets)
    batch_size = whole("batch_size", batch_size, 2 if objective == "contrastive" else 1)
    if not 0 < learning_rate < math.inf:
        raise ValueError(f"learning_rate must be a positive number, not {learning_rate}")
    device = _device(device)

    # Data sets and their transforms may draw random numbers too.
    with seeded(derive_seed(seed, "data"), device):
        found = find_domain(datasets, domain)
        before_reading(found)
        if grouping:
            grouping.check(datasets, found)
        data = read_data(
            datasets,
            limits,
            found,
            grouping=grouping,
            task=task,
            pre_transform=pre_transform,
            seed=derive_seed(seed, "split"),
            progress=progress,
            deadline=deadline,
        )
    feed = Feed(data.domain, device, batch_size, post_transform)
    _check_is_deterministic(feed, data.train)
    if mixed_precision is None:
        mixed_precision = device.type == "cuda" and found.hints.mixed_precision
    trainer = Trainer(
        replace(data.task, own_loss=loss),
        OBJECTIVES[objective](data.unlabeled),
        feed,
        float(learning_rate),
        mixed_precision,
        optimizer,
        train_fn,
    )
    return Rig(make_model, trainer, data.train, data.held_out, data.duplicates, deadline)


def whole(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if not hasattr(value, "__index__") or not least <= value <= most:
        span = f"{least} or more" if most == math.inf else f"{least} to {most}"
        raise ValueError(f"{name} must be a whole number, {span}, not {value!r}")
    return operator.index(value)


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not hasattr(n_jobs, "__index__") or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}")


def _check_factories(make_model: object, optimizer: object, train_fn: object) -> None:
    if isinstance(make_model, nn.Module) or not callable(make_model):
        raise TypeError("make_model must be a function that returns a model: lambda: MyModel()")
    if optimizer is not None and not callable(optimizer):
        raise TypeError(
            "optimizer must make an optimiser for each model: "
            "lambda parameters: torch.optim.SGD(parameters, lr=0.1)"
        )
    if optimizer is not None and train_fn is not None:
        raise ValueError("train_fn makes its own optimiser; leave out optimizer=")


def _check_objective(objective: str, has_unlabeled: bool) -> None:
    if objective not in OBJECTIVES:
        raise ValueError(f"objective must be one of {list(OBJECTIVES)}, not {objective!r}")
    if objective == "semi_supervised" and not has_unlabeled:
        raise ValueError("objective='semi_supervised' needs a data set as unlabeled=")
    if objective == "supervised" and has_unlabeled:
        raise ValueError(
            "supervised training has no use for unlabeled; "
            "pass objective='semi_supervised' or 'contrastive'"
        )


def _check_is_deterministic(feed: Feed, samples: Samples) -> None:
    if feed.post_transform is None:
        return
    results = []
    for seed in range(_POST_TRANSFORM_TRIES):
        with seeded(seed, feed.device):
            state = random_state()
            results.append(feed.summary(feed.view(samples.first(2))))
            drew_numbers = random_state() != state
        if distance(results[0], results[-1]) > ROUNDING:
            raise ValueError(
                "post_transform is random, but held-out data goes through it too; keep only fixed "
                "steps such as Normalize there, and move the others to the data set or a policy"
            )
        if seed and not drew_numbers:
            return


def _device(device: str | torch.device | None) -> torch.device:
    usual = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(usual if device is None else device)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("device is CUDA, but torch finds no GPU; pass device='cpu'")
    if device == torch.device("cuda") and rank_and_count()[1] > 1:
        # Each rank takes the GPU that it chose with `set_device`, or else that of its number.
        local = int(os.environ.get("LOCAL_RANK", rank_and_count()[0]))
        index = torch.cuda.current_device() or local % torch.cuda.device_count()
        return torch.device("cuda", index)
    return device
