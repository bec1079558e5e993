"""The optimiser's steps. Every training in the library takes them here."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from augforest.data.batches import Batch


class StepHook:
    """Changes how a step gets its gradients, or acts after it. This one does neither."""

    def gradients(self, optimization: "Optimization", batch: Batch) -> None:
        optimization.backward(batch)

    def after_step(self, optimization: "Optimization") -> None:
        pass


@dataclass(frozen=True)
class Optimization:
    loss_of: Callable[[Any, Tensor], Tensor]
    optimizer: torch.optim.Optimizer
    schedule: torch.optim.lr_scheduler.LRScheduler
    scaler: torch.amp.GradScaler
    autocast: Callable[[], AbstractContextManager[Any]]

    def run(self, batches: Iterable[Batch], hook: StepHook) -> None:
        for batch in batches:
            hook.gradients(self, batch)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.zero_grad()
            self.schedule.step()
            hook.after_step(self)

    def backward(self, batch: Batch, share: float = 1) -> None:
        with self.autocast():
            loss = self.loss_of(*batch)
        self.scaler.scale(loss if share == 1 else share * loss).backward()
