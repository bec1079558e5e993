"""Training epoch by epoch, with early stopping, and a checkpoint after each."""

import math
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn

from augforest.policy.network_file import joined, part
from augforest.search.checkpoint import Checkpoint, opened
from augforest.search.fingerprint import fingerprint
from augforest.search.progress import Progress
from augforest.search.setup import whole
from augforest.search.trials import Outcome, Rig, weights_of
from augforest.training.descent import Descent
from augforest.training.learning import weight_movement, why_not_learned
from augforest.training.metrics import usual_metric
from augforest.training.scoring import Metric, Scorer
from augforest.training.seeding import derive_seed, seeded
from augforest_graph.gabo.method import Method
from augforest_graph.gabo.report import GaboReport
from augforest_graph.gabo.tap import Tap


@dataclass
class Course:
    """How long to train, and how to judge an epoch."""

    epochs: int
    patience: int | None
    rate_drops: Sequence[int]
    metric: Metric | None
    seed: int

    def __post_init__(self) -> None:
        self.epochs, self.seed = whole("epochs", self.epochs, 1), whole("seed", self.seed, 0)
        if self.patience is not None:
            self.patience = whole("patience", self.patience, 1)
        self.rate_drops = [whole("an epoch in rate_drops", e, 1) for e in self.rate_drops]

    def run(
        self,
        rig: Rig,
        model: nn.Module,
        method: Method,
        encoder: str | None,
        checkpoint: str | os.PathLike[str] | None,
        progress: Progress,
        settings: Mapping[str, object],
    ) -> GaboReport:
        """Train in place, and leave the model and the method as they were after the best epoch."""
        trainer = rig.timed(progress.advance)
        title, metric = ("metric", self.metric) if self.metric else usual_metric(trainer.task)
        scorer = Scorer(trainer.task, rig.held_out.labels, trainer.feed.device, metric)
        ours = {"epochs": self.epochs, "rate_drops": self.rate_drops, "encoder": encoder}
        identity = fingerprint(rig, scorer, self.seed, (), **ours, **settings)
        steps = trainer.steps(rig.train_set, 1)
        predicted = rig.held_out.batch_count(trainer.feed.batch_size)
        drops = [epoch * steps for epoch in self.rate_drops]
        descent = trainer.descent(model, self.epochs * steps, drops=drops)

        with opened(checkpoint, identity, progress) as saved:
            rows = _resume(saved, descent, model, method, steps, self.epochs)
            while len(rows) < self.epochs and not self._stops(rows):
                epoch, started = len(rows), time.perf_counter()
                progress.expect(*((self.epochs - epoch) * count for count in (steps, predicted)))
                progress.say(f"epoch {epoch + 1}")
                seed = derive_seed(self.seed, "epoch", epoch)
                order = torch.Generator().manual_seed(derive_seed(seed, "order"))
                batches = islice(trainer.batches(rig.train_set, None, order), steps)
                with seeded(seed, trainer.feed.device), torch.enable_grad():
                    tap = None if type(method) is Method else Tap(model, encoder, method.change)
                    model.train()
                    descent.run(batches, method)
                    if tap:
                        tap.remove()
                norm, seconds = method.end_epoch(), time.perf_counter() - started
                score = -scorer(trainer.predict(model, rig.held_out, None, seed=seed)).loss
                stale = _needed(rows)
                rows.append([score, norm, seconds])
                _save(saved, rows, descent, model, method)
                for old in stale - _needed(rows):
                    saved.drop_weights(_key(old))
            scores, norms, times = zip(*rows, strict=True)
            if scores[best := _best(rows)] == -math.inf:
                raise RuntimeError("training diverged in its first epoch; lower the learning rate")
            if (state := saved.weights(_key(best))) is None:
                raise RuntimeError("the best epoch's file was damaged during the fit")
            _restore(state, descent, model, method)
            predictions = trainer.predict(model, rig.held_out, None, seed=self.seed)
            movement = weight_movement(rig.fresh_model(self.seed), model)
            report = GaboReport(
                *(title, scores, norms, times, best, scores[-1] == -math.inf),
                duplicates=rig.duplicates,
                not_learned=why_not_learned(scorer, [predictions], movement),
            )
        report.warn_if_not_learned()
        return report

    def _stops(self, rows: Sequence[Sequence[float]]) -> bool:
        patience = math.inf if self.patience is None else self.patience
        return bool(rows) and (rows[-1][0] == -math.inf or len(rows) - _best(rows) > patience)


def optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimizer.state_dict()["state"]
    return joined({str(number): memory for number, memory in state.items()})


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Mapping[str, Tensor]) -> None:
    numbers = {name.partition(".")[0] for name in tensors}
    state = {int(number): part(tensors, number) for number in numbers}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


def _best(rows: Sequence[Sequence[float]]) -> int:
    """Of equal scores, the last: a small validation set has many ties."""
    return max(range(len(rows)), key=lambda epoch: (rows[epoch][0], epoch))


def _needed(rows: Sequence[Sequence[float]]) -> set[int]:
    """The epochs whose weights resume from the last epoch, or from the one before if need be."""
    ends = [end for end in (len(rows) - 1, len(rows)) if end > 0]
    return {epoch for end in ends for epoch in (end - 1, _best(rows[:end]))}


def _key(epoch: int) -> str:
    return f"epoch-{epoch}"


def _save(
    saved: Checkpoint,
    rows: Sequence[Sequence[float]],
    descent: Descent,
    model: nn.Module,
    method: Method,
) -> None:
    own = optimizer_state(descent.optimizer)
    state = joined({"model": weights_of(model), "optimizer": own, "method": method.state()})
    tensors = {name: v.cpu().contiguous() for name, v in state.items() if isinstance(v, Tensor)}
    history = torch.tensor(rows, dtype=torch.float64)
    saved.save(_key(len(rows) - 1), Outcome([history], rows[-1][2], tensors))


def _restore(
    state: Mapping[str, Tensor], descent: Descent, model: nn.Module, method: Method
) -> None:
    model.load_state_dict(part(state, "model"), strict=False)
    restore_optimizer(descent.optimizer, part(state, "optimizer"))
    method.restore(part(state, "method"))


def _resume(
    saved: Checkpoint, descent: Descent, model: nn.Module, method: Method, steps: int, epochs: int
) -> list[list[float]]:
    """Each epoch's score, norm and seconds, up to the last whose files are intact."""
    for key in map(_key, reversed(range(epochs))):
        if (outcome := saved.outcome(key)) and (state := saved.weights(key)):
            rows = outcome.predictions[0].tolist()
            if saved.weights(_key(_best(rows))):
                break
    else:
        return []
    with warnings.catch_warnings(action="ignore"):  # about steps that the optimiser did not take
        for _ in range(len(rows) * steps):
            descent.schedule.step()
    _restore(state, descent, model, method)
    return rows
