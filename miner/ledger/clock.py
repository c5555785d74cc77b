"""Where time windows end. It is a function of the orders' times and the present, and not of their arrival.

It needs only how many orders each day has, with the first time and the last. Those add up over shards.
"""

from collections.abc import Iterable, Mapping
from itertools import product, starmap
from typing import Any, NamedTuple

import numpy as np

from miner.batch import NO_TIME
from miner.native.arrays import UNBOUNDED, Int64Array
from miner.native.jit import kernel

DAY = 86_400_000
LONGEST_SILENCE = 4 * DAY  # of input that is still live: a long weekend
MOST_STRAYS = 1000  # orders after a gap that may yet prove to be misdated, whatever has come before it

_STRAY_SHARE = 10  # orders after a gap end the window once they are a tenth of those before it
_ENOUGH_PRESENT = 10  # or once so many of them are recent enough to be live
_SURE_SHARE = 3  # what came before the gap is deleted only once they are a third
_MOST_COMPARED = 100  # days before a gap, against which as many after it are weighed
_SPARE_DAYS = 100  # remembered after their orders are deleted, since late orders may outnumber the rest
_FIRST, _LAST, _COUNT = range(3)

Days = Int64Array  # a row for each day that has orders, ascending


class Ending(NamedTuple):
    """What the end of a window depends on."""

    gap: int  # the longest between orders that are in step
    until: int = UNBOUNDED  # it is before this


class Reading(NamedTuple):
    """What the orders' times say. Each time is `NO_TIME` while there are none."""

    gap: int
    until: int
    begin: int = NO_TIME  # the first order, but for a few that stand far before the others
    newest: int = NO_TIME  # the last one, likewise, and at most the present
    sure: int = NO_TIME  # orders that are still to come will not move `newest` back past this
    end: int = NO_TIME  # the present if input is live, and else `newest`


Readings = list[Reading]  # one for each ending


@kernel
def _add_times(days: Days, times: Int64Array, others: Int64Array) -> int:
    """Returns how many of the times have no day yet. Those are put in `others`."""
    at = count = 0
    for time in times:
        if not len(days) or days[at, _FIRST] // DAY != time // DAY:
            at, high = 0, len(days) - 1
            while at < high:
                middle = (at + high) // 2
                at, high = (middle + 1, high) if days[middle, _FIRST] // DAY < time // DAY else (at, middle)
        if len(days) and days[at, _FIRST] // DAY == time // DAY:
            days[at, _FIRST], days[at, _LAST] = min(days[at, _FIRST], time), max(days[at, _LAST], time)
            days[at, _COUNT] += 1
        else:
            others[count] = time
            count += 1
    return count


