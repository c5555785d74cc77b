"""One shard's life on one worker: follow the changelog, take over when leased, lead until that ends."""

import logging
import socket
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property, partial
from threading import Event
from typing import Literal

from confluent_kafka import KafkaError, KafkaException

from miner.common import times
from worker.kafka.backfill import Backfill, has_history_left
from worker.kafka.changelog import Follower, epoch_of, published_offsets, require_whole
from worker.kafka.clients import is_lasting
from worker.kafka.fetcher import FetchLimits
from worker.kafka.reader import Reader
from worker.kafka.replays import is_all_forwarded
from worker.kafka.source import ShardInput, require_gap_accepted, start_offsets
from worker.kafka.topics import NO_TOPIC, Topic, needed_topics
from worker.kafka.writer import Outgoing, Writer
from worker.observe.logs import RateLimit
from worker.observe.memory import collect_garbage
from worker.shard.assembly import new_leader
from worker.shard.context import Context
from worker.shard.leader import Leader
from worker.state.basis import basis, other_partitions
from worker.state.records import CLAIM, Damaged, ShardState, Stale, dump, spelled
from worker.state.replica import Replica
from worker.text import counted

log = logging.getLogger("worker")


_RETRY_SECONDS = 1.0
_LOCK_SECONDS = 0.05  # that a recovery holds the compute lock; releasing it at every step is slow
_WARM_SECONDS, _WARM_TRANSACTIONS = 2.0, 50_000
_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)


class _WarmUpStop(Event):
    """Stops a standby's search when the worker stops, or is asked to lead."""

    def __init__(self, context: Context, shard: int) -> None:
        super().__init__()
        self._context, self._shard = context, shard

    def is_set(self) -> bool:
        return self._context.halt.is_set() or self._shard in self._context.leases.held


