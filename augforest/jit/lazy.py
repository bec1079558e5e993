"""Modules that are slow to import, such as those with kernels, imported on first use."""

import mmap
import os
from importlib import import_module
from typing import Any


class LazyModule:
    """Stands for a module, and imports it when one of its attributes is first read.

    A DataLoader forks new workers in each epoch, and each would import the module again. So once a
    worker has needed it, the parent imports it before the next fork, and later workers inherit it.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._was_needed = mmap.mmap(-1, 1)  # one byte, shared with forked children
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._import_if_needed)

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Tools such as doctest probe for these.
            raise AttributeError(attribute)
        value = getattr(import_module(self._name), attribute)
        self._was_needed[0] = 1
        setattr(self, attribute, value)
        return value

    def _import_if_needed(self) -> None:
        if self._was_needed[0]:
            import_module(self._name)
