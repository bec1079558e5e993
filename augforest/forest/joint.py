"""Training one model on all groups while their weights are learnt, and reading that model."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from augforest.forest.head import head_parameters
from augforest.forest.similarity import feature_similarity
from augforest.forest.weights import Reweighting, Schedule
from augforest.policy.forest import ForestPolicy
from augforest.policy.groups import Group
from augforest.search.checkpoint import Checkpoint
from augforest.search.fingerprint import key_of
from augforest.search.plan import Plan
from augforest.search.progress import Progress
from augforest.search.trials import Outcome, OutOfTime, Rig, weights_of
from augforest.training.scoring import Scorer
from augforest.training.seeding import derive_seed, seeded

# Pairs grow as the square of the groups.
_MOST_GROUPS_COMPARED = 64


@dataclass(frozen=True)
class Joint:
    """`history` is (1 + updates, groups)."""

    model: nn.Module
    history: Tensor
    seconds: float
    out_of_time: bool = False


def train_jointly(
    rig: Rig,
    plan: Plan,
    forest: ForestPolicy[Any],
    schedule: Schedule,
    checkpoint: Checkpoint | None,
    progress: Progress,
) -> Joint:
    trainer, started = rig.trainer, time.perf_counter()
    model = rig.fresh_model(plan.seed).to(trainer.feed.device)
    key = key_of(schedule, [(tree.root, tree.settings) for tree in forest.trees.values()])
    if checkpoint and (outcome := checkpoint.outcome(key)) and (weights := checkpoint.weights(key)):
        model.load_state_dict(weights, strict=False)
        return Joint(model.eval(), outcome.predictions[0], outcome.seconds)

    progress.begin("weights", 0)
    progress.expect(trainer.steps(rig.train_set, plan.epochs), 0)
    seed, out_of_time = derive_seed(plan.seed, "joint", trainer.rank), False
    with seeded(seed, trainer.feed.device):
        stream = Reweighting(rig, forest, model, schedule, seed)
    try:
        rig.timed(progress.advance).train(
            model, rig.train_set, forest, epochs=plan.epochs, seed=seed, draws=stream
        )
    except OutOfTime:
        out_of_time = True
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise RuntimeError("training on all groups diverged; lower the learning rate")
    joint = Joint(model.eval(), torch.stack(stream.history), time.perf_counter() - started)
    if checkpoint is not None and not out_of_time:
        checkpoint.save(key, Outcome([joint.history], joint.seconds, weights_of(model)))
    return replace(joint, out_of_time=out_of_time)


def read_model(
    rig: Rig, model: nn.Module
) -> tuple[Tensor, dict[Group, float], dict[tuple[Group, Group], float]]:
    """Its validation predictions, each group's loss, and the similarity of its last features."""
    trainer, samples = rig.trainer, rig.held_out
    encoder = trainer.objective.users_part(model)
    seen: list[Tensor] = []

    def keep(value: Any) -> None:
        if isinstance(value, Tensor) and value.ndim > 1:
            seen.append(value.flatten(1).float().cpu())

    with ExitStack() as hooks:
        if encoder is not model:
            hooks.enter_context(encoder.register_forward_hook(lambda _, __, output: keep(output)))
        elif (head := _head_layer(rig, model)) is not None:
            hooks.enter_context(head.register_forward_pre_hook(lambda _, x: keep(x and x[0])))
        predictions = trainer.predict(model, samples, None, seed=0)

    members, losses = samples.by_group(), {}
    for group, rows in members.items():
        scorer = Scorer(trainer.task, samples.at(rows).labels, trainer.feed.device)
        losses[group] = scorer.plain(predictions[rows]).loss
    # A head that runs before pooling has a row for each node, or maps of many sizes.
    one_row_each = sum(map(len, seen)) == len(samples) and len({s.shape[1] for s in seen}) == 1
    if not one_row_each or len(members) > _MOST_GROUPS_COMPARED:
        return predictions, losses, {}
    features = torch.cat(seen).nan_to_num()
    by_group = {group: features[rows] for group, rows in members.items()}
    return predictions, losses, feature_similarity(by_group)


def _head_layer(rig: Rig, model: nn.Module) -> nn.Module | None:
    """`None` if the head is a bare parameter of a larger module, whose input is not the head's."""
    with seeded(0, rig.trainer.feed.device):
        head = set(head_parameters(rig.trainer, model, rig.held_out, None))
    leaves = (layer for layer in model.modules() if not list(layer.children()))
    return next((layer for layer in leaves if head & set(layer.parameters())), None)
