"""Turns the lines of many transactions into rows of priced entries."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from miner.errors import Reason
from miner.formats.layout import Layout, Pricing, is_given
from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.messages import baskets
from miner.formats.messages.hints import Hints
from miner.formats.messages.order_fields import OrderFields
from miner.formats.messages.pricer import Pricer
from miner.formats.messages.records import Lines, Parsed, Records
from miner.formats.messages.rules import VOID_PATHS, Conditions, are_void
from miner.formats.rejection import Rejection, Rejections, shown
from miner.formats.values.earnings import UNKNOWN_COST, UNPRICED
from miner.formats.values.item_text import NameTable
from miner.formats.values.numbers import overflowing
from miner.hashes import content_hashes
from miner.native.arrays import BoolArray, Int32Array, Int64Array, starts
from miner.rows import Rows


class Entries(NamedTuple):
    """A row for each transaction. Its items are codes of the name table, and may repeat."""

    rows: Rows
    contents: Int64Array
    labels: dict[str, str]
    voided: Int64Array  # how many lines each has lost by their own word
    rejections: Rejections


class _Read(NamedTuple):
    entries: Entries  # without the rejections of lines
    bad_lines: dict[int, tuple[int, Rejection]]  # each row's first bad line
    item: Int32Array


def _first_in_row(lines: Iterable[int], start: Int64Array) -> Iterable[tuple[int, int]]:
    """Each row that has one of these lines, and its first such line."""
    if not len(entries := np.sort(np.fromiter(lines, np.int64))):
        return ()
    rows, first = np.unique(np.searchsorted(start, entries, "right") - 1, return_index=True)
    return zip(rows.tolist(), entries[first].tolist(), strict=True)


class LineReader:
    """Reading an order whose lines are all left out takes it back, in its `OrderFields`."""

    def __init__(self, layout: Layout, pricing: Pricing, decimals: int) -> None:
        self.table = NameTable("the item")
        self.skips = Conditions(layout.skip_line_when, "skip_line_when")
        self.pricer = Pricer(layout, pricing, decimals, self.table)
        self._layout, self._pricing = layout, pricing
        self.paths = [layout.item_field, layout.label_field, *self.skips.paths, *VOID_PATHS]

    def read_fast(self, lines: Lines, orders: Records, fields: OrderFields) -> Entries:
        """Its rejections only say which transactions to read again."""
        missing = np.flatnonzero((np.diff(lines.start) == 0) & ~fields.lineless).tolist()
        entries, bad_lines, _ = self._read(lines, orders, fields)
        entries.rejections.update(dict.fromkeys([*missing, *bad_lines], baskets.MISSING))
        return entries

    def read(self, orders: Parsed, fields: OrderFields, hints: Hints) -> Entries:
        layout = self._layout
        found: list[Any] = []
        rejections: Rejections = {}
        if layout.lines:
            lines, given, names = Lines(orders, np.arange(orders.count + 1)), list(orders.records), None
        else:
            found, rejections = baskets.baskets_of(orders, layout.items_field, fields.lineless)
            lines, given, names = baskets.lines_of(found, layout, self._pricing.count)
        if fields.returns.any():  # one that names no lines is for the whole order
            whole = [
                row
                for row, why in rejections.items()
                if why.reason == Reason.NO_ITEMS and fields.returns[row]
            ]
            fields.voided[whole] = True
            fields.take_back(fields.voided)
            rejections = {row: why for row, why in rejections.items() if not fields.voided[row]}
        for row, rejection in rejections.items():
            if rejection is baskets.MISSING:
                advice = hints.advice(orders.records[row], orders.records[row], "items")
                rejections[row] = rejection._replace(detail=f"{layout.items_field} is missing; {advice}")
            elif rejection is baskets.EMPTY:
                rejections[row] = rejection._replace(detail=f"{layout.items_field} is empty")
        entries, bad_lines, item = self._read(lines, orders, fields, names)
        for row, (line, rejection) in bad_lines.items():
            if found and type(found[row]) is dict:
                detail = "the utility is null or blank" if rejection is UNPRICED else rejection.detail
                rejections[row] = Rejection(rejection.reason, f"item {shown(given[line])}: {detail}")
                continue
            reason, detail = self._explained(rejection, orders.records[row], given[line], item[line], hints)
            place = "" if layout.lines else f"{layout.items_field}[{line - lines.start[row]}]: "
            rejections[row] = Rejection(reason, place + detail)
        entries.rejections.update(rejections)
        return entries

    def _read(
        self, lines: Lines, orders: Records, fields: OrderFields, names: list[Any] | None = None
    ) -> _Read:
        records, start, sizes = lines.records, lines.start, np.diff(lines.start)
        item, bad_names = self._items(lines, names)
        void = (
            np.zeros(len(item), np.bool_) if self._pricing.gross or self._layout.lines else are_void(records)
        )
        priced = self.pricer.price(lines, item, orders, void, fields.currencies)
        units, (hashes, *sent), bad = priced.units, priced.sent, priced.rejections | bad_names
        if fields.returns.any():
            units = np.where(np.repeat(fields.returns, sizes), -np.abs(units), units)
        void |= priced.removed
        left_out = void | self._skipped(records, item)
        voided, kept, kept_start = np.zeros(len(sizes), np.int64), item, start
        if left_out.any() or sizes[fields.lineless].any():
            wanted = ~left_out & np.repeat(~fields.lineless, sizes)
            voided = np.diff(starts((void & np.repeat(~fields.lineless, sizes)).astype(np.int64))[start])
            kept_start = starts(wanted.astype(np.int64))[start]
            fields.take_back((sizes > 0) & (np.diff(kept_start) == 0))
            bad = {line: bad[line] for line in bad if wanted[line]}
            kept, units, hashes = item[wanted], units[wanted], hashes[wanted]
            sent = [column[wanted] for column in sent]
        rows = Rows(kept_start, kept, units)
        contents = content_hashes(kept_start, np.arange(len(kept), dtype=np.int32), hashes, *sent)
        bad_orders = {row: why for row, why in priced.bad_orders.items() if not fields.lineless[row]}
        entries = Entries(rows, contents, self._labels(records, item), voided, overflowing(rows) | bad_orders)
        return _Read(entries, {row: (line, bad[line]) for row, line in _first_in_row(bad, start)}, item)

    def _skipped(self, records: Records, item: Int32Array) -> BoolArray:
        """A condition on the item also sees those in an object of utilities."""
        if (path := self._layout.item_field) not in self.skips.paths:
            return self.skips.met(records)
        names = self.table.names
        return self.skips.met(records, {path: [names[code] if code >= 0 else None for code in item.tolist()]})

    def _items(self, lines: Lines, names: list[Any] | None) -> tuple[Int32Array, Rejections]:
        """A blank item is its line's name. So is a missing one, if the layout says where names are."""
        layout, records, item = self._layout, lines.records, lines.item
        if item is not None and item.min(initial=0) >= 0:
            return item, {}
        values = records.values(layout.item_field, zero_is_blank=True)  # as a deleted product's id is
        if names is not None:
            pairs = zip(names, values, strict=True)
            values = (
                [value if name is None else name for name, value in pairs]
                if records.has_any(layout.item_field)
                else names
            )
        if item is None:
            item, bad = self.table.read(values)
        else:
            bad = dict.fromkeys(np.flatnonzero(item < 0).tolist(), UNPRICED)
        if bad and records.has_any(layout.label_field):
            may_be_missing = layout.layout is not None or is_given(layout.label_field)
            blank = np.array([line for line in bad if _is_blank(values[line])], np.int64)
            if not may_be_missing:
                blank = blank[records.holds(layout.item_field, blank)]
            item[blank] = self.table.read(records.values(layout.label_field, blank))[0]
            bad = {line: bad[line] for line in bad if item[line] < 0}
        return item, bad

    def _labels(self, records: Records, item: Int32Array) -> dict[str, str]:
        """The name on each item's last line."""
        if not records.has_any(self._layout.label_field):
            return {}
        names = self.table.names
        last = np.full(len(names) + 1, -1)
        last[item] = np.arange(len(item))
        codes = np.flatnonzero(last[:-1] >= 0)
        labels = zip(codes.tolist(), records.values(self._layout.label_field, last[codes]), strict=True)
        texts = ((names[code], label.strip()) for code, label in labels if type(label) is str)
        return {
            name: text
            for name, text in texts
            if 0 < len(text) <= MAX_NAME_LENGTH and text != name and text.isprintable()
        }

    def _explained(self, rejection: Rejection, order: Any, line: Any, code: int, hints: Hints) -> Rejection:
        """A line's rejection, with advice if the layout may be the cause."""
        layout, catalog = self._layout, self.pricer.catalog
        if not isinstance(line, Mapping):
            example = '{"item": "tea", "utility": 1.2}; for names alone, give --count'
            return Rejection(Reason.BAD_LAYOUT, f"the line is {shown(line)}, but must be like {example}")
        line = dict(line)
        item, quantity, price = (
            Parsed([line]).values(path)[0]
            for path in (layout.item_field, layout.quantity_field, layout.price_field)
        )
        name, detail = shown(self.table.names[code]) if code >= 0 else "", rejection.detail
        if rejection is UNKNOWN_COST:
            detail = f"{name} has no {'cost' if catalog.costs else 'profit'} in the catalog"
        elif rejection is UNPRICED:
            role = "quantity" if layout.quantity_field and _is_blank(quantity) else "price"
            path = getattr(layout, f"{role}_field") or role
            advice = hints.advice(order, line, role)
            detail = f"{name} has no {layout.utility_field or 'utility'} and no {path}; {advice}"
        elif code < 0 and item is None:
            detail = f"{layout.item_field} is missing; {hints.advice(order, line, 'item')}"
        elif any(
            isinstance(value, dict)
            for value in (item, price, line.get(layout.utility_field), line.get(layout.cost_field))
        ):
            detail = f"{detail}; {hints.advice(order, line, 'item' if code < 0 else 'price')}"
        return rejection._replace(detail=detail)


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
