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

from augforest.runtime.checkpoint import Checkpoint
from augforest.runtime.experiment import Experiment, OutOfTime, check_deadline
from augforest.runtime.progress import Progress
from augforest.runtime.trials import ONE_AT_A_TIME, Trial, TrialResult, Weights

# An experiment as pickled bytes, with a token that tells a worker whether it has it already.
PackedExperiment: TypeAlias = tuple[str, NDArray[np.uint8]]
_T = TypeVar("_T")

# In a worker, the experiment of the job that it last served.
_unpacked: dict[str, Experiment] = {}


class TrialRunner(ExitStack):
    """A context manager, which starts workers when it first needs them, and keeps them."""

    def __init__(
        self, experiment: Experiment, checkpoint: Checkpoint, progress: Progress, n_jobs: int | None
    ) -> None:
        super().__init__()
        self.experiment = experiment
        self.checkpoint = checkpoint
        self.progress = progress
        self.out_of_time = False
        self._workers = joblib.effective_n_jobs(n_jobs)
        self._known: dict[str, Trial] = {}

    def run(self, trials: Sequence[Trial]) -> list[TrialResult]:
        """The results in order. If time runs out, only those before the first unfinished one."""
        distinct = {trial.key: trial for trial in trials}
        self._known |= distinct
        results = {key: self.checkpoint.result(key) for key in distinct}
        pending = [trial for key, trial in distinct.items() if results[key] is None]
        for key, trial in distinct.items():
            if results[key] is not None:
                self.progress.skip(*trial.batch_counts(self.experiment))
        try:
            # One trial for each worker at a time, since Ray returns no result until it has all.
            for first in range(0, len(pending), self._workers):
                for trial, result in self._run_together(pending[first : first + self._workers]):
                    self.checkpoint.save(trial.key, result)
                    results[trial.key] = replace(result, weights={})
        except OutOfTime:
            self.out_of_time = True
        return list(filter(None, takewhile(bool, (results[trial.key] for trial in trials))))

    def _start_of(self, trial: Trial) -> Weights | None:
        """Weights that are damaged or gone are trained again."""
        if trial.start is None:
            return None
        if (weights := self.checkpoint.weights(trial.start)) is None:
            ((_, result),) = self._run_together([self._known[trial.start]])
            self.checkpoint.save(trial.start, result)
            weights = result.weights
        return weights

    def _run_together(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, TrialResult]]:
        check_deadline(self.experiment.deadline)
        starts = list(map(self._start_of, trials))
        if len(trials) == 1:
            yield trials[0], trials[0].run(self.experiment, starts[0], self.progress.advance)
            return
        calls = [
            joblib.delayed(on_worker)(self._packed, slot, _run_in_time, trial, start)
            for slot, (trial, start) in enumerate(zip(trials, starts, strict=True))
        ]
        seconds_left = max(self.experiment.deadline - time.time(), 0)
        try:
            with passive_openmp_threads():
                self._pool.timeout = None if math.isinf(seconds_left) else seconds_left
                results = self._pool(calls)
        except (TimeoutError, multiprocessing.TimeoutError):
            check_deadline(self.experiment.deadline)
            raise
        for trial, result in zip(trials, results, strict=True):
            if result is not None:
                self.progress.finish(*trial.batch_counts(self.experiment))
                yield trial, result
        if any(result is None for result in results):
            raise OutOfTime

    @cached_property
    def _pool(self) -> joblib.Parallel:
        return self.enter_context(joblib.Parallel(self._workers, batch_size=1))

    @cached_property
    def _packed(self) -> PackedExperiment:
        return packed(self.experiment)


def packed(experiment: Experiment) -> PackedExperiment:
    """Pickled once. joblib maps a large array into its workers instead of sending it."""
    ops = experiment.domain.ops
    own = {name: op for name, op in ops.items() if op.is_custom}
    try:
        return uuid.uuid4().hex, np.frombuffer(cloudpickle.dumps((experiment, own)), np.uint8)
    except Exception as error:
        error.add_note("n_jobs sends make_model and the data to workers; or pass n_jobs=1")
        raise


def on_worker(
    pickled: PackedExperiment, slot: int, function: Callable[..., _T], *arguments: object
) -> _T:
    """`function(experiment, *arguments)`. `slot` shares the GPUs out, unless the user named one."""
    token, content = pickled
    # joblib's threading back end brings several calls into one process.
    with ONE_AT_A_TIME:
        if token not in _unpacked:
            experiment, own_ops = cloudpickle.loads(content.data)
            experiment.domain.ops.update(own_ops)
            _unpacked.clear()
            _unpacked[token] = experiment
        experiment = copy.copy(_unpacked[token])
        torch.set_num_threads(experiment.threads)
        device = experiment.device
        if device.type == "cuda" and not torch.cuda.device_count():
            raise RuntimeError(
                "the fit is on CUDA, but this worker sees no GPU; on Ray, add "
                "ray_remote_args={'num_gpus': 1} to joblib.parallel_config, or pass device='cpu'"
            )
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", slot % torch.cuda.device_count())
            experiment.trainer = experiment.trainer.with_loader(device=device)
        return function(experiment, *arguments)


def _run_in_time(experiment: Experiment, trial: Trial, start: Weights | None) -> TrialResult | None:
    try:
        return trial.run(experiment, start)
    except OutOfTime:
        return None


@contextmanager
def passive_openmp_threads() -> Iterator[None]:
    """New workers may have more threads than cores, and OpenMP's idle ones would spin."""
    chosen = "OMP_WAIT_POLICY" in os.environ
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        yield
    finally:
        if not chosen:
            del os.environ["OMP_WAIT_POLICY"]
