"""From samples to what a model is called with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from augforest.devices import to_device
from augforest.domains import Domain
from augforest.policy.base import Policy
from augforest.policy.forest import ForestPolicy
from augforest.policy.sampling import GroupQueues
from augforest.training.samples import Samples
from augforest.training.summaries import summary_of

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
        batch = to_device(batch, self.device)
        if isinstance(augment, ForestPolicy) and not augment.mixture:
            augment = partial(augment, group=part.groups)
        batch = batch if augment is None else augment(batch)
        return self.domain.model_input(batch, self.post_transform)

    def labels(self, part: Samples) -> Tensor:
        return to_device(part.labels, self.device)

    def tensors(self, inputs: Any) -> Sequence[Tensor]:
        """Those in a model's input or output. `post_transform` may turn a batch into anything."""
        if hasattr(inputs, "to") and not isinstance(inputs, Tensor):
            return self.domain.tensors(inputs)
        return [leaf for leaf in tree_leaves(inputs) if isinstance(leaf, Tensor)]

    def summary(self, inputs: Any) -> list[float]:
        return summary_of(self.tensors(inputs))
