"""Which of a ledger's orders a window holds, where the window ends, and what it lacks."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from miner.batch import NO_TIME
from miner.common.times import MILLISECOND, now, to_datetime
from miner.ledger.coverage import Coverage
from miner.ledger.ledger import Ledger
from miner.ledger.levels import Level
from miner.ledger.membership import BY_OVERALL, BY_SERIAL, BY_TIME, COUNTED, OUTSIDE, Membership
from miner.ledger.retention import Extent
from miner.ledger.update import NONE, PLACED
from miner.native.arrays import Int32Array
from miner.options import Options
from miner.window import Span, Window


@dataclass(eq=False)
class Selection:
    """What the histories of all streams under one window and level share."""

    ledger: Ledger
    options: Options
    extent: Extent
    membership: Membership
    level: Level | None
    outliers: dict[int, str]  # the ids of some unusually large orders, by their digest's low half
    newer: Membership | None = None  # what this holds is left out
    # Each order's row in the store of its stream's history. It is right only if that row says so too.
    rows: Int32Array = field(default_factory=lambda: np.zeros(0, np.int32))
    earlier: "Selection | None" = None

    @property
    def windows(self) -> list[Membership]:
        """Those whose changes change it."""
        return [membership for membership in (self.membership, self.newer) if membership]

    def counted(self, number: int | None) -> Int32Array:
        """The orders that count, ascending: of one stream or, with None, of all."""
        return self.without_newer(self.membership.counted(self.ledger.arrays, number))

    def is_whole_store(self, number: int | None) -> bool:
        """Whether the stream's orders are just the live rows of the ledger's store."""
        is_all = number is None or (number == 1 and len(self.ledger.names) == 2)
        return is_all and self.windows == [self.ledger.main] and not self.level

    def nbytes(self, stream: str | None) -> int:
        """About what a store of the stream's orders takes, beside the ledger's."""
        store, number = self.ledger.store, None if stream is None else self.ledger.numbers.get(stream, NONE)
        if self.is_whole_store(number):
            return 0
        return store.nbytes * self.coverage(stream).transactions // max(1, store.row_count)

    def without_newer(self, orders: Int32Array) -> Int32Array:
        return orders[self.newer.status[orders] != COUNTED] if self.newer else orders

    def span(self, number: int | None) -> Span | None:
        ledger, membership = self.ledger, self.membership
        window = membership.window
        if window is None:
            return None
        if isinstance(window, int):
            by_stream = membership.measure == BY_SERIAL and number is not None
            last = int((ledger.streams[number] if by_stream else ledger.totals)["accepted"])
            last = 0 if by_stream and number == NONE else last
            return Span(window, max(0, last - window), last) if last else Span(window, None, None)
        if (end := ledger.end_of(membership)) == NO_TIME:
            return Span(window, None, None)
        through = to_datetime(end)
        return Span(window, through - min(window, through - datetime.min.replace(tzinfo=UTC)), through)

    def coverage(self, stream: str | None) -> Coverage:
        ledger, membership = self.ledger, self.membership
        number = None if stream is None else ledger.numbers.get(stream, NONE)
        unpriced = ledger.unpriced.total() if stream is None else ledger.unpriced[stream]
        begin = ledger.clock.begin(membership.ending) if membership.measure == BY_TIME else NO_TIME
        places = int(membership.tally(None)["places"]) if membership.measure == BY_OVERALL else 0
        if number == NONE:
            return Coverage(0, unpriced, NO_TIME if self.newer else begin, ledger.deleted_through, places)
        transactions, waiting, own_places = membership.tally(number).item()[:3]
        if self.newer and not (transactions := transactions - int(self.newer.tally(number)["transactions"])):
            times = ledger.orders["time"][self.newer.counted(ledger.arrays, number)]
            begin = int(times.min()) if len(times) else NO_TIME
        return Coverage(transactions, waiting + unpriced, begin, ledger.deleted_through, places or own_places)

    def previous(self) -> "Selection | None":
        doubled = self.extent.doubled()
        if not self.earlier and doubled.window and not self.newer and self.ledger.retention.covers(doubled):
            membership = self.ledger.membership(doubled, now())
            self.earlier = Selection(
                self.ledger, self.options, doubled, membership, self.level, self.outliers, self.membership
            )
        return self.earlier

    def window_since(self, since: int, stream: str | None) -> Window | None:
        """The part of the window that begins at this time, as a window of the same kind."""
        ledger, window = self.ledger, self.extent.window
        if isinstance(window, int):
            placed = self._placed(None if stream is None else ledger.numbers.get(stream, NONE))[-window:]
            earlier = np.count_nonzero(np.maximum.accumulate(ledger.orders["time"][placed]) < since)
            return max(1, len(placed) - int(earlier)) if earlier else window
        if window and (end := ledger.end_of(self.membership)) != NO_TIME:
            return min(window, max(1, end - since + 1) * MILLISECOND)
        return window

    def _placed(self, number: int | None) -> Int32Array:
        """The orders before `until` that take a place in a count window, cancelled or not, oldest first."""
        orders = self.ledger.orders
        is_placed = (self.membership.status[: orders.size] != OUTSIDE) & (orders["state"] & PLACED != 0)
        is_placed &= orders["time"] < self.extent.ending.until
        if number is not None and not self.extent.is_total:
            is_placed &= orders["stream"] == number
        placed = np.flatnonzero(is_placed).astype(np.int32)
        return placed[np.argsort(orders["overall"][placed])] if self.ledger.has_places else placed


@dataclass(eq=False)
class LastBefore(Selection):
    """A count window that ends at `until`: the last orders of `membership` that are dated before it.

    A late order can change which those are, so they are chosen anew after each change.
    """

    skipped: int = 0  # so many of the last belong to the window after this one

    def counted(self, number: int | None) -> Int32Array:
        orders = self._placed(number)[::-1][self.skipped : self.skipped + self._length]
        orders = np.sort(orders[self.membership.status[orders] == COUNTED])
        return orders if number is None else orders[self.ledger.orders["stream"][orders] == number]

    def is_whole_store(self, number: int | None) -> bool:
        return False

    def span(self, number: int | None) -> Span | None:
        last = len(self._placed(number)) + self._deleted(number)
        return (
            Span(self._length, max(0, last - self._length), last) if last else Span(self._length, None, None)
        )

    def coverage(self, stream: str | None) -> Coverage:
        number = None if stream is None else self.ledger.numbers.get(stream, NONE)
        return (super().coverage(stream))._replace(
            transactions=len(self.counted(number)), places=len(self._placed(number))
        )

    def previous(self) -> Selection | None:
        if not self.earlier and not self.skipped:
            self.earlier = replace(self, skipped=self._length)
        return self.earlier

    @property
    def _length(self) -> int:
        assert isinstance(self.extent.window, int)
        return self.extent.window

    def _deleted(self, number: int | None) -> int:
        """How many orders took a place, and have since left the window."""
        number = None if self.extent.is_total else number
        if number == NONE:
            return 0
        accepted = (self.ledger.totals if number is None else self.ledger.streams[number])["accepted"]
        return int(accepted - self.membership.tally(number)["places"])
