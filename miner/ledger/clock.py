"""Where time windows end. It is a function of the orders' times and the present, and not of their arrival.

It needs only how many orders each day has, with the first time and the last. Those add up over shards.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from miner.batch import NO_TIME
from miner.native.arrays import UNBOUNDED, Int64Array, grown
from miner.native.jit import inner, kernel

DAY = 86_400_000
LONGEST_SILENCE = 4 * DAY  # of input that is still live: a long weekend
MOST_STRAYS = 1000  # orders after a gap that may yet prove to be misdated, whatever has come before it

_STRAY_SHARE = 10  # orders after a gap end the window once they are a tenth of those before it
_ENOUGH_PRESENT = 10  # or once so many of them are from the present
_MOST_COMPARED = 100  # days before a gap, against which as many after it are weighed
_SPARE_DAYS = 100  # remembered after their orders are deleted, since late orders may outnumber the rest
_FIRST, _LAST, _COUNT = range(3)

Days = Int64Array  # a row for each day that has orders, ascending


class Reading(NamedTuple):
    """What the orders' times say. Each is `NO_TIME` while there are none."""

    begin: int = NO_TIME  # the first order, but for a few that stand far before the others
    newest: int = NO_TIME  # the last one, likewise, and at most the present
    sure: int = NO_TIME  # orders that are still to come will not move `newest` back past this
    end: int = NO_TIME  # the present if input is live, and else `newest`


@inner
def _day_of(days: Days, size: int, time: int) -> int:
    """Where this time's day is, or belongs."""
    low, high = 0, size
    if size and days[size - 1, _FIRST] // DAY <= time // DAY:
        low = size - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if days[middle, _FIRST] // DAY < time // DAY else (low, middle)
    return low


@kernel
def _add_times(days: Days, size: int, times: Int64Array) -> tuple[int, int]:
    """Returns the new size, and how many of the times there was room for."""
    for done, time in enumerate(times):
        at = _day_of(days, size, time)
        if at == size or days[at, _FIRST] // DAY != time // DAY:
            if size == len(days):
                return size, done
            for later in range(size, at, -1):
                for column in range(3):
                    days[later, column] = days[later - 1, column]
            days[at, _FIRST], days[at, _LAST], days[at, _COUNT], size = time, time, 0, size + 1
        days[at, _FIRST], days[at, _LAST] = min(days[at, _FIRST], time), max(days[at, _LAST], time)
        days[at, _COUNT] += 1
    return size, len(times)


@kernel
def _last_before_strays(days: Days, gap: int, share: int, few: int, present: int) -> int:
    """The time before the first gap that is followed by under `few` orders, or a `share` of those before."""
    after = recent = 0
    for day in days:
        after += day[_COUNT]
        recent += day[_COUNT] * (day[_LAST] > present - gap)
    if after < few:
        return NO_TIME
    for at in range(len(days) - 1):
        last = days[at, _LAST]
        after -= days[at, _COUNT]
        recent -= days[at, _COUNT] * (last > present - gap)
        if days[at + 1, _FIRST] - last > gap and recent < _ENOUGH_PRESENT:
            # Or a till with the wrong year would end the window, once it had gone on for long enough.
            before, earlier, compared = 0, at, min(len(days) - 1 - at, _MOST_COMPARED)
            while earlier >= 0 and (days[earlier, _LAST] > last - gap or at - earlier < compared):
                before, earlier = before + days[earlier, _COUNT], earlier - 1
            if after * share < before or after < few:
                return int(last)
    return int(days[-1, _LAST])


def _in_reach(days: Days, now: int) -> Days:
    return days[: days[:, _FIRST].searchsorted(now + DAY, "right")]


def _begin(days: Days, gap: int) -> int:
    if not len(days):
        return NO_TIME
    mirrored = np.column_stack([~days[::-1, _LAST], ~days[::-1, _FIRST], days[::-1, _COUNT]])
    return ~_last_before_strays(mirrored, gap, _STRAY_SHARE, 1, UNBOUNDED)


def _newest(days: Days, gap: int, now: int) -> int:
    return min(_last_before_strays(days, gap, _STRAY_SHARE, 1, now), now)


def _sure(days: Days, gap: int, now: int) -> int:
    return min(_last_before_strays(days, gap, 1, MOST_STRAYS, UNBOUNDED), now)


def _end(newest: int, present: int) -> int:
    return max(newest, present) if newest != NO_TIME and newest >= present - LONGEST_SILENCE else newest


def longest_gap(shortest_window: int) -> int:
    """Between orders that are in step with each other."""
    return max(shortest_window, DAY)


