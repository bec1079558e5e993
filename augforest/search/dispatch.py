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
from typing import TypeAlias, TypeVar

import cloudpickle
import joblib
import numpy as np
import torch
from numpy.typing import NDArray

from augforest.policy.ops import UserFunction
from augforest.search.checkpoint import Checkpoint
from augforest.search.progress import Progress
from augforest.search.trials import ONE_AT_A_TIME, Outcome, OutOfTime, Rig, Trial, Weights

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

    def run(self, trials: Sequence[Trial]) -> list[Outcome]:
        """The outcomes in order. If time runs out, only those before the first unfinished one."""
        distinct = {trial.key: trial for trial in trials}.values()
        pending = [trial for trial in distinct if trial.key not in self.checkpoint]
        for trial in distinct:
            if trial.key in self.checkpoint:
                self.progress.skip(*self.rig.batch_counts(trial))
        try:
            # In waves, since Ray's back end hands over no result until it has them all.
            for first in range(0, len(pending), self._workers):
                self._run_wave(pending[first : first + self._workers])
        except OutOfTime:
            self.out_of_time = True
        outcomes = []
        for trial in trials:
            if trial.key not in self.checkpoint:
                break
            outcomes.append(self.checkpoint.outcome(trial.key))
        return outcomes

    def _run_wave(self, trials: Sequence[Trial]) -> None:
        seconds_left = self.rig.deadline - time.time()
        if seconds_left <= 0:
            raise OutOfTime
        starts = [self.checkpoint.weights(t.start) if t.start else None for t in trials]
        if len(trials) == 1:
            outcome = self.rig.run(trials[0], starts[0], self.progress.advance)
            self.checkpoint.save(trials[0].key, outcome)
            return
        calls = [
            joblib.delayed(on_worker)(self._parcel, slot, _run_in_time, trial, start)
            for slot, (trial, start) in enumerate(zip(trials, starts, strict=True))
        ]
        try:
            with sleeping_threads():
                self._pool.timeout = None if math.isinf(seconds_left) else seconds_left
                outcomes = self._pool(calls)
        except (TimeoutError, multiprocessing.TimeoutError):
            if time.time() < self.rig.deadline:
                raise
            raise OutOfTime from None
        for trial, outcome in zip(trials, outcomes, strict=True):
            if outcome is not None:
                self.checkpoint.save(trial.key, outcome)
                self.progress.finish(*self.rig.batch_counts(trial))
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
