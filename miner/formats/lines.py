"""Turns the `items` of many transactions into rows of priced entries."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from miner.amounts import MAX_TOTAL
from miner.errors import Reason
from miner.formats import fields
from miner.formats.faults import Fault, Faults, shown
from miner.formats.fields import Record
from miner.formats.layout import Layout, Pricing
from miner.formats.limits import MAX_ITEMS
from miner.formats.names import NameTable
from miner.formats.numbers import Numbers, line_units, profit_table, profits_of, read_numbers
from miner.formats.skim import Skimmed
from miner.rows import BoolArray, Int32Array, Int64Array, Rows, starts, take_rows

_LIKELY = {
    "items": "line_?items items lines products basket cart .",
    "item": "sku product_?id item_?(id|code) product code name title",
    "quantity": "quantity qty count units",
    "price": "unit_?price price (price|money).amount unit_?amount",
    "utility": "profit margin total amount revenue value",
}


def _sizes(groups: Sequence[Any]) -> Int64Array:
    return np.fromiter(map(len, groups), np.int64, len(groups))


def _is_scalar(value: object) -> bool:
    return value is not None and not isinstance(value, dict | list | bool)


def _holds_lines(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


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
        self._layout, self._pricing, self._decimals = layout, pricing, decimals
        self._profits = profit_table(pricing)

    def read(self, transactions: list[Record], lineless: BoolArray, from_json: bool) -> tuple[Rows, Faults]:
        """A row for each transaction. A `lineless` one is empty, and that of a faulty one means nothing."""
        baskets = fields.column(transactions, self._layout.items_field)
        kinds = set(map(type, baskets))
        faults: Faults = {}
        sizes = _sizes(baskets) if kinds in ({dict}, {list}) and not lineless.any() else None
        if sizes is None or sizes.min() == 0 or sizes.max() > MAX_ITEMS:
            faults = self._screen(transactions, baskets, lineless.tolist())
            kinds, sizes = set(map(type, baskets)), _sizes(baskets)
        if kinds == {dict, list}:
            rows, late = self._read_both(baskets, sizes, from_json)
        else:
            rows, late = (self._read_lists if list in kinds else self._read_maps)(baskets, sizes, from_json)
        return rows, overflowing(rows) | late | faults

    def read_skimmed(self, skimmed: Skimmed, lineless: BoolArray) -> tuple[Rows, list[int]]:
        """A row for each transaction, and which of them have a fault."""
        units, unpriced = self._price(skimmed.item, [(column, {}) for column in skimmed.numbers])
        rows, sizes = Rows(skimmed.start, skimmed.item, units), np.diff(skimmed.start)
        faulty = (sizes == 0) | (sizes > MAX_ITEMS)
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
            advice = fields.hint(transaction, "--items-field", _LIKELY["items"], _holds_lines)
            return Fault(Reason.NO_ITEMS, f"{name} is missing; {advice}")
        if not isinstance(basket, Mapping | list | tuple) and getattr(basket, "ndim", 0) != 1:
            return Fault(Reason.BAD_LAYOUT, f"{name} is {shown(basket)}, but must be an object or a list")
        if len(basket) > MAX_ITEMS:
            return Fault(
                Reason.TOO_MANY_ITEMS, f"{name} has {len(basket):,} lines; the limit is {MAX_ITEMS:,}"
            )
        return None if len(basket) else Fault(Reason.NO_ITEMS, f"{name} is empty")

    def _read_both(self, baskets: list[Any], sizes: Int64Array, from_json: bool) -> tuple[Rows, Faults]:
        listed = np.array([type(basket) is list for basket in baskets])
        parts: list[Rows] = []
        faults: Faults = {}
        for read, chosen in ((self._read_maps, ~listed), (self._read_lists, listed)):
            places = np.flatnonzero(chosen).tolist()
            rows, found = read([baskets[place] for place in places], sizes[chosen], from_json)
            parts.append(rows)
            faults |= {places[row]: fault for row, fault in found.items()}
        return take_rows(join_rows(parts), np.argsort(np.argsort(listed, kind="stable"))), faults

    def _read_maps(self, baskets: list[Record], sizes: Int64Array, from_json: bool) -> tuple[Rows, Faults]:
        names = fields.flatten(baskets)
        item, bad_names = self.table.read(names)
        amounts, bad_numbers = read_numbers(
            fields.flatten(map(dict.values, baskets)), "the utility", from_json
        )
        units, too_large = line_units(amounts, pricing=self._pricing, decimals=self._decimals)
        missing = np.flatnonzero(np.isnan(amounts.floats)).tolist()
        bad = dict.fromkeys(missing, Fault(Reason.NO_PRICE, "the utility is null or blank"))
        bad |= too_large | bad_numbers | bad_names
        start = starts(sizes)
        return Rows(start, item, units), {
            row: Fault(bad[entry].reason, f"item {shown(names[entry])}: {bad[entry].detail}")
            for row, entry in _first_in_row(bad, start)
        }

    def _read_lists(self, baskets: list[Any], sizes: Int64Array, from_json: bool) -> tuple[Rows, Faults]:
        layout, lines = self._layout, fields.flatten(baskets)
        paths = layout.amount_fields
        misshapen: Faults = {}
        if not from_json and set(map(type, lines)) != {dict}:
            misshapen = _make_records(lines)
        try:
            names, *values = fields.columns(lines, (layout.item_field, *paths))
        except (TypeError, AttributeError):
            misshapen = _make_records(lines)
            names, *values = fields.columns(lines, (layout.item_field, *paths))
        item, bad_names = self.table.read(names or [None] * len(lines))
        read = [
            read_numbers(column, path, from_json) if column else (None, {})
            for column, path in zip(values, paths, strict=True)
        ]
        units, bad = self._price(item, read)
        bad |= bad_names | misshapen
        start = starts(sizes)
        faults: Faults = {}
        for row, entry in _first_in_row(bad, start):
            reason, detail = bad[entry]
            if reason is Reason.NO_PRICE:
                detail = self._why_unpriced(lines[entry], self.table.names[item[entry]])
            elif reason is Reason.BAD_ITEM and (not names or names[entry] is None):
                advice = fields.hint(lines[entry], "--item-field", _LIKELY["item"], _is_scalar)
                detail = f"{layout.item_field} is missing; {advice}"
            faults[row] = Fault(reason, f"{layout.items_field}[{entry - start[row]}]: {detail}")
        return Rows(start, item, units), faults

    def _price(
        self, item: Int32Array, read: list[tuple[Numbers | None, Faults]]
    ) -> tuple[Int64Array, Faults]:
        """Price each line by its utility, else by its quantity. A field that is not needed is not judged."""
        (utility, faults), (quantity, bad_quantities), (price, bad_prices), (cost, bad_costs) = read
        units = np.zeros(len(item), np.int64)
        unpriced: BoolArray = np.ones(len(item), np.bool_)
        if utility:
            units, too_large = line_units(utility, pricing=self._pricing, decimals=self._decimals)
            unpriced = np.isnan(utility.floats)
            unpriced[list(faults)] = False
            faults |= too_large
        if self._profits is not None:
            price = profits_of(self._profits, *self._named(item))
            cost, bad_prices, bad_costs = None, {}, {}
        found = bad_costs | bad_prices | bad_quantities
        needy = unpriced
        if price and (quantity or not self._layout.quantity_field):
            products, too_large = line_units(
                price,
                quantity,
                cost,
                pricing=self._pricing,
                decimals=self._decimals,
                scaled=self._profits is None,
            )
            units = np.where(needy, products, units) if utility else products
            unpriced = needy & np.isnan(price.floats + quantity.floats if quantity else price.floats)
            found = too_large | found
        missing = dict.fromkeys(np.flatnonzero(unpriced).tolist(), Fault(Reason.NO_PRICE, ""))
        return units, missing | {line: fault for line, fault in found.items() if needy[line]} | faults

    def _named(self, item: Int32Array) -> tuple[list[str], Int32Array]:
        """The names in use and their places, with a blank name for the bad items."""
        names, places = self.table.used(item[item >= 0])
        spread = np.full(len(item), len(names), np.int32)
        spread[item >= 0] = places
        return [*names, ""], spread

    def _why_unpriced(self, line: Record, name: str) -> str:
        layout = self._layout
        if self._profits is not None and name not in self._profits:
            return f"{shown(name)} has no {layout.utility_field}, and is not in --profits"
        has_quantity = not layout.quantity_field or fields.column([line], layout.quantity_field)[0] not in (
            None,
            "",
        )
        lacking = "price" if has_quantity else "quantity"
        advice = fields.hint(line, f"--{lacking}-field", _LIKELY[lacking], _is_scalar)
        other = fields.hint(line, "--utility-field", _LIKELY["utility"], _is_scalar)
        if not advice.startswith("try"):
            advice = other if other.startswith("try") else advice + (" or --profits" if has_quantity else "")
        path = layout.price_field if has_quantity else layout.quantity_field
        return f"{shown(name)} has no {layout.utility_field or 'utility'} and no {path or lacking}; {advice}"


def _make_records(lines: list[Any]) -> Faults:
    """Leave only dicts in `lines`, with a fault for each that was no mapping."""
    faults: Faults = {}
    for index, line in enumerate(lines):
        if type(line) is not dict:
            lines[index] = dict(line) if isinstance(line, Mapping) else {}
            if not isinstance(line, Mapping):
                detail = f'the line is {shown(line)}, but must be like {{"item": "tea", "utility": 1.2}}'
                faults[index] = Fault(Reason.BAD_LAYOUT, detail)
    return faults
