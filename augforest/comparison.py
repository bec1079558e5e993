"""`compare`: the same trainings with each of several policies, scored on test data."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch
from scipy import stats
from torch import nn

from augforest.arguments import checked_int
from augforest.data.batches import Augment
from augforest.data.grouping import Grouping
from augforest.policy.forest import ForestPolicy
from augforest.policy.groups import Group
from augforest.policy.node import Node
from augforest.reports.notices import Notices
from augforest.runtime.checkpoint import opened
from augforest.runtime.experiment import Experiment, prepare_experiment
from augforest.runtime.fingerprint import augment_key, fingerprint, key_of
from augforest.runtime.normalisation import without_normalisation
from augforest.runtime.progress import Progress
from augforest.runtime.trials import Trial, TrialResult
from augforest.runtime.workers import TrialRunner
from augforest.seeding import derive_seed
from augforest.training.config import TrainingConfig, TrainingOptions
from augforest.training.learning import why_not_learned


class Interval(NamedTuple):
    """A mean, and half the width of its 95% t interval, which is infinite for one value."""

    mean: float
    margin: float

    @classmethod
    def of(cls, values: Sequence[float] | np.ndarray) -> "Interval":
        if len(values) < 2:
            return cls(float(np.mean(values)), math.inf)
        quantile = stats.t.ppf(0.975, len(values) - 1)
        return cls(float(np.mean(values)), float(quantile * stats.sem(values)))

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} +/- {self.margin:{spec.lstrip('+')}}"


@dataclass(frozen=True, repr=False)
class Comparison(Notices):
    """Each policy's test score and seconds, for each seed. A diverged training scores NaN."""

    metric: str
    scores: Mapping[str, Sequence[float]]
    seconds: Mapping[str, Sequence[float]]
    by_group: Mapping[Group, Mapping[str, Sequence[float]]]

    def mean(self, name: str) -> Interval:
        return Interval.of(self.scores[name])

    def difference(self, name: str, baseline: str) -> Interval:
        """Paired by seed."""
        return Interval.of(np.subtract(self.scores[name], self.scores[baseline]))

    def worst_group(self, name: str) -> Interval:
        """The lowest score of any group, for each seed. Groups that have none are left out."""
        if not self.by_group:
            raise ValueError("no group has a score; pass groups= to compare")
        return Interval.of(np.fmin.reduce([group[name] for group in self.by_group.values()]))

    def __repr__(self) -> str:
        baseline = next(iter(self.scores))
        width = max(map(len, self.scores))
        lines = self.notices()
        lines += [f"Test {self.metric}; 95% intervals over {len(self.scores[baseline])} seeds:"]
        for name, scores in self.scores.items():
            line = f"  {name:<{width}}  {self.mean(name):#.4g}"
            gain = self.difference(name, baseline)
            if np.isnan(scores).any():
                line = f"  {name:<{width}}  diverged on {np.isnan(scores).sum()} of the seeds"
            elif name != baseline and not math.isnan(gain.mean):
                noise = "" if abs(gain.mean) > gain.margin else ", within noise"
                line += f"  ({gain:+.3g} against {baseline}{noise})"
            worst = f"; worst group {self.worst_group(name):#.4g}" if self.by_group else ""
            lines.append(line + worst)
        return "\n".join(lines)


