"""Checks of users' arguments."""

import math
import operator
from collections.abc import Collection
from typing import Any


def checked_int(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if not hasattr(value, "__index__") or not least <= value <= most:
        span = f"{least} or more" if most == math.inf else f"{least} to {most}"
        raise ValueError(f"{name} must be a whole number, {span}, not {value!r}")
    return operator.index(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}")
