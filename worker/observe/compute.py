"""The lock under which shards compute, and the timing of their stages."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

from worker.observe.metrics import STAGES, Metrics
from worker.observe.watchdog import Watchdog

Clock = Callable[[], float]  # seconds that only rise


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
