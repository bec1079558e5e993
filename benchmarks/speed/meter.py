"""Counting a call's operations and memory on any device, including the meta device."""

import tracemalloc
import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Meter(TorchDispatchMode):
    """Counts the operations that are no views, and the peak of the bytes that they hold."""

    operations = held = peak = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.operations += not function.is_view
        if not any(value.alias_info for value in function._schema.returns):
            for tensor in tree_leaves(result):
                if isinstance(tensor, torch.Tensor):
                    self._hold(size := tensor.untyped_storage().nbytes())
                    weakref.finalize(tensor.untyped_storage(), self._hold, -size)
        return result

    def _hold(self, size):
        self.held += size
        self.peak = max(self.peak, self.held)


def peak_bytes(function, argument):
    """torch's peak plus that of NumPy and the kernels, with the result."""
    with Meter():
        function(argument)  # The first use of a mode imports much.
    tracemalloc.start()
    with Meter() as meter:
        function(argument)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return meter.peak + peak
