"""Turns the `items` of many transactions into rows of priced entries."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from miner.amounts import MAX_TOTAL
from miner.errors import Reason
from miner.formats import fields, hints
from miner.formats.faults import Fault, Faults, shown
from miner.formats.fields import Record
from miner.formats.layout import Layout, Pricing
from miner.formats.limits import MAX_ITEMS
from miner.formats.names import NameTable
from miner.formats.numbers import read_numbers
from miner.formats.pricer import UNPRICED, Column, Pricer
from miner.formats.skim import Skimmed
from miner.rows import BoolArray, Int64Array, Rows, starts, take_rows

_MOST_LINES = 2**17  # read in one go, which bounds the memory that their faults take


def _sizes(groups: Sequence[Any]) -> Int64Array:
    return np.fromiter(map(len, groups), np.int64, len(groups))


def join_rows(parts: Sequence[Rows]) -> Rows:
    """The rows of all the parts, in order."""
    if len(parts) == 1:
        return parts[0]
    start, item, utility = zip(*parts, strict=True)
    return Rows(
        starts(np.concatenate(list(map(np.diff, start)))), np.concatenate(item), np.concatenate(utility)
    )


def overflowing(rows: Rows) -> Faults:
    """The rows whose amounts are too large to add up in 64 bits."""
    magnitude = np.abs(rows.utility)
    if int(magnitude.max(initial=0)) * min(len(magnitude), MAX_ITEMS) <= MAX_TOTAL:
        return {}
    owner = np.repeat(np.arange(len(rows.start) - 1), np.diff(rows.start))
    near = np.flatnonzero(np.bincount(owner, magnitude) > MAX_TOTAL / 2).tolist()
    fault = Fault(Reason.OVER_MAX_AMOUNT, "its amounts add up to more than 64 bits hold; lower --decimals")
    sums = {row: sum(magnitude[rows.start[row] : rows.start[row + 1]].tolist()) for row in near}
    return {row: fault for row, total in sums.items() if total > MAX_TOTAL}


def _first_in_row(faults: Faults, start: Int64Array) -> Iterable[tuple[int, int]]:
    """Each row with a faulty entry, and its first such entry."""
    if not faults:
        return ()
    entries = np.sort(np.fromiter(faults, np.int64))
    rows, first = np.unique(np.searchsorted(start, entries, "right") - 1, return_index=True)
    return zip(rows.tolist(), entries[first].tolist(), strict=True)


class LineReader:
    """Reads both forms of `items`. The rows' items are codes of `table`, and may repeat within a row."""

    def __init__(self, layout: Layout, pricing: Pricing, decimals: int) -> None:
        self.table = NameTable("the item")
        self._layout = layout
        self._pricer = Pricer(layout, pricing, decimals, self.table)

    def read(self, transactions: list[Record], lineless: BoolArray) -> tuple[Rows, Faults]:
        """A row for each transaction. A `lineless` one is empty, and that of a faulty one means nothing."""
        baskets = fields.column(transactions, self._layout.items_field)
        kinds = set(map(type, baskets))
        faults: Faults = {}
        sizes = _sizes(baskets) if kinds in ({dict}, {list}) and not lineless.any() else None
        if sizes is None or sizes.min() == 0 or sizes.max() > MAX_ITEMS:
            faults = self._screen(transactions, baskets, lineless.tolist())
            sizes = _sizes(baskets)
        rows, late = self._read_baskets(baskets, sizes)
        return rows, overflowing(rows) | late | faults

    def read_skimmed(self, skimmed: Skimmed, lineless: BoolArray) -> tuple[Rows, list[int]]:
        """A row for each transaction, and which of them have a fault."""
        units, unpriced = self._pricer.price(skimmed.item, [(column, {}) for column in skimmed.numbers])
        rows, sizes = Rows(skimmed.start, skimmed.item, units), np.diff(skimmed.start)
        faulty = sizes == 0
        bad_lines = [*unpriced, *np.flatnonzero(skimmed.item < 0).tolist()]
        faulty[np.searchsorted(skimmed.start, bad_lines, "right") - 1] = True
        faulty[list(overflowing(rows))] = True
        if sizes[lineless].any():
            kept = np.repeat(~lineless, sizes)
            rows = Rows(starts(np.where(lineless, 0, sizes)), rows.item[kept], units[kept])
        return rows, np.flatnonzero(faulty & ~lineless).tolist()

    def _screen(self, transactions: list[Record], baskets: list[Any], lineless: list[bool]) -> Faults:
        """Leave in `baskets` only dicts and lists of a usable length, or empty ones in place of the rest."""
        faults: Faults = {}
        empty: Any = [] if list in set(map(type, baskets)) else {}
        for row, basket in enumerate(baskets):
            if lineless[row]:
                baskets[row] = empty
            elif type(basket) not in (dict, list) or not 0 < len(basket) <= MAX_ITEMS:
                if fault := self._judge(transactions[row], basket):
                    faults[row], baskets[row] = fault, empty
                else:
                    baskets[row] = dict(basket) if isinstance(basket, Mapping) else list(basket)
        return faults

    def _judge(self, transaction: Record, basket: Any) -> Fault | None:
        name = self._layout.items_field
        if basket is None:
            advice = hints.hint(transaction, "items")
            return Fault(Reason.NO_ITEMS, f"{name} is missing; {advice}")
        if not isinstance(basket, Mapping | list | tuple) and getattr(basket, "ndim", 0) != 1:
            return Fault(Reason.BAD_LAYOUT, f"{name} is {shown(basket)}, but must be an object or a list")
        if len(basket) > MAX_ITEMS:
            return Fault(
                Reason.TOO_MANY_ITEMS, f"{name} has {len(basket):,} lines; the limit is {MAX_ITEMS:,}"
            )
        return None if len(basket) else Fault(Reason.NO_ITEMS, f"{name} is empty")

    def _read_baskets(self, baskets: list[Any], sizes: Int64Array) -> tuple[Rows, Faults]:
        """Read them in one go if they are of one form and not too many, else in two groups."""
        kinds = set(map(type, baskets))
        if len(kinds) > 1:
            second = np.array([type(basket) is list for basket in baskets])
        elif sizes.sum() > _MOST_LINES:
            second = np.arange(len(baskets)) >= len(baskets) // 2
        else:
            return (self._read_lists if list in kinds else self._read_maps)(baskets, sizes)
        parts: list[Rows] = []
        faults: Faults = {}
        for chosen in (~second, second):
            places = np.flatnonzero(chosen).tolist()
            rows, found = self._read_baskets([baskets[place] for place in places], sizes[chosen])
            parts.append(rows)
            faults |= {places[row]: fault for row, fault in found.items()}
        return take_rows(join_rows(parts), np.argsort(np.argsort(second, kind="stable"))), faults

    def _read_maps(self, baskets: list[Record], sizes: Int64Array) -> tuple[Rows, Faults]:
        names = fields.flatten(baskets)
        item, bad_names = self.table.read(names)
        amounts, bad_numbers = read_numbers(fields.flatten(map(dict.values, baskets)), "the utility")
        units, too_large = self._pricer.units(amounts)
        missing = dict.fromkeys(np.flatnonzero(np.isnan(amounts.floats)).tolist(), UNPRICED)
        bad, start = missing | too_large | bad_numbers | bad_names, starts(sizes)
        return Rows(start, item, units), {
            row: Fault(bad[entry].reason, f"item {shown(names[entry])}: {bad[entry].detail}")
            for row, entry in _first_in_row(bad, start)
        }

    def _read_lists(self, baskets: list[Any], sizes: Int64Array) -> tuple[Rows, Faults]:
        layout, lines = self._layout, fields.flatten(baskets)
        records = lines
        if set(map(type, lines)) != {dict}:
            records = [dict(line) if isinstance(line, Mapping) else {} for line in lines]
        item, bad_names = self.table.read(fields.column(records, layout.item_field))
        columns: list[Column] = []
        for path in layout.amount_fields:
            values = fields.column(records, path)
            columns.append((None, {}) if fields.is_absent(values) else read_numbers(values, path))
        units, bad = self._pricer.price(item, columns)
        bad, start = bad | bad_names, starts(sizes)
        faults: Faults = {}
        for row, entry in _first_in_row(bad, start):
            reason, detail = self._explained(bad[entry], lines[entry], item[entry])
            faults[row] = Fault(reason, f"{layout.items_field}[{entry - start[row]}]: {detail}")
        return Rows(start, item, units), faults

    def _explained(self, fault: Fault, line: Any, code: int) -> Fault:
        """A line's fault, with advice if the layout may be the cause."""
        layout = self._layout
        if not isinstance(line, Mapping):
            example = '{"item": "tea", "utility": 1.2}'
            return Fault(Reason.BAD_LAYOUT, f"the line is {shown(line)}, but must be like {example}")
        line = dict(line)
        if fault is UNPRICED:
            return fault._replace(detail=self._pricer.why_unpriced(line, self.table.names[code]))
        if code < 0 and fields.column([line], layout.item_field)[0] is None:
            return fault._replace(detail=f"{layout.item_field} is missing; {hints.hint(line, 'item')}")
        for role in ("item",) if code < 0 else ("utility", "price", "cost"):
            path = getattr(layout, f"{role}_field")
            if isinstance(line.get(path), dict) and (advice := hints.guess({path: line[path]}, role)):
                return fault._replace(detail=f"{fault.detail}; {advice}")
        return fault
