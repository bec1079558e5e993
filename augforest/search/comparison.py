"""`compare`: the same trainings with each of several policies, scored on test data."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import stats
from torch import nn

from augforest.policy.forest import ForestPolicy
from augforest.policy.groups import Group
from augforest.policy.node import Node
from augforest.search.checkpoint import opened
from augforest.search.dispatch import Dispatcher
from augforest.search.fingerprint import augment_key, fingerprint, key_of
from augforest.search.grouping import Grouping
from augforest.search.notices import Notices
from augforest.search.pipelines import without_normalisation
from augforest.search.progress import Progress
from augforest.search.setup import build_rig, check_n_jobs, whole
from augforest.search.trials import Outcome, Rig, Trial
from augforest.training.feed import Augment
from augforest.training.learning import why_not_learned
from augforest.training.loop import MakeOptimizer, TrainFunction
from augforest.training.metrics import usual_metric
from augforest.training.objectives import ObjectiveName
from augforest.training.samples import UNLABELED
from augforest.training.scoring import Metric, Scorer
from augforest.training.seeding import derive_seed
from augforest.training.tasks import Loss, TaskName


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
    epochs: int = 40,
    batch_size: int = 100,
    learning_rate: float = 6e-3,
    device: str | torch.device | None = None,
    progress: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    objective: ObjectiveName = "supervised",
    unlabeled: Any = None,
    pre_transform: Callable[[Any], Any] | None = None,
    post_transform: Callable[[Any], Any] | None = None,
    loss: Loss | None = None,
    metric: Metric | None = None,
    optimizer: MakeOptimizer | None = None,
    train_fn: TrainFunction | None = None,
    mixed_precision: bool | None = None,
    task: TaskName | None = None,
    domain: str | None = None,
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
        seeds = range(whole("seeds", seeds, 1))
    seeds = [whole("a seed", seed, 0) for seed in seeds]
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds must be a count, or a list of different seeds, not {seeds}")
    if test is None:
        raise TypeError("test must be a data set; split one off before any policy is fitted")
    check_n_jobs(n_jobs)
    epochs = whole("epochs", epochs, 1)
    if groups is None:
        forests = (policy for policy in named.values() if isinstance(policy, ForestPolicy))
        groups = next((forest.grouper for forest in forests if forest.grouper), None)
    ungrouped = groups is None and test_groups is None
    rig = build_rig(
        make_model,
        {"train": train, "test": test, UNLABELED: unlabeled},
        {},
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=0,
        device=device,
        progress=progress,
        objective=objective,
        pre_transform=pre_transform,
        post_transform=post_transform,
        loss=loss,
        optimizer=optimizer,
        train_fn=train_fn,
        mixed_precision=mixed_precision,
        task=task,
        domain=domain,
        grouping=None if ungrouped else Grouping(groups, {"test": test_groups, UNLABELED: None}),
    )
    trainer = rig.trainer
    title, metric = usual_metric(trainer.task) if metric is None else ("metric", metric)
    scorer = Scorer(trainer.task, rig.held_out.labels, trainer.feed.device, metric)
    templates = []
    for name, pipeline in named.items():
        try:
            augment, own = without_normalisation(rig, pipeline)
            key = key_of(augment_key(rig, name, augment), repr(own))
        except Exception as error:
            error.add_note(f"(while trying the policy {name!r} on some samples)")
            raise
        templates.append(Trial(key, 0, None, augment, epochs, post_transform=own))
    trials = [
        replace(trial, key=key_of(trial.key, seed), model_seed=seed, seed=derive_seed(seed, "test"))
        for seed in seeds
        for trial in templates
    ]
    identity = fingerprint(rig, scorer, 0, epochs=epochs, search="compare")
    with (
        Progress("compare", progress) as bar,
        opened(checkpoint, identity, bar) as finished,
        Dispatcher(rig, finished, bar, n_jobs) as dispatcher,
    ):
        bar.expect(*(len({t.key for t in trials}) * count for count in rig.batch_counts(trials[0])))
        comparison = _scored(rig, scorer, title, list(named), dispatcher.run(trials))
    comparison.warn_if_not_learned()
    return comparison


def _scored(
    rig: Rig, scorer: Scorer, title: str, named: Sequence[str], outcomes: Sequence[Outcome]
) -> Comparison:
    def by_name(values: Sequence[float]) -> dict[str, Sequence[float]]:
        return {name: values[number :: len(named)] for number, name in enumerate(named)}

    def scores(rows: torch.Tensor) -> dict[str, Sequence[float]]:
        own = replace(scorer, labels=scorer.labels[rows])
        losses = [own(outcome.predictions[0][rows]).loss for outcome in outcomes]
        return by_name([math.nan if math.isinf(loss) else -loss for loss in losses])

    by_group = {}
    for group, rows in rig.held_out.by_group().items():
        with suppress(ValueError):  # A group of one class has no AUROC.
            by_group[group] = scores(rows)
    seconds = by_name([outcome.seconds for outcome in outcomes])
    predictions = [outcome.predictions[0] for outcome in outcomes]
    return Comparison(
        *(title, scores(torch.arange(len(rig.held_out))), seconds, by_group),
        duplicates=rig.duplicates,
        not_learned=why_not_learned(scorer, predictions, max(o.movement for o in outcomes)),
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