class Shard:
    """`run` has a thread to itself. Other threads only read the public attributes."""

    def __init__(self, context: Context, number: int) -> None:
        self._context, self._settings, self.number = context, context.settings, number
        self.replica = Replica(self._settings, context.shards)
        self.leader: Leader | None = None
        self.role: Literal["leader", "recovering", "standby"] | None = None
        self.changelog_lag = 0
        self.is_drained = False
        self._rate_limit, self._progress = RateLimit(), RateLimit(5)
        self._drain_checks, self._warm_at = RateLimit(_RETRY_SECONDS / 2), 0.0
        self._step = context.compute.watchdog.step

    def run(self) -> None:
        context = self._context
        while not context.halt.is_set():
            self._step()
            try:
                self._serve()
            except Stale as cause:
                log.info(f"reading the shard from the changelog again, since {cause}")
                self.replica.invalidate()
            except KafkaException as error:
                self._pause_after(error.args[0])
            if not self.replica.is_reusable or (self.replica.position and not self._is_wanted()):
                self._forget()

    def _forget(self) -> None:
        was_large = self.replica.totals.entries > 1_000_000
        self.replica = Replica(self._settings, self._context.shards)
        if was_large and not self._context.halt.is_set():
            collect_garbage()  # or the old lists might count against --max-memory

    def _pause_after(self, error: KafkaError) -> None:
        context = self._context
        if is_lasting(error):
            raise context.clients.failure(error, f"run shard {self.number}")
        self.role = "recovering" if self._is_wanted() else None
        if error.code() in _FENCED:
            log.warning(
                "fenced: Kafka refused the commit, since another worker has taken the shard over or the "
                "commit outlasted --transaction-timeout. Nothing is lost"
            )
        elif self._rate_limit.allows(error.name()) and not context.halt.is_set():
            log.warning(f"will try again: {context.clients.describe(error)}")
        context.halt.wait(_RETRY_SECONDS)

    def _holds_lease(self) -> bool:
        return self.number in self._context.leases.held and not self._context.halt.is_set()

    def _should_lead(self) -> bool:
        self._step()
        return self._holds_lease()

    def _is_wanted(self) -> bool:
        """Whether to hold the shard in memory. A worker stands by only in a group of one shard."""
        return self._holds_lease() or self._context.shards == 1

    def _serve(self) -> None:
        context, settings = self._context, self._settings
        if not self._is_wanted():
            self.role = None
            self._note_drained_elsewhere()
            context.halt.wait(0.05)
            return
        self.role = "recovering"
        with ExitStack() as leading:
            with Follower(context.clients, settings.topics, self.number, self.replica) as follower:
                while not context.leases.may_claim(self.number):
                    if context.halt.is_set() or not self._is_wanted():
                        return
                    self._stand_by(follower)
                self.role, began = "recovering", time.monotonic()
                name, timeout = f"{settings.topics.group}-{self.number}", settings.transaction_timeout
                writer = Writer(
                    context.clients, name, timeout, self._should_lead, context.output_owner.require
                )
                leading.callback(writer.close)
                if not self._claim(writer, follower):
                    return
            self._lead(writer, began)

    def _stand_by(self, follower: Follower) -> None:
        context = self._context
        self._follow(follower, 0.05)
        if follower.is_near_end and self._restore(claimed=False) and self.role != "standby":
            self.role = "standby"
            log.info(f"standing by with {self.replica.totals.transactions:,} transactions")
        if self.role == "standby" and context.leases.has_joined and time.monotonic() > self._warm_at:
            self._keep_warm()
        context.poll_catalog()
        self._note_drained_elsewhere()

    def _keep_warm(self) -> None:
        """Keep the large streams' tracked patterns fresh, so that a takeover needs no full search."""
        context, began = self._context, time.monotonic()
        for refresh in self.replica.warm(until := _WarmUpStop(context, self.number), _WARM_TRANSACTIONS):
            if until.is_set():
                break
            with context.compute:
                refresh()
        now = time.monotonic()
        self._warm_at = now + max(_WARM_SECONDS, now - began)

    def _claim(self, writer: Writer, follower: Follower) -> bool:
        """Fence any other leader, and catch up with all that it committed. False if the lease goes."""
        context, changelog = self._context, self._settings.topics.changelog
        partitions = _partitions(context, self.number, _check_topics(context, has_read=False))
        wanted = needed_topics(self._settings, context.shards)
        context.cluster.ensure_all(wanted)
        writer.fence_others([topic.name for topic in wanted])
        if not context.leases.may_claim(self.number):
            return False
        claim = dump(CLAIM, {"host": socket.gethostname(), "time": times.now()})
        end = writer.commit([Outgoing(changelog, *claim, self.number)])[changelog]
        while self.replica.position < end and self._holds_lease():
            self._follow(follower, 0.005)
        is_mine = follower.last_claim == end - 1 and context.leases.may_claim(self.number)
        if not (is_mine and self._restore(claimed=True)):
            return False
        require_whole(follower.consumer, self._settings.topics, partitions, self.replica.state)
        return context.leases.may_claim(self.number)

    def _follow(self, follower: Follower, wait: float) -> None:
        self._step()
        if self._context.memory.is_full():
            self._context.halt.wait(0.2)
            return
        follower.follow(wait)
        self.changelog_lag = follower.lag
        if not follower.is_near_end and follower.lag > 10 and self._progress.allows("read"):
            log.info(f"reading the changelog: at offset {self.replica.position:,}, {follower.lag:,} to go")

    def _restore(self, claimed: bool) -> bool:
        """False if the worker is stopping."""
        context, steps = self._context, self.replica.restore(claimed)
        while not context.halt.is_set():
            with context.compute:
                began = time.monotonic()
                for _ in steps:
                    if time.monotonic() > began + _LOCK_SECONDS:
                        break
                else:
                    return True
                context.compute.spent("recover", time.monotonic() - began)
            state, totals = self.replica.state, self.replica.totals
            is_partway = self.role == "recovering" and state is not None and totals.size < state.size
            if state and is_partway and self._progress.allows("count"):
                log.info(f"recovering: {totals.size / state.size:.0%} of {state.transactions:,} transactions")
            while context.memory.is_full() and not context.halt.wait(0.2):
                self._step()
        return False

    def _lead(self, writer: Writer, began: float) -> None:
        context, settings, replica = self._context, self._settings, self.replica
        state = _next_state(context, self.number, replica.state)
        ends = self._own_ends() if settings.drain else {}
        backfill = None
        if has_history_left(settings, state):
            clients, cluster = context.clients, context.cluster
            backfill = Backfill(
                clients, cluster, settings, state, self.number, context.catalog, context.key_owners
            )
        bounds = FetchLimits.within(context.memory.limit, context.shards)
        look_up = partial(_check_topics, context, bool(state.offsets))
        source = ShardInput(
            context.clients, context.cluster, settings, state, self.number, bounds, look_up, backfill
        )
        with closing(source):
            try:
                self.leader = new_leader(context, self.number, replica, state, source, writer)
                self.role, self.changelog_lag = "leader", 0
                context.metrics.takeovers.inc()
                held = counted(replica.totals.transactions, "transaction")
                log.info(
                    f"leading after {time.monotonic() - began:.2f} s, with {held} in "
                    f"{counted(len(replica.streams), 'stream')}, from offsets {state.offsets}"
                )
                while self._should_lead():
                    self.leader.step()
                    if settings.drain and not self.is_drained:
                        self.is_drained = self._drain(self.leader, ends, state.forwards)
                if not context.halt.is_set():
                    log.info("no longer leading: another worker has the shard, or Kafka cannot be reached")
            finally:
                leader, self.leader, self.role = self.leader, None, "recovering"
                if leader:
                    leader.close()

    @cached_property
    def _drain_ends(self) -> dict[int, int]:
        partitions = range(_check_topics(self._context).partitions)
        return self._context.cluster.ends(self._settings.topics.input_topic, partitions)

    def _own_ends(self) -> dict[int, int]:
        ends = self._drain_ends
        return {self.number: ends[self.number]} if self._settings.is_sharded else ends

    def _drain(self, leader: Leader, ends: dict[int, int], forwards: bool) -> bool:
        """Where shards forward messages, none is done before all are. A last commit can still forward one."""
        context, topics = self._context, self._settings.topics
        if not forwards:
            return leader.drain(ends)
        is_quiet = partial(is_all_forwarded, context.clients, context.cluster, topics, self._drain_ends)
        return self._drain_checks.allows("forwarded") and is_quiet() and leader.drain(ends) and is_quiet()

    def _note_drained_elsewhere(self) -> None:
        """With `--drain`, a shard that another worker leads is done once that worker has published it."""
        context, topics = self._context, self._settings.topics
        is_waiting = self._settings.drain and not self.is_drained and context.leases.has_joined
        if is_waiting and self.number not in context.leases.held and self._drain_checks.allows("published"):
            ends = self._own_ends()
            with Reader(context.clients, topics.group, topics.input_topic, {}) as reader:
                published = published_offsets(reader.consumer, topics, ends)
            self.is_drained = all(published.get(partition, -1) >= end for partition, end in ends.items())


