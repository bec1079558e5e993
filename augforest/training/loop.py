"""The one training loop."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR, OneCycleLR

from augforest.policy.forest import ForestPolicy
from augforest.training.descent import Descent, Plugin
from augforest.training.feed import Augment, Feed
from augforest.training.objectives import Objective
from augforest.training.samples import Samples
from augforest.training.seeding import derive_seed, seeded
from augforest.training.tasks import Task

WEIGHT_DECAY = 0.02
RATE_AFTER_DROP = 0.2
# Checks of a model use this few samples, since a large model is slow even on one batch.
PROBE_SAMPLES = 8
# With fewer steps, a trained model does not recover from the full rate, and its score is noise.
_STEPS_TO_SETTLE = 60

MakeOptimizer: TypeAlias = Callable[[list[nn.Parameter]], torch.optim.Optimizer]
TrainFunction: TypeAlias = Callable[[nn.Module, Iterable[tuple[Any, Tensor]], int], object]


@dataclass(frozen=True)
class Trainer:
    """Trains on a one-cycle schedule, with AdamW unless the user brings something else."""

    task: Task
    objective: Objective
    feed: Feed
    learning_rate: float
    mixed_precision: bool = False
    optimizer: MakeOptimizer | None = None
    train_fn: TrainFunction | None = None
    # With several ranks, each draws batches of its own, and an epoch is shared out among them.
    rank: int = 0
    ranks: int = 1

    def prepare(self, model: nn.Module, samples: Samples) -> nn.Module:
        """Check a fresh model on one batch, and add what the objective trains beside it."""
        inputs, labels = next(self.feed.once(samples.first(PROBE_SAMPLES)))
        with torch.no_grad():
            output = model.to(self.feed.device).eval()(inputs)
        return self.objective.extend(model, self.task, output, len(labels)).to(self.feed.device)

    def steps(self, samples: Samples, epochs: float) -> int:
        batches = self.objective.epoch_of(samples).batch_count(self.feed.batch_size)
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
    ) -> None:
        """Train in place. One seed gives one batch order, whatever `augment` draws.

        `draws` gives the samples of each batch, in place of that order.
        """
        steps = self.steps(samples, epochs)
        order = torch.Generator().manual_seed(derive_seed(seed, "order"))
        batches = self.batches(self.objective.epoch_of(samples), augment, order, draws)
        model.train()
        with seeded(seed, self.feed.device), torch.enable_grad():
            if self.train_fn is None:
                share = min(1, steps / _STEPS_TO_SETTLE) if trained_before else 1
                self.descent(model, steps, share).run(islice(batches, steps), Plugin())
            else:
                whole = math.ceil(epochs)
                loader = _Loader(batches, -(-steps // whole))
                self.train_fn(self.objective.users_part(model), loader, whole)
            model.to(self.feed.device).eval()
            self.objective.finish(model, self.task, self.feed, samples)

    def predict(self, model: nn.Module, samples: Samples, augment: Augment, *, seed: int) -> Tensor:
        """The predictions for one augmented view of each sample, on the CPU."""
        model.eval()
        outputs = []
        with seeded(seed, self.feed.device), torch.no_grad():
            for inputs, labels in self.feed.once(samples, augment):
                with self._autocast():
                    outputs.append(self.task.predictions(model(inputs), len(labels)))
        return torch.cat(outputs).cpu()

    def make_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        if self.optimizer is None:
            return torch.optim.AdamW(
                parameters, self.learning_rate, weight_decay=WEIGHT_DECAY, fused=True
            )
        return self.optimizer(parameters)

    def batches(
        self,
        samples: Samples,
        augment: Augment,
        order: torch.Generator,
        draws: Iterable[Samples] | None = None,
    ) -> Iterator[tuple[Any, Tensor]]:
        """Inputs and targets, without end."""
        feed = self.feed
        forest = augment if isinstance(augment, ForestPolicy) and not augment.mixture else None
        if draws is None and forest and samples.source.groups:
            draws = feed.by_weight(samples, forest, order)
        inputs = self.objective.inputs(feed, augment, order)
        for part in draws or feed.endless(samples, order):
            feed.on_batch(True)
            part = part.redrawn(order)
            yield inputs(part), self.task.targets(feed.labels(part))

    def descent(
        self, model: nn.Module, steps: int, rate_share: float = 1, drops: Sequence[int] = ()
    ) -> Descent:
        """With `drops`, the rate is constant, but for falling to a fifth at each of those steps."""
        optimizer = self.make_optimizer(model)
        schedule: LRScheduler
        if drops:
            schedule = MultiStepLR(optimizer, drops, RATE_AFTER_DROP)
        else:
            schedule = OneCycleLR(
                optimizer,
                [rate_share * group["lr"] for group in optimizer.param_groups],
                max(steps, 4),  # It divides by the length of its warm-up.
                cycle_momentum=self.optimizer is None,
            )
        scaled = self.mixed_precision and self._half_type() is torch.float16
        scaler = torch.amp.GradScaler(self.feed.device.type, enabled=scaled)
        loss_of: nn.Module = _Loss(model, self.objective, self.task.on(self.feed.device))
        if self.ranks > 1:
            loss_of = DistributedDataParallel(loss_of, find_unused_parameters=True)
        return Descent(loss_of, optimizer, schedule, scaler, self._autocast)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.feed.device.type, self._half_type(), self.mixed_precision)

    def _half_type(self) -> torch.dtype:
        old_gpu = self.feed.device.type == "cuda" and not torch.cuda.is_bf16_supported(False)
        return torch.float16 if old_gpu else torch.bfloat16


class _Loss(nn.Module):
    """DistributedDataParallel wants one call a step, and an objective may make several."""

    def __init__(self, model: nn.Module, objective: Objective, task: Task) -> None:
        super().__init__()
        self.model, self._objective, self._task = model, objective, task

    def forward(self, inputs: Any, targets: Tensor) -> Tensor:
        return self._objective.loss(self.model, self._task, inputs, targets)


class _Loader:
    """An endless stream of batches, cut into epochs for a user's training function."""

    def __init__(self, batches: Iterator[tuple[Any, Tensor]], length: int) -> None:
        self._batches, self._length = batches, length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[tuple[Any, Tensor]]:
        return islice(self._batches, self._length)
