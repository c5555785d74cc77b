"""The batch loop of a shard's leader."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaException

from miner.errors import TotalOverflow
from worker.answers import Desk
from worker.context import Context
from worker.errors import Failure
from worker.intake import Counted, Intake
from worker.kafka.clients import is_lasting
from worker.kafka.commit import Writer
from worker.kafka.sink import Sink
from worker.kafka.source import Source
from worker.logs import Rarely
from worker.pace import Rounds
from worker.publisher import Publisher, Round
from worker.registry import RegistryDown
from worker.report import count_commit
from worker.settings import DEFAULT_STREAM, MAX_BATCH_SIZE
from worker.state.records import ShardState
from worker.state.replica import Replica, Stale
from worker.takeover import check_topics

log = logging.getLogger("worker")

_BATCH_SIZE, _BATCH_PER_STREAM = 10_000, 40
_COMMIT_SECONDS, _COMMIT_BYTES = 1.0, 32 * 2**20  # the most that waits for a commit
_RETRY_SECONDS = 1.0
_LOOK_SECONDS = 2.0  # between looks at the topics, when idle


class Leader:
    def __init__(
        self,
        context: Context,
        shard: int,
        replica: Replica,
        state: ShardState,
        source: Source,
        writer: Writer,
        output_partitions: int,
    ) -> None:
        self._context, self._settings, self._replica = context, context.settings, replica
        self._input_id, self._source = state.input_id, source
        group = source.reader.consumer.consumer_group_metadata()
        self.sink = Sink(writer, self._settings.topics, shard, replica, state, group)
        self.publisher = Publisher(context, replica, state.epoch, output_partitions)
        self.desk = Desk(context, replica, state.epoch)
        self._intake = Intake(context, replica, shard, state.epoch)
        self._reported, self._rarely = replica.totals, Rarely()
        self._rounds, self._looked_at = Rounds(self._settings.publish_interval), time.monotonic()
        self._begin(state)

    def _begin(self, state: ShardState) -> None:
        """Record the new state, and take on the sets that are owed."""
        replica, settings, counted = self._replica, self._settings, self._intake.counted
        if not settings.keyed and not settings.layout.stream_field and not replica.streams:
            counted.streams[DEFAULT_STREAM] = replica.open(DEFAULT_STREAM)
        is_new_view = replica.state is not None and replica.state.view != state.view
        for name, stream in replica.streams.items():
            if stream.state.unpublished or (is_new_view and stream.state.version):
                self.publisher.note_change(stream)
            if is_new_view:
                counted.streams[name] = stream
        self._commit(Round())

    def step(self) -> None:
        """Count one micro-batch and publish the patterns that it leads to."""
        if messages := self._take():
            self._count(messages)
        if self._is_round_due() and self._is_input_sound():
            self._publish()
        elif self._is_commit_due() and self._is_input_sound():
            self._commit(Round())
        if self.desk.is_due(self._source.is_behind) and self._is_input_sound():
            self._publish()  # so that the answer is about committed input
            self.desk.answer(self.sink.offsets)

    def drain(self, ends: Mapping[int, int]) -> bool:
        """Publish every stream's last set, if the input up to `ends` is counted."""
        offsets = self._source.offsets
        is_counted = all(offsets.get(partition, 0) >= end for partition, end in ends.items())
        if not is_counted or not self._is_input_sound():
            return False
        self.publisher.note_end(offsets)
        while not self._context.halt.is_set():
            self._publish(is_last=True)
            if not self.publisher.waiting:
                return True
        return False

    def _take(self) -> list[Any]:
        settings, context = self._settings, self._context
        if context.memory.is_full():
            self._source.is_behind = False
            context.halt.wait(0.2)
            return []
        if lost := self._source.take_lost():
            self._require_same_input()
            self._publish()
            self._source.skip_gaps(lost)
        usual = min(max(_BATCH_SIZE, _BATCH_PER_STREAM * len(self._replica.streams)), MAX_BATCH_SIZE)
        began = time.monotonic()
        messages = self._source.peek(
            settings.batch_size or usual, self._rounds.wait(began, settings.batch_wait)
        )
        if messages:
            context.turns.spent("consume", time.monotonic() - began)
        return messages

    def _count(self, messages: list[Any]) -> None:
        paused = self._context.metrics.paused.labels("registry")
        try:
            with self._context.turns:
                changed = self._intake.count(messages)
        except RegistryDown as error:
            paused.set(1)
            if self._rarely.allows("registry"):
                log.warning(f"paused, and nothing is rejected meanwhile: {error}")
            self._context.halt.wait(_RETRY_SECONDS)
        except KafkaException as error:
            self._postpone(error)
        except TotalOverflow as error:
            self._find_overflow(messages, error)
        else:
            paused.set(0)
            self._replica.is_ahead |= bool(self._intake.counted.streams)
            self._source.advance(len(messages))
            for stream in changed:
                self.publisher.note_change(stream)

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
        now, source = time.monotonic(), self._source
        if not self._rounds.may_start(now, self._replica.totals.transactions, source.is_behind):
            return False
        is_quiet = source.offsets == self.sink.offsets and not self.publisher.has_due(now)
        return not is_quiet or now > self._looked_at + _LOOK_SECONDS

    def _is_commit_due(self) -> bool:
        is_old = time.monotonic() > self._committed_at + _COMMIT_SECONDS and self._source.is_behind
        return self._intake.counted.size > _COMMIT_BYTES or (is_old and self._intake.counted.messages > 0)

    def _is_input_sound(self) -> bool:
        """Whether what was read is known to come from the recorded topic. If not, the commit must wait."""
        try:
            self._require_same_input()
        except KafkaException as error:
            self._postpone(error)
            return False
        return True

    def _postpone(self, exception: KafkaException) -> None:
        context, error = self._context, exception.args[0]
        if is_lasting(error):
            raise exception
        if self._rarely.allows("postponed") and not context.halt.is_set():
            log.warning(f"not committing for now: {context.clients.describe(error)}")
        context.halt.wait(_RETRY_SECONDS)

    def _require_same_input(self) -> None:
        self._looked_at = time.monotonic()
        source = check_topics(self._context)
        if source.id != self._input_id:
            raise Stale("the input topic was made again")
        if not self._settings.keyed:
            self._source.widen(source.partitions)

    def _publish(self, is_last: bool = False) -> None:
        offsets = dict(sorted(self._source.offsets.items()))
        with self._context.turns:
            began = time.monotonic()
            sets = self.publisher.round(offsets, is_last)
        searched, has_news = time.monotonic(), bool(sets.streams) or offsets != self.sink.offsets
        if has_news:
            self._commit(sets)
        if has_news or self.publisher.waiting:
            self._rounds.searched(
                searched, self._replica.totals.transactions, searched - began, sets.is_cut_short
            )

    def _commit(self, sets: Round) -> None:
        counted, self._intake.counted = self._intake.counted, Counted()
        streams = counted.streams | {stream.name: stream for stream in sets.streams}
        offsets, context = dict(self._source.offsets), self._context
        messages, is_all_published = counted.rejected + sets.messages, not self.publisher.waiting
        try:
            with context.turns.stage("commit"):
                self.sink.commit(streams.values(), sets.records, messages, offsets, is_all_published)
        except KafkaException:
            context.metrics.commit_failures.inc()
            raise
        count_commit(context.metrics, counted, sets, self._reported, self._replica.totals)
        self._reported, self._committed_at = self._replica.totals, time.monotonic()
