"""`fit_tree`: from a model factory and data to a transform."""

import os
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import nn

from augforest.policy.node import Node
from augforest.search.checkpoint import opened
from augforest.search.data import first_input
from augforest.search.plan import Plan, SearchName, seconds_in
from augforest.search.progress import Progress
from augforest.search.setup import build_rig, check_n_jobs
from augforest.search.trials import OutOfTime
from augforest.training.loop import MakeOptimizer, TrainFunction
from augforest.training.objectives import ObjectiveName
from augforest.training.samples import UNLABELED
from augforest.training.scoring import Metric
from augforest.training.tasks import Loss, TaskName


def fit_tree(
    make_model: Callable[[], nn.Module],
    train: Any,
    val: Any = None,
    *,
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
    """Learn a tree of augmentation ops, and return it as a transform for the data's domain.

    The data, whatever `make_model` returns, and the global random state are left as they were.

    Args:
        make_model: Returns a fresh model. An image model gets a float (B, C, H, W) batch in
            [0, 1], and a graph model a PyG `Batch`. Both return logits.
        train: A map-style data set of `(image, label)` or of PyG graphs with a `y`. Any
            random transforms of its own are drawn anew in each epoch.
        val: Likewise. By default, a seeded, stratified quarter of `train` is held out.
        epochs: The length of one plain training of this model. The search scales its work to it.
        batch_size: The most samples in a batch.
        learning_rate: The peak of AdamW's one-cycle schedule. Lower it for a pretrained model.
        seed: The same seed gives the same tree, on the same hardware and libraries.
        device: Where to train. By default, CUDA if it is available.
        progress: Whether to show a progress bar.
        checkpoint: A folder for finished work. The same call with the same folder resumes.
        budget: Seconds, reading included, after which the search returns its best tree so far.
        n_jobs: How many joblib workers run trials. The result does not depend on it.
        search: `"race"`; `"paper"` for Algorithm 1 as published; or one of the costly references,
            `"retrain"` and `"exhaustive"`.
        objective: `"supervised"`; `"contrastive"`, for a model that returns features; or
            `"semi_supervised"`.
        unlabeled: A data set for those two objectives. Any labels in it are ignored.
        max_samples: The search reads a random subset of this size from a larger `train`, and half
            as many from `val`. `None` reads everything.
        ops: What to choose from: names of ops, or nodes that also fix a magnitude. By default,
            every op, or the paper's options under `search="paper"`.
        max_depth: The most ops on a path.
        pre_transform: Applied to each sample before the policy, such as a resize.
        post_transform: Deterministic; applied to each batch after the policy, such as a
            normalisation. Neither transform becomes part of the result.
        loss: `loss(logits, targets)` returns a batch's mean loss.
        metric: `metric(logits, targets)` ranks models in place of the loss. Higher is better.
        optimizer: `optimizer(parameters)` returns an optimiser, whose rate is the schedule's peak.
        train_fn: `train_fn(model, loader, epochs)` trains in place, instead of the built-in loop.
        mixed_precision: Whether to use autocast. By default, only for images on CUDA.
        task: `"classes"`, `"binary"`, `"multilabel"` or `"regression"`. By default it follows
            from the labels.
        domain: `"vision"` or `"graph"`. By default it follows from the samples.

    Returns:
        The domain's `TreeTransform`, with `.report`, `.importances()` and `.save(path)`.
    """
    started, seconds = time.time(), seconds_in(budget)
    plan = Plan(search, max_depth, epochs, seed, metric)
    check_n_jobs(n_jobs)
    limits = dict(
        zip(("train", "val", UNLABELED), plan.limits(max_samples, objective), strict=True)
    )
    try:
        rig = build_rig(
            make_model,
            {"train": train, "val": val, UNLABELED: unlabeled},
            limits,
            batch_size=batch_size,
            learning_rate=learning_rate,
            seed=plan.seed,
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
            before_reading=partial(plan.choose_ops, ops),
            deadline=started + seconds,
        )
        identity = plan.fingerprint(rig)
    except OutOfTime:
        policy = plan.unstarted(first_input(train, plan.domain, pre_transform), objective, started)
    else:
        with Progress("fit_tree", progress) as bar, opened(checkpoint, identity, bar) as finished:
            policy = plan.run(rig, finished, bar, n_jobs, started)
    assert policy.report is not None
    policy.report.warn_if_not_learned()
    if policy.report.out_of_time and not policy.report.steps:
        warn_of_budget(budget)
    return policy


def warn_of_budget(budget: float | None) -> None:
    warnings.warn(
        f"budget={budget} s ran out before any op was scored; raise it, or lower epochs or "
        "max_samples. Reading the data counts towards it",
        stacklevel=3,
    )
