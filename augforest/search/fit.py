"""`fit_tree`: from a model factory and data to a transform."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from importlib.metadata import version
from numbers import Real
from typing import Any, Literal

import torch
from torch import nn

from augforest.policy.node import Node
from augforest.search.checkpoint import opened
from augforest.search.dispatch import Dispatcher
from augforest.search.fingerprint import fingerprint, key_of
from augforest.search.options import options_from
from augforest.search.paper import search_paper
from augforest.search.progress import Progress
from augforest.search.race import search_race
from augforest.search.references import search_exhaustive, search_retrain
from augforest.search.report import Findings, Report
from augforest.search.setup import build_rig, check_n_jobs, whole
from augforest.search.workbench import Workbench
from augforest.training.loop import MakeOptimizer, TrainFunction
from augforest.training.objectives import ObjectiveName
from augforest.training.samples import UNLABELED
from augforest.training.scoring import Metric, Scorer
from augforest.training.tasks import Loss, TaskName

# A full tree of this depth still fits in a policy file.
MAX_SEARCH_DEPTH = 12
_UNLABELED_FOR_EACH_SAMPLE = {"semi_supervised": 10}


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
    search: Literal["race", "paper", "retrain", "exhaustive"] = "race",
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
        train: A map-style data set of `(image, label)` or of PyG graphs with a `y`, without
            random transforms of its own.
        val: Likewise. By default, a seeded, stratified quarter of `train` is held out.
        epochs: The length of one plain training of this model. The search scales its work to it.
        batch_size: The most samples in a batch.
        learning_rate: The peak of AdamW's one-cycle schedule. Lower it for a pretrained model.
        seed: The same seed gives the same tree, on the same hardware and libraries.
        device: Where to train. By default, CUDA if it is available.
        progress: Whether to show a progress bar.
        checkpoint: A folder for finished work. The same call with the same folder resumes.
        budget: Seconds after which the search returns its best tree so far.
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
        pre_transform: Deterministic; applied to each sample before the policy, such as a resize.
        post_transform: Deterministic; applied to each batch after the policy, such as a
            normalisation. Neither transform becomes part of the result.
        loss: `loss(logits, targets)` returns a batch's mean loss.
        metric: `metric(logits, targets)` ranks models in place of the loss. Higher is better.
        optimizer: `optimizer(parameters)` returns an optimiser, whose rate is the schedule's peak.
        train_fn: `train_fn(model, loader, epochs)` trains in place, instead of the built-in loop.
        mixed_precision: Whether to use autocast. By default, on CUDA only.
        task: `"classes"`, `"binary"`, `"multilabel"` or `"regression"`. By default it follows
            from the labels.
        domain: `"vision"` or `"graph"`. By default it follows from the samples.

    Returns:
        The domain's `TreeTransform`, with `.report`, `.importances()` and `.save(path)`.
    """
    started = time.time()
    searches: dict[str, Callable[..., Findings]] = {
        "race": partial(search_race, any_op=ops is None),
        "paper": search_paper,
        "retrain": search_retrain,
        "exhaustive": search_exhaustive,
    }
    if search not in searches:
        raise ValueError(f"search must be one of {list(searches)}, not {search!r}")
    if budget is not None and not (isinstance(budget, Real) and budget >= 0):
        raise ValueError(f"budget must be a number of seconds, not {budget!r}")
    check_n_jobs(n_jobs)
    epochs, seed = whole("epochs", epochs, 1), whole("seed", seed, 0)
    max_depth = whole("max_depth", max_depth, 1, MAX_SEARCH_DEPTH)
    options: list[Node] = []
    rig = build_rig(
        make_model,
        {"train": train, "val": val, UNLABELED: unlabeled},
        _limits(max_samples, objective),
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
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
        before_reading=lambda found: options.extend(options_from(ops, found, search == "paper")),
    )
    rig.deadline = started + (math.inf if budget is None else budget)
    trainer = rig.trainer
    scorer = Scorer(trainer.task, rig.held_out.labels, trainer.feed.device, metric)
    settings = {"search": search, "max_depth": max_depth, "epochs": epochs}
    identity = fingerprint(rig, scorer, seed, ops=key_of(ops is None, options), **settings)

    with (
        opened(checkpoint, identity) as finished,
        Progress("fit_tree", progress) as bar,
        Dispatcher(rig, finished, bar, n_jobs) as dispatcher,
    ):
        bench = Workbench(dispatcher, scorer, epochs, seed)
        findings = searches[search](bench, options, max_depth)

    policy = findings.policy
    policy.report = Report(
        search,
        findings.steps,
        findings.standings,
        findings.fixed_policy,
        bench.out_of_time,
        time.time() - started,
        bench.epochs_trained,
        bench.validation_passes,
    )
    if bench.out_of_time and not findings.steps:
        warnings.warn(
            f"budget={budget} s ran out before any op was scored; raise it, or lower epochs or "
            "max_samples",
            stacklevel=2,
        )
    provenance = {
        "augforest": version("augforest"),
        "torch": str(torch.__version__),
        **settings,
        "options": len(options),
        "seed": seed,
        "batch_size": trainer.feed.batch_size,
        "learning_rate": trainer.learning_rate if optimizer is None and train_fn is None else None,
        "objective": objective,
        "task": trainer.task.name,
        "train_samples": len(rig.train_set),
        "val_samples": len(rig.held_out),
        "fixed_policy": findings.fixed_policy,
        "out_of_time": bench.out_of_time,
    }
    known = {name: value for name, value in provenance.items() if value is not None}
    policy.annotate(policy.report.importances(), known)
    return policy


def _limits(max_samples: int | None, objective: str) -> dict[str, int]:
    if max_samples is None:
        return {}
    most = whole("max_samples", max_samples, 4)
    unlabeled = most * _UNLABELED_FOR_EACH_SAMPLE.get(objective, 1)
    return {"train": most, "val": most // 2, UNLABELED: unlabeled}
