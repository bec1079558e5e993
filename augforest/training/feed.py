"""From samples to what a model is called with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from augforest.domains import Domain
from augforest.policy.base import Policy
from augforest.policy.forest import ForestPolicy
from augforest.policy.sampling import GroupQueues
from augforest.training.samples import Samples

# A policy, which takes batches; any other transform, which takes one sample; or nothing.
Augment: TypeAlias = Callable[[Any], Any] | None


@dataclass(frozen=True)
class Feed:
    """`on_batch` hears of each batch, and of whether it is for training. It may raise to stop."""

    domain: Domain
    device: torch.device
    batch_size: int
    post_transform: Callable[[Any], Any] | None = None
    on_batch: Callable[[bool], object] = bool

    def once(self, samples: Samples, augment: Augment = None) -> Iterator[tuple[Any, Tensor]]:
        """Model inputs and labels, in order."""
        for part in samples.parts(self.batch_size):
            self.on_batch(False)
            yield self.view(part, augment), part.labels

    def endless(self, samples: Samples, order: torch.Generator) -> Iterator[Samples]:
        """The samples of each batch, shuffled for each epoch."""
        while True:
            yield from samples.shuffled(order).parts(self.batch_size)

    def by_weight(
        self, samples: Samples, forest: ForestPolicy[Any], order: torch.Generator
    ) -> Iterator[Samples]:
        """Likewise, with each group as often as its weight says."""
        numbers = forest.numbers_of(samples.groups)
        queues, weights = (
            GroupQueues(numbers, len(forest.trees), order),
            forest.weights_among(numbers),
        )
        while True:
            yield from samples.at(queues.draw(len(samples), weights)).parts(self.batch_size)

    def view(self, part: Samples, augment: Augment = None) -> Any:
        # Each view is collated anew, since `post_transform` or the model may work in place.
        batch = part.collated()
        if augment is not None and not isinstance(augment, Policy):
            # Other libraries' transforms would make one draw for a whole batch.
            batch = self.domain.collate([augment(item) for item in self.domain.separate(batch)])
            augment = None
        batch = batch.to(self.device, non_blocking=True)
        if isinstance(augment, ForestPolicy):
            augment = partial(augment, group=part.groups)
        batch = batch if augment is None else augment(batch)
        return self.domain.model_input(batch, self.post_transform)

    def labels(self, part: Samples) -> Tensor:
        return part.labels.to(self.device, non_blocking=True)
