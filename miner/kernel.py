"""Compiles kernels with Numba, and caches them on disk."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from xxhash import xxh3_64_hexdigest

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _source_digest(module_name: str) -> str:
    """A digest of a module and of every module whose kernels or array bundles it imports."""
    module = sys.modules[module_name]
    homes = {
        value.__module__
        for value in vars(module).values()
        if type(value).__module__.startswith("numba")
        or (isinstance(value, type) and issubclass(value, tuple))
    }
    imported = sorted(home for home in homes - {module_name} if home.startswith("miner."))
    source = Path(module.__file__ or "").read_bytes()
    return xxh3_64_hexdigest(source + "".join(map(_source_digest, imported)).encode())[:8]


def _compile(function: Function, **options: bool) -> Function:
    # Numba checks only a kernel's own file for changes. The name of its cache covers the others.
    function.__qualname__ += "_" + _source_digest(function.__module__)
    # Without Numba's runtime, arrays are not reference-counted, which is most of the cost of a call.
    return cast(Function, numba.njit(nogil=True, error_model="numpy", _nrt=False, **options)(function))


def kernel(function: Function) -> Function:
    """A compiled function that releases the GIL. It cannot allocate: the caller passes every array."""
    return _compile(function, cache=True, no_cfunc_wrapper=True)


def inner(function: Function) -> Function:
    """Like `kernel`, but inlined into other kernels and never called from Python."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
