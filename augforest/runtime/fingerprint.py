"""Telling whether two jobs would do the same work.

A `repr` does not show all that a model or a function does, so each is also run on a few samples.
"""

import dis
import hashlib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import torch
from llvmlite.binding import get_host_cpu_name
from torch import nn

from augforest.data.batches import Augment
from augforest.data.samples import Samples, digest_of
from augforest.policy.forest import ForestPolicy
from augforest.policy.node import Node
from augforest.policy.ops import Op
from augforest.policy.tree import TreePolicy
from augforest.runtime.experiment import Experiment, check_deadline
from augforest.runtime.failures import may_be_temporary
from augforest.runtime.summaries import ROUNDING, distance, summary_of, tensors_in
from augforest.runtime.trials import weights_of
from augforest.seeding import CPU, seeded
from augforest.training.trainer import PROBE_SAMPLES

_SAMPLES_SHOWN = 32
_PROBE_EPOCHS = 2
_ROUNDING_ON_THE_SAME_CPU = 1e-5
# A difference counts if it is this many times that between two runs in one process.
_NOISE_FACTOR = 10


@dataclass(frozen=True)
class Fingerprint:
    """Each key names something that a user could change, in the user's words.

    Attributes:
        facts: These must be equal.
        behaviour: Summaries of results, which must be equal but for rounding.
        cpu: What decides the rounding, or `None` on a GPU.
        observe: Measures `behaviour` again.
    """

    facts: Mapping[str, str]
    behaviour: Mapping[str, list[float]]
    cpu: str | None
    observe: Callable[[], Mapping[str, list[float]]]

    def record(self) -> dict[str, Any]:
        return {"facts": self.facts, "behaviour": self.behaviour, "cpu": self.cpu}

    def changes_since(self, record: Mapping[str, Any]) -> list[str]:
        if changed := [k for k, value in self.facts.items() if record["facts"].get(k) != value]:
            return changed
        same_cpu = self.cpu is not None and self.cpu == record["cpu"]
        rounding = _ROUNDING_ON_THE_SAME_CPU if same_cpu else ROUNDING
        gaps = {k: distance(v, record["behaviour"].get(k, [])) for k, v in self.behaviour.items()}
        if max(gaps.values()) <= rounding:
            return []
        # A GPU's sums, or a generator that no seed reaches, differ from run to run anyway.
        noise = {k: distance(v, self.behaviour[k]) for k, v in self.observe().items()}
        return [k for k, gap in gaps.items() if gap > rounding + _NOISE_FACTOR * noise[k]][:1]


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def fingerprint(
    experiment: Experiment, settings: Mapping[str, object], options: Iterable[Node] = ()
) -> Fingerprint:
    """`settings` are the job's own, and `options` the ops that it may use."""
    check_deadline(experiment.deadline)
    trainer, config, ops = experiment.trainer, experiment.config, experiment.domain.ops
    model, scorer = experiment.fresh_model(config.seed), experiment.scorer()
    own = {
        part.op: replace(part, p=1)
        for option in options
        for part in option.nodes()
        if part.op in ops and ops[part.op].is_custom
    }
    with seeded(0, experiment.device):
        guesses = torch.randn(len(experiment.held_out), *trainer.task.shape, device=CPU)
        facts = {
            "augforest version": version("augforest"),
            "seed": config.seed,
            "epochs": config.epochs,
            "training data": _data(experiment.train_set),
            "held-out data": _data(experiment.held_out),
            "unlabeled data": _data(trainer.objective.unlabeled),
            "model": key_of(_lasting(model), digest_of(weights_of(model).values())),
            "batch_size": config.batch_size,
            "objective": trainer.objective.name,
            "task": trainer.task.name,
            "loss": trainer.task.own_loss and f"{scorer.plain(guesses).loss:.4g}",
            "metric": scorer.metric and f"{scorer(guesses).loss:.6g}",
            "optimizer or learning_rate": key_of(_lasting(trainer.make_optimizer(model))),
            "train_fn": config.train_fn and key_of(_code(config.train_fn)),
            "mixed_precision": trainer.mixed_precision,
            **{f"op {name!r}": key_of(_code(ops[name].function)) for name in own},
            **settings,
        }
    observe = partial(_behaviour, experiment, own)
    cpu = f"{get_host_cpu_name()}, {experiment.threads} threads, torch {torch.__version__}"
    return Fingerprint(
        {name: str(value) for name, value in facts.items()},
        observe(),
        cpu if experiment.device == CPU else None,
        observe,
    )


