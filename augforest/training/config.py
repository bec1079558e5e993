"""The training options that every fit and `compare` take. `fit_tree` documents them."""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, TypedDict, get_args

import torch
from torch import nn

from augforest.arguments import check_choice, checked_int
from augforest.data.datasets import Datasets
from augforest.policy.ops import nearest_name
from augforest.policy.sampling import rank_and_count
from augforest.training.objectives import OBJECTIVES, ObjectiveName
from augforest.training.tasks import TASKS
from augforest.training.tasks.base import Loss, Metric

Transform: TypeAlias = Callable[[Any], Any]
MakeOptimizer: TypeAlias = Callable[[list[nn.Parameter]], torch.optim.Optimizer]
TrainFunction: TypeAlias = Callable[[nn.Module, Iterable[tuple[Any, Any]], int], object]


class BasicOptions(TypedDict, total=False):
    """Those that GABO takes too."""

    epochs: int
    batch_size: int
    learning_rate: float
    device: str | torch.device | None
    progress: bool
    checkpoint: str | os.PathLike[str] | None
    pre_transform: Transform | None
    loss: Loss | None
    metric: Metric | None
    optimizer: MakeOptimizer | None
    task: str | None


class TrainingOptions(BasicOptions, total=False):
    n_jobs: int | None
    objective: ObjectiveName
    post_transform: Transform | None
    train_fn: TrainFunction | None
    mixed_precision: bool | None
    domain: str | None


@dataclass
class TrainingConfig:
    """The options with their defaults, checked."""

    seed: int = 0
    epochs: int = 40
    batch_size: int = 100
    learning_rate: float = 6e-3
    device: Any = None
    progress: bool = True
    checkpoint: str | os.PathLike[str] | None = None
    pre_transform: Transform | None = None
    loss: Loss | None = None
    metric: Metric | None = None
    optimizer: MakeOptimizer | None = None
    task: str | None = None
    n_jobs: int | None = None
    objective: ObjectiveName = "supervised"
    post_transform: Transform | None = None
    train_fn: TrainFunction | None = None
    mixed_precision: bool | None = None
    domain: str | None = None

    @classmethod
    def of(cls, function: Callable[..., Any], options: Mapping[str, Any], **others: Any) -> Self:
        """From the `**options` of a function, whose annotation says which of them it takes."""
        *named, rest = inspect.signature(function).parameters.values()
        known = [
            *(parameter.name for parameter in named),
            *get_args(rest.annotation)[0].__annotations__,
        ]
        for name in options.keys() - known:
            raise TypeError(
                f"unknown argument {name!r}. Did you mean {nearest_name(name, known)!r}?"
            )
        return cls(**options, **others)

    def __post_init__(self) -> None:
        check_choice("objective", self.objective, OBJECTIVES)
        if self.task is not None:
            check_choice("task", self.task, TASKS)
        self.seed = checked_int("seed", self.seed, 0)
        self.epochs = checked_int("epochs", self.epochs, 1)
        least = 2 if self.objective == "contrastive" else 1
        self.batch_size = checked_int("batch_size", self.batch_size, least)
        if not 0 < self.learning_rate < math.inf:
            raise ValueError(f"learning_rate must be a positive number, not {self.learning_rate}")
        self.learning_rate, self.device = float(self.learning_rate), _device(self.device)
        if self.n_jobs is not None and (not hasattr(self.n_jobs, "__index__") or self.n_jobs == 0):
            raise ValueError(
                f"n_jobs must be a number of workers, or -1 for all cores, not {self.n_jobs!r}"
            )
        if self.optimizer is not None and not callable(self.optimizer):
            raise TypeError(
                "optimizer must make an optimiser for each model: "
                "lambda parameters: torch.optim.SGD(parameters, lr=0.1)"
            )
        if self.optimizer is not None and self.train_fn is not None:
            raise ValueError("train_fn makes its own optimiser; leave out optimizer=")

    def datasets(self, train: Any, **others: Any) -> Datasets:
        return Datasets({"train": train, **others}, self.domain, self.pre_transform)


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
