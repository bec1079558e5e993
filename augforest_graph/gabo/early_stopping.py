"""Validating and saving after each epoch of the trainer, and stopping it early."""

import math
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from augforest.arguments import checked_int
from augforest.policy.network_file import host_copies, joined, part
from augforest.runtime.checkpoint import Checkpoint, opened
from augforest.runtime.experiment import Experiment
from augforest.runtime.fingerprint import fingerprint
from augforest.runtime.progress import Progress
from augforest.runtime.trials import TrialResult
from augforest.seeding import derive_seed
from augforest.training.learning import weight_movement, why_not_learned
from augforest.training.optimization import Optimization
from augforest_graph.gabo.method import EmbeddingMethod
from augforest_graph.gabo.report import GaboReport

# A validation score, the mean norm of phi, and the seconds, for each epoch.
_History = list[list[float]]


@dataclass
class EarlyStopping:
    patience: int | None
    rate_drops: Sequence[int]

    def __post_init__(self) -> None:
        if self.patience is not None:
            self.patience = checked_int("patience", self.patience, 1)
        self.rate_drops = [checked_int("an epoch in rate_drops", e, 1) for e in self.rate_drops]

    def train(
        self,
        title: str,
        experiment: Experiment,
        model: nn.Module,
        method: EmbeddingMethod,
        settings: Mapping[str, object],
    ) -> GaboReport:
        """Train in place, and leave the model and the method as they were after the best epoch."""
        config, history = experiment.config, _History()
        scorer = experiment.scorer(experiment.trainer.task.metric)
        ours = {"rate_drops": self.rate_drops, "encoder": method.encoder}
        identity = fingerprint(experiment, {**ours, **settings})
        steps, predicted = experiment.batch_counts(epochs=1)

        def epochs(optimization: Optimization) -> Iterator[tuple[int, int]]:
            state = _State(model, optimization, method)
            history.extend(_resume(saved, state, steps, config.epochs))
            while len(history) < config.epochs and not self._stops(history):
                left, started = config.epochs - len(history), time.perf_counter()
                bar.expect(left * steps, left * predicted)
                bar.say(f"epoch {len(history) + 1}")
                seed = derive_seed(config.seed, "epoch", len(history))
                with method.attached(model):
                    yield steps, seed
                norm, seconds = method.end_epoch(), time.perf_counter() - started
                history.append([-scorer(predict(seed=seed)).loss, norm, seconds])
                _save(saved, history, state)
            if history[_best(history)][0] == -math.inf:
                raise RuntimeError("training diverged in its first epoch; lower the learning rate")
            if (best := saved.weights(_key(_best(history)))) is None:
                raise RuntimeError("the best epoch's file was damaged during the fit")
            state.restore(best)

        with (
            Progress(title, config.progress) as bar,
            opened(config.checkpoint, identity, bar) as saved,
        ):
            trainer = experiment.timed_trainer(bar.advance)
            predict = partial(trainer.predict, model, experiment.held_out, None)
            train = partial(trainer.train, model, experiment.train_set, None, seed=config.seed)
            drops = [epoch * steps for epoch in self.rate_drops]
            train(epochs=config.epochs, hook=method, segments=epochs, rate_drops=drops)
            scores, norms, times = zip(*history, strict=True)
            movement = weight_movement(experiment.fresh_model(config.seed), model)
            best, diverged = _best(history), scores[-1] == -math.inf
            return GaboReport(
                *(scorer.metric_name, scores, norms, times, best, diverged),
                duplicates=experiment.duplicates,
                not_learned=why_not_learned(scorer, [predict(seed=config.seed)], movement),
            )

    def _stops(self, history: _History) -> bool:
        if not history:
            return False
        patience = math.inf if self.patience is None else self.patience
        return history[-1][0] == -math.inf or len(history) - _best(history) > patience


@dataclass(frozen=True)
class _State:
    """All that the next epoch depends on."""

    model: nn.Module
    optimization: Optimization
    method: EmbeddingMethod

    def tensors(self) -> dict[str, Tensor]:
        own = optimizer_state(self.optimization.optimizer)
        parts = {"model": self.model.state_dict(), "optimizer": own, "method": self.method.state()}
        return host_copies(joined(parts))

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        self.model.load_state_dict(part(tensors, "model"), strict=False)
        restore_optimizer(self.optimization.optimizer, part(tensors, "optimizer"))
        self.method.restore(part(tensors, "method"))


def optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimizer.state_dict()["state"]
    return joined({str(number): memory for number, memory in state.items()})


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Mapping[str, Tensor]) -> None:
    numbers = {name.partition(".")[0] for name in tensors}
    state = {int(number): part(tensors, number) for number in numbers}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


def _best(history: _History) -> int:
    """Of equal scores, the last: a small validation set has many ties."""
    return max(range(len(history)), key=lambda epoch: (history[epoch][0], epoch))


def _needed(history: _History) -> set[int]:
    """The epochs whose weights are needed to resume from the last epoch, or the one before."""
    ends = [end for end in (len(history) - 1, len(history)) if end > 0]
    return {epoch for end in ends for epoch in (end - 1, _best(history[:end]))}


def _key(epoch: int) -> str:
    return f"epoch-{epoch}"


def _save(saved: Checkpoint, history: _History, state: _State) -> None:
    rows = torch.tensor(history, dtype=torch.float64)
    saved.save(_key(len(history) - 1), TrialResult([rows], history[-1][2], state.tensors()))
    for epoch in _needed(history[:-1]) - _needed(history):
        saved.drop_weights(_key(epoch))


def _resume(saved: Checkpoint, state: _State, steps: int, epochs: int) -> _History:
    """Go back to the last epoch whose files are intact, if there is one."""
    for key in map(_key, reversed(range(epochs))):
        if (result := saved.result(key)) and (tensors := saved.weights(key)):
            history = result.predictions[0].tolist()
            if saved.weights(_key(_best(history))):
                break
    else:
        return []
    with warnings.catch_warnings(action="ignore"):  # about steps that the optimiser did not take
        for _ in range(len(history) * steps):
            state.optimization.schedule.step()
    state.restore(tensors)
    return history
