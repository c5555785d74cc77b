"""Searches the streams that input has changed, and makes the messages for their sets."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from xxhash import xxh32_intdigest

from miner.patterns import Pattern, PatternSet
from worker import output
from worker.context import Context
from worker.kafka.commit import Outgoing
from worker.logs import Rarely
from worker.pace import Pace
from worker.state.records import Record
from worker.state.replica import Replica
from worker.state.stream import Stream

log = logging.getLogger("worker")

_LONGEST_ROUND = 1.0  # seconds; the streams that are left go first in the next round


@dataclass
class Round:
    """The sets of one commit."""

    streams: list[Stream] = field(default_factory=list)
    messages: list[Outgoing] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)  # for the changelog
    min_utility: float = 0.0
    is_cut_short: bool = False


class Publisher:
    def __init__(self, context: Context, replica: Replica, epoch: str, partitions: int) -> None:
        self._context, self._settings, self._replica = context, context.settings, replica
        self._epoch, self._partitions = epoch, partitions
        self._headers = [("group", self._settings.topics.group.encode())]
        self._paces = {name: Pace(stream.figures.transactions) for name, stream in replica.streams.items()}
        self._rarely = Rarely()
        self._offsets: dict[str, Mapping[int, int]] = {}  # of each stream's latest set
        self.waiting: dict[str, float] = {}  # since when each stream has had unpublished input, oldest first
        self.best: dict[str, list[Pattern]] = {}  # for --metrics-top-patterns

    def note_change(self, stream: Stream) -> None:
        stream.state.unpublished = True
        self.waiting.setdefault(stream.name, time.monotonic())

    def note_end(self, offsets: Mapping[int, int]) -> None:
        """Have every stream publish a set for these offsets."""
        for name, stream in self._replica.streams.items():
            if self._offsets.get(name) != offsets:
                self.note_change(stream)

    def has_due(self, now: float) -> bool:
        return any(name not in self._paces or self._paces[name].next_at <= now for name in self.waiting)

    def round(self, offsets: Mapping[int, int], is_last: bool) -> Round:
        """The sets that are due. A last round waits for no interval or rest."""
        sets, began = Round(), time.monotonic()
        for name in list(self.waiting):
            now = time.monotonic()
            if now - began > _LONGEST_ROUND or self._context.halt.is_set():
                sets.is_cut_short = True
                break
            pace = self._paces.get(name) or self._paces.setdefault(name, Pace(0))
            if is_last or pace.next_at <= now:
                self._search(self._replica.streams[name], pace, offsets, is_last, sets)
        return sets

    def _search(
        self, stream: Stream, pace: Pace, offsets: Mapping[int, int], is_last: bool, sets: Round
    ) -> None:
        settings, turns, miner = self._settings, self._context.turns, stream.miner
        began, refreshes, transactions = time.monotonic(), miner.work.refreshes, miner.size.transactions
        budget, seconds = settings.budget, pace.trial_seconds(began, transactions)
        is_trial = seconds < budget.max_seconds and not is_last
        result = miner.patterns(
            replace(budget, max_seconds=seconds) if is_trial else budget,
            self._context.halt,
            explain=settings.explain,
        )
        searched = time.monotonic()
        turns.spent("refresh" if miner.work.refreshes > refreshes else "search", searched - began)
        if not result.complete and (is_trial or self._context.halt.is_set()):
            pace.tried_in_vain(searched, transactions, searched - began)
            return
        self._add(stream, result, offsets, sets)
        now = time.monotonic()
        turns.spent("render", now - searched)
        pace.published(now, transactions, now - began, result.complete, settings.publish_interval)

    def _add(self, stream: Stream, result: PatternSet, offsets: Mapping[int, int], sets: Round) -> None:
        settings, state, key = self._settings, stream.state, stream.name.encode()
        label = output.label(stream.name, self._epoch, state.version + 1)
        result, lines, parts = output.split(result, label, offsets)
        # A stream keeps its partition when more are added, or its old set would stay behind for ever.
        if state.partition is None or state.partition >= self._partitions:
            state.partition = xxh32_intdigest(key) % self._partitions
        topic, surplus = settings.topics.output_topic, [None] * (state.parts - len(parts))
        for number, part in enumerate([*parts, *surplus], 1):
            sets.messages.append(
                Outgoing(topic, b"%s/%d" % (key, number), part, state.partition, self._headers)
            )
        if settings.changes_topic and result.complete:
            before = self._replica.members(stream)
            members, events = output.changes(before, lines, label)
            sets.messages += [Outgoing(settings.changes_topic, key, event) for event in events]
            sets.records += self._replica.save_members(stream, members) if members != before else []
        if not result.complete and self._rarely.allows("incomplete"):
            log.warning(f"the set of stream {stream.name!r} is not complete: {result.reason}")
        if settings.metrics_top_patterns:
            self.best[stream.name] = result[: settings.metrics_top_patterns]
        state.version, state.parts, state.patterns = state.version + 1, len(parts), len(result)
        state.complete, state.unpublished = result.complete, False
        sets.streams.append(stream)
        sets.min_utility = float(result.min_utility)
        self._offsets[stream.name] = offsets
        del self.waiting[stream.name]
