"""Flat arrays: their types, and growing them."""

import mmap
import sys
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
UInt8Array = NDArray[np.uint8]
UInt64Array = NDArray[np.uint64]
BoolArray = NDArray[np.bool_]
Records = Any  # a structured array or one element of it; kernels read the fields as attributes

UNBOUNDED = 2**63 - 2  # above every amount, and one can still be added

_LARGE = 2**15

Scalar = TypeVar("Scalar", bound=np.generic)

MAPPED_BYTES = 2**22  # copying an array this large would stall a refresh, and hold it twice
_HUGE_PAGE = 2**21


def record(names: str, **narrow: type) -> np.dtype[np.void]:
    """A structured type: the `names` are 64-bit integers, and the other fields give their type."""
    return np.dtype([(name, np.int64) for name in names.split()] + list(narrow.items()), align=True)


def starts(sizes: NDArray[np.integer]) -> Int64Array:
    """Where each row starts, given the rows' sizes, and then where the last one ends."""
    start = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=start[1:], dtype=np.int64)
    return start


def grown(array: NDArray[Scalar], size: int) -> NDArray[Scalar]:
    """`array`, or a copy with room for `size` elements. The room is zero.

    Only a large array's room takes no memory until it is used, so a small one gets less.
    """
    if size <= len(array):
        return array
    larger = np.zeros((size + (size if size >= _LARGE else len(array) // 4), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def extend(arrays: dict[str, NDArray[Any]], **sizes: int) -> None:
    """Replace the named arrays as `grown` would. Linux can move pages that nothing else refers to."""
    for name, size in sizes.items():
        if size <= len(arrays[name]):
            continue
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
            arrays[name] = np.frombuffer(pages, dtype, len(pages) // dtype.itemsize)
    else:
        pages = mmap.mmap(-1, length, mmap.MAP_PRIVATE)
        with suppress(OSError):  # a kernel without huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
        larger = np.frombuffer(pages, dtype, len(pages) // dtype.itemsize)
        larger[: len(arrays[name])] = arrays[name]
        arrays[name] = larger