def read_together(parts: Iterable[Mapping[str, Any]], now: int) -> Reading:
    """The clock of all shards, given what each one's `Clock.summary` is."""
    by_day: dict[int, tuple[int, int, int]] = {}
    gap, present = DAY, NO_TIME
    for part in parts:
        gap, present = max(gap, part["gap"]), max(present, part["present"])
        for first, last, count in part["days"]:
            known = by_day.get(first // DAY, (first, last, 0))
            by_day[first // DAY] = min(known[0], first), max(known[1], last), known[2] + count
    days = _in_reach(np.array(sorted(by_day.values()), np.int64).reshape(-1, 3), now)
    newest = _newest(days, gap, now)
    return Reading(_begin(days, gap), newest, _sure(days, gap, now), _end(newest, present))


class Clock:
    """`end` is where the windows of each stream end, and `total_end` those of all streams as one.

    They differ only in a shard, whose totals end where it is told. What is a window behind `settled` can go.
    """

    def __init__(self, shortest_window: int) -> None:
        self.gap = longest_gap(shortest_window)
        self.end = self.total_end = self.settled = NO_TIME
        self.present = NO_TIME  # the last moment at which all input had been read
        self.shared: Reading | None = None  # in a shard, the clock of all
        self._days, self._size, self._now = np.zeros((0, 3), np.int64), 0, NO_TIME
        self._stale: set[int] = set()  # the days that have lost their first order or their last

    @property
    def days(self) -> Days:
        return self._days[: self._size]

    @property
    def begin(self) -> int:
        if self.shared and self.shared.begin != NO_TIME:
            return self.shared.begin
        return _begin(_in_reach(self.days, self._now), self.gap)

    @property
    def needs_times(self) -> bool:
        return bool(self._stale)

    def tally(self, added: Int64Array, removed: Int64Array) -> None:
        """Orders have got these times, and lost those. An order that is only deleted keeps its time."""
        while len(added):
            self._size, done = _add_times(self._days, self._size, added)
            added, self._days = added[done:], grown(self._days, self._size + 64 * (done < len(added)))
        if len(removed) and self._size:
            days = self.days
            at = np.minimum((days[:, _FIRST] // DAY).searchsorted(removed // DAY), self._size - 1)
            is_known = days[at, _FIRST] // DAY == removed // DAY
            np.subtract.at(days[:, _COUNT], at[is_known], 1)
            self._stale.update((removed[(days[at, :_COUNT] == removed[:, None]).any(axis=1)] // DAY).tolist())
            self._set_days(days[days[:, _COUNT] > 0])

    def renew(self, times: Int64Array, deleted_through: int) -> None:
        """Given the times of all orders that are held, find the first and last of the days that lost one."""
        days, held = self.days, Clock(self.gap)
        held.tally(
            times[(times >= min(self._stale) * DAY) & (times < (max(self._stale) + 1) * DAY)], times[:0]
        )
        places = {day: at for at, day in enumerate((days[:, _FIRST] // DAY).tolist()) if day in self._stale}
        for first, last, _ in held.days.tolist():
            if (at := places.get(first // DAY)) is not None:
                days[at, _LAST] = last
                days[at, _FIRST] = (
                    first if days[at, _FIRST] > deleted_through else min(first, days[at, _FIRST])
                )
        self._stale.clear()

    def read(self, now: int, lagging: int = NO_TIME) -> None:
        """Work out the ends. Cancels of the newest orders will not take them back past `lagging`."""
        days, self._now = _in_reach(self.days, now), now
        newest = _newest(days, self.gap, now)
        shared = self.shared or Reading(sure=_sure(days, self.gap, now))
        if shared.newest != NO_TIME and not shared.newest < newest <= shared.newest + self.gap:
            newest = shared.newest
        self.end = _end(newest, self.present)
        self.total_end = self.end if shared.end == NO_TIME else shared.end
        self.settled = min(shared.sure, max(self.settled, lagging))

    def forget_days(self, horizon: int) -> None:
        """Those that can no longer matter, now that the orders up to `horizon` are deleted."""
        if self._size > 2 * _SPARE_DAYS and horizon != NO_TIME:
            days = self.days
            needed = np.cumsum(days[::-1, _COUNT]).searchsorted(MOST_STRAYS) + 1
            old = min(days[:, _LAST].searchsorted(horizon - self.gap), self._size - needed) - _SPARE_DAYS
            self._set_days(days[max(old, 0) :])

    def clear(self) -> None:
        self._size, self.settled = 0, NO_TIME
        self._stale.clear()

    def summary(self) -> dict[str, Any]:
        return {"gap": self.gap, "present": self.present, "days": self.days.tolist()}

    def stored(self) -> dict[str, Any]:
        ends = [self._now, self.end, self.total_end, self.settled]
        return self.summary() | {"ends": ends, "shared": self.shared and list(self.shared)}

    def restore(self, stored: Mapping[str, Any]) -> None:
        self._set_days(np.array(stored["days"], np.int64).reshape(-1, 3))
        self._now, self.end, self.total_end, self.settled = stored["ends"]
        self.present, self.shared = stored["present"], stored["shared"] and Reading(*stored["shared"])
        self._stale.clear()

    def _set_days(self, days: Days) -> None:
        self._days, self._size = days.copy(), len(days)
