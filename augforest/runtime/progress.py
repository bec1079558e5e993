"""A progress bar whose estimate covers both training and prediction."""

from typing import Self

from tqdm.auto import tqdm

# A training step costs about three forward passes.
TRAINING_COST = 3


class Progress:
    """Work is counted in batches: those trained on, and those predicted."""

    def __init__(self, title: str, shown: bool) -> None:
        self._part, self._begun, self._later = "", 0, 0.0
        self._remark = ""
        self._bar = tqdm(
            desc=title,
            total=1,
            disable=not shown,
            mininterval=0.5,
            smoothing=0,
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
        )

    def begin(self, part: str, later: float) -> None:
        """Start one part of a job. `later` is the work of the parts after it, over its own."""
        self._part, self._begun, self._later = f"{part}: ", self._bar.n, later
        self.say("starting")

    def expect(self, trained: int, predicted: int) -> None:
        """How much work is left in this part."""
        end = self._bar.n + TRAINING_COST * trained + predicted
        self._bar.total = end + round(self._later * (end - self._begun))

    def advance(self, training: bool) -> None:
        self.finish(training, not training)

    def finish(self, trained: int, predicted: int) -> None:
        work = TRAINING_COST * trained + predicted
        self._bar.total = max(self._bar.total, self._bar.n + work)
        self._bar.update(work)

    def skip(self, trained: int, predicted: int) -> None:
        """Work that a checkpoint had done. It must not count towards the speed."""
        left = self._bar.total - TRAINING_COST * trained - predicted
        self._bar.total = max(left, self._bar.n, 1)

    def say(self, activity: str) -> None:
        self._bar.set_postfix_str(self._part + activity + self._remark)

    def remark(self, text: str) -> None:
        """Shown until the job is done."""
        self._remark = f"; {text}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        if error is None:
            self._bar.total = self._bar.n = max(self._bar.n, 1)
            self._bar.set_postfix_str("done")
        self._bar.close()
