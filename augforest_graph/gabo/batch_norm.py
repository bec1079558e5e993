"""The part of the hypergradient that goes through batch norm's running statistics.

They are gathered on augmented data and applied to clean data. Batch norm hides a shift from the
training loss, so without this part phi drifts until the model fails on clean graphs.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


class RunningStatistics:
    """Tracks gradients through batch norm's running statistics.

    The training passes inside `hooked` must repeat the last ones that the model really made.
    """

    def __init__(self, model: nn.Module) -> None:
        layers = (layer for layer in model.modules() if isinstance(layer, _BatchNorm))
        self._layers = [layer for layer in layers if layer.training and layer.track_running_stats]
        # What those steps added to each layer's mean and variance.
        self._added: dict[nn.Module, Tensor] = {}

    @contextmanager
    def hooked(self) -> Iterator[None]:
        """Records training passes, and makes later passes in eval mode differentiable by them."""
        hook: Callable[..., Any] = self._on_input
        with ExitStack() as stack:
            for layer in self._layers:
                stack.enter_context(layer.register_forward_pre_hook(hook))
            yield

    def _on_input(self, layer: Any, args: tuple[Tensor]) -> Tensor | None:
        values = args[0].movedim(1, -1)
        if layer.training and len(rows := values.flatten(0, -2)) > 1:
            mean = rows.mean(0)
            batch = torch.stack([mean, (rows - mean).square().sum(0) / (len(rows) - 1)])
            share = layer.momentum or 1 / layer.num_batches_tracked
            self._added[layer] = share * batch + (1 - share) * self._added.get(layer, 0)
        if layer.training or layer not in self._added:
            return None
        # Both are zero, but have gradients. The input is moved as the statistics would move it.
        mean_change, variance_change = self._added[layer] - self._added[layer].detach()
        factor = (1 + variance_change / (layer.running_var + layer.eps)).rsqrt()
        shift = layer.running_mean - (layer.running_mean + mean_change) * factor
        return shift.addcmul(values, factor).movedim(-1, 1)
