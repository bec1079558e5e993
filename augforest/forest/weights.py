"""Algorithm 2's weighted training, as a stream of batches for the one training loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import torch
import torch.distributed as dist
from torch import Tensor, nn

from augforest.arguments import check_choice, checked_int
from augforest.data.samples import Samples
from augforest.forest.head import gradients_only_for, head_parameters
from augforest.forest.hypergradient import weight_gradient
from augforest.policy.forest import ForestPolicy
from augforest.policy.sampling import GroupQueues
from augforest.runtime.experiment import Experiment
from augforest.seeding import derive_seed
from augforest.training.modes import twice_differentiable

Target: TypeAlias = Literal["average", "worst_group"]

# An update reads this many batches of each set for each training step since the last update.
_BATCHES_PER_STEP = 0.08
# On fewer samples, noise in the Hessian outweighs the gradient, and the weights wander.
_LEAST_SAMPLES = 64
_ITERATIONS, _DAMPING = 8, 0.01
# No one noisy estimate may move a weight by more than this many times the rate.
_LARGEST_STEP = 5.0
# Groups whose loss is within about this share of the worst count as worst too.
_NEARLY_WORST = 0.1
# A group's loss on fewer validation samples than this is too noisy to be called the worst.
_LEAST_TO_BE_WORST = 10


@dataclass
class WeightUpdates:
    """`interval` is the paper's alpha, and `rate` its eta."""

    interval: int
    rate: float
    target: Target

    def __post_init__(self) -> None:
        check_choice("target", self.target, get_args(Target))
        self.interval = checked_int("weight_interval", self.interval, 1)
        if not 0 <= self.rate <= 10:
            raise ValueError(f"weight_rate must be from 0 to 10, not {self.rate!r}")
        self.rate = float(self.rate)


class Reweighting:
    """Draws batches by weight, and updates the weights from the model that they are training.

    Attributes:
        history: The weights at the start, and after each update.
    """

    def __init__(
        self,
        experiment: Experiment,
        forest: ForestPolicy[Any],
        model: nn.Module,
        updates: WeightUpdates,
        seed: int,
    ) -> None:
        self._trainer, self._forest, self._model = experiment.trainer, forest, model
        self._updates = updates
        self._sets = self._trainer.objective.epoch_of(experiment.train_set), experiment.held_out
        self._numbers = [forest.numbers_of(samples.groups) for samples in self._sets]
        groups = len(forest.trees)
        order = torch.Generator().manual_seed(derive_seed(seed, "groups"))
        self._training = GroupQueues(self._numbers[0], groups, order)
        self._for_updates = [GroupQueues(numbers, groups, order) for numbers in self._numbers]
        self._head = head_parameters(experiment.trainer, model, self._sets[0], forest)
        self.history = [forest.weights_among(self._numbers[0])]

    def __iter__(self) -> Iterator[Samples]:
        samples, interval = self._sets[0], self._updates.interval
        size = len(samples) // samples.batch_count(self._trainer.loader.batch_size)
        while True:
            for rows in self._training.draw(interval * size, self.history[-1]).split(size):
                yield samples.at(rows)
            self._update()

    def _update(self) -> None:
        weights = self.history[-1]
        with (
            gradients_only_for(self._model, self._head),
            twice_differentiable(),
            torch.enable_grad(),
        ):
            (inner, seen), (outer, scored) = self._group_losses(0), self._group_losses(1)
            shares = self._outer_weights(outer.detach().cpu(), scored).to(outer.dtype)
            outer_loss = outer @ shares.to(outer.device)
            gradient = weight_gradient(
                *(outer_loss, inner, weights * seen, self._head),
                iterations=_ITERATIONS,
                damping=_DAMPING,
            )
        # As a share of the loss, so that one rate suits any unit of a regression.
        gradient = (gradient / outer_loss.detach().abs()).nan_to_num(0, 0, 0)
        if self._trainer.ranks > 1:
            dist.all_reduce(gradient := gradient.to(self._trainer.loader.device))
            gradient = gradient / self._trainer.ranks
        self.history.append(updated(weights, gradient.cpu().double(), seen, self._updates))

    def _group_losses(self, which: int) -> tuple[Tensor, Tensor]:
        """Each group's loss on a draw of the training or the validation set, and if it had any."""
        trainer, samples, queues = self._trainer, self._sets[which], self._for_updates[which]
        loader, groups = trainer.loader, len(queues.sizes)
        count = round(self._updates.interval * _BATCHES_PER_STEP * loader.batch_size)
        present = int((queues.sizes > 0).sum())
        count = max(min(max(count, _LEAST_SAMPLES), len(samples)), 2 * present)
        # Half by size, and half equally, so that every group has a sample.
        rows = queues.draw(count, queues.sizes / len(samples) + (queues.sizes > 0) / present)
        augment = self._forest if which == 0 or trainer.objective.needs_augmentation else None
        task, totals = trainer.task.on(loader.device), []
        for part in rows.tensor_split(samples.at(rows).batch_count(loader.batch_size)):
            numbers = self._numbers[which][part].to(loader.device)
            view = partial(loader.load, samples.at(part), augment)
            losses = trainer.objective.sample_losses(self._model, task, view, numbers, which == 0)
            totals.append(losses.new_zeros(groups).index_add(0, numbers, losses))
        counts = self._numbers[which][rows].bincount(minlength=groups)
        return torch.stack(totals).sum(0) / counts.clamp_min(1).to(loader.device), counts > 0

    def _outer_weights(self, losses: Tensor, scored: Tensor) -> Tensor:
        sizes = self._for_updates[1].sizes * scored
        if self._updates.target == "average":
            return sizes / sizes.sum()
        reliable = sizes >= min(_LEAST_TO_BE_WORST, int(sizes.max()))
        scale = _NEARLY_WORST * losses[reliable].abs().max()
        return torch.where(reliable, losses / scale, -torch.inf).softmax(0)


def updated(weights: Tensor, gradient: Tensor, seen: Tensor, updates: WeightUpdates) -> Tensor:
    """Equation 6, which is the same for any shift of the gradient."""
    centred = (gradient - gradient @ weights / (weights * seen).sum()) * seen
    if updates.target == "worst_group":
        # The gradient shrinks as the model fits its data, but the gap between the groups does not.
        centred = centred / centred.abs().max().clamp_min(1e-12)
    moved = weights * (-updates.rate * centred.clamp(-_LARGEST_STEP, _LARGEST_STEP)).exp()
    return moved / moved.sum()
