"""Searches the streams that input has changed, in each view, and makes the messages for their sets."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from threading import Event
from typing import NamedTuple

from miner.patterns import Pattern, PatternSet
from miner.query import Budget
from worker.kafka.writer import Outgoing
from worker.observe.compute import Clock, ComputeLock
from worker.observe.logs import RateLimit
from worker.settings import Settings
from worker.shard.schedule import StreamSchedule
from worker.shard.set_writer import SetWriter
from worker.state.replica import Replica
from worker.state.sets import SetName

log = logging.getLogger("worker")

_LONGEST_ROUND, _ROUND_BYTES = 1.0, 16 * 2**20  # the streams that are left go first in the next round


@dataclass
class Round:
    """The sets of one commit."""

    published: Counter[str] = field(default_factory=Counter)  # by view
    incomplete: int = 0
    messages: list[Outgoing] = field(default_factory=list)
    size: int = 0
    min_utility: float = 0.0
    is_cut_short: bool = False


class _Aside(NamedTuple):
    """A search of a copy, on another thread."""

    name: SetName
    offsets: Mapping[int, int]
    since: float
    began: float
    result: Future[PatternSet]
    stop: Event


@dataclass(kw_only=True)
class Publisher:
    settings: Settings
    replica: Replica
    writer: SetWriter
    room: Callable[[], int]  # the bytes that a search may take
    compute: ComputeLock
    halt: Event
    clock: Clock

    def __post_init__(self) -> None:
        settings, replica = self.settings, self.replica
        # In each view, since when each stream has had unpublished input, oldest first.
        self._waiting: dict[str, dict[str, float]] = {view: {} for view in replica.views}
        self._schedules: dict[SetName, StreamSchedule] = {}
        self._offsets: dict[SetName, Mapping[int, int]] = {}  # of each latest set
        self._aside: _Aside | None = None
        self._has_several = len(replica.views) > 1 or settings.keyed or bool(settings.layout.stream_field)
        self._rate_limit, self._was_stored = RateLimit(), replica.totals.transactions > 0
        self.best: dict[SetName, list[Pattern]] = {}  # for --metrics-top-patterns
        for view, streams in replica.state.owed.items() if replica.state else ():
            self._owe(view, self._with_content(view) if streams is None else streams)

    @property
    def owed(self) -> dict[str, Collection[str]]:
        """The streams of each view whose latest set is not of all their input."""
        self._note_changes()
        owed: dict[str, Collection[str]] = {
            view: waiting for view, waiting in self._waiting.items() if waiting
        }
        if aside := self._aside:
            return owed | {aside.name.view: {aside.name.stream, *self._waiting[aside.name.view]}}
        return owed

    def unpublished_seconds(self, view: str) -> float:
        """Another thread may ask."""
        since, aside = list(self._waiting[view].values())[:1], self._aside
        since += [aside.since] if aside and aside.name.view == view else []
        return self.clock() - min(since) if since else 0

    def note_labels(self) -> None:
        for view in self._waiting:
            self._owe(view, self.replica.sets.standing(view))

    def note_end(self, offsets: Mapping[int, int]) -> None:
        """Have every stream publish a set for these offsets."""
        for view in self._waiting:
            streams = self.replica.names(view)
            self._owe(view, [s for s in streams if self._offsets.get(SetName(view, s)) != offsets])

    def has_due(self, now: float) -> bool:
        self._note_changes()
        names = (SetName(view, stream) for view, waiting in self._waiting.items() for stream in waiting)
        return bool(self._aside and self._aside.result.done()) or any(self._is_due(n, now) for n in names)

    def round(self, offsets: Mapping[int, int], is_last: bool = False, is_behind: bool = False) -> Round:
        """The sets that are due. A last round waits for no interval or rest."""
        self._note_changes()
        sets, began = Round(), self.clock()
        self._collect_aside(sets, is_last)
        budget = self.settings.budget
        budget = replace(budget, max_bytes=min(budget.max_bytes, self.room()), abridge=True)
        for name in self._in_turn():
            now = self.clock()
            if now - began > _LONGEST_ROUND or sets.size > _ROUND_BYTES or self.halt.is_set():
                sets.is_cut_short = True
                break
            if is_last or self._is_due(name, now):
                try:
                    self._search(name, budget, offsets, sets, is_last, self._has_several and not is_behind)
                except Exception:
                    self._contain(name, is_last)
        return sets

    def close(self) -> None:
        if aside := self._aside:
            aside.stop.set()
            self._owe(aside.name.view, [aside.name.stream])
            self._aside = None

    def _with_content(self, view: str) -> list[str]:
        replica = self.replica
        names = replica.names(view)
        return [s for s in names if replica.version(view, s) or replica.streams.transactions(view, s)]

    def _note_changes(self) -> None:
        for view, streams in self.replica.streams.take_changed().items():
            self._owe(view, streams)

    def _owe(self, view: str, streams: Iterable[str]) -> None:
        waiting = self._waiting[view]
        waiting |= dict.fromkeys([stream for stream in streams if stream not in waiting], self.clock())

    def _is_due(self, name: SetName, now: float) -> bool:
        if not (schedule := self._schedules.get(name)):
            return True
        return schedule.next_at <= now and not (self._aside and schedule.wants_aside)

    def _in_turn(self) -> Iterator[SetName]:
        """The view that has had least time goes next, so that a costly one cannot starve the others."""
        queues = {view: list(reversed(waiting)) for view, waiting in self._waiting.items() if waiting}
        spent = dict.fromkeys(queues, 0.0)
        while spent:
            view, began = min(spent, key=spent.__getitem__), self.clock()
            yield SetName(view, queues[view].pop())
            spent[view] += self.clock() - began
            if not queues[view]:
                del spent[view]

    def _search(
        self,
        name: SetName,
        budget: Budget,
        offsets: Mapping[int, int],
        sets: Round,
        is_last: bool,
        is_shared: bool,
    ) -> None:
        streams, began = self.replica.streams, self.clock()
        transactions = streams.transactions(*name)
        schedule = self._schedules.get(name) or self._schedules.setdefault(
            name, StreamSchedule(transactions * self._was_stored)
        )
        if schedule.wants_aside and is_shared and not is_last and self._start_aside(name, budget, offsets):
            return
        seconds = schedule.trial_seconds(began, transactions, is_shared and not schedule.wants_aside)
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
        if not result.complete and (is_trial or self.halt.is_set()):
            schedule.tried_in_vain(searched, transactions, searched - began)
            schedule.wants_aside = is_shared
            return
        schedule.searched_in_loop(is_trial)
        self._add(name, result, offsets, sets, began)
        del self._waiting[name.view][name.stream]

    def _start_aside(self, name: SetName, budget: Budget, offsets: Mapping[int, int]) -> bool:
        """False if there is no room for a copy."""
        miner, stop = self.replica.streams.miner(*name), Event()
        if 2 * miner.nbytes > self.room():
            return False
        query, budget = self.replica.views[name.view].query, replace(budget, max_bytes=budget.max_bytes // 2)
        pool = ThreadPoolExecutor(1, "aside")
        result = pool.submit(miner.snapshot().mine, query, budget, stop, explain=self.settings.explain)
        pool.shutdown(wait=False)
        since = self._waiting[name.view].pop(name.stream)
        self._aside = _Aside(name, offsets, since, self.clock(), result, stop)
        return True

    def _collect_aside(self, sets: Round, is_last: bool) -> None:
        if (aside := self._aside) and aside.result.done():
            self._aside = None
            try:
                result = aside.result.result()
                self._schedules[aside.name].searched_aside(result.complete)
                self._add(aside.name, result, aside.offsets, sets, aside.began)
            except Exception:
                self._contain(aside.name, is_last)
        elif is_last:
            self.close()

    def _contain(self, name: SetName, is_last: bool) -> None:
        """A search that fails is its stream's affair. The set stays owed, and is tried again later."""
        if is_last:
            raise
        if self._rate_limit.allows("failed"):
            log.exception(f"cannot publish {_described(name)}; the others go on")
        self._owe(name.view, [name.stream])
        self._schedules.setdefault(name, StreamSchedule(0)).failed(self.clock())

    def _add(
        self, name: SetName, result: PatternSet, offsets: Mapping[int, int], sets: Round, began: float
    ) -> None:
        settings, searched = self.settings, self.clock()
        messages = self.writer.publish(name, result, offsets)
        is_complete, now = self.replica.sets[name].complete, self.clock()
        self.compute.spent("render", now - searched)
        self._schedules[name].published(
            now, result.transactions, now - began, result.complete, settings.publish_interval
        )
        if not result.complete and self._rate_limit.allows("incomplete"):
            log.warning(f"{_described(name)} is not complete: {result.reason}")
        if settings.metrics_top_patterns:
            self.best[name] = result[: settings.metrics_top_patterns]
        sets.messages += messages
        sets.size += sum(len(message.value or b"") for message in messages)
        sets.published[name.view] += 1
        sets.incomplete += not is_complete
        sets.min_utility, self._offsets[name] = float(result.min_utility), offsets


def _described(name: SetName) -> str:
    return f"the set of stream {name.stream!r}" + (f" in view {name.view}" if name.view else "")
