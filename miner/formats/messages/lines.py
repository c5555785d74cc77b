"""Turns the `items` of many transactions into rows of priced entries."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from miner.errors import Reason
from miner.formats.layout import Layout, Pricing
from miner.formats.limits import MAX_ITEMS
from miner.formats.messages import hints
from miner.formats.messages.fast_json.reader import FastColumns
from miner.formats.messages.pricer import UNPRICED, NumberColumn, Pricer
from miner.formats.rejection import Rejection, Rejections, shown
from miner.formats.values import paths
from miner.formats.values.item_text import NameTable
from miner.formats.values.numbers import overflowing, read_numbers
from miner.formats.values.paths import Fields
from miner.native.arrays import BoolArray, Int64Array, starts
from miner.rows import Rows, join_rows, take_rows

_MOST_LINES = 2**17  # read in one go, which bounds the memory that their rejections take


def _sizes(groups: Sequence[Any]) -> Int64Array:
    return np.fromiter(map(len, groups), np.int64, len(groups))


def _first_in_row(rejections: Rejections, start: Int64Array) -> Iterable[tuple[int, int]]:
    """Each row with a faulty entry, and its first such entry."""
    if not rejections:
        return ()
    entries = np.sort(np.fromiter(rejections, np.int64))
    rows, first = np.unique(np.searchsorted(start, entries, "right") - 1, return_index=True)
    return zip(rows.tolist(), entries[first].tolist(), strict=True)


class LineReader:
    """Reads both forms of `items`. The rows' items are codes of `table`, and may repeat within a row."""

    def __init__(self, layout: Layout, pricing: Pricing, decimals: int) -> None:
        self.table = NameTable("the item")
        self._layout = layout
        self._pricer = Pricer(layout, pricing, decimals, self.table)

    def read(self, transactions: list[Fields], lineless: BoolArray) -> tuple[Rows, Rejections]:
        """A row for each transaction. A `lineless` one is empty, and that of a faulty one means nothing."""
        baskets = paths.column(transactions, self._layout.items_field)
        kinds = set(map(type, baskets))
        rejections: Rejections = {}
        sizes = _sizes(baskets) if kinds in ({dict}, {list}) and not lineless.any() else None
        if sizes is None or sizes.min() == 0 or sizes.max() > MAX_ITEMS:
            rejections = self._screen(transactions, baskets, lineless.tolist())
            sizes = _sizes(baskets)
        rows, late = self._read_baskets(baskets, sizes)
        return rows, overflowing(rows) | late | rejections

    def read_fast(self, fast: FastColumns, lineless: BoolArray) -> tuple[Rows, list[int]]:
        """A row for each transaction, and which of them have a rejection."""
        units, unpriced = self._pricer.price(fast.item, [(column, {}) for column in fast.numbers])
        rows, sizes = Rows(fast.start, fast.item, units), np.diff(fast.start)
        bad = sizes == 0
        bad_lines = [*unpriced, *np.flatnonzero(fast.item < 0).tolist()]
        bad[np.searchsorted(fast.start, bad_lines, "right") - 1] = True
        bad[list(overflowing(rows))] = True
        if sizes[lineless].any():
            kept = np.repeat(~lineless, sizes)
            rows = Rows(starts(np.where(lineless, 0, sizes)), rows.item[kept], units[kept])
        return rows, np.flatnonzero(bad & ~lineless).tolist()

    def _screen(self, transactions: list[Fields], baskets: list[Any], lineless: list[bool]) -> Rejections:
        """Leave in `baskets` only dicts and lists of a usable length, or empty ones in place of the rest."""
        rejections: Rejections = {}
        empty: Any = [] if list in set(map(type, baskets)) else {}
        for row, basket in enumerate(baskets):
            if lineless[row]:
                baskets[row] = empty
            elif type(basket) not in (dict, list) or not 0 < len(basket) <= MAX_ITEMS:
                if rejection := self._judge(transactions[row], basket):
                    rejections[row], baskets[row] = rejection, empty
                else:
                    baskets[row] = dict(basket) if isinstance(basket, Mapping) else list(basket)
        return rejections

    def _judge(self, transaction: Fields, basket: Any) -> Rejection | None:
        name = self._layout.items_field
        if basket is None:
            advice = hints.hint(transaction, "items")
            return Rejection(Reason.NO_ITEMS, f"{name} is missing; {advice}")
        if not isinstance(basket, Mapping | list | tuple) and getattr(basket, "ndim", 0) != 1:
            return Rejection(Reason.BAD_LAYOUT, f"{name} is {shown(basket)}, but must be an object or a list")
        if len(basket) > MAX_ITEMS:
            return Rejection(
                Reason.TOO_MANY_ITEMS, f"{name} has {len(basket):,} lines; the limit is {MAX_ITEMS:,}"
            )
        return None if len(basket) else Rejection(Reason.NO_ITEMS, f"{name} is empty")

    def _read_baskets(self, baskets: list[Any], sizes: Int64Array) -> tuple[Rows, Rejections]:
        """Read them in one go if they are of one form and not too many, else in two groups."""
        kinds = set(map(type, baskets))
        if len(kinds) > 1:
            second = np.array([type(basket) is list for basket in baskets])
        elif sizes.sum() > _MOST_LINES:
            second = np.arange(len(baskets)) >= len(baskets) // 2
        else:
            return (self._read_lists if list in kinds else self._read_maps)(baskets, sizes)
        parts: list[Rows] = []
        rejections: Rejections = {}
        for chosen in (~second, second):
            places = np.flatnonzero(chosen).tolist()
            rows, found = self._read_baskets([baskets[place] for place in places], sizes[chosen])
            parts.append(rows)
            rejections |= {places[row]: rejection for row, rejection in found.items()}
        return take_rows(join_rows(parts), np.argsort(np.argsort(second, kind="stable"))), rejections

    def _read_maps(self, baskets: list[Fields], sizes: Int64Array) -> tuple[Rows, Rejections]:
        names = paths.flatten(baskets)
        item, bad_names = self.table.read(names)
        amounts, bad_numbers = read_numbers(paths.flatten(map(dict.values, baskets)), "the utility")
        units, too_large = self._pricer.units(amounts)
        missing = dict.fromkeys(np.flatnonzero(np.isnan(amounts.floats)).tolist(), UNPRICED)
        bad, start = missing | too_large | bad_numbers | bad_names, starts(sizes)
        return Rows(start, item, units), {
            row: Rejection(bad[entry].reason, f"item {shown(names[entry])}: {bad[entry].detail}")
            for row, entry in _first_in_row(bad, start)
        }

    def _read_lists(self, baskets: list[Any], sizes: Int64Array) -> tuple[Rows, Rejections]:
        layout, lines = self._layout, paths.flatten(baskets)
        records = lines
        if set(map(type, lines)) != {dict}:
            records = [dict(line) if isinstance(line, Mapping) else {} for line in lines]
        item, bad_names = self.table.read(paths.column(records, layout.item_field))
        columns: list[NumberColumn] = []
        for path in layout.amount_fields:
            values = paths.column(records, path)
            columns.append((None, {}) if paths.is_absent(values) else read_numbers(values, path))
        units, bad = self._pricer.price(item, columns)
        bad, start = bad | bad_names, starts(sizes)
        rejections: Rejections = {}
        for row, entry in _first_in_row(bad, start):
            reason, detail = self._explained(bad[entry], lines[entry], item[entry])
            rejections[row] = Rejection(reason, f"{layout.items_field}[{entry - start[row]}]: {detail}")
        return Rows(start, item, units), rejections

    def _explained(self, rejection: Rejection, line: Any, code: int) -> Rejection:
        """A line's rejection, with advice if the layout may be the cause."""
        layout = self._layout
        if not isinstance(line, Mapping):
            example = '{"item": "tea", "utility": 1.2}'
            return Rejection(Reason.BAD_LAYOUT, f"the line is {shown(line)}, but must be like {example}")
        line = dict(line)
        if rejection is UNPRICED:
            return rejection._replace(detail=self._pricer.why_unpriced(line, self.table.names[code]))
        if code < 0 and paths.column([line], layout.item_field)[0] is None:
            return rejection._replace(detail=f"{layout.item_field} is missing; {hints.hint(line, 'item')}")
        for role in ("item",) if code < 0 else ("utility", "price", "cost"):
            path = getattr(layout, f"{role}_field")
            if isinstance(line.get(path), dict) and (advice := hints.guess({path: line[path]}, role)):
                return rejection._replace(detail=f"{rejection.detail}; {advice}")
        return rejection
