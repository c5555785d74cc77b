"""The lock under which shards compute, the timing of their stages, and a watchdog for stuck threads."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from threading import Lock, current_thread

from worker.observe.metrics import STAGES, Metrics

Clock = Callable[[], float]  # seconds that only rise


class Watchdog:
    """Notices a thread that has stopped making steps, in our code or inside a library."""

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


class ComputeLock:
    """Lets one shard compute at a time, and times it. Meanwhile the others can wait on Kafka.

    Threads that all ran short kernels would spend their time handing over the GIL.
    """

    def __init__(self, metrics: Metrics) -> None:
        self._lock, self.watchdog = Lock(), Watchdog()
        self._since: float | None = None
        self._stages = {stage: metrics.stage_seconds.labels(stage) for stage in STAGES}

    def __enter__(self) -> None:
        self.watchdog.step(is_waiting=True)
        self._lock.acquire()
        self.watchdog.step()
        self._since = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._since = None
        self._lock.release()

    @property
    def held_seconds(self) -> float:
        since = self._since
        return 0 if since is None else time.monotonic() - since

    def spent(self, stage: str, seconds: float) -> None:
        self._stages[stage].observe(seconds)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.spent(name, time.monotonic() - began)
