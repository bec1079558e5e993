"""GABO's outer loop, as a plugin of the training loop.

The real steps keep no graph. Every so often, the last few are taken again from a copy of where they
began, this time differentiably, and end in a loss on clean pseudo-validation data.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from augforest.policy.network_file import joined, part
from augforest.training.descent import Descent
from augforest.training.loop import MakeOptimizer, Trainer
from augforest.training.modes import evaluating, twice_differentiable
from augforest.training.samples import Samples
from augforest.training.seeding import seeded
from augforest_graph.gabo.augmenter import Augmenter
from augforest_graph.gabo.epochs import optimizer_state, restore_optimizer
from augforest_graph.gabo.method import Method
from augforest_graph.gabo.statistics import RunningStatistics
from augforest_graph.gabo.unrolling import Point, Settings, settings_of


@dataclass(frozen=True)
class _Step:
    inputs: Any
    targets: Tensor
    settings: Settings
    seed: int


class Bilevel(Method):
    """`interval` is the paper's k, and `unrolled` its j."""

    def __init__(
        self,
        trainer: Trainer,
        model: nn.Module,
        augmenter: Augmenter,
        pseudo_val: Samples,
        make_optimizer: MakeOptimizer,
        interval: int,
        unrolled: int,
    ) -> None:
        super().__init__()
        self.augmenter = augmenter
        self._optimizer = make_optimizer(list(augmenter.parameters()))
        self._peaks = [group["lr"] for group in self._optimizer.param_groups]
        augmenter.requires_grad_(False)
        self._feed, self._task = trainer.feed, trainer.task.on(trainer.feed.device)
        self._objective = trainer.objective
        self._model, self._pseudo_val = model, pseudo_val
        self._interval, self._unrolled = interval, unrolled
        self._start: Point | None = None
        self._window: list[_Step] = []

    def change(self, embeddings: Tensor, graphs: Any) -> Tensor:
        augmented, phi = self.augmenter(embeddings, graphs)
        self._note(phi)
        return augmented

    def gradients(self, descent: Descent, inputs: Any, targets: Tensor) -> None:
        if descent.schedule.last_epoch % self._interval < self._interval - self._unrolled:
            return descent.backward(inputs, targets)
        self._start = self._start or Point.of(descent.optimizer, self._model)
        seed = int(torch.randint(2**31, ()))
        settings = settings_of(descent.optimizer, self._model)
        # A copy, since a model may write to its batch.
        self._window.append(_Step(inputs.clone(), targets, settings, seed))
        with seeded(seed, self._feed.device):
            return descent.backward(inputs, targets)

    def after_step(self, descent: Descent) -> None:
        if descent.schedule.last_epoch % self._interval:
            return
        rows = torch.randperm(len(self._pseudo_val))[: self._feed.batch_size]
        slopes = self.hypergradient(self._pseudo_val.at(rows))
        self._start, self._window = None, []
        if not torch.stack([slope.isfinite().all() for slope in slopes]).all():
            return
        leader = descent.optimizer.param_groups[0]
        share = leader["lr"] / leader.get("max_lr", leader["initial_lr"])
        for group, peak in zip(self._optimizer.param_groups, self._peaks, strict=True):
            group["lr"] = share * peak
        for parameter, slope in zip(self.augmenter.parameters(), slopes, strict=True):
            parameter.grad = slope
        self._optimizer.step()
        self._optimizer.zero_grad()

    def hypergradient(self, clean: Samples) -> tuple[Tensor, ...]:
        """The gradient of `outer_loss` by the augmenter's parameters."""
        self.augmenter.requires_grad_(True)
        try:
            parameters = list(self.augmenter.parameters())
            return torch.autograd.grad(self.outer_loss(clean), parameters, materialize_grads=True)
        except RuntimeError as error:
            error.add_note(
                "(GABO needs a second derivative of each of the model's layers. Some, such as "
                "nn.EmbeddingBag, have none: replace those.)"
            )
            raise
        finally:
            self.augmenter.requires_grad_(False)

    def outer_loss(self, clean: Samples) -> Tensor:
        """The loss on clean samples, of the model that the recorded steps lead to."""
        point, model = self._start, self._model
        assert point is not None
        # Copies, so that taking the steps again leaves batch norm's statistics alone.
        buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}

        def loss(at: Point, buffers: Mapping[str, Tensor], inputs: Any, targets: Tensor) -> Tensor:
            def call(batch: Any) -> Any:
                return functional_call(model, {**at.parameters, **buffers}, (batch,))

            return self._objective.loss(call, self._task, inputs, targets)

        with RunningStatistics(model).hooked(), twice_differentiable():
            for step in self._window:
                with seeded(step.seed, self._feed.device):
                    inner = loss(point, buffers, step.inputs.clone(), step.targets)
                point = point.after_step(inner, step.settings)
            with evaluating(model):
                targets = self._task.targets(self._feed.labels(clean))
                return loss(point, {}, self._feed.view(clean), targets)

    def end_epoch(self) -> float:
        # No window spans two epochs, so a checkpoint need not hold one.
        self._start, self._window = None, []
        return super().end_epoch()

    def state(self) -> dict[str, Tensor]:
        own = optimizer_state(self._optimizer)
        return joined({"augmenter": self.augmenter.state_dict(), "optimizer": own})

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.augmenter.load_state_dict(part(state, "augmenter"))
        restore_optimizer(self._optimizer, part(state, "optimizer"))
