"""A progress bar whose estimate covers both training and validation."""

from typing import Self

from tqdm.auto import tqdm

# A training step costs about three forward passes.
_TRAINING_COST = 3


class Progress:
    def __init__(self, shown: bool) -> None:
        self._bar = tqdm(
            desc="fit_tree",
            total=1,
            disable=not shown,
            mininterval=0.5,
            smoothing=0,
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
        )

    def expect(self, trained_samples: int, predicted_samples: int) -> None:
        self._bar.total = self._bar.n + _TRAINING_COST * trained_samples + predicted_samples

    def advance(self, samples: int, training: bool) -> None:
        self._bar.update(samples * _TRAINING_COST if training else samples)

    def say(self, activity: str) -> None:
        self._bar.set_postfix_str(activity)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        if error is None:
            self._bar.total = self._bar.n
            self.say("done")
        self._bar.close()
