"""`fit_forest`: a tree for each group, a weight for each tree, and the model that they train."""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import torch
import torch.distributed as dist
from torch import nn

from augforest.forest.joint import Joint, read_model, train_jointly
from augforest.forest.report import ForestReport, GroupReport
from augforest.forest.trees import reasons_to_pool, search_trees
from augforest.forest.weights import Schedule, Target
from augforest.policy.groups import MAX_GROUPS, Group
from augforest.policy.node import Node
from augforest.policy.sampling import rank_and_count
from augforest.search.checkpoint import opened
from augforest.search.data import first_input
from augforest.search.fingerprint import key_of
from augforest.search.fit import warn_of_budget
from augforest.search.grouping import Grouping
from augforest.search.plan import Plan, SearchName, seconds_in
from augforest.search.progress import Progress
from augforest.search.setup import build_rig, check_n_jobs, whole
from augforest.search.trials import OutOfTime, Rig
from augforest.search.workbench import Policy
from augforest.training.learning import weight_movement, why_not_learned
from augforest.training.loop import MakeOptimizer, TrainFunction
from augforest.training.objectives import ObjectiveName
from augforest.training.samples import UNLABELED, Samples
from augforest.training.scoring import Metric
from augforest.training.tasks import Loss, TaskName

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
    epochs: int = 40,
    batch_size: int = 100,
    learning_rate: float = 6e-3,
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
    budget: float | None = None,
    n_jobs: int | None = None,
    search: SearchName = "race",
    objective: ObjectiveName = "supervised",
    unlabeled: Any = None,
    max_samples: int | None = 4000,
    ops: Iterable[str | Node] | None = None,
    max_depth: int = 4,
    pre_transform: Callable[[Any], Any] | None = None,
    post_transform: Callable[[Any], Any] | None = None,
    loss: Loss | None = None,
    metric: Metric | None = None,
    optimizer: MakeOptimizer | None = None,
    train_fn: TrainFunction | None = None,
    mixed_precision: bool | None = None,
    task: TaskName | None = None,
    domain: str | None = None,
) -> Any:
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
    started, seconds = time.time(), seconds_in(budget)
    plan = Plan(search, max_depth, epochs, seed, metric)
    schedule = _schedule(weight_interval, weight_rate, target)
    plan.limits(max_samples, objective)
    check_n_jobs(n_jobs)
    rank, ranks = rank_and_count() if distributed else (0, 1)
    if ranks > 1 and train_fn is not None:
        raise ValueError("train_fn cannot be shared among ranks; pass distributed=False")
    grouping = Grouping(groups, {"val": val_groups, UNLABELED: unlabeled_groups})
    # Ranks would disagree on the step at which time ran out.
    deadline = started + seconds if ranks == 1 else math.inf
    try:
        rig = build_rig(
            make_model,
            {"train": train, "val": val, UNLABELED: unlabeled},
            {},
            batch_size=batch_size,
            learning_rate=learning_rate,
            seed=plan.seed,
            device=device,
            progress=progress and not rank,
            objective=objective,
            pre_transform=pre_transform,
            post_transform=post_transform,
            loss=loss,
            optimizer=optimizer,
            train_fn=train_fn,
            mixed_precision=mixed_precision,
            task=task,
            domain=domain,
            grouping=grouping,
            before_reading=partial(plan.choose_ops, ops),
            deadline=deadline,
        )
        sets = [rig.train_set, rig.held_out, rig.trainer.objective.unlabeled]
        members = key_of([samples.groups for samples in sets if samples])
        identity = None if rank else plan.fingerprint(rig, groups=members, max_samples=max_samples)
    except OutOfTime:
        warn_of_budget(budget)
        first = first_input(train, plan.domain, pre_transform)
        return _unstarted(plan, grouping, train, first, plan.unstarted(first, objective, started))
    weighted = rig.trainer.objective.epoch_of(rig.train_set)
    reasons = reasons_to_pool(rig, _all_groups(grouping, weighted, sets))
    counts = Counter(weighted.groups or ())
    shares = {group: counts[group] / len(weighted) for group in reasons}
    build = partial(rig.trainer.feed.domain.forest, shares=shares, grouper=grouping.grouper)

    with ExitStack() as stack:
        bar = stack.enter_context(Progress("fit_forest", progress and not rank))
        finished = None
        found: list[dict[Group, Policy]] = [{}]
        if identity is not None:
            finished = stack.enter_context(opened(checkpoint, identity, bar))
            searching = replace(rig, deadline=started + _SEARCH_SHARE * seconds)
            options: dict[str, Any] = {"max_samples": max_samples, "n_jobs": n_jobs}
            found = [search_trees(searching, plan, reasons, finished, bar, **options)]
        if ranks > 1:
            own = rig.trainer.feed.device  # NCCL would otherwise use GPU 0 on every rank.
            dist.broadcast_object_list(found, device=own if own.type == "cuda" else None)
            finished = None  # The others could not tell what is finished.
        trees, search_seconds = found[0], time.time() - started
        rig.trainer = replace(rig.trainer, rank=rank, ranks=ranks)
        joint = train_jointly(rig, plan, build(trees, shares), schedule, finished, bar)
        report = _report(rig, plan, trees, reasons, joint, search_seconds)

    report.warn_if_not_learned()
    forest = build(trees, dict(zip(trees, joint.history[-1].tolist(), strict=True)))
    forest.report = report
    forest.keep_model(rig.trainer.objective.users_part(joint.model))
    forest.provenance = plan.provenance(
        rig,
        forest.report.out_of_time,
        target=target,
        weight_interval=schedule.interval,
        weight_rate=schedule.rate,
        pooled=[group for group, reason in reasons.items() if reason],
    )
    return forest


