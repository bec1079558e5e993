"""Importing on first use. Kernels, PyG and kornia each take long, and few programs need all."""

import mmap
import os
from collections.abc import Callable
from importlib import import_module
from pkgutil import resolve_name
from typing import Any


def lazy_exports(package: str, **homes: str) -> tuple[Callable[[str], Any], list[str]]:
    """A package's `__getattr__` and `__all__`, given the module that defines each name."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name], package), name)

    return find, sorted(homes)


def imported(name: str) -> Any:
    """A property whose value is the object that `"module:attribute"` names."""
    return property(lambda _: resolve_name(name))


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
