"""The batch loop of a shard's leader."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from threading import Event

from confluent_kafka import KafkaException

from miner.common import times
from worker.errors import RegistryDown
from worker.kafka.changelog import Committer
from worker.kafka.clients import is_lasting
from worker.kafka.messages import Messages
from worker.kafka.source import ShardInput
from worker.observe.compute import Clock, ComputeLock
from worker.observe.logs import RateLimit
from worker.observe.memory import Memory
from worker.observe.metrics import Metrics
from worker.questions.queue import QuestionQueue
from worker.settings import Settings
from worker.shard.intake import Intake
from worker.shard.owed import Owed
from worker.shard.publisher import Publisher, Round
from worker.shard.report import count_commit
from worker.shard.responder import Responder
from worker.shard.schedule import RoundSchedule
from worker.spread.coordinator import Coordinator
from worker.state.replica import Replica

log = logging.getLogger("worker")

_COMMIT_SECONDS, _COMMIT_BYTES = 1.0, 32 * 2**20  # the most that waits for a commit
_COMMIT_SHARE = 32  # and no more than this part of the memory limit
_IDLE_COMMIT_SECONDS = 600.0  # or the broker would forget the group's offsets
_RETRY_SECONDS = 1.0
_LOOK_SECONDS = 2.0  # between looks at the topics, when idle
_CATALOG_SHARE = 10  # counting gets this many times as long as a change of the catalog takes


@dataclass(kw_only=True)
class Leader:
    settings: Settings
    replica: Replica
    source: ShardInput
    intake: Intake
    owed: Owed
    publisher: Publisher
    questions: QuestionQueue
    committer: Committer
    memory: Memory
    metrics: Metrics
    compute: ComputeLock
    halt: Event
    clock: Clock
    poll_catalog: Callable[[], object] = lambda: None  # brings the intake's catalog up to date
    responder: Responder | None = None  # where shards share a clock or a set
    coordinator: Coordinator | None = None  # in shard 0 of those

    def __post_init__(self) -> None:
        self._reported, self._rate_limit = self.replica.totals, RateLimit()
        self._rounds, self._looked_at = RoundSchedule(self.settings.publish_interval), self.clock()
        self._catalog_version, self._catalog_at = -1, 0.0
        self.pause: str | None = None  # what it is waiting for

    def begin(self, withdrawals: Round) -> None:
        """Record the new state."""
        self._commit(withdrawals)
        if self.coordinator:
            self.coordinator.start()

    def step(self) -> None:
        """Count one micro-batch and publish the patterns that it leads to."""
        self._count()
        self._respond()
        if self._is_round_due() and self._is_input_sound():
            self._publish()
        if self._is_commit_due() and self._is_input_sound():
            self._commit(Round())
        if self.questions.is_due(self.source.is_behind) and self._is_input_sound():
            self._publish()  # so that the answer is about committed input
            self.questions.answer(self.committer.offsets)

    def drain(self, ends: Mapping[int, int]) -> bool:
        """Publish every stream's last set, if the input up to `ends` is counted."""
        responder = self.responder
        if self.pause or not self.source.has_reached(ends):
            return False
        if (responder and not (responder.is_settled and responder.finish())) or not self._is_input_sound():
            return False
        self.owed.add_behind(self._offsets)
        while not self.halt.is_set():
            self._publish(is_last=True)
            if not (self.publisher.has_own or self.replica.needs_cleanup):
                return True
        return False

    def close(self) -> None:
        self.publisher.close()
        self.questions.close()
        if self.coordinator:
            self.coordinator.close()

    @property
    def _offsets(self) -> dict[int, int]:
        return dict(sorted(self.source.offsets.items()))

    def _count(self) -> None:
        source = self.source
        if self.responder and self.responder.is_held:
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

    def _respond(self) -> None:
        if self.coordinator:
            self.coordinator.require_working()
        if not (responder := self.responder):
            return
        is_behind = self.source.is_behind and not self.settings.drain
        is_behind |= not self.source.has_reached(responder.backlog)
        if responder.listen(self._offsets, is_behind) and self._is_input_sound():
            if self._has_news():
                self._commit(Round())  # a set must never state input that a takeover could count otherwise
            responder.report(self._offsets, is_behind)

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
                self.owed.add_published()
        self.intake.count_waiting()
        self._catalog_version, self._catalog_at = version, began + _CATALOG_SHARE * (self.clock() - began)

    def _has_news(self) -> bool:
        source, committer = self.source, self.committer
        has_moved = (source.offsets, source.progress) != (committer.offsets, committer.progress)
        is_paid = committer.published != committer.offsets and not self.owed.streams()
        return has_moved or is_paid or self.replica.has_unsaved or self.intake.counted.rejected_bytes > 0

    def _is_round_due(self) -> bool:
        now = self.clock()
        if not self._rounds.may_start(now, self.replica.totals.transactions, self.source.is_behind):
            return False
        return self._has_news() or self.publisher.has_due(now) or now > self._looked_at + _LOOK_SECONDS

    def _is_commit_due(self) -> bool:
        age, size = self.clock() - self._committed_at, self.intake.counted.rejected_bytes
        if size + self.replica.unsaved_bytes > min(_COMMIT_BYTES, self.memory.limit // _COMMIT_SHARE):
            return True
        is_old = age > _COMMIT_SECONDS and self.source.is_behind and self._has_news()
        return is_old or age > _IDLE_COMMIT_SECONDS or self.replica.needs_cleanup

    def _is_input_sound(self) -> bool:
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
        self._looked_at = self.clock()
        self.source.require_same_topic()

    def _publish(self, is_last: bool = False) -> None:
        with self.compute:
            began = self.clock()
            sets = self.publisher.round(self._offsets, is_last, self.source.is_behind)
        searched, has_news = self.clock(), self._has_news() or self.replica.needs_cleanup
        if has_news:
            self._commit(sets)
        if has_news or self.owed.streams():
            self._rounds.searched(
                searched, self.replica.totals.transactions, searched - began, sets.is_cut_short
            )
        if not (self.source.is_behind or self.owed.streams()):
            self.memory.tidy(self.intake.release)

    def _commit(self, sets: Round) -> None:
        counted, source = self.intake.take_counted(), self.source
        messages = chain(counted.outgoing(self.settings.topics, self.replica.epoch), sets.messages)
        try:
            with self.compute.stage("commit"):
                self.committer.commit(messages, self._offsets, source.progress, self.owed.streams())
        except KafkaException:
            self.metrics.commit_failures.inc()
            raise
        for committed in sets.awaited:
            committed.set()
        count_commit(self.metrics, counted, sets, self._reported, self.replica.totals)
        self._reported, self._committed_at = self.replica.totals, self.clock()
        if counted.transactions and self.replica.streams.waiting and self._rate_limit.allows("waiting"):
            log.warning(self.replica.streams.explain_waiting())