def lost_changelog(name: str) -> Damaged:
    return Damaged(f"{name} was deleted, or deleted and made again, under a running worker")


def _check_topics(context: Context, has_read: bool = True) -> Topic:
    """The input topic, after making sure that the changelog is still the one that the worker began with.

    Until the shard `has_read` it, the input may be missing, and then has no partitions.
    """
    settings, topics = context.settings, context.settings.topics
    changelog, source = (
        context.cluster.describe(topics.changelog),
        context.cluster.describe(topics.input_topic),
    )
    if changelog and changelog.id != context.changelog_id:
        raise lost_changelog(topics.changelog)
    if not changelog or (not source and (has_read or settings.is_sharded)):
        name = topics.input_topic if changelog else topics.changelog
        raise KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART, f"the topic {name} is missing"))
    if source and settings.is_sharded and source.partitions != context.shards:
        raise other_partitions(settings, context.shards, source.partitions)
    return source or NO_TOPIC


def _partitions(context: Context, shard: int, source: Topic) -> list[int]:
    return [shard] if context.settings.is_sharded else list(range(source.partitions))


def _next_state(context: Context, shard: int, stored: ShardState | None) -> ShardState:
    """The state that the new leader's first commit records."""
    settings = context.settings
    state = stored or ShardState(epoch=epoch_of(context.changelog_id), basis=basis(settings, context.shards))
    source = _check_topics(context, bool(state.offsets))
    partitions, offsets = _partitions(context, shard, source), state.positions
    if not offsets:
        offsets = start_offsets(context.cluster, settings, partitions)
    elif state.input_id and source.id and state.input_id != source.id:
        require_gap_accepted(
            settings,
            f"{settings.topics.input_topic} was deleted and made again, so whatever it held after the "
            f"offsets {state.offsets} was never read",
        )
        offsets = dict.fromkeys(partitions, 0)
    return replace(state, input_id=source.id, offsets=spelled(offsets))
