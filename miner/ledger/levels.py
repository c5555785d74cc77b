"""Levels: a column such as category stands in for each item."""

from collections.abc import Callable, Mapping

import numpy as np

from miner.common.rows import Rows, drop_unused, merge_repeats, take_rows
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.store import Store
from miner.native.arrays import Int32Array, Int64Array


class Level:
    """Replaces each item by what `replacements` gives for it now. Any other item stands for itself."""

    def __init__(self, replacements: Callable[[], Mapping[str, str]]) -> None:
        self._replacements, self._values, self._version = replacements, replacements(), 0
        self._items, self._names = ItemNumbers(), ItemNumbers()
        self._codes: Int32Array = np.zeros(0, np.int32)  # for each of `_items`, its value among `_names`

    def catch_up(self) -> int:
        """Returns a version, which rises when an item that has been replaced gets another value."""
        old, self._values = self._values, self._replacements()
        if old is not self._values:
            items = self._items.text[: len(self._codes)]
            if list(map(old.get, items)) != list(map(self._values.get, items)):
                self._version += 1
                self._start(self._items)
        return self._version

    def copied(self, store: Store, rows: Int64Array) -> tuple[Rows, list[str]]:
        """As `Store.copied`, at this level."""
        taken, values = self.replaced(store, rows)
        names, item = drop_unused(values.text, taken.item)
        return taken._replace(item=item), names

    def replaced(self, store: Store, rows: Int64Array) -> tuple[Rows, ItemNumbers]:
        """A copy of these rows, and all the values that their items may now be."""
        self.catch_up()
        if store.names is not self._items:
            self._start(store.names)
        if new := store.names.text[len(self._codes) :]:
            values = list(map(self._values.get, new, new))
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
