"""Which periods are worth offering, and which of them can be compared with the one before."""

from datetime import datetime, timedelta
from typing import NamedTuple, Self

import numpy as np

from miner.asking.stream_miner import StreamMiner
from miner.common.times import MILLISECOND, to_time
from miner.ledger.retention import Extent, Retention
from miner.window import Window

_TIMES = [timedelta(hours=1), *(timedelta(days=days) for days in (1, 7, 30, 90))]
_BRIEF = [timedelta(minutes=minutes) for minutes in (1, 5, 15)]
_COUNTS = [digit * 10**power for power in range(1, 10) for digit in (1, 2, 5)]
# A longer comparison says little of what is rising now.
_RECENT, _RECENT_ORDERS = timedelta(days=30), 50_000
_FEW_ORDERS = 50
_SAMPLE = 1000
_SLACK = 1.04  # so that two months, less a night, count as two
_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


class Periods(NamedTuple):
    """What the orders of one view and stream allow."""

    own: Window | None  # the view's window
    shorter: tuple[timedelta, ...] = ()
    time: timedelta = timedelta()  # how far back its orders are there
    orders: int = 0  # how many of them are there

    @classmethod
    def of(cls, miner: StreamMiner, kept: Retention, is_total: bool) -> Self:
        span, coverage, orders = miner.span, miner.history.coverage, miner.size.transactions
        own = span.length if span else None
        if isinstance(own, int):
            is_kept_twice = kept.covers(Extent.of(2 * own, is_total))
            return cls(own, orders=coverage.places if is_kept_twice else orders)
        if span is None:
            time = _time_covered(miner)
        elif isinstance(span.through, datetime):
            first = max(coverage.begin, coverage.deleted_through)
            longest = timedelta.max // MILLISECOND if kept.is_everything else kept.time
            time = min(int((to_time(span.through) - first) * _SLACK), longest) * MILLISECOND
        else:
            return cls(own)
        if not own and time < 2 * _TIMES[0]:  # as when orders have no times
            return cls(own, orders=orders)
        shorter = (one for one in reversed(_TIMES) if _FEW_ORDERS <= one / (own or time) * orders < orders)
        return cls(own, tuple(shorter), time, orders if own is None else 0)

    def compared(self, window: Window | None) -> Window | None:
        """This window, if the one before it is there too, or else the longest usual one of which it is."""
        window = window or (_RECENT if self.time else _RECENT_ORDERS)
        if isinstance(window, int):
            return max(
                (one for one in (window, *_COUNTS) if one <= min(window, self.orders // 2)), default=None
            )
        usual = window, *_BRIEF, *_TIMES
        return max((one for one in usual if one <= min(window, self.time / 2)), default=None)


def _time_covered(miner: StreamMiner) -> timedelta:
    """Roughly, and whatever a few stray times say."""
    history = miner.history
    rows = np.arange(0, history.store.row_count, history.store.row_count // _SAMPLE + 1)
    if not len(rows := rows[history.store.arena.live[rows]]):
        return timedelta()
    first, last = np.percentile(history.times(rows), [1, 99])
    return min(float(last - first) * _SLACK, timedelta.max // MILLISECOND // 2) * MILLISECOND


def length_in_words(window: Window) -> str:
    """Such as "7 days", "hour" or "500 orders"."""
    if isinstance(window, int):
        count, unit = float(window), "order"
    else:
        seconds = window.total_seconds()
        unit = next((name for name, length in _UNITS.items() if seconds % length == 0), "second")
        count = seconds / _UNITS[unit]
    return unit if count == 1 else f"{count:,.15g} {unit}s"


def period_in_words(window: Window | None) -> str:
    return f"Last {length_in_words(window)}" if window else "All orders"