def _unstarted(plan: Plan, grouping: Grouping, train: Any, first_input: Any, tree: Policy) -> Any:
    """The forest for a budget that ran out before the searches began. It has no model."""
    grouper = grouping.grouper and grouping.grouper.fitted([first_input])
    counts = Counter(grouper.groups if grouper else grouping.known_without_reading(train))
    forest = plan.domain.forest(dict.fromkeys(counts, tree), counts, shares=counts, grouper=grouper)
    assert tree.report is not None
    forest.report = ForestReport({}, {}, True, tree.report.seconds, 0)
    forest.provenance = tree.provenance
    return forest


def _schedule(interval: int, rate: float, target: Target) -> Schedule:
    if target not in get_args(Target):
        raise ValueError(f"target must be one of {list(get_args(Target))}, not {target!r}")
    if not 0 <= rate <= 10:
        raise ValueError(f"weight_rate must be from 0 to 10, not {rate!r}")
    return Schedule(whole("weight_interval", interval, 1), float(rate), target)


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
    rig: Rig,
    plan: Plan,
    trees: Mapping[Group, Policy],
    reasons: Mapping[Group, str | None],
    joint: Joint,
    search_seconds: float,
) -> ForestReport:
    losses: Mapping[Group, float] = {}
    similarity: Mapping[tuple[Group, Group], float] = {}
    not_learned = None
    if not joint.out_of_time:
        predictions, losses, similarity = read_model(rig, joint.model)
        movement = weight_movement(rig.fresh_model(plan.seed), joint.model)
        not_learned = why_not_learned(plan.scorer(rig), [predictions], movement)
    train, val = (Counter(samples.groups or ()) for samples in (rig.train_set, rig.held_out))
    groups = {
        group: GroupReport(
            train[group], val[group], reasons[group], tree.report, weights, losses.get(group)
        )
        for (group, tree), weights in zip(trees.items(), joint.history.T.tolist(), strict=True)
    }
    searches = [tree.report for tree in trees.values() if tree.report]
    cut_short = joint.out_of_time or any(search.out_of_time for search in searches)
    return ForestReport(
        *(groups, similarity, cut_short, search_seconds, joint.seconds),
        duplicates=rig.duplicates,
        left_out={name: error for search in searches for name, error in search.left_out.items()},
        not_learned=not_learned,
    )
