"""From samples to what a model and its loss are called with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import torch
from torch import Tensor

from augforest.data.domain import FitDomain
from augforest.data.samples import Samples
from augforest.devices import to_device
from augforest.policy.base import Policy
from augforest.policy.forest import ForestPolicy
from augforest.policy.sampling import GroupQueues

# A policy, which takes batches; any other transform, which takes one sample; or nothing.
Augment: TypeAlias = Callable[..., Any] | None


class Batch(NamedTuple):
    inputs: Any
    targets: Tensor

    def with_cloned_inputs(self) -> "Batch":
        """For a batch that is used again, since a model may write to its inputs."""
        return Batch(self.inputs.clone(), self.targets)


class TargetRules(Protocol):
    """The part of a `Task` that batches need."""

    def collate(self, targets: Sequence[Any]) -> Tensor: ...

    def augment(self, policy: Callable[..., Any], inputs: Any, targets: Any) -> tuple[Any, Any]: ...


@dataclass(frozen=True)
class BatchLoader:
    """`on_batch(is_for_training)` is called before each batch. It may raise to stop."""

    domain: FitDomain
    task: TargetRules
    device: torch.device
    batch_size: int
    post_transform: Callable[[Any], Any] | None = None
    on_batch: Callable[[bool], object] = bool

    def in_order(self, samples: Samples) -> Iterator[Samples]:
        """The samples of each batch of one pass."""
        for part in samples.parts(self.batch_size):
            self.on_batch(False)
            yield part

    def shuffled(
        self, samples: Samples, augment: Augment, order: torch.Generator
    ) -> Iterator[Samples]:
        """The samples of each batch, without end. A forest's groups come as often as it says."""
        if _has_groups(augment) and samples.groups:
            assert isinstance(augment, ForestPolicy)
            numbers = augment.numbers_of(samples.groups)
            queues = GroupQueues(numbers, len(augment.trees), order)
            draw = partial(queues.draw, len(samples), augment.weights_among(numbers))
        else:
            draw = partial(torch.randperm, len(samples), generator=order)
        while True:
            yield from samples.at(draw()).parts(self.batch_size)

    def load(
        self, part: Samples, augment: Augment = None, targets: Sequence[Any] | None = None
    ) -> Batch:
        """One view of some samples, on the device. `targets` stand in for the samples' own."""
        # Each view is collated anew, since `post_transform` or the model may work in place.
        inputs, targets = part.collated_inputs(), part.targets if targets is None else targets
        rules = _NO_TARGETS if targets[0] is None else self.task
        if augment is not None and not isinstance(augment, Policy):
            # Other libraries' transforms would make one draw for a whole batch.
            each = map(partial(rules.augment, augment), self.domain.separate(inputs), targets)
            items, targets = zip(*each, strict=True)
            inputs, augment = self.domain.collate(items), None
        inputs, collated = (to_device(x, self.device) for x in (inputs, rules.collate(targets)))
        if augment is not None:
            policy = partial(augment, group=part.groups) if _has_groups(augment) else augment
            inputs, collated = rules.augment(policy, inputs, collated)
        inputs = self.domain.model_input(inputs)
        return Batch(
            inputs if self.post_transform is None else self.post_transform(inputs), collated
        )


class _NoTargets:
    """Unlabeled samples get zeros, so that a user's training function always has a pair."""

    def collate(self, targets: Sequence[Any]) -> Tensor:
        return torch.zeros(len(targets), dtype=torch.long)

    def augment(self, policy: Callable[..., Any], inputs: Any, targets: Any) -> tuple[Any, Any]:
        return policy(inputs), targets


_NO_TARGETS = _NoTargets()


def _has_groups(augment: Augment) -> bool:
    return isinstance(augment, ForestPolicy) and not augment.mixture
