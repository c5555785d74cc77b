"""Searches the streams that input has changed, in each view, and makes the messages for their sets."""

import logging
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from threading import Event
from typing import NamedTuple

from miner.patterns import Pattern, PatternSet
from miner.query import Budget
from miner.question import ResolvedQuestion
from worker.ask.runner import Position, Runner, Search, Target
from worker.kafka.writer import Outgoing
from worker.observe.compute import Clock, ComputeLock
from worker.observe.logs import RateLimit
from worker.settings import Settings
from worker.shard.pending import PendingSets
from worker.shard.schedule import StreamSchedule
from worker.shard.set_writer import SetWriter
from worker.state.replica import Replica
from worker.state.table import SetName

log = logging.getLogger("worker")

# A round's sets are read only once it is committed, so it is short. The streams left go first in the next.
_ROUND_SECONDS, _ROUND_BYTES = 0.25, 16 * 2**20


@dataclass
class RoundOutput:
    """The sets of one commit."""

    published: Counter[str] = field(default_factory=Counter)  # by view
    incomplete: int = 0
    messages: list[Outgoing] = field(default_factory=list)
    size: int = 0
    min_utility: float = 0.0
    is_cut_short: bool = False
    awaited: list[Event] = field(default_factory=list)  # to be set after the commit


class _BackgroundSearch(NamedTuple):
    """A search of a copy, on another thread."""

    name: SetName
    progress: object
    revision: str
    began: float
    search: Search


