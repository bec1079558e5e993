"""Training and scoring with candidate policies, for any search, and counting the cost."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

from torch import Tensor

from augforest.data.batches import Augment
from augforest.devices import to_device
from augforest.policy.decisions import Decision, Standing
from augforest.policy.node import IDENTITY, Node, sequence
from augforest.runtime.failures import attempt
from augforest.runtime.fingerprint import key_of
from augforest.runtime.trials import Trial
from augforest.runtime.workers import TrialRunner
from augforest.seeding import derive_seed, seeded
from augforest.training.learning import why_not_learned
from augforest.training.scoring import Score
from augforest.transforms import Tree

Policy: TypeAlias = Tree[Any]

NOTHING = Node(IDENTITY)

# Few enough to share out among workers, and enough to be worth sending them the weights.
_VIEWS_IN_A_TRIAL = 12
# `change` looks at a batch of about this many values, so that large images cost no more.
_VALUES_TO_COMPARE = 2**19


@dataclass(frozen=True)
class Model:
    """A trained model, whose weights are in the checkpoint, and its clean validation results."""

    key: str
    predictions: Tensor
    score: Score


@dataclass(frozen=True)
class SearchResult:
    """`fixed_policy` names the policy, if a fixed one won."""

    policy: Policy
    steps: tuple[Decision, ...]
    standings: tuple[Standing, ...] = ()
    fixed_policy: str | None = None


class Evaluator:
    """Once the budget is spent, its methods return only the results that were finished.

    Attributes:
        any_op: Whether the user left the choice of ops to the search. An op that cannot run on the
            data or with the model is then left out, as a fixed policy always is.
        fixed: The fixed policies that compete, by name.
        left_out: The error of each op or policy that was left out, by its name.
    """

    def __init__(self, runner: TrialRunner, any_op: bool) -> None:
        self.runner, self.any_op, self.say = runner, any_op, runner.progress.say
        self.experiment = experiment = runner.experiment
        self.domain, self.objective = experiment.domain, experiment.trainer.objective
        self.scorer, self.epochs = experiment.scorer(), experiment.config.epochs
        self.seed = experiment.config.seed
        self.fixed: dict[str, Policy] = {}
        self.left_out: dict[str, str] = {}
        self.epochs_trained = self.validation_passes = 0.0
        self._changes: dict[str, float] = {}
        self._trained: list[Tensor] = []
        self._movement = 0.0

    @property
    def out_of_time(self) -> bool:
        return self.runner.out_of_time

    @property
    def trainings(self) -> float:
        """How many times `epochs` the search has trained for."""
        return self.epochs_trained / self.epochs

    def tree_of(self, nodes: Sequence[Node]) -> Policy:
        """The policy that applies these nodes in turn."""
        return self.transform(sequence(*nodes)) if nodes else self.domain.transform(NOTHING)

    def transform(self, root: Node) -> Policy:
        return self.domain.transform(root, **self.domain.hints.settings)

    def expect(self, trainings: float, passes: int, samples: int | None = None) -> None:
        """Tell the progress bar how much is left at most: plain trainings, and other passes."""
        counts = self.experiment.batch_counts(trainings * self.epochs, passes, samples)
        self.runner.progress.expect(*counts)

    def train(
        self,
        runs: Iterable[tuple[Policy, Model | None]],
        trainings: float = 1,
        *,
        keep_weights: bool = True,
    ) -> list[Model]:
        """Train with each policy, from a model's weights or from scratch, for a share of `epochs`.

        Runs of one call see the same batches, and fresh ones start from the same weights.
        """
        epochs = trainings * self.epochs
        trials: list[Trial] = []
        for policy, start in runs:
            origin = start.key if start else None
            seed = trials[0].seed if trials else derive_seed(self.seed, "train", origin)
            key = key_of(origin, policy.root, policy.settings, epochs, seed)
            trial = Trial(key, self.seed, origin, policy, epochs, seed, keeps_weights=keep_weights)
            trials.append(replace(trial, may_fail=self._may_fail(policy)))
        results = self.runner.run(trials)
        distinct = len({trial.key for trial in trials[: len(results)]})
        self.epochs_trained += distinct * epochs
        self.validation_passes += distinct
        models = []
        for trial, result in zip(trials, results, strict=False):
            self._note_errors([trial.augment], result.errors)
            self._movement = max(self._movement, result.movement)
            models.append(
                Model(trial.key, result.predictions[0], self.scorer(result.predictions[0]))
            )
        self._trained += [model.predictions for model in models]
        return models

    def predict(
        self, model: Model, policies: Sequence[Policy], samples: int | None = None
    ) -> list[Tensor]:
        """Predictions for validation samples, augmented from the same seed for every policy."""
        trials = []
        for first in range(0, len(policies), _VIEWS_IN_A_TRIAL):
            views: Any = tuple(policies[first : first + _VIEWS_IN_A_TRIAL])
            key = key_of(model.key, [(view.root, view.settings) for view in views], samples)
            trial = Trial(key, self.seed, model.key, seed=self.seed, views=views, samples=samples)
            trials.append(replace(trial, may_fail=self.any_op))
        results = self.runner.run(trials)
        self._note_errors(policies, [error for result in results for error in result.errors])
        predictions = [p for result in results for p in result.predictions]
        self.validation_passes += sum(map(len, predictions)) / len(self.experiment.held_out)
        return predictions

    def discard(self, models: Iterable[Model]) -> None:
        """Delete weights that nothing will start from again."""
        # A resumed search goes on from weights that this one had no time to use.
        if not self.out_of_time:
            for model in models:
                self.runner.checkpoint.drop_weights(model.key)

    def change(self, policy: Policy) -> float:
        """How much a policy changes some validation samples: NaN if it is left out.

        Once the budget is spent, it is taken to change them entirely.
        """
        if time.time() >= self.experiment.deadline:
            self.runner.out_of_time = True
        key = key_of(policy.root, policy.settings)
        if key not in self._changes and not self.out_of_time:
            size, error = attempt(self._measure_change, policy, self._may_fail(policy))
            self._note_errors([policy], [error])
            self._changes[key] = math.nan if size is None else size
        return self._changes.get(key, 1.0)

    def why_not_learned(self) -> str | None:
        if not self._trained or self.out_of_time:
            return None
        return why_not_learned(self.scorer, self._trained, self._movement)

    def check_finite(self, model: Model) -> None:
        """For a model trained without augmentation, whose failure is no candidate's fault."""
        if not model.predictions.isfinite().all():
            raise RuntimeError(
                "training diverged even without augmentation; lower the learning rate, "
                "and check that the model's output is finite"
            )

    def _may_fail(self, policy: Policy) -> bool:
        return self.any_op or policy in self.fixed.values()

    def _note_errors(self, policies: Iterable[Any], errors: Iterable[str]) -> None:
        for policy, error in zip(policies, errors, strict=False):
            if error:
                ops = " with ".join(op.name for op in policy.ops)
                name = next((name for name, fixed in self.fixed.items() if fixed is policy), ops)
                self.left_out.setdefault(name, error)

    def _measure_change(self, policy: Augment) -> float:
        with seeded(derive_seed(self.seed, "change"), self.experiment.device):
            return 0.0 if policy is None else self.domain.change(self._batch, policy(self._batch))

    @cached_property
    def _batch(self) -> Any:
        samples = self.experiment.held_out
        size = sum(map(Tensor.numel, self.domain.tensors(samples.first(1).collated_inputs())))
        count = max(_VALUES_TO_COMPARE // max(size, 1), 4)
        batch = samples.first(min(count, self.experiment.config.batch_size)).collated_inputs()
        return to_device(batch, self.experiment.device)
