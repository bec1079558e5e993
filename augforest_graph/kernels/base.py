"""Compiling kernels, and their random numbers."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(argument_types: str) -> Callable[[_Function], _Function]:
    """Compile on import, so that forked DataLoader workers do not each compile again."""

    def compiled(function: _Function) -> Any:
        try:
            return numba.njit(f"({argument_types},)", cache=True)(function)
        except RuntimeError:  # No folder is writable.
            return numba.njit(f"({argument_types},)")(function)

    return compiled


@kernel("i8")
def scrambled(number: int) -> int:
    """SplitMix64's output for this counter, without its top 11 bits."""
    bits = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ (bits >> np.uint64(31))) & np.uint64(2**53 - 1)))


@kernel("i8")
def uniform(counter: int) -> float:
    """A kernel counts up from its seed, and draws one number in [0, 1) for each count."""
    return scrambled(counter) / 2**53


@kernel("f8, i8")
def round_at_random(amount: float, counter: int) -> int:
    """Up or down, so that small graphs get the right amount on average."""
    return int(amount + uniform(counter))
