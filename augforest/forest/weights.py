"""Algorithm 2's weighted training, as a stream of batches for the one training loop."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import torch
import torch.distributed as dist
from torch import Tensor, nn

from augforest.forest.head import head_parameters, only_the_head_learns
from augforest.forest.hypergradient import weight_gradient
from augforest.policy.forest import ForestPolicy
from augforest.policy.sampling import GroupQueues
from augforest.search.trials import Rig
from augforest.training.modes import twice_differentiable
from augforest.training.samples import Samples
from augforest.training.seeding import derive_seed

Target: TypeAlias = Literal["average", "worst_group"]

# The batches of training data, and of validation data, behind one update, for each training step.
_BATCHES_PER_STEP = 0.08
# On fewer samples, noise in the Hessian outweighs the gradient, and the weights wander.
_LEAST_SAMPLES = 64
_ITERATIONS, _DAMPING = 8, 0.01
# No one noisy estimate may move a weight by more than this many times the rate.
_LARGEST_SLOPE = 5.0
# Groups whose loss is within about this share of the worst count as worst too.
_NEARLY_WORST = 0.1
# A group's loss on fewer validation samples than this is too noisy to be called the worst.
_LEAST_TO_BE_WORST = 10


@dataclass(frozen=True)
class Schedule:
    """`interval` is the paper's alpha, and `rate` its eta."""

    interval: int
    rate: float
    target: Target


class Reweighting:
    """Draws batches by weight, and updates the weights from the model that they are training.

    Attributes:
        history: The weights at the start, and after each update.
    """

    def __init__(
        self,
        rig: Rig,
        forest: ForestPolicy[Any],
        model: nn.Module,
        schedule: Schedule,
        seed: int,
    ) -> None:
        self._trainer, self._forest, self._model = rig.trainer, forest, model
        self._schedule = schedule
        self._sets = rig.trainer.objective.epoch_of(rig.train_set), rig.held_out
        self._numbers = [forest.numbers_of(samples.groups) for samples in self._sets]
        groups, order = (
            len(forest.trees),
            torch.Generator().manual_seed(derive_seed(seed, "groups")),
        )
        self._training = GroupQueues(self._numbers[0], groups, order)
        self._probing = [GroupQueues(numbers, groups, order) for numbers in self._numbers]
        self._head = head_parameters(rig.trainer, model, self._sets[0], forest)
        self.history = [forest.weights_among(self._numbers[0])]

    def __iter__(self) -> Iterator[Samples]:
        samples, interval = self._sets[0], self._schedule.interval
        size = len(samples) // samples.batch_count(self._trainer.feed.batch_size)
        while True:
            for rows in self._training.draw(interval * size, self.history[-1]).split(size):
                yield samples.at(rows)
            self._update()

    def _update(self) -> None:
        weights = self.history[-1]
        with (
            only_the_head_learns(self._model, self._head),
            twice_differentiable(),
            torch.enable_grad(),
        ):
            (inner, seen), (outer, scored) = self._group_losses(0), self._group_losses(1)
            shares = self._outer_weights(outer.detach().cpu(), scored).to(outer.dtype)
            outer_loss = outer @ shares.to(outer.device)
            slopes = weight_gradient(
                *(outer_loss, inner, weights * seen, self._head),
                iterations=_ITERATIONS,
                damping=_DAMPING,
            )
        # As a share of the loss, so that one rate suits any unit of a regression.
        slopes = (slopes / outer_loss.detach().abs()).nan_to_num(0, 0, 0)
        if self._trainer.ranks > 1:
            dist.all_reduce(slopes := slopes.to(self._trainer.feed.device))
            slopes = slopes / self._trainer.ranks
        self.history.append(updated(weights, slopes.cpu().double(), seen, self._schedule))

    def _group_losses(self, which: int) -> tuple[Tensor, Tensor]:
        """Each group's loss on a draw of the training or the validation set, and if it had any."""
        trainer, samples, queues = self._trainer, self._sets[which], self._probing[which]
        feed, groups = replace(trainer.feed, on_batch=bool), len(queues.sizes)
        count = round(self._schedule.interval * _BATCHES_PER_STEP * feed.batch_size)
        present = int((queues.sizes > 0).sum())
        count = max(min(max(count, _LEAST_SAMPLES), len(samples)), 2 * present)
        # Half by size, and half equally, so that every group has a sample.
        rows = queues.draw(count, queues.sizes / len(samples) + (queues.sizes > 0) / present)
        augment = self._forest if which == 0 or trainer.objective.needs_augmentation else None
        task, totals = trainer.task.on(feed.device), []
        for part in rows.tensor_split(samples.at(rows).batch_count(feed.batch_size)):
            numbers = self._numbers[which][part].to(feed.device)
            losses = trainer.objective.sample_losses(
                self._model, task, feed, samples.at(part), augment, numbers, which == 0
            )
            totals.append(losses.new_zeros(groups).index_add(0, numbers, losses))
        counts = self._numbers[which][rows].bincount(minlength=groups)
        return torch.stack(totals).sum(0) / counts.clamp_min(1).to(feed.device), counts > 0

    def _outer_weights(self, losses: Tensor, scored: Tensor) -> Tensor:
        sizes = self._probing[1].sizes * scored
        if self._schedule.target == "average":
            return sizes / sizes.sum()
        reliable = sizes >= min(_LEAST_TO_BE_WORST, int(sizes.max()))
        scale = _NEARLY_WORST * losses[reliable].abs().max()
        return torch.where(reliable, losses / scale, -torch.inf).softmax(0)


def updated(weights: Tensor, slopes: Tensor, seen: Tensor, schedule: Schedule) -> Tensor:
    """Equation 6, which is the same for any shift of the slopes."""
    centred = (slopes - slopes @ weights / (weights * seen).sum()) * seen
    if schedule.target == "worst_group":
        # The slopes fade as the model fits its data, while the gap between the groups does not.
        centred = centred / centred.abs().max().clamp_min(1e-12)
    moved = weights * (-schedule.rate * centred.clamp(-_LARGEST_SLOPE, _LARGEST_SLOPE)).exp()
    return moved / moved.sum()
