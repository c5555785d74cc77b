"""The transactions inside a window, and the one way in which they change."""

from typing import Protocol

import numpy as np

from miner.amounts import MAX_TOTAL, to_amount
from miner.batch import CANCEL
from miner.errors import TotalOverflow
from miner.history.ledger import Ledger
from miner.history.store import Store
from miner.history.update import Update
from miner.native.arrays import Int32Array, Int64Array, Records
from miner.options import Options
from miner.rows import Rows, magnitude


class Index(Protocol):
    """Something that is built on a `Store`. It is told of each change after the store has made it."""

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        """The rows from `first_row` on, which hold `items`, were added, and then `removed` were removed."""

    def reset(self, store: Store) -> None:
        """The rows and items have new numbers, in this store."""


class History:
    """The store has the entries, and the ledger their orders. It knows nothing of queries."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.store, self.ledger = Store(), Ledger(options.window)

    @property
    def room(self) -> int:
        """The units, gains and losses alike, that can still be added before the totals overflow."""
        return MAX_TOTAL - (2 * self.store.gains - self.store.net)

    def apply(self, update: Update, orders: Records, index: Index) -> None:
        """Count what was admitted."""
        store, (start, item, utility), ops = self.store, update.rows, update.marks.op
        if not len(ops):
            return
        if magnitude(utility) > self.room:
            most = to_amount(MAX_TOTAL, self.options.decimals)
            raise TotalOverflow(
                f"the amounts would add up to over {most:.3g}, which 64 bits cannot hold at "
                f"{self.options.decimals} decimals; use fewer --decimals, or a --window"
            )
        first_row = store.row_count
        items = store.add(Rows(start[np.append(ops != CANCEL, True)], item, utility), update.names)
        removed = self.ledger.enter(update.marks, orders)
        if len(removed):
            store.remove(removed)
        index.update(first_row, items, removed)
        if len(removed) and self._is_wasteful():
            self.store = store.compacted(self.ledger.compact())
            index.reset(self.store)

    def _is_wasteful(self) -> bool:
        """Whether removed rows hold a third of the store, so that compacting costs less than they did."""
        store = self.store
        return 2 * (store.stored_entries - store.entries) > store.entries + store.row_count // 2
