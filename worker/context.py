"""What the shards of one worker share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, Lock

from miner.formats.messages import Decoder
from worker.kafka.clients import Clients
from worker.kafka.homes import Homes
from worker.kafka.leases import Leases
from worker.kafka.topics import Catalog
from worker.memory import Memory
from worker.metrics import STAGES, Metrics
from worker.settings import Settings


class Turns:
    """Lets one shard compute at a time, and times it. Meanwhile the others can wait on Kafka.

    Threads that all ran short kernels would spend their time handing over the GIL.
    """

    def __init__(self, metrics: Metrics) -> None:
        self._lock = Lock()
        self._since: float | None = None
        self._stages = {stage: metrics.stage_seconds.labels(stage) for stage in STAGES}

    def __enter__(self) -> None:
        self._lock.acquire()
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


@dataclass(frozen=True, kw_only=True)
class Context:
    settings: Settings
    shards: int
    changelog_id: str | None
    clients: Clients
    catalog: Catalog
    leases: Leases
    decoder: Decoder  # only during a turn
    memory: Memory
    metrics: Metrics
    turns: Turns
    halt: Event
    homes: Homes  # only during a turn
