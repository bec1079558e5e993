"""One search, from its options to a policy with a report."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from augforest.data.datasets import Datasets
from augforest.data.domain import FitDomain
from augforest.policy.node import Node
from augforest.reports.search import Report
from augforest.runtime.checkpoint import Checkpoint
from augforest.runtime.experiment import Experiment
from augforest.runtime.fingerprint import Fingerprint, fingerprint, key_of, provenance_of
from augforest.runtime.progress import Progress
from augforest.runtime.workers import TrialRunner
from augforest.search.config import SearchConfig
from augforest.search.evaluator import NOTHING, Evaluator, Policy, SearchResult
from augforest.search.paper import search_paper
from augforest.search.race import may_be_returned, search_race, without_evidence
from augforest.search.references import search_exhaustive, search_retrain
from augforest.training.objectives import OBJECTIVES

_SEARCHES = {
    "race": search_race,
    "paper": search_paper,
    "retrain": search_retrain,
    "exhaustive": search_exhaustive,
}


class Search:
    """It can run on any experiment of its domain: a forest runs it for each group."""

    def __init__(self, config: SearchConfig, domain: FitDomain) -> None:
        # Workers get this object, and have no use for `pre_transform`.
        self.config = replace(config, pre_transform=None)
        self._options, self._any_op = config.options(domain), config.ops is None
        self._settings = {"search": config.search, "max_depth": config.max_depth}

    def fingerprint(self, experiment: Experiment, **more: object) -> Fingerprint:
        facts = {"ops": key_of(self._any_op, self._options), **self._settings, **more}
        return fingerprint(experiment, facts, self._options)

    def run(
        self,
        experiment: Experiment,
        checkpoint: Checkpoint,
        progress: Progress,
        n_jobs: int | None,
        started: float,
    ) -> Policy:
        """`started` is the time that the report counts from."""
        with TrialRunner(experiment, checkpoint, progress, n_jobs) as runner:
            evaluator = Evaluator(runner, self._any_op)
            for option in self._options:  # This finds the ops that cannot take the data.
                evaluator.change(evaluator.tree_of([option]))
            left_out = evaluator.left_out
            options = [option for option in self._options if option.op not in left_out]
            found = _SEARCHES[self.config.search](evaluator, options, self.config.max_depth)
        not_learned = evaluator.why_not_learned()
        # Whatever won the race then did so by chance. The other searches stay as published.
        if not_learned and self.config.search == "race":
            fixed = {name: p for name, p in evaluator.fixed.items() if name not in left_out}
            steps = tuple(replace(step, chosen=NOTHING, gain=0.0) for step in found.steps)
            found = replace(self._without_evidence(experiment.domain, fixed, options), steps=steps)
        found.policy.report = report = Report(
            self.config.search,
            found.steps,
            tuple(rival for rival in found.standings if rival.name not in left_out),
            found.fixed_policy,
            evaluator.out_of_time,
            time.time() - started,
            evaluator.epochs_trained,
            evaluator.validation_passes,
            duplicates=experiment.duplicates,
            left_out=left_out,
            not_learned=not_learned,
        )
        facts = {"fixed_policy": report.fixed_policy, "not_learned": not_learned}
        provenance = self.provenance(experiment, out_of_time=report.out_of_time, **facts)
        found.policy.annotate(report.importances(), provenance)
        return found.policy

    def unstarted(self, datasets: Datasets, first_input: Any, started: float) -> Policy:
        """The policy for a budget that ran out before the search began."""
        fixed = datasets.domain.fixed_policies(first_input, self.config.objective)
        found = self._without_evidence(datasets.domain, fixed, self._options)
        policy, seconds = found.policy, time.time() - started
        policy.report = Report(self.config.search, (), (), found.fixed_policy, True, seconds, 0, 0)
        policy.provenance = {**self._settings, "seed": self.config.seed, "out_of_time": True}
        return policy

    def provenance(self, experiment: Experiment, **more: object) -> dict[str, Any]:
        return provenance_of(experiment, **self._settings, options=len(self._options), **more)

    def warn_of_budget(self) -> None:
        warnings.warn(
            f"budget={self.config.budget} s ran out before any op was scored; raise it, or lower "
            "epochs or max_samples. Reading the data counts towards it",
            stacklevel=3,
        )

    def _without_evidence(
        self, domain: FitDomain, fixed: Mapping[str, Policy], options: Sequence[Node]
    ) -> SearchResult:
        allowed = may_be_returned(fixed, self._any_op, self.config.max_depth)
        needed = OBJECTIVES[self.config.objective].needs_augmentation
        return without_evidence(domain, needed, allowed, options)
