"""Notices a thread that has stopped making steps, in our code or inside a library."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from threading import current_thread


class Watchdog:
    def __init__(self) -> None:
        self._stepped_at: dict[str, float] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch the calling thread."""
        name = current_thread().name
        self._stepped_at[name] = time.monotonic()
        try:
            yield
        finally:
            del self._stepped_at[name]

    def step(self, is_waiting: bool = False) -> None:
        """A thread that `is_waiting` for another does not count as stuck until its next step."""
        if (name := current_thread().name) in self._stepped_at:
            self._stepped_at[name] = inf if is_waiting else time.monotonic()

    def slowest(self) -> tuple[str, float]:
        """The thread that has gone longest without a step, and for how many seconds."""
        at, name = min(((at, name) for name, at in self._stepped_at.copy().items()), default=(inf, ""))
        return name, max(0, time.monotonic() - at)
