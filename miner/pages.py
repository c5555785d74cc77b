"""Grows very large arrays without copying them, which would stall a refresh and hold them twice."""

import mmap
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miner.rows import grown

MAPPED_BYTES = 2**24
_HUGE_PAGE = 2**21


def extend(arrays: dict[str, NDArray[Any]], name: str, size: int) -> None:
    """Replace arrays[name] as `grown` would. Linux can move its pages, if nothing else refers to it."""
    if sys.platform == "linux" and size * arrays[name].itemsize >= MAPPED_BYTES:
        with suppress(BufferError, OSError):  # it is in use, or memory is short
            _map(arrays, name, (2 * size * arrays[name].itemsize + _HUGE_PAGE - 1) & -_HUGE_PAGE)
    arrays[name] = grown(arrays[name], size)


def _map(arrays: dict[str, NDArray[Any]], name: str, length: int) -> None:
    dtype, pages = arrays[name].dtype, getattr(arrays[name].base, "obj", None)
    if isinstance(pages, mmap.mmap):
        del arrays[name]
        try:
            pages.resize(length)
        finally:
            arrays[name] = np.frombuffer(pages, dtype)
    else:
        pages = mmap.mmap(-1, length, mmap.MAP_PRIVATE)
        with suppress(OSError):  # a kernel without huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
        larger = np.frombuffer(pages, dtype)
        larger[: len(arrays[name])] = arrays[name]
        arrays[name] = larger
