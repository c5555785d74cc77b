"""The clock at which time windows end. It follows the orders' times, but no single order moves it far."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from miner.batch import NO_TIME
from miner.native.arrays import Int64Array

VOTERS = 31  # orders in a row, most of which must reach a time to settle it
FOLLOWERS = 8  # orders that must come after one, and stay far behind it, to show that it is a stray
MAX_LEAD = 5 * 60 * 1000  # how far a sender's clock may differ from ours
DAY = 86_400_000
_LONGEST_PAUSE = 4 * DAY  # a shop's nights and weekends are learnt; anything longer stays unusual


@dataclass(frozen=True)
class EventClock:
    """settled <= firm <= end. The first two never go back.

    `settled` is what a majority of orders have reached, and only what is a window behind it is deleted.
    `firm` goes on from there by ordinary steps. `end` also takes a leap on the word of the last few
    orders, and comes back if later ones disagree. An order that is later than `end` waits for it.
    """

    settled: int = NO_TIME
    firm: int = NO_TIME
    end: int = NO_TIME
    recent: tuple[int, ...] = ()  # the times of the last `VOTERS` orders
    pause: int = 0  # the longest gap between settled times
    is_live: bool = False  # orders have brought it to the present, so the wall clock may move it on
    # Where one input is split among several ledgers:
    reached: int = NO_TIME  # the end of another's clock, to which this one's windows go on too
    pinned: int = NO_TIME  # where the windows of all streams as one end, in every ledger

    @property
    def kept(self) -> int:
        """What is a window behind this is no longer needed."""
        return self.settled if self.pinned == NO_TIME else min(self.settled, self.pinned)

    @property
    def passed(self) -> int:
        """No window is yet to reach an order of this time or before."""
        return self.firm if self.pinned == NO_TIME else min(self.firm, self.pinned)

    def window_end(self, is_total: bool) -> int:
        return self.pinned if is_total and self.pinned != NO_TIME else max(self.end, self.reached)

    def ticked(self, times: Int64Array, waiting: Int64Array, window: int, now: int) -> Self:
        """After orders with these times. `waiting` has the earlier ones that are later than `firm`."""
        if not len(times):
            return self
        series = np.concatenate([np.array(self.recent, np.int64), times])
        recent = series[-VOTERS:].tolist()
        later = np.sort(np.concatenate([waiting, times[times > self.firm]]))
        step = max(window // 4, _spread(sorted(recent)))
        present = now - min(MAX_LEAD, window // 2)
        if len(recent) < VOTERS:
            end = _walk(max(_median(recent), *recent[-FOLLOWERS:]), later, step)
            return replace(self, end=end, recent=tuple(recent))._in_live_input(self, end >= present)
        groups = np.sort(series[len(series) % VOTERS :].reshape(-1, VOTERS))
        medians = groups[:, VOTERS // 2]
        settled = max(self.settled, int(medians.max()))
        gap = _longest_gap(int(medians.min()) if self.firm == NO_TIME else self.firm, later, settled)
        pause = max(self.pause, min(gap, _LONGEST_PAUSE))
        step = max(step, _spread(groups[medians.argmax()].tolist()), pause * 3 // 2)
        is_trusted = self.is_live and self.settled != NO_TIME  # no time up to the present is then a leap
        firm = _walk(
            max(self.firm, settled, min(int(times.max()), now) if is_trusted else NO_TIME), later, step
        )
        end = _walk(max(firm, *(_median(recent[-count:]) for count in (3, 7, 15))), later, step)
        ticked = replace(self, settled=settled, firm=firm, end=end, recent=tuple(recent), pause=pause)
        return ticked._in_live_input(self, firm >= present)

    def advanced(self, now: int) -> Self:
        """With the wall clock, if input is live. While there are only a few orders, that settles nothing."""
        if not self.is_live:
            return self
        if self.settled == NO_TIME:
            return replace(self, end=max(self.end, now))
        return replace(self, settled=max(self.settled, now), firm=max(self.firm, now), end=max(self.end, now))

    def _in_live_input(self, before: "EventClock", is_present: bool) -> Self:
        """Input stays live, unless it only seemed so because of a first few orders that were strays."""
        stays = before.is_live and (before.settled != NO_TIME or self.end >= max(before.recent))
        return replace(
            self, end=max(self.end, before.end) if stays else self.end, is_live=stays or is_present
        )


def _median(times: list[int]) -> int:
    return sorted(times)[(len(times) - 1) // 2]


def _spread(ascending: list[int]) -> int:
    """Half the interquartile range: about eight gaps between orders, or more if they come unsorted."""
    quarter = len(ascending) // 4
    return (ascending[-1 - quarter] - ascending[quarter]) // 2


def _longest_gap(first: int, ascending: Int64Array, last: int) -> int:
    begin, end = ascending.searchsorted([first, last], "right")
    return int(np.diff(ascending[begin:end], prepend=first).max()) if begin < end else 0


def _walk(time: int, ascending: Int64Array, step: int) -> int:
    """The latest of these times that can be reached from `time` by steps of at most `step`."""
    later = ascending[ascending.searchsorted(time, "right") :]
    if not len(later) or later[0] - time > step:
        return time
    leaps = np.flatnonzero(later[1:] - later[:-1] > step)
    return int(later[leaps[0] if len(leaps) else -1])
