"""Takes batches and updates into a ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from miner.amounts import DECIMALS
from miner.batch import Batch
from miner.clock import spell_time
from miner.ledger.admission import Admission, Judge
from miner.ledger.event_clock import EventClock
from miner.ledger.ledger import Ledger
from miner.ledger.lines import Lines
from miner.ledger.offer import priced_hashes
from miner.ledger.retention import Extent
from miner.ledger.update import Outcome, Update
from miner.native.arrays import Int32Array, Int64Array
from miner.options import Options
from miner.rows import Rows

_MOST_NOTABLE = 1000


class Bookkeeper:
    """`admit` changes nothing, so a batch can still be refused as a whole."""

    def __init__(self, extents: Sequence[Extent], options: Options, is_total: bool) -> None:
        self.ledger = Ledger(extents, options.decimals)
        self.lines = Lines()
        self.notable: dict[int, str] = {}  # the ids of orders that stood out, by their digest's low half
        self._judge = Judge(self.ledger, options, is_total)
        self._longest = self._richest = 0

    def admit(self, batch: Batch, now: int) -> tuple[Admission, Outcome]:
        batch = batch.with_decimals(self.ledger.decimals)
        if batch.are_lines and len(batch):
            from miner.ledger.line_admission import LineJudge

            admission = LineJudge(batch, self.ledger, self.lines, self._judge, now).admit()
        else:
            admission = self._judge.admit(batch, now)
        return admission, self._judge.outcome(admission)

    def count(self, admission: Admission, batch: Batch) -> None:
        if len(admission.written):
            self._enter(admission.update, admission.priced)
            self._note_notable(admission, batch)
        self.move(admission.clock)

    def enter(self, update: Update) -> None:
        if len(update.marks.op):
            self._enter(update, priced_hashes(update))

    def move(self, clock: EventClock) -> None:
        names = self.ledger.store.names.text
        if (kept := self.ledger.move(clock)) is not None and self.lines.count:
            self.lines.renumber(kept, names, self.ledger.store.names)

    def stored_clock(self) -> dict[str, Any]:
        counts = {name: int(self.ledger.totals[name]) for name in ("accepted", "has_adds", "has_forgotten")}
        clock = self.ledger.clock
        if not self.ledger.retention.time or clock == EventClock():
            return counts
        return counts | {"time": asdict(clock) | {"recent": list(clock.recent)}}

    def read_clock(self, stored: Mapping[str, Any], now: int) -> EventClock:
        """Take over the counts. If no time was stored, as under other windows, the orders must tell it."""
        for name in stored.keys() - {"time"}:
            self.ledger.totals[name] = max(self.ledger.totals[name], stored[name])
        if (time := stored.get("time")) and self.ledger.retention.time:
            return EventClock(**time | {"recent": tuple(time["recent"])})
        return self.ledger.clock_after_entering(now)

    def ahead(self) -> Int32Array:
        """The orders that wait for the clock."""
        waiting = self.ledger.waiting
        ahead: Int32Array = waiting[
            self.ledger.book.orders["time"][waiting] > self.ledger.clock.window_end(False)
        ]
        return ahead

    def explain_ahead(self) -> str:
        ahead, book = self.ahead(), self.ledger.book
        if not len(ahead):
            return ""
        number = ahead[book.orders["time"][ahead].argmax()]
        name = (
            self.notable.get(int(book.identities["id_low"][number]))
            if number < len(book.identities)
            else None
        )
        order = f"order {name!r}" if name else f"transaction {book.orders['overall'][number]:,}"
        others = f"; the same goes for {len(ahead) - 1:,} more" if len(ahead) > 1 else ""
        time, end = (
            spell_time(int(t), "seconds") for t in (book.orders["time"][number], self.ledger.clock.end)
        )
        return (
            f"{order} has the time {time}, far ahead of the others, so the window still ends at {end} "
            f"and it does not count until later orders get there{others}"
        )

    def _enter(self, update: Update, priced: Int64Array) -> None:
        orders, items = self.ledger.enter(update, priced)
        if update.lines is not None:
            self.lines.enter(update.lines, orders, items)

    def _note_notable(self, admission: Admission, batch: Batch) -> None:
        """Ids are kept only as digests. But an order that spoils a result must be named."""
        start, _, utility = admission.update.rows
        if not batch.ids or not len(utility):
            return
        longest, richest = int(np.diff(start).argmax()), int(utility.argmax())
        size, amount = int(start[longest + 1] - start[longest]), int(utility[richest])
        rows = [longest] * (2 * size > self._longest)
        rows += [int(start.searchsorted(richest, "right")) - 1] * (2 * amount > self._richest)
        self._longest = max(size, self._longest * 99 // 100)
        self._richest = max(amount, self._richest * 99 // 100)
        if self.ledger.clock_window and admission.update.marks.time.max() > admission.clock.end:
            rows.append(int(admission.update.marks.time.argmax()))
        for row in rows:
            if admission.written[row] >= 0 and (name := batch.ids[admission.written[row]]):
                self.notable[int(admission.update.marks.id_low[row])] = name
        while len(self.notable) > _MOST_NOTABLE:
            del self.notable[next(iter(self.notable))]


def compile_line_kernels() -> None:
    """Compile what lines need, or load it, so that the first batch need not wait."""
    keeper, rows = (
        Bookkeeper([Extent(1)], Options(), False),
        Rows(np.arange(2), np.zeros(1, np.int32), np.ones(1, np.int64)),
    )
    for order in "123":
        batch = Batch(rows, ["item"], DECIMALS, ids=[order], are_lines=True, line_ids=[order])
        keeper.count(keeper.admit(batch, 0)[0], batch)
