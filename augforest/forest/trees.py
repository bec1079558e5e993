"""One search for each group, and a pooled one for the groups that cannot have their own."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import joblib
import torch

from augforest.policy.groups import Group
from augforest.search.checkpoint import Checkpoint
from augforest.search.dispatch import on_worker, packed, sleeping_threads
from augforest.search.plan import Plan
from augforest.search.progress import Progress
from augforest.search.trials import Rig
from augforest.search.workbench import Policy
from augforest.training.samples import Samples
from augforest.training.seeding import derive_seed

LEAST_TRAIN, LEAST_VAL = 50, 25
# However many groups share `max_samples`, each may search on this many.
_LEAST_ALLOWANCE = 200


@dataclass(frozen=True)
class _Job:
    """The rows of the rig's training, validation and unlabeled samples that a search sees."""

    checkpoint: Checkpoint
    rows: Sequence[torch.Tensor | None]
    seconds: float = 0.0

    @property
    def size(self) -> int:
        return 0 if self.rows[0] is None else len(self.rows[0])


def reasons_to_pool(rig: Rig, groups: Sequence[Group]) -> dict[Group, str | None]:
    """For each group, why it cannot have a search of its own; or `None`."""
    train, val = rig.train_set.by_group(), rig.held_out.by_group()

    def reason(group: Group) -> str | None:
        if group not in train:
            return "it has no training samples"
        if group not in val:
            return "it has no validation samples"
        if len(train[group]) < LEAST_TRAIN or len(val[group]) < LEAST_VAL:
            return f"a search needs {LEAST_TRAIN} training and {LEAST_VAL} validation samples"
        for labels in (rig.train_set.at(train[group]).labels, rig.held_out.at(val[group]).labels):
            if len(labels.float().nan_to_num(-1).unique(dim=0)) == 1:
                return "all its training or validation samples have one label"
        return None

    return {group: reason(group) for group in groups}


def search_trees(
    rig: Rig,
    plan: Plan,
    reasons: Mapping[Group, str | None],
    checkpoint: Checkpoint,
    progress: Progress,
    *,
    max_samples: int | None,
    n_jobs: int | None,
) -> dict[Group, Policy]:
    own = [group for group, reason in reasons.items() if reason is None]
    allowance = max_samples and max(max_samples // max(len(own), 1), _LEAST_ALLOWANCE)
    sets = (rig.train_set, rig.held_out, rig.trainer.objective.unlabeled)
    by_group: list[Mapping[Any, torch.Tensor]] = [
        samples.by_group() if samples else {} for samples in sets
    ]

    def job(group: Group | None, number: int) -> _Job:
        limits = plan.limits(
            max_samples if group is None else allowance, rig.trainer.objective.name
        )
        order = torch.Generator().manual_seed(derive_seed(plan.seed, "subset", number))
        rows = [
            _some(samples, members.get(group), limit, order) if samples else None
            for samples, members, limit in zip(sets, by_group, limits, strict=True)
        ]
        return _Job(checkpoint.for_search(number), rows)

    names: list[Group | None] = [*[None] * (len(own) < len(reasons)), *own]
    jobs = [job(name, number) for number, name in enumerate(names)]
    workers = min(joblib.effective_n_jobs(n_jobs), len(jobs))
    # Each search gets its share of the time, so that the first cannot starve the last.
    seconds = (rig.deadline - time.time()) * workers / sum(job.size for job in jobs)
    jobs = [replace(job, seconds=seconds * job.size) for job in jobs]
    if workers > 1:
        progress.say(f"{len(jobs)} searches")
        parcel = packed(rig)
        with sleeping_threads():
            trees = joblib.Parallel(workers, batch_size=1)(
                joblib.delayed(on_worker)(parcel, slot, _search, plan, job, None, 1)
                for slot, job in enumerate(jobs)
            )
    else:
        trees = []
        for number, (name, job_) in enumerate(zip(names, jobs, strict=True)):
            later = sum(other.size for other in jobs[number + 1 :]) / job_.size
            progress.begin("pooled" if name is None else str(name), later)
            trees.append(_search(rig, plan, job_, progress, n_jobs))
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
    rig: Rig, plan: Plan, job: _Job, progress: Progress | None, n_jobs: int | None
) -> Policy:
    started, objective = time.time(), rig.trainer.objective
    train, val, unlabeled = job.rows
    assert train is not None
    assert val is not None
    if objective.unlabeled and unlabeled is not None:
        objective = replace(objective, unlabeled=objective.unlabeled.at(unlabeled))
    own = replace(
        rig,
        trainer=replace(rig.trainer, objective=objective),
        train_set=rig.train_set.at(train),
        held_out=rig.held_out.at(val),
        deadline=min(rig.deadline, started + job.seconds),
    )
    return plan.run(own, job.checkpoint, progress or Progress("", False), n_jobs, started)
