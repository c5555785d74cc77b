"""Searches the streams that input has changed, and makes the messages for their sets."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from threading import Event

from xxhash import xxh32_intdigest

from miner.patterns import Pattern, PatternSet
from worker.kafka.writer import Outgoing
from worker.observe.compute import Clock, ComputeLock
from worker.observe.logs import RateLimit
from worker.protocol import output
from worker.protocol.changes import changes
from worker.settings import Settings
from worker.shard.schedule import StreamSchedule
from worker.state.replica import Replica
from worker.state.stream import Stream

log = logging.getLogger("worker")

_LONGEST_ROUND = 1.0  # seconds; the streams that are left go first in the next round


@dataclass
class Round:
    """The sets of one commit."""

    streams: list[Stream] = field(default_factory=list)
    messages: list[Outgoing] = field(default_factory=list)
    min_utility: float = 0.0
    is_cut_short: bool = False


class Publisher:
    def __init__(
        self,
        settings: Settings,
        replica: Replica,
        partitions: int,
        compute: ComputeLock,
        halt: Event,
        clock: Clock,
    ) -> None:
        self._settings, self._replica, self._partitions = settings, replica, partitions
        self._compute, self._halt, self._clock = compute, halt, clock
        self._headers = [("group", settings.topics.group.encode())]
        self._schedules = {
            name: StreamSchedule(s.figures.transactions) for name, s in replica.streams.items()
        }
        self._rate_limit = RateLimit()
        self._offsets: dict[str, Mapping[int, int]] = {}  # of each stream's latest set
        # Since when each stream has had unpublished input, oldest first.
        self.waiting = {name: clock() for name, stream in replica.streams.items() if stream.state.unpublished}
        self.best: dict[tuple[str, str], list[Pattern]] = {}  # for --metrics-top-patterns

    def unpublished_seconds(self, view: str) -> float:
        since = list(self.waiting.values())[:1]
        return self._clock() - since[0] if since else 0

    def note_change(self, name: str) -> None:
        self.waiting.setdefault(name, self._clock())

    def note_end(self, offsets: Mapping[int, int]) -> None:
        """Have every stream publish a set for these offsets."""
        for name in self._replica.streams:
            if self._offsets.get(name) != offsets:
                self._replica.note_unpublished(name)
                self.note_change(name)

    def has_due(self, now: float) -> bool:
        return any(
            name not in self._schedules or self._schedules[name].next_at <= now for name in self.waiting
        )

    def round(self, offsets: Mapping[int, int], is_last: bool) -> Round:
        """The sets that are due. A last round waits for no interval or rest."""
        sets, began = Round(), self._clock()
        for name in list(self.waiting):
            now = self._clock()
            if now - began > _LONGEST_ROUND or self._halt.is_set():
                sets.is_cut_short = True
                break
            schedule = self._schedules.get(name) or self._schedules.setdefault(name, StreamSchedule(0))
            if is_last or schedule.next_at <= now:
                self._search(self._replica.streams[name], schedule, offsets, is_last, sets)
        return sets

    def _search(
        self, stream: Stream, schedule: StreamSchedule, offsets: Mapping[int, int], is_last: bool, sets: Round
    ) -> None:
        settings, compute, miner = self._settings, self._compute, stream.miner
        began, refreshes, transactions = self._clock(), miner.work.refreshes, miner.size.transactions
        budget, seconds = settings.budget, schedule.trial_seconds(began, transactions)
        is_trial = seconds < budget.max_seconds and not is_last
        result = miner.patterns(
            replace(budget, max_seconds=seconds) if is_trial else budget,
            self._halt,
            explain=settings.explain,
        )
        searched = self._clock()
        compute.spent("refresh" if miner.work.refreshes > refreshes else "search", searched - began)
        if not result.complete and (is_trial or self._halt.is_set()):
            schedule.tried_in_vain(searched, transactions, searched - began)
            return
        self._add(stream, result, offsets, sets)
        now = self._clock()
        compute.spent("render", now - searched)
        schedule.published(now, transactions, now - began, result.complete, settings.publish_interval)

    def _add(self, stream: Stream, result: PatternSet, offsets: Mapping[int, int], sets: Round) -> None:
        settings, state, key = self._settings, stream.state, stream.name.encode()
        label = output.label(stream.name, self._replica.epoch, state.version + 1)
        result, parts = output.split(result, label, offsets)
        # A stream keeps its partition when more are added, or its old set would stay behind for ever.
        partition = state.partition
        if partition is None or partition >= self._partitions:
            partition = xxh32_intdigest(key) % self._partitions
        topic, tombstones = settings.topics.output_topic, [None] * (state.parts - len(parts))
        for number, part in enumerate([*parts, *tombstones], 1):
            sets.messages.append(Outgoing(topic, b"%s/%d" % (key, number), part, partition, self._headers))
        if settings.changes_topic and result.complete:
            members, events = changes(self._replica.members(stream), result, label)
            sets.messages += [Outgoing(settings.changes_topic, key, event) for event in events]
            if events:
                self._replica.note_members(stream.name, members)
        if not result.complete and self._rate_limit.allows("incomplete"):
            log.warning(f"the set of stream {stream.name!r} is not complete: {result.reason}")
        if settings.metrics_top_patterns:
            self.best["", stream.name] = result[: settings.metrics_top_patterns]
        self._replica.note_published(stream.name, result, partition, len(parts))
        sets.streams.append(stream)
        sets.min_utility = float(result.min_utility)
        self._offsets[stream.name] = offsets
        del self.waiting[stream.name]
