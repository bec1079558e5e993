"""The arguments that `fit_tree` and `compare` share: checked, and turned into a rig."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from augforest.search.data import find_domain, read_data
from augforest.search.grouping import Grouping
from augforest.search.trials import Rig
from augforest.training.feed import Feed
from augforest.training.loop import MakeOptimizer, Trainer, TrainFunction
from augforest.training.objectives import OBJECTIVES, ObjectiveName
from augforest.training.samples import UNLABELED
from augforest.training.seeding import derive_seed, seeded
from augforest.training.tasks import Loss, TaskName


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
) -> Rig:
    """`before_reading` is called with the domain, for checks that should not wait for the data."""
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
        )
    trainer = Trainer(
        replace(data.task, own_loss=loss),
        OBJECTIVES[objective](data.unlabeled),
        Feed(data.domain, device, batch_size, post_transform),
        float(learning_rate),
        device.type == "cuda" if mixed_precision is None else mixed_precision,
        optimizer,
        train_fn,
    )
    return Rig(make_model, trainer, data.train, data.held_out)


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


def _device(device: str | torch.device | None) -> torch.device:
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(device)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("device is CUDA, but torch finds no GPU; pass device='cpu'")
    return device
