"""Random numbers in kernels. Each is a hash of a counter, which starts at the kernel's seed."""

import numpy as np
import torch

from augforest.jit.compiling import helper

_NORMAL_BITS = 16
_SHARES = (torch.arange(2**_NORMAL_BITS, dtype=torch.float64, device="cpu") + 0.5) / 2**_NORMAL_BITS
_QUANTILES = torch.special.ndtri(_SHARES).float().numpy()


@helper
def scrambled(number: int) -> int:
    """SplitMix64's output for this counter, without its top 11 bits."""
    bits = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ (bits >> np.uint64(31))) & np.uint64(2**53 - 1)))


@helper
def uniform(counter: int) -> float:
    return scrambled(counter) / 2**53


@helper
def normal(counter: int) -> np.float32:
    """Standard normal, from a table of quantiles, which is several times faster than a formula."""
    return _QUANTILES[scrambled(counter) & (len(_QUANTILES) - 1)]


@helper
def round_at_random(amount: float, counter: int) -> int:
    """Round up or down at random, so that the mean is `amount`."""
    return int(amount + uniform(counter))