@dataclass(kw_only=True)
class Publisher:
    settings: Settings
    replica: Replica
    pending: PendingSets
    writer: SetWriter
    runner: Runner
    compute: ComputeLock
    halt: Event
    clock: Clock

    def __post_init__(self) -> None:
        settings, replica = self.settings, self.replica
        self._schedules: dict[SetName, StreamSchedule] = {}
        # When a round is cut short, how many microseconds more each view has had than the one that was next.
        self._time_used: Counter[str] = Counter()
        self._background: _BackgroundSearch | None = None
        self._merged: deque[tuple[SetName, PatternSet, Mapping[int, int], Event]] = deque()
        self._has_several = len(replica.views) > 1 or settings.keyed or bool(settings.layout.stream_field)
        self._rate_limit, self._was_stored = RateLimit(), replica.totals.transactions > 0
        self.best: dict[SetName, list[Pattern]] = {}  # for --metrics-top-patterns

    def offer(self, name: SetName, result: PatternSet, offsets: Mapping[int, int]) -> Event:
        """Publish a set of all shards together, for another thread. The event is set once it is committed."""
        self._merged.append((name, result, offsets, committed := Event()))
        return committed

    def has_due(self, now: float) -> bool:
        names = (
            SetName(view, stream) for view, streams in self.pending.local().items() for stream in streams
        )
        is_ready = self._merged or (self._background and self._background.search.outcome.done())
        return bool(is_ready) or any(self._is_due(name, now) for name in names)

    def round(
        self, offsets: Mapping[int, int], is_last: bool = False, is_behind: bool = False
    ) -> RoundOutput:
        """The sets that are due. A last round waits for no interval or rest."""
        sets, began = RoundOutput(), self.clock()
        while self._merged:
            name, result, merged_offsets, committed = self._merged.popleft()
            self._add(name, result, merged_offsets, sets)
            sets.awaited.append(committed)
        self._collect_background(sets, is_last)
        budget = self.runner.within_memory(replace(self.settings.budget, abridge=True))
        spent, self._time_used = self._time_used, Counter()
        for name in self._fairly_ordered(spent):
            now = self.clock()
            if now - began > _ROUND_SECONDS or sets.size > _ROUND_BYTES or self.halt.is_set():
                sets.is_cut_short = True
                self._time_used = spent - Counter(dict.fromkeys(spent, spent[name.view]))
                break
            if is_last or self._is_due(name, now):
                try:
                    self._search(name, budget, offsets, sets, is_last, self._has_several and not is_behind)
                except Exception:
                    self._retry_later(name, is_last)
        return sets

    def close(self) -> None:
        if background := self._background:
            self.runner.cancel(background.search)
            self._background = None

    def _is_due(self, name: SetName, now: float) -> bool:
        if not (schedule := self._schedules.get(name)):
            return True
        return schedule.next_at <= now and not (self._background and schedule.wants_background)

    def _fairly_ordered(self, spent: Counter[str]) -> Iterator[SetName]:
        """The view that has had least time goes next, so that a costly one cannot starve the others."""
        queues = {view: list(streams)[::-1] for view, streams in self.pending.local().items()}
        while queues:
            view, began = min(queues, key=spent.__getitem__), self.clock()
            yield SetName(view, queues[view].pop())
            spent[view] += round((self.clock() - began) * 1e6)
            if not queues[view]:
                del queues[view]

    def _search(
        self,
        name: SetName,
        budget: Budget,
        offsets: Mapping[int, int],
        sets: RoundOutput,
        is_last: bool,
        is_shared: bool,
    ) -> None:
        streams, began = self.replica.streams, self.clock()
        transactions = streams.transactions(*name)
        schedule = self._schedules.get(name) or self._schedules.setdefault(
            name, StreamSchedule(transactions * self._was_stored)
        )
        if (
            schedule.wants_background
            and is_shared
            and not is_last
            and self._start_in_background(name, budget, offsets)
        ):
            return
        seconds = schedule.trial_seconds(began, transactions, is_shared and not schedule.wants_background)
        is_trial = seconds < budget.max_seconds and not is_last
        refreshes = streams.work.refreshes
        result = streams.patterns(
            *name,
            replace(budget, max_seconds=seconds) if is_trial else budget,
            self.halt,
            explain=self.settings.explain,
        )
        searched = self.clock()
        self.compute.spent("refresh" if streams.work.refreshes > refreshes else "search", searched - began)
        if result.is_cut_short and (is_trial or self.halt.is_set()):
            schedule.trial_failed(searched, transactions, searched - began)
            schedule.wants_background = is_shared
            return
        schedule.searched_in_loop(is_trial)
        self._add(name, result, offsets, sets)
        self._note_published(name, result, began)
        self.pending.remove(name, self.pending.progress(offsets))

    def _start_in_background(self, name: SetName, budget: Budget, offsets: Mapping[int, int]) -> bool:
        """False if there is no room for a copy."""
        replica = self.replica
        question = ResolvedQuestion(replica.views[name.view], name.stream, budget, self.settings.explain)
        target = Target(
            replica.streams.miner(*name), Position(replica.epoch, replica.version(*name), offsets)
        )
        progress, revision = self.pending.progress(offsets), self.pending.revision(name)
        if has_started := self.runner.run_on_copy(search := Search(question, lambda _: target)):
            self._background = _BackgroundSearch(name, progress, revision, self.clock(), search)
        return has_started

    def _collect_background(self, sets: RoundOutput, is_last: bool) -> None:
        if (background := self._background) and background.search.outcome.done():
            self._background = None
            try:
                result, position, _ = background.search.outcome.result()
                self._schedules[background.name].searched_in_background(not result.is_cut_short)
                self._add(background.name, result, position.offsets, sets)
                self._note_published(background.name, result, background.began)
                self.pending.remove(background.name, background.progress, background.revision)
            except Exception:
                self._retry_later(background.name, is_last)
        elif is_last:
            self.close()

    def _retry_later(self, name: SetName, is_last: bool) -> None:
        """Call it while handling a search's exception. The set stays pending, and the other streams go on."""
        if is_last:
            raise
        if self._rate_limit.allows("failed"):
            log.exception(f"cannot publish {_described(name)}; the others go on")
        self._schedules.setdefault(name, StreamSchedule(0)).failed(self.clock())

    def _note_published(self, name: SetName, result: PatternSet, began: float) -> None:
        now, interval = self.clock(), self.settings.publish_interval
        self._schedules[name].published(
            now, result.transactions, now - began, not result.is_cut_short, interval
        )

    def _add(self, name: SetName, result: PatternSet, offsets: Mapping[int, int], sets: RoundOutput) -> None:
        settings, searched = self.settings, self.clock()
        messages = self.writer.publish(name, result, offsets)
        self.compute.spent("render", self.clock() - searched)
        if not result.complete and self._rate_limit.allows("incomplete"):
            log.warning(f"{_described(name)} is not complete: {result.reason}")
        if result.unmatched and result.transactions and self._rate_limit.allows(f"unmatched {name.view}"):
            log.warning(f"in {_described(name)}, {'; '.join(map(str, result.unmatched))}")
        if settings.metrics_top_patterns:
            self.best[name] = result[: settings.metrics_top_patterns]
        sets.messages += messages
        sets.size += sum(len(message.value or b"") for message in messages)
        sets.published[name.view] += 1
        sets.incomplete += not self.replica.sets[name].complete
        sets.min_utility = float(result.min_utility)


def _described(name: SetName) -> str:
    return f"the set of stream {name.stream!r}" + (f" in view {name.view}" if name.view else "")
