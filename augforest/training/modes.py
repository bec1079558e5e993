"""Switching a model or torch to another mode for a while."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode. Each layer then gets its own mode back, since users may keep some in eval."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        yield
    finally:
        for module, training in modes:
            module.training = training


@contextmanager
def twice_differentiable() -> Iterator[None]:
    """Fused attention and cuDNN's recurrent kernels have no second derivative."""
    # `cudnn.flags` would also read the old TF32 flag, which raises once `fp32_precision` is set.
    cudnn, enabled = torch.backends.cudnn, torch.backends.cudnn.enabled
    try:
        cudnn.enabled = False
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        cudnn.enabled = enabled
