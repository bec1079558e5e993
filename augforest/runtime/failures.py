"""Telling a policy that cannot run on this data or model from an error that must stop the fit."""

from collections.abc import Callable
from typing import TypeVar

import torch

from augforest.data.batches import Augment

_T = TypeVar("_T")


def attempt(
    work: Callable[[Augment], _T], augment: Augment, may_fail: bool
) -> tuple[_T | None, str]:
    """The result of seeded work with a policy; or `None` and the error, if the policy caused one.

    It did if the error comes again with the policy, and does not come without it.
    """
    try:
        return work(augment), ""
    except Exception as error:
        if not may_fail or augment is None or may_be_temporary(error):
            raise
        if not _raises(work, augment) or _raises(work, None):
            raise
        return None, describe(error)


def may_be_temporary(error: Exception) -> bool:
    """Whether the same work could succeed later, or on another machine."""
    kinds = MemoryError | OSError | torch.OutOfMemoryError
    return isinstance(error, kinds) or "memory" in str(error).lower()


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def _raises(work: Callable[[Augment], object], augment: Augment) -> bool:
    try:
        work(augment)
    except Exception:
        return True
    return False
