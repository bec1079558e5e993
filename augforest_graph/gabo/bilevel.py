"""GABO's outer loop, as a hook on the trainer's steps.

Ordinary steps keep no autograd graph. For each update, the last few steps are repeated from a saved
state, this time differentiably, and the loss on clean pseudo-validation data is differentiated.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from augforest.data.batches import Batch
from augforest.data.samples import Samples
from augforest.policy.network_file import joined, part
from augforest.seeding import seeded
from augforest.training.config import MakeOptimizer
from augforest.training.modes import evaluating, twice_differentiable
from augforest.training.optimization import Optimization
from augforest.training.trainer import Trainer
from augforest_graph.gabo.augmenter import Augmenter
from augforest_graph.gabo.batch_norm import RunningStatistics
from augforest_graph.gabo.early_stopping import optimizer_state, restore_optimizer
from augforest_graph.gabo.method import EmbeddingMethod
from augforest_graph.gabo.unrolling import OptimizerState, Settings, settings_of


@dataclass(frozen=True)
class _Step:
    batch: Batch
    settings: Settings
    seed: int


class Bilevel(EmbeddingMethod):
    """`interval` is the paper's k, and `unrolled` its j."""

    def __init__(
        self,
        trainer: Trainer,
        model: nn.Module,
        encoder: str | None,
        augmenter: Augmenter,
        pseudo_val: Samples,
        make_optimizer: MakeOptimizer,
        interval: int,
        unrolled: int,
    ) -> None:
        super().__init__(encoder)
        self.augmenter = augmenter
        self._optimizer = make_optimizer(list(augmenter.parameters()))
        self._peaks = [group["lr"] for group in self._optimizer.param_groups]
        augmenter.requires_grad_(False)
        self._loader, self._task = trainer.loader, trainer.task.on(trainer.loader.device)
        self._objective = trainer.objective
        self._model, self._pseudo_val = model, pseudo_val
        self._interval, self._unrolled = interval, unrolled
        self._start: OptimizerState | None = None
        self._window: list[_Step] = []

    def change(self, embeddings: Tensor, graphs: Any) -> Tensor:
        augmented, phi = self.augmenter(embeddings, graphs)
        self._record_norm(phi)
        return augmented

    def gradients(self, optimization: Optimization, batch: Batch) -> None:
        if optimization.schedule.last_epoch % self._interval < self._interval - self._unrolled:
            return optimization.backward(batch)
        self._start = self._start or OptimizerState.of(optimization.optimizer, self._model)
        seed = int(torch.randint(2**31, ()))
        settings = settings_of(optimization.optimizer, self._model)
        self._window.append(_Step(batch.with_cloned_inputs(), settings, seed))
        with seeded(seed, self._loader.device):
            return optimization.backward(batch)

    def after_step(self, optimization: Optimization) -> None:
        if optimization.schedule.last_epoch % self._interval:
            return
        rows = torch.randperm(len(self._pseudo_val))[: self._loader.batch_size]
        gradients = self.hypergradient(self._pseudo_val.at(rows))
        self._start, self._window = None, []
        if not torch.stack([gradient.isfinite().all() for gradient in gradients]).all():
            return
        classifier = optimization.optimizer.param_groups[0]
        share = classifier["lr"] / classifier.get("max_lr", classifier["initial_lr"])
        for group, peak in zip(self._optimizer.param_groups, self._peaks, strict=True):
            group["lr"] = share * peak
        for parameter, gradient in zip(self.augmenter.parameters(), gradients, strict=True):
            parameter.grad = gradient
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
        state, model = self._start, self._model
        assert state is not None
        # Copies, so that taking the steps again leaves batch norm's statistics alone.
        buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}

        def loss(at: OptimizerState, buffers: Mapping[str, Tensor], batch: Batch) -> Tensor:
            call = partial(functional_call, model, {**at.parameters, **buffers})
            return self._objective.loss(lambda inputs: call((inputs,)), self._task, batch)

        with RunningStatistics(model).hooked(), twice_differentiable():
            for step in self._window:
                with seeded(step.seed, self._loader.device):
                    inner = loss(state, buffers, step.batch.with_cloned_inputs())
                state = state.after_step(inner, step.settings)
            with evaluating(model):
                return loss(state, {}, self._loader.load(clean))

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
