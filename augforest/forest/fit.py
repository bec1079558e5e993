"""`fit_forest`: a tree for each group, a weight for each tree, and the model that they train."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, cast

import torch.distributed as dist
from torch import nn

from augforest.data.datasets import Datasets
from augforest.data.grouping import Grouping
from augforest.data.samples import Samples
from augforest.forest.trees import reasons_to_pool, search_trees
from augforest.forest.weighted_training import WeightedTraining, evaluate_groups, train_with_weights
from augforest.forest.weights import Target, WeightUpdates
from augforest.policy.groups import MAX_GROUPS, Group
from augforest.policy.sampling import rank_and_count
from augforest.reports.forest import ForestReport, GroupReport
from augforest.runtime.checkpoint import opened
from augforest.runtime.experiment import Experiment, OutOfTime, prepare_experiment
from augforest.runtime.fingerprint import key_of
from augforest.runtime.progress import Progress
from augforest.search.config import SearchConfig, SearchOptions
from augforest.search.evaluator import Policy
from augforest.search.search import Search
from augforest.training.learning import weight_movement, why_not_learned
from augforest.transforms import FittedForest, Forest

# The part of a budget that the searches may spend. The weighted training has the rest.
_SEARCH_SHARE = 0.75


def fit_forest(
    make_model: Callable[[], nn.Module],
    train: Any,
    val: Any = None,
    *,
    groups: Any,
    val_groups: Any = None,
    unlabeled_groups: Any = None,
    target: Target = "average",
    weight_interval: int = 50,
    weight_rate: float = 0.1,
    distributed: bool = True,
    unlabeled: Any = None,
    **options: Unpack[SearchOptions],
) -> FittedForest:
    """Learn a tree for each group, then train one model on all the data while learning weights.

    The other arguments are those of `fit_tree`. The searches share `max_samples`.

    Args:
        groups: A label for each training sample; a function of a sample; or a built-in grouper
            or its name, `"size_and_degree"` or `"colour_or_grey"`.
        val_groups: The labels for `val`, if `groups` are labels.
        unlabeled_groups: Labels, or a function, for `unlabeled`. A built-in grouper needs none.
        target: The validation loss that the weights lower: `"average"` or `"worst_group"`.
        weight_interval: The training steps between updates of the weights: the paper's alpha.
        weight_rate: The size of an update: the paper's eta.
        distributed: Whether the ranks of an initialised process group train the model together.
            They must then all make this call.

    Returns:
        The domain's `ForestTransform`, with `.trees`, `.weights`, `.model` and `.report`.
    """
    started, config = time.time(), SearchConfig.of(fit_forest, options)
    updates = WeightUpdates(weight_interval, weight_rate, target)
    rank, ranks = rank_and_count() if distributed else (0, 1)
    if ranks > 1 and config.train_fn is not None:
        raise ValueError("train_fn cannot be shared among ranks; pass distributed=False")
    config.progress = config.progress and rank == 0
    datasets = config.datasets(train, val=val, unlabeled=unlabeled)
    search = Search(config, datasets.domain)
    grouping = Grouping(datasets, groups, val=val_groups, unlabeled=unlabeled_groups)
    # Ranks would disagree on the step at which time ran out.
    deadline = started + config.seconds if ranks == 1 else math.inf
    try:
        experiment = prepare_experiment(
            make_model, datasets, config, grouping=grouping, deadline=deadline
        )
        sets = [experiment.train_set, experiment.held_out, experiment.trainer.objective.unlabeled]
        facts = {"groups": key_of([s.groups for s in sets if s]), "max_samples": config.max_samples}
        identity = None if rank else search.fingerprint(experiment, **facts)
    except OutOfTime:
        search.warn_of_budget()
        return cast(FittedForest, _unstarted(search, datasets, grouping, started))
    weighted = experiment.trainer.objective.epoch_of(experiment.train_set)
    reasons = reasons_to_pool(experiment, _all_groups(grouping, weighted, sets))
    counts = Counter(weighted.groups or ())
    shares = {group: counts[group] / len(weighted) for group in reasons}
    build = partial(experiment.domain.forest, shares=shares, grouper=grouping.grouper)

    with ExitStack() as stack:
        bar = stack.enter_context(Progress("fit_forest", config.progress))
        finished = None
        found: list[dict[Group, Policy]] = [{}]
        if identity is not None:
            finished = stack.enter_context(opened(config.checkpoint, identity, bar))
            searching = replace(experiment, deadline=started + _SEARCH_SHARE * config.seconds)
            found = [search_trees(searching, search, reasons, finished, bar)]
        if ranks > 1:
            own = experiment.device  # NCCL would otherwise use GPU 0 on every rank.
            dist.broadcast_object_list(found, device=own if own.type == "cuda" else None)
            finished = None  # The others could not tell what is finished.
        trees, search_seconds = found[0], time.time() - started
        experiment.trainer = replace(experiment.trainer, rank=rank, ranks=ranks)
        training = train_with_weights(experiment, build(trees, shares), updates, finished, bar)
        report = _report(experiment, trees, reasons, training, search_seconds)

    report.warn_if_not_learned()
    forest = build(trees, dict(zip(trees, training.history[-1].tolist(), strict=True)))
    forest.report = report
    forest.keep_model(experiment.trainer.objective.users_part(training.model))
    forest.provenance = search.provenance(
        experiment,
        out_of_time=report.out_of_time,
        target=target,
        weight_interval=updates.interval,
        weight_rate=updates.rate,
        pooled=[group for group, reason in reasons.items() if reason],
    )
    return cast(FittedForest, forest)


def _unstarted(
    search: Search, datasets: Datasets, grouping: Grouping, started: float
) -> Forest[Any]:
    """The forest for a budget that ran out before the searches began. It has no model."""
    first = datasets.first_input()
    tree = search.unstarted(datasets, first, started)
    grouper = grouping.grouper and grouping.grouper.fitted([first])
    counts = Counter(grouper.groups if grouper else grouping.known_without_reading())
    trees = dict.fromkeys(counts, tree)
    forest = datasets.domain.forest(trees, counts, shares=counts, grouper=grouper)
    forest.report = ForestReport({}, {}, True, time.time() - started, 0)
    forest.provenance = tree.provenance
    return forest


def _all_groups(grouping: Grouping, weighted: Samples, sets: list[Samples | None]) -> list[Group]:
    if weighted.groups is None:
        raise ValueError("contrastive training weights the unlabeled set; pass unlabeled_groups=")
    if grouping.grouper:
        return list(grouping.grouper.groups)
    names = {group for samples in sets if samples for group in samples.groups or ()}
    if len(names) > MAX_GROUPS:
        raise ValueError(f"there are {len(names):,} groups; merge them into {MAX_GROUPS:,} at most")
    if twins := [name for name in names if isinstance(name, int) and str(name) in names]:
        raise ValueError(f"both {twins[0]} and '{twins[0]}' are groups; give all labels one type")
    return sorted(names, key=lambda name: (isinstance(name, str), name))


def _report(
    experiment: Experiment,
    trees: Mapping[Group, Policy],
    reasons: Mapping[Group, str | None],
    training: WeightedTraining,
    search_seconds: float,
) -> ForestReport:
    losses: Mapping[Group, float] = {}
    similarity: Mapping[tuple[Group, Group], float] = {}
    not_learned = None
    if not training.out_of_time:
        predictions, losses, similarity = evaluate_groups(experiment, training.model)
        movement = weight_movement(experiment.fresh_model(experiment.config.seed), training.model)
        not_learned = why_not_learned(experiment.scorer(), [predictions], movement)
    train, val = (
        Counter(samples.groups or ()) for samples in (experiment.train_set, experiment.held_out)
    )
    groups = {
        group: GroupReport(
            train[group], val[group], reasons[group], tree.report, weights, losses.get(group)
        )
        for (group, tree), weights in zip(trees.items(), training.history.T.tolist(), strict=True)
    }
    searches = [tree.report for tree in trees.values() if tree.report]
    cut_short = training.out_of_time or any(search.out_of_time for search in searches)
    return ForestReport(
        *(groups, similarity, cut_short, search_seconds, training.seconds),
        duplicates=experiment.duplicates,
        left_out={name: error for search in searches for name, error in search.left_out.items()},
        not_learned=not_learned,
    )
