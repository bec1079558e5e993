"""Training one model on all groups while their weights are learned, and evaluating it."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from augforest.forest.head import head_parameters
from augforest.forest.similarity import feature_similarity
from augforest.forest.weights import Reweighting, WeightUpdates
from augforest.policy.forest import ForestPolicy
from augforest.policy.groups import Group
from augforest.runtime.checkpoint import Checkpoint
from augforest.runtime.experiment import Experiment, OutOfTime
from augforest.runtime.fingerprint import key_of
from augforest.runtime.progress import Progress
from augforest.runtime.trials import TrialResult, weights_of
from augforest.seeding import derive_seed, seeded

# Pairs grow as the square of the groups.
_MOST_GROUPS_COMPARED = 64


@dataclass(frozen=True)
class WeightedTraining:
    """`history` is (1 + updates, groups)."""

    model: nn.Module
    history: Tensor
    seconds: float
    out_of_time: bool = False


def train_with_weights(
    experiment: Experiment,
    forest: ForestPolicy[Any],
    updates: WeightUpdates,
    checkpoint: Checkpoint | None,
    progress: Progress,
) -> WeightedTraining:
    trainer, started = experiment.trainer, time.perf_counter()
    model = experiment.fresh_model(experiment.config.seed).to(experiment.device)
    key = key_of(updates, [(tree.root, tree.settings) for tree in forest.trees.values()])
    if checkpoint and (result := checkpoint.result(key)) and (weights := checkpoint.weights(key)):
        model.load_state_dict(weights, strict=False)
        return WeightedTraining(model.eval(), result.predictions[0], result.seconds)

    progress.begin("weights", 0)
    progress.expect(trainer.steps(experiment.train_set, experiment.config.epochs), 0)
    seed, out_of_time = derive_seed(experiment.config.seed, "joint", trainer.rank), False
    with seeded(seed, experiment.device):
        stream = Reweighting(experiment, forest, model, updates, seed)
    try:
        experiment.timed_trainer(progress.advance).train(
            model,
            experiment.train_set,
            forest,
            epochs=experiment.config.epochs,
            seed=seed,
            draws=stream,
        )
    except OutOfTime:
        out_of_time = True
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise RuntimeError("training on all groups diverged; lower the learning rate")
    training = WeightedTraining(
        model.eval(), torch.stack(stream.history), time.perf_counter() - started
    )
    if checkpoint is not None and not out_of_time:
        checkpoint.save(key, TrialResult([training.history], training.seconds, weights_of(model)))
    return replace(training, out_of_time=out_of_time)


def evaluate_groups(
    experiment: Experiment, model: nn.Module
) -> tuple[Tensor, dict[Group, float], dict[tuple[Group, Group], float]]:
    """Its validation predictions, each group's loss, and the similarity of its last features."""
    trainer, samples = experiment.trainer, experiment.held_out
    encoder = trainer.objective.users_part(model)
    seen: list[Tensor] = []

    def keep(value: Any) -> None:
        if isinstance(value, Tensor) and value.ndim > 1:
            seen.append(value.flatten(1).float().cpu())

    with ExitStack() as hooks:
        if encoder is not model:
            hooks.enter_context(encoder.register_forward_hook(lambda _, __, output: keep(output)))
        elif (head := _head_layer(experiment, model)) is not None:
            hooks.enter_context(head.register_forward_pre_hook(lambda _, x: keep(x and x[0])))
        predictions = trainer.predict(model, samples, None, seed=0)

    members, scorer, losses = samples.by_group(), experiment.scorer(), {}
    for group, rows in members.items():
        losses[group] = replace(scorer, targets=scorer.targets[rows]).plain(predictions[rows]).loss
    # A head that runs before pooling has a row for each node, or maps of many sizes.
    one_row_each = sum(map(len, seen)) == len(samples) and len({s.shape[1] for s in seen}) == 1
    if not one_row_each or len(members) > _MOST_GROUPS_COMPARED:
        return predictions, losses, {}
    features = torch.cat(seen).nan_to_num()
    by_group = {group: features[rows] for group, rows in members.items()}
    return predictions, losses, feature_similarity(by_group)


def _head_layer(experiment: Experiment, model: nn.Module) -> nn.Module | None:
    """`None` if the head is a bare parameter of a larger module, whose input is not the head's."""
    with seeded(0, experiment.device):
        head = set(head_parameters(experiment.trainer, model, experiment.held_out, None))
    leaves = (layer for layer in model.modules() if not list(layer.children()))
    return next((layer for layer in leaves if head & set(layer.parameters())), None)
