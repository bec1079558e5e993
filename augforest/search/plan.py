"""A search with its settings, ready to run on any rig."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

import torch

from augforest.domains import Domain
from augforest.policy.node import Node
from augforest.search.checkpoint import Checkpoint
from augforest.search.dispatch import Dispatcher
from augforest.search.fingerprint import Fingerprint, fingerprint, key_of
from augforest.search.options import options_from
from augforest.search.paper import search_paper
from augforest.search.progress import Progress
from augforest.search.race import may_be_returned, search_race, without_evidence
from augforest.search.references import search_exhaustive, search_retrain
from augforest.search.report import Findings, Report
from augforest.search.rounds import NOTHING, tree_of
from augforest.search.setup import whole
from augforest.search.trials import Rig
from augforest.search.workbench import Policy, Workbench
from augforest.training.objectives import OBJECTIVES, ObjectiveName
from augforest.training.scoring import Metric, Scorer

SearchName: TypeAlias = Literal["race", "paper", "retrain", "exhaustive"]

# A full tree of this depth still fits in a policy file.
MAX_SEARCH_DEPTH = 12
_SEARCHES = {
    "race": search_race,
    "paper": search_paper,
    "retrain": search_retrain,
    "exhaustive": search_exhaustive,
}


class Plan:
    def __init__(
        self, search: SearchName, max_depth: int, epochs: int, seed: int, metric: Metric | None
    ) -> None:
        if search not in get_args(SearchName):
            raise ValueError(f"search must be one of {list(get_args(SearchName))}, not {search!r}")
        self.search, self.metric = search, metric
        self.max_depth = whole("max_depth", max_depth, 1, MAX_SEARCH_DEPTH)
        self.epochs, self.seed = whole("epochs", epochs, 1), whole("seed", seed, 0)
        self._options: list[Node] = []
        self._any_op = True

    def choose_ops(self, ops: Iterable[str | Node] | None, domain: Domain) -> None:
        self._options = options_from(ops, domain, paper=self.search == "paper")
        self._any_op, self.domain = ops is None, domain

    @staticmethod
    def limits(max_samples: int | None, objective: str) -> list[int | None]:
        """The most training, validation and unlabeled samples that a search uses."""
        if max_samples is None:
            return [None, None, None]
        most = whole("max_samples", max_samples, 4)
        return [most, most // 2, most * (10 if objective == "semi_supervised" else 1)]

    def scorer(self, rig: Rig) -> Scorer:
        return Scorer(rig.trainer.task, rig.held_out.labels, rig.trainer.feed.device, self.metric)

    def fingerprint(self, rig: Rig, **more: object) -> Fingerprint:
        facts = {"ops": key_of(self._any_op, self._options), **self._settings(), **more}
        return fingerprint(rig, self.scorer(rig), self.seed, self._options, **facts)

    def run(
        self,
        rig: Rig,
        checkpoint: Checkpoint,
        progress: Progress,
        n_jobs: int | None,
        started: float,
    ) -> Policy:
        """The policy, with its report. `started` is the time that the report counts from."""
        with Dispatcher(rig, checkpoint, progress, n_jobs) as dispatcher:
            bench = Workbench(dispatcher, self.scorer(rig), self.epochs, self.seed, self._any_op)
            for option in self._options:  # This finds the ops that cannot take the data.
                bench.change(tree_of(bench, [option]))
            options = [option for option in self._options if option.op not in bench.left_out]
            findings = _SEARCHES[self.search](bench, options, self.max_depth)
        not_learned = bench.why_not_learned()
        # Whatever won the race then did so by chance. The other searches stay as published.
        if not_learned and self.search == "race":
            fixed = {name: p for name, p in bench.fixed.items() if name not in bench.left_out}
            fallback = self._without_evidence(bench.domain, bench.objective.name, fixed, options)
            steps = (replace(step, chosen=NOTHING, gain=0.0) for step in findings.steps)
            findings = replace(fallback, steps=tuple(steps))
        policy = findings.policy
        policy.report = report = Report(
            self.search,
            findings.steps,
            tuple(rival for rival in findings.standings if rival.name not in bench.left_out),
            findings.fixed_policy,
            bench.out_of_time,
            time.time() - started,
            bench.epochs_trained,
            bench.validation_passes,
            duplicates=rig.duplicates,
            left_out=bench.left_out,
            not_learned=not_learned,
        )
        facts = {"fixed_policy": report.fixed_policy, "not_learned": report.not_learned}
        policy.annotate(report.importances(), self.provenance(rig, bench.out_of_time, **facts))
        return policy

    def unstarted(self, first_input: Any, objective: ObjectiveName, started: float) -> Policy:
        """The policy for a budget that ran out before the search began."""
        fixed = self.domain.fixed_policies(first_input, objective)
        findings = self._without_evidence(self.domain, objective, fixed, self._options)
        policy, seconds = findings.policy, time.time() - started
        policy.report = Report(self.search, (), (), findings.fixed_policy, True, seconds, 0, 0)
        policy.provenance = {**self._settings(), "seed": self.seed, "out_of_time": True}
        return policy

    def provenance(self, rig: Rig, out_of_time: bool, **more: object) -> dict[str, Any]:
        trainer = rig.trainer
        own_rate = trainer.optimizer is not None or trainer.train_fn is not None
        facts = {
            "augforest": version("augforest"),
            "torch": str(torch.__version__),
            **self._settings(),
            "options": len(self._options),
            "seed": self.seed,
            "batch_size": trainer.feed.batch_size,
            "learning_rate": None if own_rate else trainer.learning_rate,
            "objective": trainer.objective.name,
            "task": trainer.task.name,
            "train_samples": len(rig.train_set),
            "val_samples": len(rig.held_out),
            "out_of_time": out_of_time,
            **more,
        }
        return {name: value for name, value in facts.items() if value is not None}

    def _without_evidence(
        self, domain: Domain, objective: str, fixed: Mapping[str, Policy], options: Sequence[Node]
    ) -> Findings:
        allowed = may_be_returned(fixed, self._any_op, self.max_depth)
        return without_evidence(domain, OBJECTIVES[objective].needs_augmentation, allowed, options)

    def _settings(self) -> dict[str, object]:
        return {"search": self.search, "max_depth": self.max_depth, "epochs": self.epochs}


def seconds_in(budget: float | None) -> float:
    if budget is not None and not (isinstance(budget, Real) and budget >= 0):
        raise ValueError(f"budget must be a number of seconds, not {budget!r}")
    return math.inf if budget is None else budget
