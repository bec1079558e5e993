"""The normalisation in a user's pipeline, which test data must get too, and get only once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from augforest.data.batches import Augment, Batch
from augforest.policy.base import Policy
from augforest.runtime.experiment import Experiment
from augforest.runtime.summaries import ROUNDING, distance, summary_of
from augforest.seeding import seeded
from augforest.training.trainer import PROBE_SAMPLES

# The mean distance of values from the domain's range. Unclipped noise stays below it.
_MOST_EXCESS = 0.05
_CURE = "take that step out, and pass it as post_transform, or as pre_transform for graphs"


def without_normalisation(experiment: Experiment, augment: Augment) -> tuple[Augment, Augment]:
    """The pipeline's augmentation, and the `post_transform` of its own that it then needs."""
    if augment is None or isinstance(augment, Policy):
        return augment, None
    loader, few, own = experiment.trainer.loader, experiment.train_set.first(PROBE_SAMPLES), None
    plain, steps = replace(loader, post_transform=None), _in_sequence(augment)

    def differ(first: Batch, second: Batch) -> bool:
        return distance(*(summary_of(b.inputs, loader.domain) for b in (first, second))) > ROUNDING

    with seeded(0, loader.device):
        if steps and type(steps[-1]).__name__ == "Normalize":
            augment, own = _Sequence(steps[:-1]), steps[-1]
            theirs = replace(loader, post_transform=own).load(few)
            if loader.post_transform and differ(theirs, loader.load(few)):
                raise ValueError(
                    "the pipeline ends in Normalize, and post_transform does something else, so "
                    "training would get both and testing only the second; keep one of them"
                )
        for step in _all_steps(augment):
            name = type(step).__name__
            # A graph's features may be normalised again after an op. That leaves clean ones alone.
            if name == "Normalize" or (
                name.startswith("Normalize") and differ(plain.load(few), plain.load(few, step))
            ):
                raise ValueError(f"only training data would get the pipeline's {name}; {_CURE}")
        if limits := loader.domain.hints.value_range:
            values = plain.load(few, augment).inputs.float()
            if (values - values.clamp(*limits)).abs().mean() > _MOST_EXCESS:
                raise ValueError(
                    f"the pipeline rescales values to {values.min():.3g} to {values.max():.3g}, "
                    f"and test data would stay in {limits[0]} to {limits[1]}; {_CURE}"
                )
    return augment, None if loader.post_transform else own


@dataclass(frozen=True)
class _Sequence:
    transforms: Sequence[Callable[[Any], Any]]

    def __call__(self, *parts: Any) -> Any:
        sample = parts[0] if len(parts) == 1 else parts
        for transform in self.transforms:
            sample = transform(sample)
        return sample


def _in_sequence(pipeline: Any) -> list[Any]:
    """The steps that always run, one after another."""
    if type(pipeline) is nn.Sequential:
        steps = list(pipeline)
    elif type(pipeline).__name__ == "Compose" and not hasattr(pipeline, "p"):
        steps = pipeline.transforms
    else:
        return [pipeline]
    return [inner for step in steps for inner in _in_sequence(step)]


def _all_steps(pipeline: Any) -> Iterator[Any]:
    yield pipeline
    inner = pipeline.children() if isinstance(pipeline, nn.Module) else ()
    for step in getattr(pipeline, "transforms", None) or inner:
        yield from _all_steps(step)
