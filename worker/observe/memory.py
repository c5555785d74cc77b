"""Keeps a worker or a server under its memory limit."""

import gc
import logging
import sys
import time
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
import psutil

from miner.native.memory import give_back
from worker.errors import Failure, Unavailable
from worker.observe.metrics import Metrics
from worker.settings import Settings

log = logging.getLogger("worker")

_SAFE_SHARE = 0.65  # compacting the lists briefly takes up to half as much again
_WARNING_SHARE = 0.9
_CACHE_SHARE = 0.25
_MAX_CACHED = 256  # entries; each counts for at least its part of the bytes, since each has some upkeep
_SAMPLE = 20  # elements, from which the size of a collection is estimated
_COLLECT_SECONDS, _TIDY_SECONDS = 1.0, 2.0
_DRAIN_GRACE_SECONDS = 3.0  # seconds, for what is in flight to be committed and freed


def available_bytes(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit on this process's control group and those above it."""
    limits = [psutil.virtual_memory().total]
    for path in _limit_files(root):
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(path.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    groups = {"": "/", "memory": "/"}  # version 2 names no controller
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    for controller, names in (("", ["memory.max", "memory.high"]), ("memory", ["memory.limit_in_bytes"])):
        own = PurePosixPath(groups[controller].lstrip("/"))
        for folder in (own, *own.parents):
            yield from (root / "sys/fs/cgroup" / controller / folder / name for name in names)


def memory_limit(max_memory: int | None) -> int:
    return max_memory or int(available_bytes() * _SAFE_SHARE)


def collect_garbage() -> None:
    gc.collect()
    give_back()


def size_of(value: object) -> int:
    """About how many bytes a result takes, with the arrays and collections that it holds."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    parts: Collection[object] = getattr(value, "__dict__", {}).values()
    if isinstance(value, dict | list | tuple):
        parts = value.items() if isinstance(value, dict) else value
    sample = list(map(size_of, islice(parts, _SAMPLE)))
    return sys.getsizeof(value) + sum(sample) * len(parts) // max(1, len(sample))


class _CacheEntry(NamedTuple):
    value: Any
    nbytes: int
    used_at: float


class Cache:
    """Values up to so many bytes. The one that was used longest ago goes first. Any thread may use it."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, RLock()
        self._entries: dict[Hashable, _CacheEntry] = {}  # the oldest first
        self.nbytes = self.evictions = 0

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries[key] = self._entries.pop(key)._replace(used_at=time.monotonic())
            return self._entries[key].value

    def put(self, key: Hashable, value: object, nbytes: int) -> None:
        """The newest value stays even if it alone passes the capacity, until its room is needed."""
        nbytes = max(nbytes, self._capacity // _MAX_CACHED)
        with self._lock:
            old = self._entries.pop(key, None)
            self._entries[key] = _CacheEntry(value, nbytes, time.monotonic())
            self.nbytes += nbytes - (old.nbytes if old else 0)
            self.evict(min(self.nbytes - self._capacity, self.nbytes - nbytes))

    def expire(self, seconds: float) -> None:
        """Drop the values that have not been used for so long."""
        with self._lock:
            before = time.monotonic() - seconds
            old = takewhile(lambda entry: entry.used_at < before, self._entries.values())
            self.evict(sum(entry.nbytes for entry in old))

    def evict(self, nbytes: int) -> bool:
        """Drop the oldest values that add up to so many bytes. False if none was dropped."""
        with self._lock:
            before = self.nbytes
            while self._entries and before - self.nbytes < nbytes:
                self.nbytes -= self._entries.pop(next(iter(self._entries))).nbytes
                self.evictions += 1
            return self.nbytes < before

    def clear(self) -> None:
        self.evict(self.nbytes)


class MemoryLimit:
    """A limit on the process's resident memory. The `cache` counts against it, and gives way first."""

    def __init__(self, limit: int) -> None:
        self.limit, self.cache = limit, Cache(int(limit * _CACHE_SHARE))
        self._process, self._collect_at = psutil.Process(), 0.0

    def used(self) -> int:
        return int(self._process.memory_info().rss)

    def room(self, wanted: int = 0) -> int:
        """The bytes that are left, once the cache has given up what it must to leave those `wanted`."""
        if (left := self.limit - self.used()) >= wanted:
            return left
        give_back()
        while (left := self.limit - self.used()) < wanted and self.cache.evict(wanted - left):
            give_back()
        if left < wanted and (began := time.monotonic()) >= self._collect_at:
            collect_garbage()
            self._collect_at = began + max(_COLLECT_SECONDS, 10 * (time.monotonic() - began))
        return self.limit - self.used()

    def require(self, nbytes: int) -> None:
        """Make room for something that a question needs, or raise `Unavailable`."""
        if nbytes and (left := self.room(nbytes)) < nbytes:
            raise Unavailable(
                f"this question needs about {nbytes >> 20:,} MiB, but only {max(0, left) >> 20:,} MiB are "
                "left under --max-memory; ask about a shorter window, or restart with more memory"
            )


class WorkerMemory(MemoryLimit):
    """A worker's, which stops consuming at the limit."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        super().__init__(memory_limit(settings.max_memory))
        self._drain, self._paused = settings.drain, metrics.paused.labels("memory")
        self._full_since: float | None = None
        self._has_warned, self._tidy_at = False, 0.0
        metrics.memory_limit.set(self.limit)
        metrics.memory.set_function(self.used)

    def tidy(self, release: Callable[[], None]) -> None:
        """For when the work is done: `release` buffers, and give back what a backlog has left free."""
        if (began := time.monotonic()) >= self._tidy_at:
            release()
            give_back()
            self._tidy_at = began + max(_TIDY_SECONDS, 100 * (time.monotonic() - began))

    def is_full(self) -> bool:
        """Whether to take in nothing more. With `--drain`, which could then never end, this raises."""
        used, now, since = self.limit - self.room(1), time.monotonic(), self._full_since
        is_full = used >= self.limit
        if is_full and self._drain and since is not None and now > since + _DRAIN_GRACE_SECONDS:
            raise Failure(self._full_message(used))
        if is_full != (since is not None):
            self._full_since = now if is_full else None
            self._paused.set(is_full)
            if not is_full:
                log.info(f"consuming again, since memory is down to {used >> 20:,} MiB")
            elif not self._drain:
                log.error(self._full_message(used))
        elif not is_full and used >= self.limit * _WARNING_SHARE and not self._has_warned:
            log.warning(f"memory is near --max-memory: {used >> 20:,} of {self.limit >> 20:,} MiB")
            self._has_warned = True
        return is_full

    def _full_message(self, used: int) -> str:
        return (
            f"stopped consuming: the worker holds {used >> 20:,} MiB, and --max-memory is "
            f"{self.limit >> 20:,} MiB. Nothing is lost. Restart it with more memory, "
            "or keep fewer orders with a shorter --window and --shorten-window"
        )
