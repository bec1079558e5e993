"""The optimiser's steps. Every training in the library takes them here."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


class Plugin:
    """Changes how a step gets its gradients, or acts on the step. This one does neither."""

    def gradients(self, descent: "Descent", inputs: Any, targets: Tensor) -> None:
        descent.backward(inputs, targets)

    def after_step(self, descent: "Descent") -> None:
        pass


@dataclass(frozen=True)
class Descent:
    loss_of: Callable[[Any, Tensor], Tensor]
    optimizer: torch.optim.Optimizer
    schedule: torch.optim.lr_scheduler.LRScheduler
    scaler: torch.amp.GradScaler
    autocast: Callable[[], AbstractContextManager[Any]]

    def run(self, batches: Iterable[tuple[Any, Tensor]], plugin: Plugin) -> None:
        for inputs, targets in batches:
            plugin.gradients(self, inputs, targets)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.zero_grad()
            self.schedule.step()
            plugin.after_step(self)

    def backward(self, inputs: Any, targets: Tensor, share: float = 1) -> None:
        with self.autocast():
            loss = self.loss_of(inputs, targets)
        self.scaler.scale(loss if share == 1 else share * loss).backward()
