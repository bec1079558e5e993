"""The one training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from augforest.training.samples import Samples
from augforest.training.seeding import derive_seed, seeded
from augforest.training.tasks import Task

WEIGHT_DECAY = 0.02
LABEL_SMOOTHING = 0.1

Augment = Callable[[Any], Any]


@dataclass(frozen=True)
class Trainer:
    """Trains with AdamW on a one-cycle schedule. `on_batch` hears of each batch's size."""

    task: Task
    device: torch.device
    batch_size: int
    model_input: Callable[[Any], Any]
    on_batch: Callable[[int, bool], object] = lambda size, training: None

    def train(
        self,
        model: nn.Module,
        samples: Samples,
        augment: Augment,
        *,
        epochs: int,
        learning_rate: float,
        seed: int,
    ) -> None:
        """Train in place. One seed gives one batch order, whatever `augment` draws."""
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(parameters, weight_decay=WEIGHT_DECAY, fused=True)
        steps = epochs * samples.batch_count(self.batch_size)
        # The schedule divides by the length of its warm-up, which a tiny run would not have.
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, max(steps, 4))
        order = torch.Generator().manual_seed(derive_seed(seed, "order"))
        model.train()
        with seeded(seed, self.device), torch.enable_grad():
            for _ in range(epochs):
                for batch, labels in samples.shuffled(order).batches(self.batch_size, self.device):
                    predictions = self._forward(model, augment(batch), len(labels))
                    self.task.loss(predictions, labels, LABEL_SMOOTHING).backward()
                    optimizer.step()
                    optimizer.zero_grad()
                    schedule.step()
                    self.on_batch(len(labels), True)

    def predict(self, model: nn.Module, samples: Samples, augment: Augment, *, seed: int) -> Tensor:
        """The predictions for one augmented view of each sample, on the CPU."""
        model.eval()
        outputs = []
        with seeded(seed, self.device), torch.no_grad():
            for batch, labels in samples.batches(self.batch_size, self.device):
                outputs.append(self._forward(model, augment(batch), len(labels)))
                self.on_batch(len(labels), False)
        return torch.cat(outputs).cpu()

    def _forward(self, model: nn.Module, batch: Any, count: int) -> Tensor:
        return self.task.predictions(model(self.model_input(batch)), count)
