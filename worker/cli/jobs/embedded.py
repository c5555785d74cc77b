"""A Kafka cluster, a worker and a feeder, all inside this process."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from worker.cli.jobs.mock_cluster import SoleWorkerLeases, mock_cluster
from worker.cli.jobs.sender import Keyed, Sender, paced
from worker.kafka.clients import Clients
from worker.kafka.topics import Cluster
from worker.observe.metrics import Metrics
from worker.service import serve
from worker.settings import Settings

# The cluster silently drops what is past 5 MiB in a partition, so the feeder never gets that far ahead.
_MOST_BYTES_AHEAD = 3 * 2**20


class EmbeddedWorker:
    """A running worker, and the means to feed it."""

    def __init__(self, settings: Settings, pool: ThreadPoolExecutor, stop: threading.Event) -> None:
        self.settings, self.clients = settings, Clients(settings.connection)
        self._pool, self._stop, self._metrics = pool, stop, Metrics()
        Cluster(self.clients).ensure(settings.topics.input_topic)
        self._sender = Sender(self.clients, settings.topics.input_topic)
        self._worker = pool.submit(serve, settings, stop, self._metrics, SoleWorkerLeases)
        self._feeder: Future[None] | None = None

    def feed(self, messages: Iterable[Keyed], rate: float) -> None:
        self._feeder = self._pool.submit(self._feed, messages, rate)

    def check(self) -> None:
        """Raise whatever ended the worker or the feeder."""
        for job in (self._worker, self._feeder):
            if job and job.done():
                job.result()

    @property
    def leading(self) -> bool:
        return bool(self._total("leader"))

    @property
    def counted(self) -> int:
        return int(self._total("messages_total"))

    @property
    def rejected(self) -> int:
        return int(self._total("rejected_total"))

    @property
    def published(self) -> int:
        return int(self._total("published_total"))

    @property
    def finished(self) -> bool:
        """Whether every message has been sent and counted, and is in a published set."""
        sent = self._feeder is not None and self._feeder.done()
        return sent and self.counted >= self._sender.sent and not self._total("unpublished_seconds")

    def _total(self, name: str) -> float:
        families = self._metrics.registry.restricted_registry([f"iihum_{name}"]).collect()
        return sum(sample.value for family in families for sample in family.samples)

    def _feed(self, messages: Iterable[Keyed], rate: float) -> None:
        ahead: deque[int] = deque()  # the size of each message that the worker has yet to count
        weight = 0
        for lot in paced(messages, rate, self._stop):
            for message in lot:
                while weight > _MOST_BYTES_AHEAD:
                    if self._stop.wait(0.01):
                        return
                    for _ in range(self.counted - (self._sender.sent - len(ahead))):
                        weight -= ahead.popleft()
                self._sender.send([message])
                ahead.append(sum(len(part or "") for part in message) + 80)  # with the most that Kafka adds
                weight += ahead[-1]
        self._sender.finish()


@contextmanager
def embedded(settings: Settings) -> Iterator[EmbeddedWorker]:
    stop = threading.Event()
    with mock_cluster() as connection, ThreadPoolExecutor(2) as pool:
        try:
            yield EmbeddedWorker(replace(settings, connection=connection, metrics_port=-1), pool, stop)
        finally:
            stop.set()
