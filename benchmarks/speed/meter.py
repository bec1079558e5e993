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
        """While tracemalloc runs, the peak includes what NumPy and the kernels hold at the time."""
        now, since_last_change = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        self.peak = max(self.peak, self.held + since_last_change, self.held + size + now)
        self.held += size

    def __exit__(self, *error):
        self._hold(0)
        return super().__exit__(*error)


def peak_bytes(function, argument):
    """The most that torch, NumPy and the kernels hold at one time, with the result."""
    with Meter():
        function(argument)  # The first use of a mode imports much.
    tracemalloc.start()
    with Meter() as meter:
        function(argument)
    tracemalloc.stop()
    return meter.peak
