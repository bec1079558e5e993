"""Running trials once each: here, or in joblib's workers."""

import copy
import math
import multiprocessing
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import TypeAlias, TypeVar

import cloudpickle
import joblib
import numpy as np
import torch
from numpy.typing import NDArray

from augforest.policy.ops import UserFunction
from augforest.search.checkpoint import Checkpoint
from augforest.search.progress import Progress
from augforest.search.trials import (
    ONE_AT_A_TIME,
    Outcome,
    OutOfTime,
    Rig,
    Trial,
    Weights,
    check_deadline,
)

Parcel: TypeAlias = tuple[str, NDArray[np.uint8]]
_T = TypeVar("_T")

# In a worker, the rig of the job that it last served.
_unpacked: dict[str, Rig] = {}


class Dispatcher(ExitStack):
    """A context manager, which keeps its workers from the first wave until it exits."""

    def __init__(
        self, rig: Rig, checkpoint: Checkpoint, progress: Progress, n_jobs: int | None
    ) -> None:
        super().__init__()
        self.rig = rig
        self.checkpoint = checkpoint
        self.progress = progress
        self.out_of_time = False
        self._workers = joblib.effective_n_jobs(n_jobs)
        self._known: dict[str, Trial] = {}

    def run(self, trials: Sequence[Trial]) -> list[Outcome]:
        """The outcomes in order. If time runs out, only those before the first unfinished one."""
        distinct = {trial.key: trial for trial in trials}
        self._known |= distinct
        outcomes = {key: self.checkpoint.outcome(key) for key in distinct}
        pending = [trial for key, trial in distinct.items() if outcomes[key] is None]
        for key, trial in distinct.items():
            if outcomes[key] is not None:
                self.progress.skip(*self.rig.batch_counts(trial))
        try:
            # In waves, since Ray's back end hands over no result until it has them all.
            for first in range(0, len(pending), self._workers):
                for trial, outcome in self._run_wave(pending[first : first + self._workers]):
                    self.checkpoint.save(trial.key, outcome)
                    outcomes[trial.key] = replace(outcome, weights={})
        except OutOfTime:
            self.out_of_time = True
        return list(filter(None, takewhile(bool, (outcomes[trial.key] for trial in trials))))

    def _start_of(self, trial: Trial) -> Weights | None:
        """Weights that are damaged or gone are trained again."""
        if trial.start is None:
            return None
        if (weights := self.checkpoint.weights(trial.start)) is None:
            ((_, outcome),) = self._run_wave([self._known[trial.start]])
            self.checkpoint.save(trial.start, outcome)
            weights = outcome.weights
        return weights

    def _run_wave(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        check_deadline(self.rig.deadline)
        starts = list(map(self._start_of, trials))
        if len(trials) == 1:
            yield trials[0], self.rig.run(trials[0], starts[0], self.progress.advance)
            return
        calls = [
            joblib.delayed(on_worker)(self._parcel, slot, _run_in_time, trial, start)
            for slot, (trial, start) in enumerate(zip(trials, starts, strict=True))
        ]
        seconds_left = max(self.rig.deadline - time.time(), 0)
        try:
            with sleeping_threads():
                self._pool.timeout = None if math.isinf(seconds_left) else seconds_left
                outcomes = self._pool(calls)
        except (TimeoutError, multiprocessing.TimeoutError):
            check_deadline(self.rig.deadline)
            raise
        for trial, outcome in zip(trials, outcomes, strict=True):
            if outcome is not None:
                self.progress.finish(*self.rig.batch_counts(trial))
                yield trial, outcome
        if any(outcome is None for outcome in outcomes):
            raise OutOfTime

    @cached_property
    def _pool(self) -> joblib.Parallel:
        return self.enter_context(joblib.Parallel(self._workers, batch_size=1))

    @cached_property
    def _parcel(self) -> Parcel:
        return packed(self.rig)


def packed(rig: Rig) -> Parcel:
    """Pickled once. joblib maps a large array into its workers instead of sending it."""
    ops = rig.trainer.feed.domain.ops
    own = {name: op for name, op in ops.items() if isinstance(op.function, UserFunction)}
    try:
        return uuid.uuid4().hex, np.frombuffer(cloudpickle.dumps((rig, own)), np.uint8)
    except Exception as error:
        error.add_note("n_jobs sends make_model and the data to workers; or pass n_jobs=1")
        raise


def on_worker(parcel: Parcel, slot: int, function: Callable[..., _T], *arguments: object) -> _T:
    """`function(rig, *arguments)`. `slot` shares the GPUs out, unless the user named one."""
    token, content = parcel
    # joblib's threading back end brings several calls into one process.
    with ONE_AT_A_TIME:
        if token not in _unpacked:
            rig, own_ops = cloudpickle.loads(content.data)
            rig.trainer.feed.domain.ops.update(own_ops)
            _unpacked.clear()
            _unpacked[token] = rig
        rig = copy.copy(_unpacked[token])
        torch.set_num_threads(rig.threads)
        feed = rig.trainer.feed
        if feed.device.type == "cuda" and not torch.cuda.device_count():
            raise RuntimeError(
                "the fit is on CUDA, but this worker sees no GPU; on Ray, add "
                "ray_remote_args={'num_gpus': 1} to joblib.parallel_config, or pass device='cpu'"
            )
        if feed.device.type == "cuda" and feed.device.index is None:
            device = torch.device("cuda", slot % torch.cuda.device_count())
            rig.trainer = replace(rig.trainer, feed=replace(feed, device=device))
        return function(rig, *arguments)


def _run_in_time(rig: Rig, trial: Trial, start: Weights | None) -> Outcome | None:
    try:
        return rig.run(trial, start)
    except OutOfTime:
        return None


@contextmanager
def sleeping_threads() -> Iterator[None]:
    """New workers may have more threads than cores, and OpenMP's idle ones would spin."""
    chosen = "OMP_WAIT_POLICY" in os.environ
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        yield
    finally:
        if not chosen:
            del os.environ["OMP_WAIT_POLICY"]
