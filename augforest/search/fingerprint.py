"""Telling whether two jobs would do the same work.

Functions are told apart by what they return, since a lambda has no name that lasts.
"""

import hashlib
import inspect
import re
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from augforest.policy.forest import ForestPolicy
from augforest.policy.tree import TreePolicy
from augforest.search.trials import Rig, weights_of
from augforest.training.feed import Augment, Feed
from augforest.training.samples import Samples, checksum_of
from augforest.training.scoring import Scorer
from augforest.training.seeding import seeded

_CPU = torch.device("cpu")
_SAMPLES_SHOWN = 32


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def fingerprint(rig: Rig, scorer: Scorer, seed: int, **settings: object) -> dict[str, str]:
    """A value for each thing that a user could change, under the name that the user knows."""
    trainer, model = rig.trainer, rig.fresh_model(seed)
    with seeded(0, trainer.feed.device):
        shown = trainer.feed.view(rig.train_set.first(_SAMPLES_SHOWN))
        guesses = torch.randn(len(rig.held_out), trainer.task.width, device=_CPU)
        fields = {
            "augforest version": version("augforest"),
            "seed": seed,
            "training data": _data(rig.train_set),
            "held-out data": _data(rig.held_out),
            "unlabeled data": _data(trainer.objective.unlabeled),
            "model": key_of(_lasting(model), checksum_of(weights_of(model).values())),
            "post_transform": trainer.feed.post_transform and _values(trainer.feed, shown),
            "batch_size": trainer.feed.batch_size,
            "objective": trainer.objective.name,
            "task": trainer.task.name,
            "loss": trainer.task.own_loss and f"{scorer.plain(guesses).loss:.4g}",
            "metric": scorer.metric and f"{scorer(guesses).loss:.6g}",
            "optimizer or learning_rate": key_of(_lasting(trainer.make_optimizer(model))),
            "train_fn": trainer.train_fn and key_of(_code(trainer.train_fn)),
            "mixed_precision": trainer.mixed_precision,
            **settings,
        }
    return {name: str(value) for name, value in fields.items()}


def augment_key(rig: Rig, name: str, augment: Augment) -> str:
    """For any transform: what it says that it is, and what it does to some samples."""
    if augment is None or (isinstance(augment, TreePolicy) and not augment.root.most_ops()):
        return key_of(None)
    feed = rig.trainer.feed
    with seeded(0, feed.device):
        shown = _values(feed, feed.view(rig.train_set.first(_SAMPLES_SHOWN), augment))
    if isinstance(augment, TreePolicy):
        return key_of(augment.root, augment.settings, shown)
    if isinstance(augment, ForestPolicy):
        trees = [(group, tree.root, tree.settings) for group, tree in augment.trees.items()]
        return key_of(trees, augment.weights, augment.shares, rig.train_set.groups, shown)
    return key_of(name, _code(augment), shown)


def _data(samples: Samples | None) -> int | None:
    return None if samples is None else checksum_of([samples.indices], samples.source.checksum)


def _values(feed: Feed, inputs: Any) -> int:
    """`post_transform` may turn a batch into anything."""
    if hasattr(inputs, "to") and not isinstance(inputs, Tensor):
        return checksum_of(feed.domain.tensors(inputs))
    return checksum_of(x for x in tree_leaves(inputs) if isinstance(x, Tensor))


def _code(function: Any) -> str:
    if not inspect.isfunction(function):
        return _lasting(function)
    code = function.__code__
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    numbers = [value for value in cells if isinstance(value, int | float | str)]
    constants = [value for value in code.co_consts if not inspect.iscode(value)]
    return _lasting((code.co_code, code.co_names, constants, function.__defaults__, numbers))


def _lasting(value: object) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
