"""Data sets on disk."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Problem:
    """A data set that was found on disk, with a model that suits it."""

    make_model: Callable[[], Any]
    train: Any
    val: Any
    summary: str
