"""One search for each group, and a pooled one for the groups that cannot have their own."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import joblib
import torch

from augforest.data.samples import Samples, digest_of_target
from augforest.policy.groups import Group
from augforest.runtime.checkpoint import Checkpoint
from augforest.runtime.experiment import Experiment
from augforest.runtime.progress import Progress
from augforest.runtime.workers import on_worker, packed, passive_openmp_threads
from augforest.search.evaluator import Policy
from augforest.search.search import Search
from augforest.seeding import derive_seed

LEAST_TRAIN, LEAST_VAL = 50, 25
# However many groups share `max_samples`, each may search on this many.
_LEAST_ALLOWANCE = 200


@dataclass(frozen=True)
class _Job:
    """The rows of the training, validation and unlabeled samples that one search sees."""

    checkpoint: Checkpoint
    rows: Sequence[torch.Tensor | None]
    seconds: float = 0.0

    @property
    def size(self) -> int:
        return 0 if self.rows[0] is None else len(self.rows[0])


def reasons_to_pool(experiment: Experiment, groups: Sequence[Group]) -> dict[Group, str | None]:
    """For each group, why it cannot have a search of its own; or `None`."""
    train, val = experiment.train_set.by_group(), experiment.held_out.by_group()

    def reason(group: Group) -> str | None:
        if group not in train:
            return "it has no training samples"
        if group not in val:
            return "it has no validation samples"
        if len(train[group]) < LEAST_TRAIN or len(val[group]) < LEAST_VAL:
            return f"a search needs {LEAST_TRAIN} training and {LEAST_VAL} validation samples"
        for samples in (experiment.train_set.at(train[group]), experiment.held_out.at(val[group])):
            if len(set(map(digest_of_target, samples.targets))) == 1:
                return "all its training or validation samples have one label"
        return None

    return {group: reason(group) for group in groups}


def search_trees(
    experiment: Experiment,
    search: Search,
    reasons: Mapping[Group, str | None],
    checkpoint: Checkpoint,
    progress: Progress,
) -> dict[Group, Policy]:
    config, max_samples = search.config, search.config.max_samples
    own = [group for group, reason in reasons.items() if reason is None]
    allowance = max_samples and max(max_samples // max(len(own), 1), _LEAST_ALLOWANCE)
    sets = (experiment.train_set, experiment.held_out, experiment.trainer.objective.unlabeled)
    by_group: list[Mapping[Any, torch.Tensor]] = [
        samples.by_group() if samples else {} for samples in sets
    ]

    def job(group: Group | None, number: int) -> _Job:
        limits = config.limits(max_samples if group is None else allowance).values()
        order = torch.Generator().manual_seed(derive_seed(config.seed, "subset", number))
        rows = [
            _some(samples, members.get(group), limit, order) if samples else None
            for samples, members, limit in zip(sets, by_group, limits, strict=True)
        ]
        return _Job(checkpoint.for_search(number), rows)

    names: list[Group | None] = [*[None] * (len(own) < len(reasons)), *own]
    jobs = [job(name, number) for number, name in enumerate(names)]
    workers = min(joblib.effective_n_jobs(config.n_jobs), len(jobs))
    # Each search gets its share of the time, so that the first cannot use it all.
    seconds = (experiment.deadline - time.time()) * workers / sum(job.size for job in jobs)
    jobs = [replace(job, seconds=seconds * job.size) for job in jobs]
    if workers > 1:
        progress.say(f"{len(jobs)} searches")
        pickled = packed(experiment)
        with passive_openmp_threads():
            trees = joblib.Parallel(workers, batch_size=1)(
                joblib.delayed(on_worker)(pickled, slot, _search, search, job, None, 1)
                for slot, job in enumerate(jobs)
            )
    else:
        trees = []
        for number, (name, job_) in enumerate(zip(names, jobs, strict=True)):
            later = sum(other.size for other in jobs[number + 1 :]) / job_.size
            progress.begin("pooled" if name is None else str(name), later)
            trees.append(_search(experiment, search, job_, progress, config.n_jobs))
    found = dict(zip(names, trees, strict=True))
    return {group: found[None if reason else group] for group, reason in reasons.items()}


def _some(
    samples: Samples, members: torch.Tensor | None, limit: int | None, order: torch.Generator
) -> torch.Tensor:
    # A group that is too rare among the unlabeled samples learns from them all.
    if members is None or len(members) < min(LEAST_VAL, len(samples)):
        members = torch.arange(len(samples))
    return members[torch.randperm(len(members), generator=order)[:limit]]


def _search(
    experiment: Experiment, search: Search, job: _Job, progress: Progress | None, n_jobs: int | None
) -> Policy:
    started, objective = time.time(), experiment.trainer.objective
    train, val, unlabeled = job.rows
    assert train is not None
    assert val is not None
    if objective.unlabeled and unlabeled is not None:
        objective = replace(objective, unlabeled=objective.unlabeled.at(unlabeled))
    own = replace(
        experiment,
        trainer=replace(experiment.trainer, objective=objective),
        train_set=experiment.train_set.at(train),
        held_out=experiment.held_out.at(val),
        deadline=min(experiment.deadline, started + job.seconds),
    )
    return search.run(own, job.checkpoint, progress or Progress("", False), n_jobs, started)
