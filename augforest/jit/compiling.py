"""Compiling functions with Numba, and keeping the result on disk."""

import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from llvmlite.binding import get_host_cpu_name
from numba.extending import intrinsic, register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_HOLDS_COMPILED_CODE = re.compile(rb"augforest\.jit\.compiling|[Nn]umba")
_CPU = zlib.crc32(get_host_cpu_name().encode())

# For LLVM intrinsics, whose functions take a context and the argument types, and write the IR.
instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def kernel(*argument_types: str, **options: Any) -> Callable[[_Function], _Function]:
    """A function that Python calls. Importing its module compiles it, or reads it from disk."""

    def compiled(function: _Function) -> Any:
        # Numba would not notice that a helper in another file has changed.
        packages = {"augforest", function.__module__.partition(".")[0]}
        name, parts = f"{function.__qualname__}_{_CPU + sum(map(_checksum, packages)):x}", []
        for number, types in enumerate(argument_types):
            # Ranks that start together could mix up the entries of one name, so each has its own.
            function.__qualname__ = f"{name}_{number}"
            parts.append(_compiled(function, f"({types},)", {**_OPTIONS, **options}))
        whole: Any = parts[0]
        for part in parts[1:]:
            whole.add_overload(*part.overloads.values())
        return whole

    return compiled


def _compiled(function: Any, signature: str, options: dict[str, Any]) -> Any:
    """The cache only saves time, so no fault of its disk or its files may stop a program."""
    with _jit_enabled():
        try:
            compiled: Any = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # No folder is writable.
            return numba.njit(signature, **options)(function)
        with suppress(Exception), _one_process_at_a_time(compiled.stats.cache_path):
            compiled.compile(signature)
        if not compiled.signatures:
            with suppress(Exception):
                compiled.recompile()  # This empties the function's cache, damaged files and all.
                compiled.compile(signature)
        if not compiled.signatures:
            return numba.njit(signature, **options)(function)
        compiled.disable_compile()
        return compiled


def _one_process_at_a_time(folder: str) -> ExitStack:
    """Of workers that start together, the first compiles and the others read its result."""
    held = ExitStack()
    with suppress(OSError, NotImplementedError):  # Some file systems have no locks.
        held.enter_context(FileLock(Path(folder, "compiling.lock")))
    return held


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """`NUMBA_DISABLE_JIT` is for debugging the user's own code. Kernels cannot run as Python."""
    config: Any = numba.config
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        yield
    finally:
        config.DISABLE_JIT = disabled


def readable(kind: str, axes: int, order: str = "C") -> str:
    """The type of an array that may be read-only, as those are that Ray or joblib unpickle."""
    return f"Array({kind}, {axes}, {order!r}, readonly=True)"


def helper(function: _Function) -> _Function:
    """A function that kernels call. For Python it stays as it is."""
    return register_jitable(**_OPTIONS)(function)


def loop(function: _Function) -> _Function:
    """A helper that may fuse a multiplication and an addition."""
    return register_jitable(fastmath={"contract"}, **_OPTIONS)(function)


def inlined(function: _Function) -> _Function:
    """A loop that is copied into each caller, and so specialised for constant arguments."""
    return register_jitable(fastmath={"contract"}, forceinline=True, **_OPTIONS)(function)


def spliced(function: _Function) -> _Function:
    """A helper that Numba inlines. As a call, it would make its large callees compile again."""
    with _jit_enabled():
        return cast(_Function, numba.njit(inline="always")(function))


def reduction(function: _Function) -> _Function:
    """A loop over finite numbers that may take them in any order."""
    return register_jitable(fastmath=True, **_OPTIONS)(function)


@cache
def _checksum(package: str) -> int:
    """Of the package's files that hold compiled code: those that use this module or name Numba."""
    sources = map(Path.read_bytes, Path(sys.modules[package].__path__[0]).rglob("*.py"))
    return sum(zlib.crc32(text) for text in sources if _HOLDS_COMPILED_CODE.search(text))
