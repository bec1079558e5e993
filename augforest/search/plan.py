"""A search with its settings, ready to run on any rig."""

import math
import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from importlib.metadata import version
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

import torch

from augforest.domains import Domain
from augforest.policy.node import Node
from augforest.policy.ops import UnsuitableOpError
from augforest.search.checkpoint import opened
from augforest.search.dispatch import Dispatcher
from augforest.search.fingerprint import fingerprint, key_of
from augforest.search.options import options_from
from augforest.search.paper import search_paper
from augforest.search.progress import Progress
from augforest.search.race import search_race
from augforest.search.references import search_exhaustive, search_retrain
from augforest.search.report import Findings, Report
from augforest.search.setup import whole
from augforest.search.trials import Rig
from augforest.search.workbench import Policy, Workbench
from augforest.training.scoring import Metric, Scorer

SearchName: TypeAlias = Literal["race", "paper", "retrain", "exhaustive"]

# A full tree of this depth still fits in a policy file.
MAX_SEARCH_DEPTH = 12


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
        self._any_op = ops is None

    @staticmethod
    def limits(max_samples: int | None, objective: str) -> list[int | None]:
        """The most training, validation and unlabeled samples that a search uses."""
        if max_samples is None:
            return [None, None, None]
        most = whole("max_samples", max_samples, 4)
        return [most, most // 2, most * (10 if objective == "semi_supervised" else 1)]

    def scorer(self, rig: Rig) -> Scorer:
        return Scorer(rig.trainer.task, rig.held_out.labels, rig.trainer.feed.device, self.metric)

    def fingerprint(self, rig: Rig, **more: object) -> dict[str, str]:
        ops = key_of(self._any_op, self._options)
        return fingerprint(rig, self.scorer(rig), self.seed, ops=ops, **self._settings(), **more)

    def run(
        self,
        rig: Rig,
        checkpoint: str | os.PathLike[str] | None,
        progress: Progress,
        n_jobs: int | None,
        started: float,
    ) -> Policy:
        """The policy, with its report. `started` is the time that the report counts from."""
        searches: dict[str, Callable[..., Findings]] = {
            "race": partial(search_race, any_op=self._any_op),
            "paper": search_paper,
            "retrain": search_retrain,
            "exhaustive": search_exhaustive,
        }
        with (
            opened(checkpoint, self.fingerprint(rig)) as finished,
            Dispatcher(rig, finished, progress, n_jobs) as dispatcher,
        ):
            bench = Workbench(dispatcher, self.scorer(rig), self.epochs, self.seed)
            findings = searches[self.search](bench, self._usable(bench), self.max_depth)
        policy = findings.policy
        policy.report = Report(
            self.search,
            findings.steps,
            findings.standings,
            findings.fixed_policy,
            bench.out_of_time,
            time.time() - started,
            bench.epochs_trained,
            bench.validation_passes,
        )
        provenance = self.provenance(rig, bench.out_of_time, fixed_policy=findings.fixed_policy)
        policy.annotate(policy.report.importances(), provenance)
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

    def _usable(self, bench: Workbench) -> list[Node]:
        """An op that has no meaning for this data is an error only if the user listed it."""
        refused = set()
        for option in {option.op: option for option in self._options}.values():
            try:
                bench.change(bench.domain.transform(option))
            except UnsuitableOpError:
                if not self._any_op:
                    raise
                refused.add(option.op)
        return [option for option in self._options if option.op not in refused]

    def _settings(self) -> dict[str, object]:
        return {"search": self.search, "max_depth": self.max_depth, "epochs": self.epochs}


def seconds_in(budget: float | None) -> float:
    if budget is not None and not (isinstance(budget, Real) and budget >= 0):
        raise ValueError(f"budget must be a number of seconds, not {budget!r}")
    return math.inf if budget is None else budget
