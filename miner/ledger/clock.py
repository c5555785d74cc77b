"""Where time windows end. It is a function of the orders' times and the present, and not of their arrival.

It needs only how many orders each day has, with the first time and the last. Those add up over shards.
"""

from collections.abc import Iterable, Mapping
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


class Reading(NamedTuple):
    """What the orders' times say. Each time is `NO_TIME` while there are none."""

    gap: int  # the longest between orders that are in step
    begin: int = NO_TIME  # the first order, but for a few that stand far before the others
    newest: int = NO_TIME  # the last one, likewise, and at most the present
    sure: int = NO_TIME  # orders that are still to come will not move `newest` back past this
    end: int = NO_TIME  # the present if input is live, and else `newest`


Readings = list[Reading]  # one for each gap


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


def _newest(days: Days, gap: int, now: int) -> int:
    return min(_last_before_strays(days, gap, _STRAY_SHARE, 1, now), now)


def _sure(days: Days, gap: int, now: int) -> int:
    return min(_last_before_strays(days, gap, _SURE_SHARE, MOST_STRAYS, UNBOUNDED), now)


def _end(newest: int, present: int) -> int:
    return max(newest, present) if newest != NO_TIME and newest >= present - LONGEST_SILENCE else newest


def longest_gap(window: int) -> int:
    """Between orders that are in step with each other, as a window of this length sees them."""
    return max(window, DAY)


def read_together(parts: Iterable[Mapping[str, Any]], now: int) -> Readings:
    """The clock of all shards, given what each one's `Clock.summary` is."""
    by_day: dict[int, tuple[int, int, int]] = {}
    gaps, present = set[int](), NO_TIME
    for part in parts:
        gaps, present = gaps.union(part["gaps"]), max(present, part["present"])
        for first, last, count in part["days"]:
            known = by_day.get(first // DAY, (first, last, 0))
            by_day[first // DAY] = min(known[0], first), max(known[1], last), known[2] + count
    days = _in_reach(np.array(sorted(by_day.values()), np.int64).reshape(-1, 3), now)
    newest = {gap: _newest(days, gap, now) for gap in sorted(gaps)}
    return [
        Reading(gap, _begin(days, gap), newest[gap], _sure(days, gap, now), _end(newest[gap], present))
        for gap in newest
    ]


class Clock:
    """Each length of window has its own end, so that no view changes another's answer.

    `ends` has, for each gap, where the windows of each stream end and where those of all streams as one do.
    They differ only in a shard, whose totals end where it is told. What is a window behind `settled` can go.
    """

    def __init__(self, gaps: Iterable[int]) -> None:
        self._kept_gaps = sorted(set(gaps))  # of the windows that decide what is kept
        self.ends = dict.fromkeys(self._kept_gaps, (NO_TIME, NO_TIME))
        self.settled = self.now = NO_TIME
        self.present = NO_TIME  # the last moment at which all input had been read
        self.shared: Readings | None = None  # in a shard, the clock of all
        self.days = np.zeros((0, 3), np.int64)
        self._stale: set[int] = set()  # the days that have lost their first order or their last

    @property
    def end(self) -> int:
        """The earliest."""
        return min(map(min, self.ends.values()), default=NO_TIME)

    def begin(self, gap: int) -> int:
        begin = self._shared(gap).begin
        return _begin(_in_reach(self.days, self.now), gap) if begin == NO_TIME else begin

    @property
    def stale(self) -> tuple[int, int] | None:
        """The times between which `renew` needs to know all orders."""
        return (min(self._stale) * DAY, (max(self._stale) + 1) * DAY) if self._stale else None

    def tally(self, added: Int64Array, removed: Int64Array) -> None:
        """Orders have got these times, and lost those. An order that is only deleted keeps its time."""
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

    def read(self, now: int, further_gaps: Iterable[int] = (), lagging: int = NO_TIME) -> None:
        """Work out the ends. Cancels of the newest orders will not take them back past `lagging`."""
        days, self.now = _in_reach(self.days, now), now
        self.ends = {gap: self._ends(days, gap) for gap in {*self._kept_gaps, *further_gaps}}
        self.settled = max(self.settled, lagging)
        for gap in self._kept_gaps:
            sure = _sure(days, gap, now) if self.shared is None else self._shared(gap).sure
            self.settled = min(self.settled, sure)

    def _ends(self, days: Days, gap: int) -> tuple[int, int]:
        newest, shared = _newest(days, gap, self.now), self._shared(gap)
        if shared.newest != NO_TIME and not shared.newest < newest <= shared.newest + gap:
            newest = shared.newest
        end = _end(newest, self.present)
        return end, end if shared.end == NO_TIME else shared.end

    def _shared(self, gap: int) -> Reading:
        """A window that no view has goes by the nearest that one has."""
        return min(self.shared or [Reading(gap)], key=lambda reading: abs(reading.gap - gap))

    def forget_days(self, horizon: int) -> None:
        """Those that can no longer matter, now that the orders up to `horizon` are deleted."""
        if len(days := self.days) > 2 * _SPARE_DAYS and horizon != NO_TIME and self._kept_gaps:
            needed = np.cumsum(days[::-1, _COUNT]).searchsorted(MOST_STRAYS) + 1
            old = (
                min(days[:, _LAST].searchsorted(horizon - max(self._kept_gaps)), len(days) - needed)
                - _SPARE_DAYS
            )
            self.days = days[max(old, 0) :]

    def clear(self) -> None:
        self.days, self.settled = self.days[:0], NO_TIME
        self._stale.clear()

    def summary(self, through: int = UNBOUNDED) -> dict[str, Any]:
        days = self.days[self.days[:, _FIRST] <= through]
        return {"gaps": self._kept_gaps, "present": self.present, "days": days.tolist()}

    def stored(self, deleted_through: int) -> dict[str, Any]:
        """The days of which no order is deleted follow from the orders."""
        shared = None if self.shared is None else [list(reading) for reading in self.shared]
        return self.summary(deleted_through) | {"now": self.now, "settled": self.settled, "shared": shared}

    def restore(self, stored: Mapping[str, Any]) -> None:
        """Call `read` next."""
        if stored["days"]:
            last = stored["days"][-1][_FIRST] // DAY
            self.days = np.concatenate([stored["days"], self.days[self.days[:, _FIRST] // DAY > last]])
            self._stale = {day for day in self._stale if day > last}
        self.now, self.settled, self.present = stored["now"], stored["settled"], stored["present"]
        self.shared = stored["shared"] and [Reading(*reading) for reading in stored["shared"]]
