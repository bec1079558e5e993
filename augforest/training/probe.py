"""An encoder with the two heads that contrastive learning needs."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from augforest.training.tasks.base import Task
from augforest.training.tasks.labels import as_rows

_PROJECTION_WIDTH = 128
_PROBE_PENALTY = 1e-3
_PROBE_ITERATIONS = 100


class EncoderWithHeads(nn.Module):
    """`project` is what InfoNCE trains. `forward` is a linear probe on the frozen features."""

    def __init__(self, encoder: nn.Module, width: int, outputs: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.projection = nn.Sequential(
            nn.Linear(width, _PROJECTION_WIDTH),
            nn.ReLU(),
            nn.Linear(_PROJECTION_WIDTH, _PROJECTION_WIDTH),
        )
        self.centre = nn.Buffer(torch.zeros(width))
        self.weight = nn.Buffer(torch.zeros(outputs, width))
        self.bias = nn.Buffer(torch.zeros(outputs))

    def features(self, inputs: Any) -> Tensor:
        return as_rows(self.encoder(inputs))

    def project(self, inputs: Any) -> Tensor:
        return self.projection(self.features(inputs))

    def forward(self, inputs: Any) -> Tensor:
        return F.linear(self.features(inputs) - self.centre, self.weight, self.bias)

    def fit_probe(self, features: Tensor, targets: Tensor, task: Task) -> None:
        """Minimise the task's loss with a ridge penalty, on standardised features."""
        centre, spread = features.mean(0), features.std(0, correction=0).clamp_min(1e-4)
        standard = (features - centre) / spread
        weight, bias = (torch.zeros_like(t, requires_grad=True) for t in (self.weight, self.bias))
        solver = torch.optim.LBFGS(
            [weight, bias], max_iter=_PROBE_ITERATIONS, line_search_fn="strong_wolfe"
        )

        def penalised_loss() -> Tensor:
            solver.zero_grad()
            loss = task.loss(F.linear(standard, weight, bias), targets)
            loss = loss + _PROBE_PENALTY * weight.square().sum()
            loss.backward()
            return loss

        # A diverged encoder keeps its NaN in `centre`, so its predictions still say so.
        if standard.isfinite().all():
            solver.step(penalised_loss)
        self.centre.copy_(centre)
        self.weight.copy_(weight.detach() / spread)
        self.bias.copy_(bias.detach())