def compare(
    make_model: Callable[[], nn.Module],
    policies: Mapping[str, Augment] | Sequence[Augment],
    train: Any,
    test: Any,
    *,
    seeds: int | Sequence[int] = 3,
    groups: Any = None,
    test_groups: Any = None,
    unlabeled: Any = None,
    **options: Unpack[TrainingOptions],
) -> Comparison:
    """Train from scratch with each policy, from the same weights and on the same batches.

    The other arguments are those of `fit_tree`. All of the data is used.

    Args:
        policies: By name, or as a list. Each is a policy; `None`, for no augmentation; or any
            transform of one sample: a (C, H, W) tensor, or a graph. The first is the baseline.
            A `Normalize` at the end of a pipeline is applied to the test data too.
        test: Data that none of the policies was fitted or selected on.
        seeds: How many trainings each policy gets, or the seed of each.
        groups: As in `fit_forest`. Each test group then gets a score, and a forest trains with
            each sample's own tree and weight. By default, the first forest's grouper, if any.
        test_groups: The labels for `test`, if `groups` are labels.
        metric: By default accuracy, mean AUROC or negative RMSE, by the task.
    """
    named = _named(policies)
    if not isinstance(seeds, Sequence):
        seeds = range(checked_int("seeds", seeds, 1))
    seeds = [checked_int("a seed", seed, 0) for seed in seeds]
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds must be a count, or a list of different seeds, not {seeds}")
    if test is None:
        raise TypeError("test must be a data set; split one off before any policy is fitted")
    config = TrainingConfig.of(compare, options)
    if groups is None:
        forests = (policy for policy in named.values() if isinstance(policy, ForestPolicy))
        groups = next((forest.grouper for forest in forests if forest.grouper), None)
    datasets = config.datasets(train, test=test, unlabeled=unlabeled)
    grouped = groups is not None or test_groups is not None
    grouping = Grouping(datasets, groups, test=test_groups, unlabeled=None) if grouped else None
    experiment = prepare_experiment(make_model, datasets, config, grouping=grouping)
    templates = []
    for name, pipeline in named.items():
        try:
            augment, own = without_normalisation(experiment, pipeline)
            key = key_of(augment_key(experiment, name, augment), repr(own))
        except Exception as error:
            error.add_note(f"(while trying the policy {name!r} on some samples)")
            raise
        templates.append(Trial(key, 0, None, augment, config.epochs, post_transform=own))
    trials = [
        replace(trial, key=key_of(trial.key, seed), model_seed=seed, seed=derive_seed(seed, "test"))
        for seed in seeds
        for trial in templates
    ]
    identity = fingerprint(experiment, {"search": "compare"})
    with (
        Progress("compare", config.progress) as bar,
        opened(config.checkpoint, identity, bar) as finished,
        TrialRunner(experiment, finished, bar, config.n_jobs) as runner,
    ):
        distinct = len({trial.key for trial in trials})
        bar.expect(*(distinct * count for count in trials[0].batch_counts(experiment)))
        comparison = _scored(experiment, list(named), runner.run(trials))
    comparison.warn_if_not_learned()
    return comparison


def _scored(experiment: Experiment, named: Sequence[str], results: list[TrialResult]) -> Comparison:
    scorer = experiment.scorer(experiment.trainer.task.metric)

    def by_name(values: Sequence[float]) -> dict[str, Sequence[float]]:
        return {name: values[number :: len(named)] for number, name in enumerate(named)}

    def scores(rows: torch.Tensor) -> dict[str, Sequence[float]]:
        own = replace(scorer, targets=scorer.targets[rows])
        losses = [own(result.predictions[0][rows]).loss for result in results]
        return by_name([math.nan if math.isinf(loss) else -loss for loss in losses])

    by_group = {}
    for group, rows in experiment.held_out.by_group().items():
        with suppress(ValueError):  # A group of one class has no AUROC.
            by_group[group] = scores(rows)
    seconds = by_name([result.seconds for result in results])
    predictions = [result.predictions[0] for result in results]
    return Comparison(
        *(scorer.metric_name, scores(torch.arange(len(experiment.held_out))), seconds, by_group),
        duplicates=experiment.duplicates,
        not_learned=why_not_learned(scorer, predictions, max(o.movement for o in results)),
    )


def _named(policies: Mapping[str, Augment] | Sequence[Augment]) -> dict[str, Augment]:
    if isinstance(policies, Mapping):
        named = {str(name): policy for name, policy in policies.items()}
    elif isinstance(policies, list | tuple):
        kinds = ["none" if policy is None else type(policy).__name__ for policy in policies]
        names = [k if kinds.count(k) == 1 else f"{k} {i + 1}" for i, k in enumerate(kinds)]
        named = dict(zip(names, policies, strict=True))
    else:
        named = {}
    if not named:
        raise TypeError('policies must be a dict or a list, such as {"none": None, "mine": policy}')
    for name, policy in named.items():
        if policy is not None and not callable(policy):
            cure = "wrap it in a TreeTransform" if isinstance(policy, Node) else "load it first"
            raise TypeError(f"the policy {name!r} is a {type(policy).__name__}; {cure}")
    return named
