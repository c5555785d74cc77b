"""Compiles kernels with Numba, and caches them on disk."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from xxhash import xxh3_64_hexdigest

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _source_digest(module_name: str) -> str:
    """A digest of a module and of those that it imports, or whose kernels or array bundles it does.

    Imported constants are compiled in too, and say nothing of their module, so their values count.
    """
    module = sys.modules[module_name]
    homes, constants = set(), []
    for name, value in vars(module).items():
        if isinstance(value, ModuleType):
            homes.add(value.__name__)
        elif type(value).__module__.startswith("numba") or hasattr(value, "_fields"):
            homes.add(value.__module__)
        elif name.isupper() and isinstance(value, int | float | bytes | np.dtype):
            constants.append(repr(value))
    imported = sorted(home for home in homes - {module_name} if home.startswith("miner."))
    source = Path(module.__file__ or "").read_bytes()
    return xxh3_64_hexdigest(source + "".join([*constants, *map(_source_digest, imported)]).encode())[:8]


def _compile(function: Function, **options: bool) -> Any:
    # Numba checks only a kernel's own file for changes. The name of its cache covers the others.
    function.__qualname__ += "_" + _source_digest(function.__module__)
    # Without Numba's runtime, arrays are not reference-counted, which is most of the cost of a call.
    return numba.njit(nogil=True, error_model="numpy", _nrt=False, **options)(function)


def kernel(function: Function) -> Function:
    """A compiled function that releases the GIL. It cannot allocate: the caller passes every array."""
    compiled = _compile(function, no_cfunc_wrapper=True)
    with suppress(RuntimeError):  # no folder is writable, so every start compiles
        compiled.enable_caching()
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """Like `kernel`, but inlined into other kernels and never called from Python."""
    return cast(
        Function, _compile(function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    )


def is_cached(compiled: Any) -> bool:
    """Whether the kernel has been compiled from its present source, here or by an earlier process."""
    python = f"py{sys.version_info.major}{sys.version_info.minor}"
    folder = compiled.stats.cache_path
    return folder is not None and any(Path(folder).glob(f"*.{compiled.__qualname__}-*.{python}*.nbi"))
