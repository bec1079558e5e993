"""The one trainer."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Self, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR, OneCycleLR

from augforest.data.batches import Augment, Batch, BatchLoader
from augforest.data.samples import Samples
from augforest.seeding import derive_seed, seeded
from augforest.training.config import TrainingConfig
from augforest.training.objectives import Objective
from augforest.training.optimization import Optimization, StepHook
from augforest.training.tasks.base import Task

WEIGHT_DECAY = 0.02
RATE_AFTER_DROP = 0.2
# Checks of a model use this few samples, since a large model is slow even on one batch.
PROBE_SAMPLES = 8
# With fewer steps, a trained model does not recover from the full rate, and its score is noise.
_STEPS_TO_SETTLE = 60

# Cuts a training into segments, by yielding the number of steps and the seed of each. Between them
# it may validate, save or stop.
Segments: TypeAlias = Callable[[Optimization], Iterable[tuple[int, int]]]


@dataclass(frozen=True)
class Trainer:
    """Trains on a one-cycle schedule, with AdamW unless the user brings something else."""

    config: TrainingConfig
    task: Task
    objective: Objective
    loader: BatchLoader
    mixed_precision: bool = False
    # With several ranks, each draws batches of its own, and an epoch is shared out among them.
    rank: int = 0
    ranks: int = 1

    def with_loader(self, **changes: Any) -> Self:
        return replace(self, loader=replace(self.loader, **changes))

    def prepare(self, model: nn.Module, samples: Samples) -> nn.Module:
        """Check a fresh model on one batch, and add what the objective trains beside it."""
        device, part = self.loader.device, next(self.loader.in_order(samples.first(PROBE_SAMPLES)))
        with torch.no_grad():
            batch = self.loader.load(part)
            return self.objective.extend(model.to(device).eval(), self.task, batch).to(device)

    def steps(self, samples: Samples, epochs: float) -> int:
        batches = self.objective.epoch_of(samples).batch_count(self.loader.batch_size)
        return math.ceil(round(epochs * batches / self.ranks, 6))

    def train(
        self,
        model: nn.Module,
        samples: Samples,
        augment: Augment,
        *,
        epochs: float,
        seed: int,
        trained_before: bool = False,
        draws: Iterable[Samples] | None = None,
        hook: StepHook | None = None,
        segments: Segments | None = None,
        rate_drops: Sequence[int] = (),
    ) -> None:
        """Train in place. One seed gives one batch order, whatever `augment` draws.

        Args:
            draws: The samples of each batch, in place of that order.
            rate_drops: Steps at which a constant rate falls to a fifth, in place of one cycle.
        """
        steps, device = self.steps(samples, epochs), self.loader.device
        batches = partial(self.batches, self.objective.epoch_of(samples), augment, draws=draws)
        if train_fn := self.config.train_fn:
            with seeded(seed, device), torch.enable_grad():
                loader = _Epochs(batches(seed), -(-steps // math.ceil(epochs)))
                train_fn(self.objective.users_part(model.train()), loader, math.ceil(epochs))
        else:
            share = min(1, steps / _STEPS_TO_SETTLE) if trained_before else 1
            with seeded(seed, device):  # The user's optimiser may draw random numbers.
                optimization = self.optimization(model, steps, share, rate_drops)
            for length, own_seed in segments(optimization) if segments else [(steps, seed)]:
                with seeded(own_seed, device), torch.enable_grad():
                    model.train()
                    optimization.run(islice(batches(own_seed), length), hook or StepHook())
        with seeded(seed, device), torch.enable_grad():
            self.objective.finish(model.to(device).eval(), self.task, self.loader, samples)

    def predict(self, model: nn.Module, samples: Samples, augment: Augment, *, seed: int) -> Tensor:
        """The predictions for one augmented view of each sample, on the CPU."""

        def predict(part: Samples, targets: Sequence[Any]) -> tuple[Tensor, Tensor]:
            inputs, moved = self.loader.load(part, augment, targets)
            with self._autocast():
                return self.task.predict(model, inputs, len(part)), moved

        model.eval()
        with seeded(seed, self.loader.device), torch.no_grad():
            parts = self.loader.in_order(samples)
            return torch.cat(
                [self.task.line_up(partial(predict, p), p.targets) for p in parts]
            ).cpu()

    def make_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        if self.config.optimizer is not None:
            return self.config.optimizer(parameters)
        rate = self.config.learning_rate
        return torch.optim.AdamW(parameters, rate, weight_decay=WEIGHT_DECAY, fused=True)

    def batches(
        self, samples: Samples, augment: Augment, seed: int, draws: Iterable[Samples] | None = None
    ) -> Iterator[Batch]:
        """Without end."""
        order = torch.Generator().manual_seed(derive_seed(seed, "order"))
        batch_of = self.objective.batch_maker(self.loader, augment, order)
        for part in draws or self.loader.shuffled(samples, augment, order):
            self.loader.on_batch(True)
            yield batch_of(part.redrawn(order))

    def optimization(
        self, model: nn.Module, steps: int, rate_share: float = 1, rate_drops: Sequence[int] = ()
    ) -> Optimization:
        optimizer = self.make_optimizer(model)
        schedule: LRScheduler
        if rate_drops:
            schedule = MultiStepLR(optimizer, rate_drops, RATE_AFTER_DROP)
        else:
            schedule = OneCycleLR(
                optimizer,
                [rate_share * group["lr"] for group in optimizer.param_groups],
                max(steps, 4),  # It divides by the length of its warm-up.
                cycle_momentum=self.config.optimizer is None,
            )
        scaled = self.mixed_precision and self._half_type() is torch.float16
        scaler = torch.amp.GradScaler(self.loader.device.type, enabled=scaled)
        loss_of: nn.Module = _Loss(model, self.objective, self.task.on(self.loader.device))
        if self.ranks > 1:
            loss_of = DistributedDataParallel(loss_of, find_unused_parameters=True)
        return Optimization(loss_of, optimizer, schedule, scaler, self._autocast)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.loader.device.type, self._half_type(), self.mixed_precision)

    def _half_type(self) -> torch.dtype:
        old_gpu = self.loader.device.type == "cuda" and not torch.cuda.is_bf16_supported(False)
        return torch.float16 if old_gpu else torch.bfloat16


class _Loss(nn.Module):
    """DistributedDataParallel wants one call a step, and an objective may make several."""

    def __init__(self, model: nn.Module, objective: Objective, task: Task) -> None:
        super().__init__()
        self.model, self._objective, self._task = model, objective, task

    def forward(self, inputs: Any, targets: Tensor) -> Tensor:
        return self._objective.loss(self.model, self._task, Batch(inputs, targets))


class _Epochs:
    """An endless stream of batches, cut into epochs for a user's training function."""

    def __init__(self, batches: Iterator[Batch], length: int) -> None:
        self._batches, self._length = batches, length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return map(tuple, islice(self._batches, self._length))
