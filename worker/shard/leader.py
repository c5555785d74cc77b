"""The batch loop of a shard's leader."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from threading import Event
from typing import Any

from confluent_kafka import KafkaException

from miner.errors import TotalOverflow
from worker.errors import Failure, RegistryDown
from worker.kafka.clients import is_lasting
from worker.kafka.commit import Committer
from worker.kafka.source import Source
from worker.observe.compute import Clock, ComputeLock
from worker.observe.logs import RateLimit
from worker.observe.memory import Memory
from worker.observe.metrics import Metrics
from worker.questions.queue import QuestionQueue
from worker.settings import MAX_BATCH_SIZE, Settings
from worker.shard.intake import Intake
from worker.shard.publisher import Publisher, Round
from worker.shard.report import count_commit
from worker.shard.schedule import RoundSchedule
from worker.state.replica import Replica

log = logging.getLogger("worker")

_BATCH_SIZE, _BATCH_PER_STREAM = 10_000, 40
_COMMIT_SECONDS, _COMMIT_BYTES = 1.0, 32 * 2**20  # the most that waits for a commit
_RETRY_SECONDS = 1.0
_LOOK_SECONDS = 2.0  # between looks at the topics, when idle


@dataclass(kw_only=True)
class Leader:
    settings: Settings
    replica: Replica
    source: Source
    intake: Intake
    publisher: Publisher
    questions: QuestionQueue
    committer: Committer
    memory: Memory
    metrics: Metrics
    compute: ComputeLock
    halt: Event
    clock: Clock

    def __post_init__(self) -> None:
        self._reported, self._rate_limit = self.replica.totals, RateLimit()
        self._rounds, self._looked_at = RoundSchedule(self.settings.publish_interval), self.clock()
        self.pause: str | None = None  # what it is waiting for
        self._commit(Round())  # records the new state

    def close(self) -> None:
        self.pause = None

    def step(self) -> None:
        """Count one micro-batch and publish the patterns that it leads to."""
        if messages := self._take():
            self._count(messages)
        if self._is_round_due() and self._is_input_sound():
            self._publish()
        elif self._is_commit_due() and self._is_input_sound():
            self._commit(Round())
        if self.questions.is_due(self.source.is_behind) and self._is_input_sound():
            self._publish()  # so that the answer is about committed input
            self.questions.answer(self.committer.offsets)

    def drain(self, ends: Mapping[int, int]) -> bool:
        """Publish every stream's last set, if the input up to `ends` is counted."""
        offsets = self.source.offsets
        is_counted = all(offsets.get(partition, 0) >= end for partition, end in ends.items())
        if not is_counted or not self._is_input_sound():
            return False
        self.publisher.note_end(offsets)
        while not self.halt.is_set():
            self._publish(is_last=True)
            if not self.publisher.waiting:
                return True
        return False

    def _take(self) -> list[Any]:
        settings = self.settings
        if self.memory.is_full():
            self.source.is_behind = False
            self.halt.wait(0.2)
            return []
        if lost := self.source.take_lost():
            self._require_same_input()
            self._publish()
            self.source.skip_gaps(lost)
        usual = min(max(_BATCH_SIZE, _BATCH_PER_STREAM * len(self.replica.streams)), MAX_BATCH_SIZE)
        began = self.clock()
        messages = self.source.peek(
            settings.batch_size or usual, self._rounds.wait(began, settings.batch_wait)
        )
        if messages:
            self.compute.spent("consume", self.clock() - began)
        return messages

    def _count(self, messages: list[Any]) -> None:
        try:
            with self.compute:
                changed = self.intake.count(messages)
        except RegistryDown as error:
            self.pause = "registry"
            if self._rate_limit.allows("registry"):
                log.warning(f"paused, and nothing is rejected meanwhile: {error}")
            self.halt.wait(_RETRY_SECONDS)
        except KafkaException as error:
            self._postpone(error)
        except TotalOverflow as error:
            self._find_overflow(messages, error)
        else:
            self.pause = None
            self.source.advance(len(messages))
            for name in changed:
                self.publisher.note_change(name)

    def _find_overflow(self, messages: list[Any], error: TotalOverflow) -> None:
        """Count what comes before the message that does not fit, and stop at it."""
        if len(messages) > 1:
            self._count(messages[: len(messages) // 2])
            return
        if self._is_input_sound():
            self._publish(is_last=True)
        [message] = messages
        place = f"offset {message.offset()} of partition {message.partition()} of {message.topic()}"
        raise Failure(
            f"stopped at {place}: {error}. A window needs --shorten-window; other decimals need a new --group"
        )

    def _is_round_due(self) -> bool:
        now, source = self.clock(), self.source
        if not self._rounds.may_start(now, self.replica.totals.transactions, source.is_behind):
            return False
        is_quiet = source.offsets == self.committer.offsets and not self.publisher.has_due(now)
        return not is_quiet or now > self._looked_at + _LOOK_SECONDS

    def _is_commit_due(self) -> bool:
        is_old = self.clock() > self._committed_at + _COMMIT_SECONDS and self.source.is_behind
        size = self.intake.counted.rejected_bytes + self.replica.unsaved_bytes
        return size > _COMMIT_BYTES or (is_old and self.intake.counted.messages > 0)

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
        offsets = dict(sorted(self.source.offsets.items()))
        with self.compute:
            began = self.clock()
            sets = self.publisher.round(offsets, is_last)
        searched, has_news = self.clock(), bool(sets.streams) or offsets != self.committer.offsets
        if has_news:
            self._commit(sets)
        if has_news or self.publisher.waiting:
            self._rounds.searched(
                searched, self.replica.totals.transactions, searched - began, sets.is_cut_short
            )

    def _commit(self, sets: Round) -> None:
        counted, is_all_published = self.intake.take_counted(), not self.publisher.waiting
        try:
            with self.compute.stage("commit"):
                self.committer.commit(
                    counted.rejected + sets.messages, dict(self.source.offsets), is_all_published
                )
        except KafkaException:
            self.metrics.commit_failures.inc()
            raise
        count_commit(self.metrics, counted, sets, self._reported, self.replica.totals)
        self._reported, self._committed_at = self.replica.totals, self.clock()
