"""The normalisation in a user's pipeline, which test data must get too, and get only once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from augforest.policy.base import Policy
from augforest.search.trials import Rig
from augforest.training.feed import Augment
from augforest.training.loop import PROBE_SAMPLES
from augforest.training.seeding import seeded
from augforest.training.summaries import ROUNDING, distance

# The mean distance of values from the domain's range. Unclipped noise stays below it.
_MOST_EXCESS = 0.05
_CURE = "take that step out, and pass it as post_transform, or as pre_transform for graphs"


def without_normalisation(rig: Rig, augment: Augment) -> tuple[Augment, Augment]:
    """The pipeline's augmentation, and the `post_transform` of its own that it then needs."""
    if augment is None or isinstance(augment, Policy):
        return augment, None
    feed, few, own = rig.trainer.feed, rig.train_set.first(PROBE_SAMPLES), None
    plain, steps = replace(feed, post_transform=None), _in_sequence(augment)
    with seeded(0, feed.device):
        if steps and type(steps[-1]).__name__ == "Normalize":
            augment, own = _Sequence(steps[:-1]), steps[-1]
            theirs = feed.summary(replace(feed, post_transform=own).view(few))
            if feed.post_transform and distance(theirs, feed.summary(feed.view(few))) > ROUNDING:
                raise ValueError(
                    "the pipeline ends in Normalize, and post_transform does something else, so "
                    "training would get both and testing only the second; keep one of them"
                )
        clean = feed.summary(plain.view(few))
        for step in _all_steps(augment):
            name = type(step).__name__
            # A graph's features may be normalised again after an op. That leaves clean ones alone.
            if name.startswith("Normalize") and (
                name == "Normalize"
                or distance(clean, feed.summary(plain.view(few, step))) > ROUNDING
            ):
                raise ValueError(f"only training data would get the pipeline's {name}; {_CURE}")
        if limits := feed.domain.hints.value_range:
            values = plain.view(few, augment).float()
            if (values - values.clamp(*limits)).abs().mean() > _MOST_EXCESS:
                raise ValueError(
                    f"the pipeline rescales values to {values.min():.3g} to {values.max():.3g}, "
                    f"and test data would stay in {limits[0]} to {limits[1]}; {_CURE}"
                )
    return augment, None if feed.post_transform else own


@dataclass(frozen=True)
class _Sequence:
    transforms: Sequence[Callable[[Any], Any]]

    def __call__(self, sample: Any) -> Any:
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
