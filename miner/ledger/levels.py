"""What is known of items beside their sales: labels, and the levels that can stand in for them."""

from collections.abc import Mapping

import numpy as np

from miner.common.rows import Rows, drop_unused, merge_repeats, take_rows
from miner.common.text import clean_name
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.store import Store
from miner.native.arrays import Int32Array, Int64Array


def level_key(column: str) -> str:
    return clean_name(column).casefold()


class Level:
    """Replaces each item by its value in one column. An item that has none stands for itself."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        self.version = 0  # rises when an item that has been replaced gets another value
        self._items, self._names = ItemNumbers(), ItemNumbers()
        self._codes: Int32Array = np.zeros(0, np.int32)  # for each of `_items`, its value among `_names`

    def merge(self, values: Mapping[str, str]) -> dict[str, str]:
        """As `merge_values`."""
        new = merge_values(self.values, values)
        if any(self._items.numbers.get(item, len(self._codes)) < len(self._codes) for item in new):
            self.version += 1
            self._start(self._items)
        return new

    def copied(self, store: Store, rows: Int64Array) -> tuple[Rows, list[str]]:
        """As `Store.copied`, at this level."""
        taken, values = self.replaced(store, rows)
        names, item = drop_unused(values.text, taken.item)
        return taken._replace(item=item), names

    def replaced(self, store: Store, rows: Int64Array) -> tuple[Rows, ItemNumbers]:
        """A copy of these rows, and all the values that their items may now be."""
        if store.names is not self._items:
            self._start(store.names)
        if new := store.names.text[len(self._codes) :]:
            values = list(map(self.values.get, new, new))
            self._names.number(list(dict.fromkeys(values)))
            codes = np.fromiter(map(self._names.numbers.__getitem__, values), np.int32, len(values))
            self._codes = np.concatenate([self._codes, codes])
        taken = take_rows(store.rows, rows)
        return merge_repeats(taken._replace(item=self._codes[taken.item]), len(self._names)), self._names

    def _start(self, items: ItemNumbers) -> None:
        self._items, self._names, self._codes = items, ItemNumbers(), self._codes[:0]


def merge_values(known: dict[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """Take these values, of which "" takes an item's away. Returns those that change anything."""
    if given.items() <= known.items():
        return {}
    new = {item: value for item, value in given.items() if known.get(item, "") != value}
    known.update(new)
    for item in [item for item, value in new.items() if not value]:
        del known[item]
    return new
