"""What a ledger must keep for its windows."""

from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple, Self

from miner.batch import NO_TIME
from miner.common.times import MILLISECOND
from miner.ledger.clock import Ending, longest_gap
from miner.native.arrays import UNBOUNDED, BoolArray, Int64Array
from miner.window import Until, Window

# The latest orders are kept whatever the windows, so that messages which come a little out of turn find them.
SPARE_ORDERS = 1000


class Extent(NamedTuple):
    """A window of each stream or, if it `is_total`, of all streams together."""

    window: Window | None
    is_total: bool = False
    gap: int = 0  # of a time window: the clock's, by which it ends
    until: Until | None = None

    @property
    def ending(self) -> Ending:
        return Ending(self.gap, self.until.time if self.until else UNBOUNDED)

    @property
    def is_count_until(self) -> bool:
        """Whether it holds the last so many orders before a time. Any order may come to be among them."""
        return isinstance(self.window, int) and self.until is not None

    @classmethod
    def of(cls, window: Window | None, is_total: bool, until: Until | None = None) -> Self:
        gap = longest_gap(window // MILLISECOND) if isinstance(window, timedelta) else 0
        return cls(window, is_total and window is not None, gap, until)

    def doubled(self) -> Self:
        """With the window before, and the same end."""
        return self._replace(window=self.window and 2 * self.window)


class Retention(NamedTuple):
    """An order is kept while any of these holds it. A length of 0 holds nothing."""

    is_everything: bool
    stream_count: int
    total_count: int
    time: int  # milliseconds
    until: int  # the earliest that ends a window

    @classmethod
    def of(cls, extents: Iterable[Extent]) -> Self:
        extents = list(extents)
        counts = [(window, is_total) for window, is_total, *_ in extents if isinstance(window, int)]
        times = [window // MILLISECOND for window, *_ in extents if isinstance(window, timedelta)]
        return cls(
            is_everything=any(window is None for window, *_ in extents),
            stream_count=max((count for count, is_total in counts if not is_total), default=0),
            total_count=max((count for count, is_total in counts if is_total), default=0),
            time=max(times, default=0),
            until=min((one.until.time for one in extents if one.until), default=UNBOUNDED),
        )

    @property
    def has_counts(self) -> bool:
        return bool(self.stream_count or self.total_count)

    @property
    def is_by_time_alone(self) -> bool:
        return not (self.is_everything or self.has_counts)

    @property
    def longest(self) -> list[Extent]:
        """The windows that hold what all the others do."""
        if self.is_everything:
            return [Extent(None)]
        extents = Extent(self.time * MILLISECOND), Extent(self.stream_count), Extent(self.total_count, True)
        return [extent for extent in extents if extent.window]

    def covers(self, extent: Extent) -> bool:
        if self.is_everything or extent.window is None:
            return self.is_everything
        if isinstance(extent.window, timedelta):
            return extent.window // MILLISECOND <= self.time
        return extent.window <= max(self.stream_count, self.total_count if extent.is_total else 0)

    def holding(self, extent: Extent) -> Extent:
        """The longest window that is kept and that holds a count window."""
        if self.is_everything:
            return Extent(None)
        if extent.is_total and self.total_count >= self.stream_count:
            return Extent(self.total_count, True)
        return Extent(self.stream_count, extent.is_total)

    def includes(self, other: Self) -> bool:
        return self.is_everything or (all(map(self.covers, other.longest)) and self.until <= other.until)

    def horizon(self, end: int) -> int:
        """An order is kept for its time only if that is later than this."""
        if self.is_everything or (self.time and end == NO_TIME):
            return NO_TIME
        return end - self.time if self.time else UNBOUNDED

    def keeps(self, end: int, time: Int64Array, behind: Int64Array, behind_overall: Int64Array) -> BoolArray:
        """Which of some orders the windows hold, given how many came after each in its stream and in all."""
        return (time > self.horizon(end)) | (behind < self.stream_count) | (behind_overall < self.total_count)
