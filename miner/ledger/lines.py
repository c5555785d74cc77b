"""The lines of a ledger's orders. An order's lines lie together, and are written anew when one changes."""

import numpy as np

from miner.common.rows import drop_unused
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.table import LINE_COLUMNS, RecordTable, index_all
from miner.ledger.update import NONE, UNIQUE, Columns, Update
from miner.native.arrays import Int32Array, Int64Array


class LineTable:
    """Only ids that hold across orders are indexed. Any other line is found through its order."""

    def __init__(self) -> None:
        self.table = RecordTable(LINE_COLUMNS | {"order": np.int32}, ["state", "item"])
        self._items = ItemNumbers()

    def append(self, update: Update, orders: Int32Array) -> None:
        """`orders` has the ledger's number for each order of the update."""
        table, lines = self.table, dict(update.lines)
        first, more = table.size, len(lines["state"])
        lines["item"] = np.append(self._items.number(update.names), NONE)[lines["item"]]
        unique = np.flatnonzero(lines["state"] & UNIQUE)
        if len(unique) or "order" in table.used:
            lines["order"] = np.repeat(orders, update.orders["lines"])
        table.reserve(more, [*lines, *("id_low", "id_high") * bool(len(unique))])
        if "order" in table.used and not table.has_slots(more):
            table.reindex(self._unique(), more)
        for name, column in lines.items():
            table.columns[name][first : first + more] = column
        table.size += more
        index_all(table.index, unique + first)

    def export(self, numbers: Int64Array, names: ItemNumbers) -> Columns:
        """These lines, with their items numbered by `names`."""
        lines = self.table.take(numbers, LINE_COLUMNS)
        has_item = lines["item"] != NONE
        used, places = drop_unused(self._items.text, lines["item"][has_item])
        lines["item"][has_item] = names.number(used)[places]
        return lines

    def keep(self, numbers: Int64Array, orders: Int64Array) -> None:
        """Drop all other lines. `orders` has the new number of each one's order."""
        table, self._items, old = self.table, ItemNumbers(), self._items
        table.keep(numbers)
        has_item = table["item"] != NONE
        used, table["item"][has_item] = drop_unused(old.text, table["item"][has_item])
        self._items.number(used)
        if "order" in table.used:
            table["order"][:] = orders
        table.reindex(self._unique())

    def _unique(self) -> Int64Array:
        return np.flatnonzero(self.table["state"] & UNIQUE)
