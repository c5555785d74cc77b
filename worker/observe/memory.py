"""Keeps the worker under its memory limit."""

import logging
from contextlib import suppress
from pathlib import Path

import psutil

from worker.errors import Failure
from worker.observe.metrics import Metrics
from worker.settings import Settings

log = logging.getLogger("worker")

_SAFE_SHARE = 0.65  # compacting the lists briefly takes up to half as much again
_WARNING_SHARE = 0.9
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    """The container's limit, or the machine's memory."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


class Memory:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._limit = settings.max_memory or int(available_bytes() * _SAFE_SHARE)
        self._drain, self._paused = settings.drain, metrics.paused.labels("memory")
        self._process = psutil.Process()
        self._was_full = self._has_warned = False
        metrics.memory_limit.set(self._limit)
        metrics.memory.set_function(self._used)

    def _used(self) -> int:
        return int(self._process.memory_info().rss)

    def is_full(self) -> bool:
        """Whether to take in nothing more. With `--drain`, which could then never end, this raises."""
        used = self._used()
        is_full = used >= self._limit
        if is_full and not self._was_full:
            message = (
                f"stopped consuming: the worker holds {used >> 20:,} MiB, and --max-memory is "
                f"{self._limit >> 20:,} MiB. Nothing is lost. Restart it with more memory, "
                "or with a --window and --shorten-window"
            )
            if self._drain:
                raise Failure(message)
            log.error(message)
        elif used >= self._limit * _WARNING_SHARE and not self._has_warned:
            log.warning(f"memory is near --max-memory: {used >> 20:,} of {self._limit >> 20:,} MiB")
            self._has_warned = True
        if is_full != self._was_full:
            self._paused.set(is_full)
            self._was_full = is_full
        return is_full
