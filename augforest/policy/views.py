"""Two views of a sample, for contrastive learning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TwoViews:
    """A transform that returns two independent draws of another, for a sample or a batch.

    >>> draws = iter("ab")
    >>> TwoViews(lambda sample: sample + next(draws))("x")
    ('xa', 'xb')
    """

    transform: Callable[[Any], Any]

    def __call__(self, sample: Any) -> tuple[Any, Any]:
        return self.transform(sample), self.transform(sample)
