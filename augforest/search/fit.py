"""`fit_tree`: from a model factory and data to a transform."""

import time
from collections.abc import Callable
from typing import Any, Unpack, cast

from torch import nn

from augforest.runtime.checkpoint import opened
from augforest.runtime.experiment import OutOfTime, prepare_experiment
from augforest.runtime.progress import Progress
from augforest.search.config import SearchConfig, SearchOptions
from augforest.search.search import Search
from augforest.transforms import FittedTree


def fit_tree(
    make_model: Callable[[], nn.Module],
    train: Any,
    val: Any = None,
    *,
    unlabeled: Any = None,
    **options: Unpack[SearchOptions],
) -> FittedTree:
    """Learn a tree of augmentation ops, and return it as a transform for the data's domain.

    The data, whatever `make_model` returns, and the global random state are left as they were.
    A number at the end of an argument's description is its default.

    Args:
        make_model: Returns a fresh model. An image model gets a float (B, C, H, W) batch in
            [0, 1], and a graph model a PyG `Batch`. Both return logits.
        train: A map-style data set of `(image, label)` or of PyG graphs with a `y`. Any
            random transforms of its own are drawn anew in each epoch.
        val: Likewise. By default, a seeded, stratified quarter of `train` is held out.
        epochs: The length of one plain training of this model, which the search scales to: 40.
        batch_size: The most samples in a batch: 100.
        learning_rate: The peak of AdamW's one-cycle schedule: 0.006. Lower it to fine-tune.
        seed: The same seed gives the same tree, on the same hardware and libraries: 0.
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
            as many from `val`. It is 4,000, and `None` reads everything.
        ops: What to choose from: names of ops, or nodes that also fix a magnitude. By default,
            the domain's usual ops, or the paper's options under `search="paper"`.
        max_depth: The most ops on a path: 4.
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
    started, config = time.time(), SearchConfig.of(fit_tree, options)
    datasets = config.datasets(train, val=val, unlabeled=unlabeled)
    search, limits = Search(config, datasets.domain), config.limits(config.max_samples)
    try:
        deadline = started + config.seconds
        experiment = prepare_experiment(
            make_model, datasets, config, limits=limits, deadline=deadline
        )
        identity = search.fingerprint(experiment)
    except OutOfTime:
        tree = search.unstarted(datasets, datasets.first_input(), started)
    else:
        with (
            Progress("fit_tree", config.progress) as bar,
            opened(config.checkpoint, identity, bar) as finished,
        ):
            tree = search.run(experiment, finished, bar, config.n_jobs, started)
    policy = cast(FittedTree, tree)
    policy.report.warn_if_not_learned()
    if policy.report.out_of_time and not policy.report.steps:
        search.warn_of_budget()
    return policy