def _days_of(times: Int64Array) -> Days:
    times = np.sort(times)
    _, first, counts = np.unique(times // DAY, return_index=True, return_counts=True)
    return np.column_stack([times[first], times[first + counts - 1], counts])


@kernel
def _last_before_strays(days: Days, gap: int, share: int, few: int, present: int) -> int:
    """The time before the first gap that is followed by under `few` orders, or a `share` of those before."""
    after = recent = 0
    for day in days:
        after += day[_COUNT]
        recent += day[_COUNT] * (day[_LAST] > present - LONGEST_SILENCE)
    if after < few:
        return NO_TIME
    for at in range(len(days) - 1):
        last = days[at, _LAST]
        after -= days[at, _COUNT]
        recent -= days[at, _COUNT] * (last > present - LONGEST_SILENCE)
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


def _newest(days: Days, ending: Ending, now: int, last_before: Mapping[int, int]) -> int:
    gap, until = ending
    days = days[: days[:, _FIRST].searchsorted(until)]
    newest = min(_last_before_strays(days, gap, _STRAY_SHARE, 1, now), now)
    return newest if newest < until else max(last_before.get(until, NO_TIME), int(days[-1, _FIRST]))


def _sure(days: Days, ending: Ending, now: int) -> int:
    days = days[: days[:, _LAST].searchsorted(ending.until)]
    return min(_last_before_strays(days, ending.gap, _SURE_SHARE, MOST_STRAYS, UNBOUNDED), now)


def _end(newest: int, present: int, until: int) -> int:
    is_live = newest != NO_TIME and newest >= present - LONGEST_SILENCE and present < until
    return max(newest, present) if is_live else newest


def longest_gap(window: int) -> int:
    """Between orders that are in step with each other, as a window of this length sees them."""
    return max(window, DAY)


def read_together(parts: Iterable[Mapping[str, Any]], now: int) -> Readings:
    """The clock of all shards, given what each one's `Clock.summary` is."""
    by_day: dict[int, tuple[int, int, int]] = {}
    gaps, present, last_before = set[int](), NO_TIME, {UNBOUNDED: NO_TIME}
    for part in parts:
        gaps, present = gaps.union(part["gaps"]), max(present, part["present"])
        for until, last in part["last_before"]:
            last_before[until] = max(last, last_before.get(until, NO_TIME))
        for first, last, count in part["days"]:
            known = by_day.get(first // DAY, (first, last, 0))
            by_day[first // DAY] = min(known[0], first), max(known[1], last), known[2] + count
    days, readings = _in_reach(np.array(sorted(by_day.values()), np.int64).reshape(-1, 3), now), []
    for ending in starmap(Ending, sorted(product(gaps, last_before))):
        newest, sure = _newest(days, ending, now, last_before), _sure(days, ending, now)
        readings.append(
            Reading(*ending, _begin(days, ending.gap), newest, sure, _end(newest, present, ending.until))
        )
    return readings


class Clock:
    """Each length of window has its own end, so that no view changes another's answer.

    `ends` has, for each ending, where the windows of each stream end, and those of all streams as one.
    They differ only in a shard, whose totals end where it is told. What is a window behind `settled` can go.
    """

    def __init__(self, endings: Iterable[Ending]) -> None:
        self._kept = sorted(set(endings))  # of the windows that decide what is kept
        self.ends = dict.fromkeys(self._kept, (NO_TIME, NO_TIME))
        self.settled = self.now = NO_TIME
        self.present = NO_TIME  # the last moment at which all input had been read
        self.shared: Readings | None = None  # in a shard, the clock of all
        self.days = np.zeros((0, 3), np.int64)
        self.last_before: dict[int, int] = {}  # for an `until`, the last order of its own day before it
        self._stale: set[int] = set()  # the days that have lost their first order or their last

    @property
    def end(self) -> int:
        """The earliest."""
        return min(map(min, self.ends.values()), default=NO_TIME)

    def begin(self, ending: Ending) -> int:
        begin = self._shared(ending).begin
        return _begin(_in_reach(self.days, self.now), ending.gap) if begin == NO_TIME else begin

    @property
    def stale(self) -> tuple[int, int] | None:
        """The times between which `renew` needs to know all orders."""
        return (min(self._stale) * DAY, (max(self._stale) + 1) * DAY) if self._stale else None

    def tally(self, added: Int64Array, removed: Int64Array) -> None:
        """Orders have got these times, and lost those. An order that is only deleted keeps its time."""
        for until in list(self.last_before):
            if (added // DAY == until // DAY).any() or (removed // DAY == until // DAY).any():
                del self.last_before[until]
        others = np.empty_like(added)
        if count := _add_times(self.days, added, others):
            new = _days_of(others[:count])
            self.days = np.insert(self.days, self.days[:, _FIRST].searchsorted(new[:, _FIRST]), new, axis=0)
        if len(removed) and len(days := self.days):
            at = np.minimum((days[:, _FIRST] // DAY).searchsorted(removed // DAY), len(days) - 1)
            np.subtract.at(days[:, _COUNT], at[days[at, _FIRST] // DAY == removed // DAY], 1)
            was_at_one_end = (days[at, _FIRST] == removed) != (days[at, _LAST] == removed)
            self._stale.update((removed[was_at_one_end] // DAY).tolist())
            self.days = days[days[:, _COUNT] > 0]

    def renew(self, times: Int64Array, deleted_through: int) -> None:
        """Given the times of the orders that are held, find the first and last of the days that lost one."""
        days = self.days
        places = {day: at for at, day in enumerate((days[:, _FIRST] // DAY).tolist()) if day in self._stale}
        for first, last, _ in _days_of(times).tolist():
            if (at := places.get(first // DAY)) is not None:
                known = days[at, _FIRST]
                days[at, :_COUNT] = first if known > deleted_through else min(first, known), last
        self._stale.clear()

    def read(self, now: int, further: Iterable[Ending] = (), lagging: int = NO_TIME) -> None:
        """Work out the ends. Cancels of the newest orders will not take them back past `lagging`."""
        days, self.now = _in_reach(self.days, now), now
        self.ends = {ending: self._ends(days, ending) for ending in {*self._kept, *further}}
        self.settled = max(self.settled, lagging)
        for ending in self._kept:
            sure = _sure(days, ending, now) if self.shared is None else self._shared(ending).sure
            self.settled = min(self.settled, sure)

    def _ends(self, days: Days, ending: Ending) -> tuple[int, int]:
        newest, shared = _newest(days, ending, self.now, self.last_before), self._shared(ending)
        if shared.newest != NO_TIME and not shared.newest < newest <= shared.newest + ending.gap:
            newest = shared.newest
        end = _end(newest, self.present, ending.until)
        return end, end if shared.end == NO_TIME else shared.end

    def _shared(self, ending: Ending) -> Reading:
        """A window that no view has goes by the nearest that one has."""
        alike = [reading for reading in self.shared or () if reading.until == ending.until]
        return min(alike or [Reading(*ending)], key=lambda reading: abs(reading.gap - ending.gap))

    def forget_days(self, horizon: int) -> None:
        """Those that can no longer matter, now that the orders up to `horizon` are deleted."""
        if len(days := self.days) > 2 * _SPARE_DAYS and horizon != NO_TIME and self._kept:
            needed = np.cumsum(days[::-1, _COUNT]).searchsorted(MOST_STRAYS) + 1
            old = (
                min(days[:, _LAST].searchsorted(horizon - max(self._kept).gap), len(days) - needed)
                - _SPARE_DAYS
            )
            self.days = days[max(old, 0) :]

    def clear(self) -> None:
        self.days, self.settled = self.days[:0], NO_TIME
        self._stale.clear()
        self.last_before.clear()

    def summary(self) -> dict[str, Any]:
        gaps, last_before = [ending.gap for ending in self._kept], list(self.last_before.items())
        return {"gaps": gaps, "present": self.present, "days": self.days.tolist(), "last_before": last_before}

    def stored(self, deleted_through: int) -> dict[str, Any]:
        """The days of which no order is deleted follow from the orders."""
        days = self.days[self.days[:, _FIRST] <= deleted_through].tolist()
        shared = None if self.shared is None else [list(reading) for reading in self.shared]
        return {
            "days": days,
            "now": self.now,
            "present": self.present,
            "settled": self.settled,
            "shared": shared,
        }

    def restore(self, stored: Mapping[str, Any]) -> None:
        """Call `read` next."""
        if stored["days"]:
            last = stored["days"][-1][_FIRST] // DAY
            self.days = np.concatenate([stored["days"], self.days[self.days[:, _FIRST] // DAY > last]])
            self._stale = {day for day in self._stale if day > last}
        self.now, self.settled, self.present = stored["now"], stored["settled"], stored["present"]
        self.shared = stored["shared"] and [Reading(*reading) for reading in stored["shared"]]
