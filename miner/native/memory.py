"""Returns freed memory to the system."""

import ctypes
from contextlib import suppress


def give_back() -> None:
    """glibc keeps what is freed for later, which counts against a memory limit."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)