def augment_key(experiment: Experiment, name: str, augment: Augment) -> str:
    """For any transform: what it says that it is, and what it does to some samples."""
    if augment is None or (isinstance(augment, TreePolicy) and not augment.root.most_ops()):
        return key_of(None)
    with seeded(0, experiment.device):
        some = experiment.train_set.same_in_each_run(_SAMPLES_SHOWN)
        inputs, _ = experiment.trainer.loader.load(some, augment)
    shown = digest_of(tensors_in(inputs, experiment.domain))
    if isinstance(augment, TreePolicy):
        return key_of(augment.root, augment.settings, _own_code(augment.ops), shown)
    if isinstance(augment, ForestPolicy):
        trees = [(g, t.root, t.settings, _own_code(t.ops)) for g, t in augment.trees.items()]
        routing = augment.weights, augment.shares, augment.mixture, experiment.train_set.groups
        return key_of(trees, routing, shown)
    return key_of(name, _code(augment), shown)


def provenance_of(experiment: Experiment, **more: object) -> dict[str, Any]:
    """What a policy's file records about the fit that made it."""
    config = experiment.config
    own_rate = config.optimizer is not None or config.train_fn is not None
    facts = {
        "augforest": version("augforest"),
        "torch": str(torch.__version__),
        **{name: getattr(config, name) for name in ("epochs", "seed", "batch_size", "objective")},
        "learning_rate": None if own_rate else config.learning_rate,
        "task": experiment.trainer.task.name,
        "train_samples": len(experiment.train_set),
        "val_samples": len(experiment.held_out),
        **more,
    }
    return {name: value for name, value in facts.items() if value is not None}


def _behaviour(experiment: Experiment, own_ops: Mapping[str, Node]) -> dict[str, list[float]]:
    """Causes come before their effects, since only the first that differs is reported."""
    trainer, few = experiment.timed_trainer(), experiment.train_set.same_in_each_run(PROBE_SAMPLES)
    loader, objective = trainer.loader, trainer.objective
    if objective.unlabeled:
        objective = replace(
            objective, unlabeled=objective.unlabeled.same_in_each_run(PROBE_SAMPLES)
        )
    trainer = replace(trainer, objective=objective, mixed_precision=False)
    model = experiment.fresh_model(experiment.config.seed).to(loader.device)

    def inputs(node: Node | None = None) -> Any:
        policy = None if node is None else loader.domain.transform(node)
        return loader.load(next(loader.in_order(few)), policy).inputs

    @torch.no_grad()
    def output(model: nn.Module) -> Any:
        return objective.users_part(model)(inputs())

    def output_after_training() -> Any:
        trainer.train(model, few, None, epochs=_PROBE_EPOCHS, seed=0)
        # Not in eval mode, where batch norm would show Adam's random steps on the biases before it.
        return output(model.train())

    probes: dict[str, Callable[[], Any]] = {
        "post_transform": inputs,
        "model": lambda: [output(model.eval()), output(model.train())],
        "train_fn, loss or optimizer, or a value that one reads": output_after_training,
        **{f"op {name!r}": partial(inputs, node) for name, node in own_ops.items()},
    }
    found = {}
    for name, probe in probes.items():
        try:
            with seeded(0, loader.device):
                found[name] = summary_of(probe(), loader.domain)
        except Exception as error:
            if may_be_temporary(error):
                raise
            found[name] = []  # It may need more samples than these. If not, the fit will say so.
    return found


def _data(samples: Samples | None) -> object:
    return samples and key_of(digest_of([samples.indices]), samples.store.checksum)


def _own_code(ops: Iterable[Op]) -> list[str]:
    return [_code(op.function) for op in ops if op.is_custom]


def _code(function: Any) -> str:
    """With the numbers that it reads, since it may use those only late in a training."""
    if is_dataclass(function) and callable(function):  # one of our adapters
        return repr([_code(getattr(function, field.name)) for field in fields(function)])
    if not inspect.isfunction(function):
        return _lasting(function)
    code, outside = function.__code__, inspect.getclosurevars(function)
    written = {step.argval for step in dis.get_instructions(code) if "STORE" in step.opname}
    numbers = [
        (name, value)
        for name, value in sorted({**outside.globals, **outside.nonlocals}.items())
        if isinstance(value, int | float) and name not in written
    ]
    constants = [value for value in code.co_consts if not inspect.iscode(value)]
    return _lasting((code.co_code, code.co_names, constants, function.__defaults__, numbers))


def _lasting(value: object) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
