"""Repeatable work that leaves the caller's random state alone."""

import pickle
import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch

CPU = torch.device("cpu")


def derive_seed(seed: int, *purpose: object) -> int:
    """A 32-bit seed for one part of a job, which no other part's draws can shift."""
    return zlib.crc32(repr((seed, *purpose)).encode())


def random_state() -> object:
    """A value that changes whenever Python, NumPy or torch draws a number on the CPU."""
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed Python, NumPy, torch's CPU and `device`; on exit, put their states back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    cudnn = torch.backends.cudnn
    cudnn_state = cudnn.deterministic, cudnn.benchmark
    on_cpu = device.type == "cpu"
    # A user's model or loop that says `.cuda()` must get this GPU too.
    current = torch.cuda.device(device) if device.type == "cuda" else nullcontext()
    with current, torch.random.fork_rng([] if on_cpu else [device], device_type=device.type):
        try:
            random.seed(seed)
            np.random.seed(seed)
            # `torch.manual_seed` would also reseed the devices that are not restored.
            torch.default_generator.manual_seed(seed)
            if not on_cpu:
                state = torch.Generator(device).manual_seed(seed).get_state()
                torch.get_device_module(device).set_rng_state(state, device)
            cudnn.deterministic, cudnn.benchmark = True, False
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            cudnn.deterministic, cudnn.benchmark = cudnn_state
