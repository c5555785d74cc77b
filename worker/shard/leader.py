"""The batch loop of a shard's leader."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from threading import Event

from confluent_kafka import KafkaException

from miner.common import times
from worker.ask.questions import QuestionQueue
from worker.errors import RegistryDown
from worker.kafka.changelog import Committer
from worker.kafka.clients import is_lasting
from worker.kafka.messages import Messages
from worker.kafka.source import ShardInput
from worker.observe.compute import Clock, ComputeLock
from worker.observe.logs import RateLimit
from worker.observe.memory import WorkerMemory
from worker.observe.metrics import Metrics
from worker.settings import Settings
from worker.shard.counted import Uncommitted
from worker.shard.intake import Intake
from worker.shard.peers import Peers
from worker.shard.pending import PendingSets
from worker.shard.publisher import Publisher, RoundOutput
from worker.shard.schedule import RoundSchedule
from worker.state.replica import Replica

log = logging.getLogger("worker")

_COMMIT_SECONDS = 1.0  # the longest that counted input waits for a commit
_COMMIT_SHARE = 32  # no more than this part of the memory limit waits for one
_IDLE_COMMIT_SECONDS = 60.0  # servers learn the present from it, and the broker keeps the group's offsets
_RETRY_SECONDS = 1.0
_CHECK_SECONDS = 2.0  # between checks of the topics, when idle
_CATALOG_SHARE = 10  # counting gets this many times as long as a change of the catalog takes


@dataclass(kw_only=True)
class Leader:
    settings: Settings
    replica: Replica
    source: ShardInput
    intake: Intake
    pending: PendingSets
    peers: Peers
    publisher: Publisher
    questions: QuestionQueue
    committer: Committer
    memory: WorkerMemory
    metrics: Metrics
    compute: ComputeLock
    halt: Event
    clock: Clock
    poll_catalog: Callable[[], object] = lambda: None  # brings the intake's catalog up to date

    def __post_init__(self) -> None:
        self._reported, self._rate_limit = self.replica.totals, RateLimit()
        self._rounds = RoundSchedule(self.settings.publish_interval, self.settings.tuning.round_seconds)
        self._checked_at = self.clock()
        self._catalog_version, self._catalog_at = -1, 0.0
        self.pause: str | None = None  # what it is waiting for

    def begin(self, withdrawals: RoundOutput) -> None:
        """Record the new state."""
        self._commit(withdrawals)
        self.peers.start()

    def step(self) -> None:
        """Count one micro-batch and publish the patterns that it leads to."""
        self._count()
        is_behind = self.source.is_behind and not self.settings.drain
        self.peers.respond(self._offsets, is_behind, self._commit_all)
        if self._is_round_due() and self._is_input_verified():
            self._publish()
        if self._is_commit_due() and self._is_input_verified():
            self._commit(RoundOutput())
        if self.questions.is_due(self.source.is_behind) and self._is_input_verified():
            self._publish()  # so that the answer is about committed input
            self.questions.answer_next()

    def drain(self, ends: Mapping[int, int]) -> bool:
        """Publish every stream's last set, if the input up to `ends` is counted."""
        if self.pause or not self.source.has_reached(ends):
            return False
        if not self.peers.drain() or not self._is_input_verified():
            return False
        self.pending.add_outdated(self._offsets)
        while not self.halt.is_set():
            self._publish(is_last=True)
            if not (self.pending.local() or self.replica.needs_cleanup):
                return True
        return False

    def close(self) -> None:
        self.publisher.close()
        self.questions.close()
        self.peers.close()

    @property
    def _offsets(self) -> dict[int, int]:
        return dict(sorted(self.source.offsets.items()))

    def _count(self) -> None:
        source = self.source
        if self.peers.is_held:
            self.halt.wait(0.002)
            return
        try:
            self._follow_catalog()
            if self.memory.is_full():
                source.release()
                self.halt.wait(0.2)
                return
            if (batch := source.take_history()) is not None:
                self.intake.count_batch(batch)
                source.advance_history()
            elif len(messages := self._take()):
                self.intake.count(messages)
                source.advance(len(messages))
            self._note_unpriced()
        except RegistryDown as error:
            self.pause = "registry"
            if self._rate_limit.allows("registry"):
                log.warning(f"paused, and nothing is rejected meanwhile: {error}")
            self.halt.wait(_RETRY_SECONDS)
        except KafkaException as error:
            self._postpone(error)
        else:
            self.pause = None
            if not source.is_behind and batch is None:
                with self.compute:
                    self.replica.advance(times.now(), is_live=not self.settings.drain)

    def _note_unpriced(self) -> None:
        of_history = self.source.progress.get("history", {}).get("waiting", {})
        self.replica.streams.set_unpriced(self.intake.unpriced() + Counter(of_history))

    def _commit_all(self) -> bool:
        """False if the commit must wait."""
        if not self._is_input_verified():
            return False
        if self._has_uncommitted():
            self._commit(RoundOutput())
        return True

    def _take(self) -> Messages:
        settings = self.settings
        if lost := self.source.take_lost():
            self._require_same_input()
            self._publish()
            self.source.skip_gaps(lost)
        began = self.clock()
        messages = self.source.take(settings.batch_size, self._rounds.wait(began, settings.batch_wait))
        if len(messages):
            self.compute.spent("consume", self.clock() - began)
        return messages

    def _follow_catalog(self) -> None:
        self.poll_catalog()
        catalog, began = self.intake.catalog, self.clock()
        if (version := catalog.version) == self._catalog_version or began < self._catalog_at:
            return
        with self.compute:
            self.intake.earnings.enforce()
            if self.replica.describe(catalog):
                self.pending.add_all()
        self.intake.count_waiting()
        self._catalog_version, self._catalog_at = version, began + _CATALOG_SHARE * (self.clock() - began)

    def _has_uncommitted(self) -> bool:
        source, committer = self.source, self.committer
        has_moved = (source.offsets, source.progress) != (committer.offsets, committer.progress)
        is_published = committer.published != committer.offsets and not self.pending.streams()
        return has_moved or is_published or self.replica.has_unsaved or self.intake.counted.rejected_bytes > 0

    def _is_round_due(self) -> bool:
        now = self.clock()
        if not self._rounds.may_start(now, self.replica.totals.transactions, self.source.is_behind):
            return False
        return (
            self._has_uncommitted() or self.publisher.has_due(now) or now > self._checked_at + _CHECK_SECONDS
        )

    def _is_commit_due(self) -> bool:
        age, size = self.clock() - self._committed_at, self.intake.counted.rejected_bytes
        most = min(self.settings.tuning.commit_bytes, self.memory.limit // _COMMIT_SHARE)
        if size + self.replica.unsaved_bytes > most:
            return True
        is_old = age > _COMMIT_SECONDS and self.source.is_behind and self._has_uncommitted()
        return is_old or age > _IDLE_COMMIT_SECONDS or self.replica.needs_cleanup

    def _is_input_verified(self) -> bool:
        """Whether what was read is known to come from the recorded topic. If not, the commit must wait."""
        try:
            self._require_same_input()
        except KafkaException as error:
            self._postpone(error)
            return False
        return True

    def _postpone(self, exception: KafkaException) -> None:
        error = exception.args[0]
        if is_lasting(error):
            raise exception
        if self._rate_limit.allows("postponed") and not self.halt.is_set():
            log.warning(f"not committing for now: {self.source.clients.describe(error)}")
        self.halt.wait(_RETRY_SECONDS)

    def _require_same_input(self) -> None:
        self._checked_at = self.clock()
        self.source.require_same_topic()

    def _publish(self, is_last: bool = False) -> None:
        with self.compute:
            began = self.clock()
            sets = self.publisher.round(self._offsets, is_last, self.source.is_behind)
        searched, has_uncommitted = self.clock(), self._has_uncommitted() or self.replica.needs_cleanup
        if has_uncommitted:
            self._commit(sets)
        if has_uncommitted or self.pending.streams():
            self._rounds.searched(
                searched, self.replica.totals.transactions, searched - began, sets.is_cut_short
            )
        if not (self.source.is_behind or self.pending.streams()):
            self.memory.tidy(self.intake.release)

    def _commit(self, sets: RoundOutput) -> None:
        counted, source = self.intake.take_counted(), self.source
        messages = chain(counted.outgoing(self.settings.topics, self.replica.epoch), sets.messages)
        self.replica.note_rejected(counted.reasons.total())
        try:
            with self.compute.stage("commit"):
                self.committer.commit(messages, self._offsets, source.progress, self.pending.streams())
        except KafkaException:
            self.metrics.commit_failures.inc()
            raise
        for committed in sets.awaited:
            committed.set()
        self._measure(counted, sets)
        self._reported, self._committed_at = self.replica.totals, self.clock()
        if counted.transactions and self.replica.streams.waiting and self._rate_limit.allows("waiting"):
            log.warning(self.replica.streams.explain_waiting())

    def _measure(self, counted: Uncommitted, sets: RoundOutput) -> None:
        """Only what is committed counts in the metrics, so a restart or a takeover repeats nothing."""
        metrics, before, after = self.metrics, self._reported, self.replica.totals
        for name in ("messages", "transactions", "duplicates", "late", "skipped", "unmatched_cancels"):
            getattr(metrics, name).inc(getattr(counted, name))
        for reason, count in counted.reasons.items():
            metrics.rejected.labels(reason.value).inc(count)
        for name in ("order_changes", "restructures", "restructure_seconds", "refreshes", "full_searches"):
            getattr(metrics, name).inc(max(0, getattr(after, name) - getattr(before, name)))
        if sets.published:
            metrics.published.inc(sets.published.total())
            for view, count in sets.published.items():
                metrics.view_published.labels(view).inc(count)
            metrics.incomplete.inc(sets.incomplete)
            metrics.min_utility.set(sets.min_utility)
            metrics.last_publish.set_to_current_time()
