"""What the reader of a data set on disk returns."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Problem:
    """A data set that was found on disk, with a model that suits it.

    Attributes:
        make_model: Builds a new, small model for these inputs and labels.
        train: The training samples.
        val: The validation samples, or `None` where a fit must hold out a part of `train`.
        summary: One line that counts what was read and what was skipped.
        classes: The name of each class, in the order of their numbers. Empty for other tasks.
        skipped: The name of everything that was not read, with the reason.
        settings: What a policy needs for the files themselves, such as their `white_level`.
    """

    make_model: Callable[[], Any] = field(repr=False)
    train: Any = field(repr=False)
    val: Any = field(repr=False)
    summary: str
    classes: Sequence[str] = field(default=(), repr=False)
    skipped: Mapping[str, str] = field(default_factory=dict, repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)


def summary_of(read: str, skipped: Mapping[str, str]) -> str:
    """`read`, and then the number of things that were skipped for each reason."""
    counts = [f"{count:,} ({reason})" for reason, count in Counter(skipped.values()).most_common()]
    return f"{read}; skipped {', '.join(counts)}" if counts else read
