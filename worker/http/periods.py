"""Which windows are worth offering, and which of them can be compared with the one before."""

from datetime import timedelta
from typing import NamedTuple, TypeVar

import numpy as np

from miner.asking.stream_miner import StreamMiner
from miner.common.times import MILLISECOND
from miner.ledger.retention import Retention
from miner.window import Window

Length = TypeVar("Length", int, timedelta)

_TIMES = [timedelta(hours=1), *(timedelta(days=days) for days in (1, 7, 30, 90))]
_BRIEF = [timedelta(minutes=minutes) for minutes in (1, 5, 15)]
_COUNTS = [digit * 10**power for power in range(1, 10) for digit in (1, 2, 5)]
# A longer comparison says little of what is rising now.
_RECENT, _RECENT_ORDERS = timedelta(days=30), 50_000
_FEW_ORDERS = 50
_SAMPLE = 1000


class Period(NamedTuple):
    window: Window | None  # None for the view's own
    compared: Window | None  # the longest usual one up to it that is kept twice over


def periods(miner: StreamMiner, kept: Retention) -> list[Period]:
    own = miner.span.length if miner.span else None
    count, time = (0, 0) if kept.is_everything else (max(kept.stream_count, kept.total_count), kept.time)
    if isinstance(own, int):
        return [Period(None, _compared(own, count or 2 * own, _COUNTS))]
    reach = (time * MILLISECOND or 2 * own) if own else _time_covered(miner)
    if not own and reach < 2 * _TIMES[0]:  # as when orders have no times
        return [Period(None, _compared(_RECENT_ORDERS, miner.size.transactions, _COUNTS))]
    whole, orders = own or reach, miner.size.transactions
    shorter = [window for window in reversed(_TIMES) if _FEW_ORDERS <= window / whole * orders < orders]
    first = Period(None, _compared(own or _RECENT, reach, _BRIEF + _TIMES))
    return [first, *(Period(window, _compared(window, reach, _BRIEF + _TIMES)) for window in shorter)]


def _compared(window: Length, reach: Length, usual: list[Length]) -> Length | None:
    if 2 * window <= reach:
        return window
    return max((one for one in usual if 2 * one <= reach), default=None)


def _time_covered(miner: StreamMiner) -> timedelta:
    """Roughly, and whatever a few stray times say."""
    history = miner.history
    rows = np.arange(0, history.store.row_count, history.store.row_count // _SAMPLE + 1)
    if not len(rows := rows[history.store.arena.live[rows]]):
        return timedelta()
    first, last = np.percentile(history.times(rows), [1, 99])
    return float(last - first) * 1.04 * MILLISECOND  # so that two months, less a night, count as two
