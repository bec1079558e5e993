"""What a search can do with the user's model and data, and the count of what that cost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from torch import Tensor

from augforest.domains import Domain
from augforest.policy.tree import TreePolicy
from augforest.search.dispatch import Dispatcher
from augforest.search.fingerprint import key_of
from augforest.search.trials import Trial
from augforest.training.scoring import Score, Scorer
from augforest.training.seeding import derive_seed, seeded

Policy: TypeAlias = TreePolicy[Any]

# Few enough to share out among workers, and enough to be worth sending them the weights.
_VIEWS_IN_A_TRIAL = 12


@dataclass(frozen=True)
class Model:
    """A trained model, whose weights are in the checkpoint, and its clean validation results."""

    key: str
    predictions: Tensor
    score: Score


@dataclass
class Workbench:
    """Once the budget is spent, its methods return only the results that were finished."""

    dispatcher: Dispatcher
    scorer: Scorer
    epochs: int
    seed: int
    epochs_trained: float = field(default=0, init=False)
    validation_passes: float = field(default=0, init=False)

    def __post_init__(self) -> None:
        self.rig = self.dispatcher.rig
        self.domain: Domain = self.rig.trainer.feed.domain
        self.objective = self.rig.trainer.objective
        self.say = self.dispatcher.progress.say

    @property
    def out_of_time(self) -> bool:
        return self.dispatcher.out_of_time

    @property
    def trainings(self) -> float:
        """How many times `epochs` the search has trained for."""
        return self.epochs_trained / self.epochs

    def expect(self, trainings: float, passes: int, samples: int | None = None) -> None:
        """Tell the progress bar how much is left at most: plain trainings, and other passes."""
        work = Trial("", 0, epochs=trainings * self.epochs, views=(None,) * passes, samples=samples)
        self.dispatcher.progress.expect(*self.rig.batch_counts(work))

    def train(
        self,
        runs: Iterable[tuple[Policy, Model | None]],
        trainings: float = 1,
        *,
        keep_weights: bool = True,
    ) -> list[Model]:
        """Train with each policy, on from a model or from scratch, for a share of `epochs`.

        Runs of one call see the same batches, and fresh ones start from the same weights.
        """
        epochs = trainings * self.epochs
        trials: list[Trial] = []
        for policy, start in runs:
            origin = start.key if start else None
            seed = trials[0].seed if trials else derive_seed(self.seed, "train", origin)
            key = key_of(origin, policy.root, policy.settings, epochs, seed)
            augment: Any = policy
            trials.append(
                Trial(key, self.seed, origin, augment, epochs, seed, keeps_weights=keep_weights)
            )
        outcomes = self.dispatcher.run(trials)
        distinct = len({trial.key for trial in trials[: len(outcomes)]})
        self.epochs_trained += distinct * epochs
        self.validation_passes += distinct
        return [
            Model(trial.key, outcome.predictions[0], self.scorer(outcome.predictions[0]))
            for trial, outcome in zip(trials, outcomes, strict=False)
        ]

    def predict(
        self, model: Model, policies: Sequence[Policy], samples: int | None = None
    ) -> list[Tensor]:
        """Predictions for validation samples, augmented from the same seed for every policy."""
        trials = []
        for first in range(0, len(policies), _VIEWS_IN_A_TRIAL):
            views: Any = tuple(policies[first : first + _VIEWS_IN_A_TRIAL])
            key = key_of(model.key, [(view.root, view.settings) for view in views], samples)
            trials.append(
                Trial(key, self.seed, model.key, seed=self.seed, views=views, samples=samples)
            )
        predictions = [p for outcome in self.dispatcher.run(trials) for p in outcome.predictions]
        self.validation_passes += sum(map(len, predictions)) / len(self.rig.held_out)
        return predictions

    def discard(self, models: Iterable[Model]) -> None:
        """Delete weights that nothing will start from again."""
        # A resumed search goes on from weights that this one had no time to use.
        if not self.out_of_time:
            for model in models:
                self.dispatcher.checkpoint.drop_weights(model.key)

    def change(self, policy: Any) -> float:
        """How much a policy changes a batch of the validation set."""
        with seeded(derive_seed(self.seed, "change"), self.rig.trainer.feed.device):
            return self.domain.change(self._batch, policy(self._batch))

    def check_finite(self, model: Model) -> None:
        """For a model trained without augmentation, whose failure is no candidate's fault."""
        if not model.predictions.isfinite().all():
            raise RuntimeError(
                "training diverged even without augmentation; lower the learning rate, "
                "and check that the model's output is finite"
            )

    @cached_property
    def _batch(self) -> Any:
        return self.rig.held_out.first(self.rig.trainer.feed.batch_size).collated()
