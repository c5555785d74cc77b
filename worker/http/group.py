"""Follows a group's changelog, as a standby does, but without joining the group."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, tzinfo
from threading import Event, Thread

from confluent_kafka import KafkaException

from miner.common import times
from miner.question import Question, ResolvedQuestion
from miner.streams import Streams
from miner.view import View
from worker.ask.replicas import Replicas
from worker.ask.runner import Target
from worker.errors import Failure
from worker.http.source import Source, digest
from worker.http.spanning import PublishedViews, StateOnlyReplica
from worker.kafka.changelog import Follower, stored_states
from worker.kafka.clients import Clients, is_lasting
from worker.kafka.group import awaited_input, workers
from worker.kafka.topics import Cluster, Topic
from worker.observe.logs import RateLimit
from worker.observe.memory import collect_garbage, memory_limit
from worker.settings import Settings
from worker.state.records import Stale
from worker.state.replica import Replica

log = logging.getLogger("worker")

_POLL_SECONDS, _PROBE_SECONDS = 0.1, 1.0
_STALE_SECONDS, _STOP_SECONDS = 5.0, 2.0
_LEADERLESS_SECONDS = 3.0  # a rebalance takes less
_INTAKE_SHARE = 20  # the cache gives way until this part of the memory limit is left for new orders
_CONNECTING = "The server is waiting for Kafka."
_AWAITING = "The workers are waiting for their input topic {}, which does not exist yet."
_CATCHING_UP = "The server is catching up with its group."


class GroupSource(Source):
    """When the replicas must be built again, as after a change of views, the old ones answer meanwhile."""

    _orders: Replicas
    is_live = True

    def __init__(
        self, settings: Settings, labels: Mapping[str, str], views: Sequence[View] = (), zone: tzinfo = UTC
    ) -> None:
        """Each of `views` changes the group's view of its name. One without a name changes them all."""
        super().__init__(settings.topics.group, memory_limit(settings.max_memory), zone)
        self.unreadiness = _CONNECTING
        self._settings, self._clients = settings, Clients(settings.connection)
        self._labels, self._own_settings = labels, digest(labels, str(zone))
        self._changes = {view.name: view for view in views}
        self._orders = Replicas([], 0, self.memory)
        self._published: PublishedViews | None = None
        self._changelog: Topic | None = None  # as it was when the replicas were built
        self._is_replaced = self._is_full = False
        self._input: str | None = None
        self._awaited: str | None = None  # the input topic, while it does not exist
        self._began = self._heard_at = self._level_at = self._led_at = time.monotonic()
        self._may_list_workers = True
        self._rate_limit = RateLimit()

    def holder(self, stream: str) -> Streams:
        return self._orders.holder(stream).streams

    def is_local(self, view: View) -> bool:
        return not (self._published and view.name in self._published)

    def _find(self, question: ResolvedQuestion) -> Target:
        return self._orders.find(question)

    def staleness(self) -> str | None:
        now = time.monotonic()
        if self._is_full:
            return "This server is out of memory, and takes in no new orders."
        if now > self._heard_at + _STALE_SECONDS:
            return "This server cannot reach Kafka, so new orders are missing."
        if self._awaited:
            return _AWAITING.format(self._awaited)
        if self.has_leader is False:
            return "No worker is counting, so new orders are missing."
        if now > self._level_at + _STALE_SECONDS:
            return "New orders have come in that are not counted here yet."
        return None

    @contextmanager
    def following(self, halt: Event) -> Iterator[None]:
        """Follow on other threads during the block. A failure sets `halt`, and is raised at the end."""
        errors: list[Exception] = []

        def guarded(work: Callable[[Event], None]) -> None:
            try:
                work(halt)
            except Exception as error:
                errors.extend([] if halt.is_set() else [error])
                halt.set()

        jobs = {"follow": self._keep_following, "probe": self._keep_probing}
        threads = [Thread(target=guarded, args=[job], name=name, daemon=True) for name, job in jobs.items()]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            halt.set()
            for thread in threads:
                thread.join(_STOP_SECONDS)
        if errors:
            raise errors[0]

    def _keep_following(self, halt: Event) -> None:
        self._connect(halt)
        cluster = Cluster(self._clients)
        while not halt.is_set():
            with self._surviving():
                try:
                    self._follow(cluster, halt)
                except Stale as cause:
                    log.info(f"reading the changelog again: {cause}")
            halt.wait(0.5)

    def _connect(self, halt: Event) -> None:
        """Wait for a broker for as long as it takes, unless one refuses this server."""
        while True:
            try:
                self._clients.check(halt)
            except Failure as failure:
                if self._clients.is_refused:
                    raise
                if self._rate_limit.allows("connect"):
                    log.warning(f"waiting: {failure}")
            else:
                self.unreadiness = _CATCHING_UP
                return

    def _keep_probing(self, halt: Event) -> None:
        """An outage looks like an idle changelog, so ask Kafka how far the input has got."""
        cluster: Cluster | None = None
        awaited: dict[int, int] = {}
        asked_at = time.monotonic()
        while not halt.wait(_PROBE_SECONDS):
            if not (known := self._changelog):
                continue
            with self._surviving():
                cluster = cluster or Cluster(self._clients)
                self._is_replaced |= cluster.describe(self._settings.topics.changelog) != known
                self._heard_at = time.monotonic()
                if self._is_replaced or all(self.offsets.get(p, 0) >= end for p, end in awaited.items()):
                    awaited, asked_at = self._input_ends(cluster), time.monotonic()
                self._level_at = asked_at
                self._note_leaders(cluster)

    def _note_leaders(self, cluster: Cluster) -> None:
        if not self._may_list_workers:
            return
        try:
            led = {shard for _, shards in workers(cluster, self._settings.topics) for shard in shards}
        except KafkaException as error:
            if not is_lasting(error.args[0]):
                raise
            self.has_leader, self._may_list_workers = None, False
            cause = self._clients.describe(error.args[0])
            log.warning(f"this server cannot check whether the workers are running: {cause}")
            return
        if led.issuperset(range(self._orders.shards)):
            self._led_at = time.monotonic()
        self.has_leader = time.monotonic() < self._led_at + _LEADERLESS_SECONDS

    def _input_ends(self, cluster: Cluster) -> dict[int, int]:
        try:
            topic = cluster.describe(name) if (name := self._input) else None
        except Failure as failure:
            log.warning(f"this server cannot check whether the workers are behind the input: {failure}")
            topic = self._input = None
        self._awaited = None if topic else self._input
        return cluster.ends(name, range(topic.partitions)) if name and topic else {}

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            if is_lasting(error.args[0]):
                raise self._clients.failure(error.args[0], "follow the changelog") from None
            if self._rate_limit.allows("kafka"):
                log.warning(f"will try again: {self._clients.describe(error.args[0])}")

    def _follow(self, cluster: Cluster, halt: Event) -> None:
        topics = self._settings.topics
        changelog = cluster.describe(topics.changelog)
        if changelog != self._changelog:
            self._changelog = None
            self._drop()
        if not changelog or not (replicas := self._new_replicas(cluster, changelog.partitions)):
            self._wait_for_group(cluster)
            return
        self._changelog, self._is_replaced = changelog, False
        with ExitStack() as stack:
            followers = [
                stack.enter_context(Follower(self._clients, topics, *one)) for one in enumerate(replicas)
            ]
            while not halt.is_set():
                if self._is_replaced:
                    raise Stale("it has been deleted or made anew")
                if self._has_room(replicas):
                    self._step(followers, replicas, halt)
                else:
                    halt.wait(1)

    def _new_replicas(self, cluster: Cluster, partitions: int) -> list[Replica]:
        """Empty until every shard has a state. The changelog may have more partitions than are used."""
        settings = self._settings
        ends = cluster.ends(settings.topics.changelog, range(partitions))
        states = stored_states(self._clients, cluster, settings.topics)
        if 0 not in states or len(states) < (shards := states[0].basis["shards"]):
            return []
        if shards > 1 and states[0].basis.get("spread"):
            return [StateOnlyReplica(settings, shards, states[shard], ends[shard]) for shard in range(shards)]
        return [Replica(settings, shards, follows=True) for _ in range(shards)]

    def _step(self, followers: list[Follower], replicas: list[Replica], halt: Event) -> None:
        is_shown = replicas is self._orders.held
        for follower, replica in zip(followers, replicas, strict=True):
            position = replica.position
            follower.follow(_POLL_SECONDS / len(followers))
            if is_shown and replica.position > position:
                with self.changing():
                    self._restore(replica, halt)
                    self._note_commit()
            elif not is_shown and follower.is_near_end:
                self._restore(replica, halt)
        if self._published and self._published.follow():
            self._note_commit()
        if is_shown or halt.is_set():
            return
        if all(replica.state for replica in replicas):
            self._show(replicas)
        elif self.unreadiness:
            self.unreadiness = _CATCHING_UP

    def _wait_for_group(self, cluster: Cluster) -> None:
        if topic := awaited_input(self._clients, cluster, self._settings.topics, None):
            self.unreadiness = _AWAITING.format(topic)
        else:
            self.unreadiness = f"Group {self.name} has not started. Run `iihum run`, or check --group."
        if time.monotonic() > self._began + _STALE_SECONDS and self._rate_limit.allows("waiting"):
            log.warning(f"waiting: {self.unreadiness}")

    def _show(self, replicas: list[Replica]) -> None:
        for replica in replicas:
            replica.streams.describe(self._labels)
        with self.changing():
            self._hold(replicas)
            self.views, self.unreadiness = self._views(replicas[0]), None
            self._note_commit()
        assert replicas[0].state is not None
        self._input = replicas[0].state.basis["input_topic"]
        log.info(f"ready, with {sum(replica.totals.transactions for replica in replicas):,} transactions")

    def _hold(self, replicas: list[Replica]) -> None:
        """In place of the old ones, and of all that was made from them."""
        if self._published:
            self._published.close()
        shards, spans = len(replicas), replicas and replicas[0].merged
        self._published = (
            PublishedViews(self._clients, self._settings, replicas[0], shards) if spans else None
        )
        self._orders = Replicas(replicas, shards, self.memory, self._published)
        self.memory.cache.clear()

    def _views(self, replica: Replica) -> dict[str, View]:
        views = dict(replica.views)
        for name, own in views.items():
            if changes := self._changes.get(name) or self._changes.get(""):
                view = Question.about(changes, is_whole=bool(changes.name)).changed(own)
                views[name] = replace(view, query=view.query.in_zone(self.zone))
        return views

    def _restore(self, replica: Replica, halt: Event) -> None:
        for _ in replica.restore(claimed=False):
            if halt.is_set():
                return

    def _note_commit(self) -> None:
        held, sets = self._orders.held, self._published.sets.values() if self._published else ()
        states = [replica.state for replica in held if replica.state]
        self.offsets = {partition: end for state in states for partition, end in state.positions.items()}
        self.counted_at = times.spell_time(max(state.written_at for state in states))
        self.rejected, last = sum(state.rejected for state in states), max(one.rejected_at for one in states)
        self.rejected_at = times.spell_time(last) if last else None
        waiting = sum(replica.streams.waiting + replica.streams.unpriced for replica in held)
        self.waiting = max([waiting, *(one.get("waiting", 0) for one in sets)])
        self.has_counted, self.is_sharded = any(state.has_counted for state in states), len(held) > 1
        self.stream_field = "store" if states[0].basis["keyed"] else states[0].basis["stream_field"]
        self.uncovered = [view for view in self.views if any(one.streams.lacks_orders(view) for one in held)]
        self.origin = f"{self.name}/{states[0].epoch}"
        commits = [(state.written_at, state.offsets, state.digest) for state in states]
        versions = sorted((one.get("view") or "", one["version"]) for one in sets)
        self.identity = digest(self.origin, commits, versions, self.views, self._own_settings)

    def _has_room(self, replicas: list[Replica]) -> bool:
        self._is_full = self.memory.room(self.memory.limit // _INTAKE_SHARE) <= 0
        if self._is_full and replicas is not self._orders.held:
            self._drop()
            collect_garbage()
            self._is_full = self.memory.room() <= 0
        if self._is_full and self._rate_limit.allows("memory"):
            log.error(
                "the server has reached --max-memory, and takes in no new orders. Restart it with more memory"
            )
        return not self._is_full

    def _drop(self) -> None:
        with self.changing():
            self.unreadiness = _CATCHING_UP
            self._hold([])
