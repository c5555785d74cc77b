"""The whole worker: it starts the shards and their helpers, and stops them all when one fails."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from threading import Event, Thread

from confluent_kafka import KafkaException

from miner import warmup
from worker.ask.questions import Dispatcher
from worker.decoding.decoder import make_decoder
from worker.errors import Failure
from worker.health import Monitor, serving_health
from worker.kafka import preflight
from worker.kafka.catalog_topic import CatalogTopic, catalog_of, require_levels
from worker.kafka.clients import Clients, is_lasting
from worker.kafka.compaction import CompactedInput
from worker.kafka.group import note_awaited_input
from worker.kafka.leases import Leases
from worker.kafka.placement import MURMUR2, KeyOwners, partitions_of
from worker.kafka.rounds import Rounds
from worker.kafka.topics import NO_TOPIC, Cluster
from worker.observe.compute import ComputeLock, Watchdog
from worker.observe.logs import RateLimit
from worker.observe.memory import WorkerMemory
from worker.observe.metrics import Metrics
from worker.protocol import encoding
from worker.settings import Settings
from worker.shard.context import Context
from worker.shard.lifecycle import Shard
from worker.state import codec

log = logging.getLogger("worker")

_STOP_SECONDS = 5.0


def serve(
    settings: Settings, stop: Event, metrics: Metrics | None = None, leases: type[Leases] = Leases
) -> None:
    """Work until `stop` is set or, with `drain`, the input is done. Returns within a few seconds of either.

    A thread that a silent broker keeps waiting is left behind; it is a daemon, and commits nothing new.
    """
    metrics = metrics or Metrics()
    service, host, port = _Service(settings, metrics, leases), settings.metrics_host, settings.metrics_port
    with serving_health(metrics, lambda: service.monitor, host, port) if port >= 0 else nullcontext():
        service.run(stop)


def _compile(settings: Settings) -> None:
    """Before joining the group, so that no takeover waits for it."""
    if not warmup.is_compiled():
        log.info("compiling the miner, which happens once and takes about half a minute")
    warmup.compile_kernels()
    codec.compile_kernels()
    if settings.layout.lines:
        warmup.compile_ledger(are_lines=True)
    if settings.spread:
        partitions_of([b"key"], MURMUR2, 1)


class _Service:
    def __init__(self, settings: Settings, metrics: Metrics, leases: type[Leases]) -> None:
        self._settings, self._metrics, self._leases = settings, metrics, leases
        self._clients, self._catalog = Clients(settings.connection), catalog_of(settings)
        self._compute = ComputeLock(metrics)
        self._catalog_topic: CatalogTopic | None = None
        self._memory = WorkerMemory(settings, self._metrics)
        self.monitor: Monitor | None = None
        self._halt, self._rate_limit = Event(), RateLimit()
        self._threads: list[Thread] = []
        self._errors: list[BaseException] = []
        self._shards: list[Shard] = []
        self._rounds: Rounds | None = None
        self._lacks_input = False

    def run(self, stop: Event) -> None:
        self._spawn("start", self._start)
        try:
            while not stop.is_set() and not self._halt.wait(0.02):
                if self._shards and all(shard.is_drained for shard in self._shards):
                    log.info("all input is counted and published")
                    break
        finally:
            self._halt.set()
            deadline = time.monotonic() + _STOP_SECONDS
            for thread in self._threads:
                thread.join(max(0, deadline - time.monotonic()))
            if self._rounds:
                self._rounds.close()
        if self._errors:
            raise self._errors[0]
        log.info("stopped")

    def _spawn(self, name: str, work: Callable[[], None], watchdog: Watchdog | None = None) -> None:
        def guarded() -> None:
            try:
                with watchdog.watching() if watchdog else nullcontext():
                    work()
            except BaseException as error:
                if not self._halt.is_set():
                    self._errors.append(error)
                    self._halt.set()

        thread = Thread(target=guarded, name=name, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _start(self) -> None:
        settings, clients, halt = self._settings, self._clients, self._halt
        topics = settings.topics
        for view in settings.all_views:
            query, output = encoding.dumps(view.query.as_dict()).decode(), view.topic(topics.output_topic)
            log.info(f"group {topics.group} reads {topics.input_topic}, and writes {query} to {output}")
            if view.is_top_k_alone:
                log.info("--top-k alone lists single items too. For the best bundles, add --rank surplus")
        clients.check(halt)
        self._metrics.broker_reachable.set(1)
        cluster = Cluster(clients)
        while not (prepared := self._prepare(cluster)):
            if halt.wait(0.5):
                return
        settings, shards = prepared.settings, prepared.shards
        _compile(settings)
        if settings.catalog_topic and not self._read_catalog(cluster):
            return
        if not prepared.has_history:  # the files of --history may supply the levels instead
            require_levels(settings, self._catalog)
        if settings.has_rounds and shards > 1:
            self._rounds = Rounds(clients, cluster, topics)
        context = Context(
            settings=settings,
            shards=shards,
            changelog_id=prepared.changelog.id,
            clients=clients,
            cluster=cluster,
            leases=self._leases(clients, settings),
            decoder=make_decoder(settings, self._catalog),
            catalog=self._catalog,
            poll_catalog=self._poll_catalog,
            memory=self._memory,
            metrics=self._metrics,
            compute=self._compute,
            halt=halt,
            key_owners=KeyOwners(clients, topics),
            output_owner=prepared.output_owner,
            rounds=self._rounds,
        )
        self._shards = [Shard(context, number) for number in range(shards)]
        self.monitor, watchdog = Monitor(context, self._shards), context.compute.watchdog
        log.info(f"joining the group, which has {shards} shard{'s' * (shards > 1)}")
        self._spawn("leases", lambda: context.leases.keep(halt, watchdog), watchdog)
        self._spawn("monitor", self.monitor.probe, watchdog)
        for shard in self._shards:
            self._spawn(f"shard-{shard.number}", shard.run, watchdog)
        self._spawn("input", lambda: self._watch_input(cluster, prepared.compacted_input))
        if prepared.takes_questions:
            dispatcher = Dispatcher(
                settings,
                clients,
                self._metrics,
                lambda: {s.number: leader.questions for s in self._shards if (leader := s.leader)},
            )
            self._spawn("questions", lambda: dispatcher.run(halt))

    def _read_catalog(self, cluster: Cluster) -> bool:
        """Read --catalog-topic to its end, and go on following it. False if the worker is stopping."""
        metrics, halt = self._metrics, self._halt
        topic = CatalogTopic(
            self._clients,
            cluster,
            self._settings,
            self._catalog,
            lambda outcome: metrics.catalog_entries.labels(outcome).inc(),
        )
        self._spawn("catalog", lambda: topic.follow(halt))
        metrics.paused.labels("catalog").set(1)
        while not topic.is_read.wait(0.05):
            if halt.is_set():
                return False
        self._catalog_topic = topic
        return True

    def _poll_catalog(self) -> None:
        if (topic := self._catalog_topic) and topic.has_changes:
            with self._compute:
                topic.poll()

    def _prepare(self, cluster: Cluster) -> preflight.StartFindings | None:
        """Check the group and create its topics. None while the broker or the input topic is missing."""
        settings, topics = self._settings, self._settings.topics
        try:
            source = cluster.describe(topics.input_topic)
            if not source:
                if settings.drain:
                    raise Failure(f"there is no topic {topics.input_topic}; check --input-topic")
                self._wait(f"the input topic {topics.input_topic} does not exist yet", is_reachable=True)
                if not self._lacks_input:
                    note_awaited_input(self._clients, cluster, topics)
            self._lacks_input = not source
            if not source and (settings.is_sharded or not settings.history):
                return None  # the shards are not known yet, or would have nothing to count
            return preflight.check(
                self._clients, cluster, settings, source or NO_TOPIC, lambda: not self._halt.is_set()
            )
        except KafkaException as error:
            if is_lasting(error.args[0]):
                raise self._clients.failure(error.args[0], "prepare the topics") from None
            self._wait(self._clients.describe(error.args[0]), is_reachable=False)
            return None

    def _wait(self, cause: str, is_reachable: bool) -> None:
        self._metrics.broker_reachable.set(is_reachable)
        if self._rate_limit.allows("waiting"):
            log.warning(f"waiting: {cause}")

    def _watch_input(self, cluster: Cluster, compacted: CompactedInput | None) -> None:
        """An input topic that appears only after the start is checked then."""
        name = self._settings.topics.input_topic
        while self._lacks_input and not self._halt.wait(0.5):
            with suppress(KafkaException):
                if cluster.describe(name):
                    compacted = preflight.check_input(self._clients, cluster, self._settings)
                    self._lacks_input = False
                elif self._rate_limit.allows("waiting"):
                    log.warning(f"waiting: the input topic {name} does not exist yet")
        if compacted:
            compacted.watch(self._halt)
