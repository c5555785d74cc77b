"""Keeps the worker under its memory limit."""

import gc
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from miner.native.memory import give_back
from worker.errors import Failure
from worker.observe.metrics import Metrics
from worker.settings import Settings

log = logging.getLogger("worker")

_SAFE_SHARE = 0.65  # compacting the lists briefly takes up to half as much again
_WARNING_SHARE = 0.9
_COLLECT_SECONDS, _TIDY_SECONDS = 1.0, 2.0
_DRAIN_PATIENCE = 3.0  # seconds, for what is in flight to be committed and freed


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


class Memory:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.limit = memory_limit(settings.max_memory)
        self._drain, self._paused = settings.drain, metrics.paused.labels("memory")
        self._process = psutil.Process()
        self._full_since: float | None = None
        self._has_warned, self._collect_at, self._tidy_at = False, 0.0, 0.0
        metrics.memory_limit.set(self.limit)
        metrics.memory.set_function(self._used)

    def _used(self) -> int:
        return int(self._process.memory_info().rss)

    def room(self) -> int:
        """The bytes that a search may take. Even a full worker has a tenth of its limit for that."""
        return max(self.limit - self._used(), self.limit // 10)

    def tidy(self, release: Callable[[], None]) -> None:
        """For when the work is done: `release` buffers, and give back what a backlog has left free."""
        if (began := time.monotonic()) >= self._tidy_at:
            release()
            give_back()
            self._tidy_at = began + max(_TIDY_SECONDS, 100 * (time.monotonic() - began))

    def is_full(self) -> bool:
        """Whether to take in nothing more. With `--drain`, which could then never end, this raises."""
        used, now, since = self._used(), time.monotonic(), self._full_since
        if used >= self.limit:
            give_back()
            used = self._used()
        if used >= self.limit and now >= self._collect_at:
            collect_garbage()
            used, self._collect_at = self._used(), now + max(_COLLECT_SECONDS, 10 * (time.monotonic() - now))
        is_full = used >= self.limit
        if is_full and self._drain and since is not None and now > since + _DRAIN_PATIENCE:
            raise Failure(self._complaint(used))
        if is_full != (since is not None):
            self._full_since = now if is_full else None
            self._paused.set(is_full)
            if not is_full:
                log.info(f"consuming again, with {used >> 20:,} MiB")
            elif not self._drain:
                log.error(self._complaint(used))
        elif not is_full and used >= self.limit * _WARNING_SHARE and not self._has_warned:
            log.warning(f"memory is near --max-memory: {used >> 20:,} of {self.limit >> 20:,} MiB")
            self._has_warned = True
        return is_full

    def _complaint(self, used: int) -> str:
        return (
            f"stopped consuming: the worker holds {used >> 20:,} MiB, and --max-memory is "
            f"{self.limit >> 20:,} MiB. Nothing is lost. Restart it with more memory, "
            "or with a --window and --shorten-window"
        )
