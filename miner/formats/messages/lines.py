"""Turns the lines of many transactions into rows of priced entries."""

from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from miner.common.hashes import content_hashes, name_hashes
from miner.common.rows import Rows
from miner.errors import Reason
from miner.formats.layout import Layout, Pricing, is_given
from miner.formats.messages import baskets, changes
from miner.formats.messages.hints import Hints
from miner.formats.messages.labels import Labels, clean_label
from miner.formats.messages.order_fields import OrderFields, VoidFields
from miner.formats.messages.records import Lines, Parsed, Records
from miner.formats.messages.sales import ByCode, MessagePricer
from miner.formats.messages.unwrap import RETURNED
from miner.formats.rejection import Rejection, Rejections, overflowing, positions, rejecting, shown
from miner.formats.rules.conditions import Conditions, is_true, judged
from miner.formats.rules.earnings import UNKNOWN_COST, UNPRICED, Sales, emptied, paying_back, voided
from miner.formats.rules.voids import CANCELLED, VOID_NAME
from miner.formats.values.item_text import PLACEHOLDERS, NameTable, is_blank, is_placeholder
from miner.formats.values.numbers import Money
from miner.native.arrays import BoolArray, Int32Array, Int64Array, starts

_USUAL, _PLACEHOLDER, _VOID, _UNAVAILABLE = range(4)  # what an item's name says
_KINDS = dict.fromkeys(PLACEHOLDERS, _PLACEHOLDER) | {changes.UNAVAILABLE: _UNAVAILABLE}
_UNCLEAR_REFUND = Rejection(
    Reason.BAD_NUMBER,
    "the line pays money back and is marked refunded, so its sale may be left out already; if such sales are "
    "marked too, leave both out, as with --skip-line-when status=refunded, or else give --status-field=",
)


class Entries(NamedTuple):
    """A row for each transaction. Its items are codes of the name table, and may repeat."""

    rows: Rows
    contents: Int64Array
    labels: dict[str, str]
    voided: Int64Array  # how many lines each has lost by their own word
    credit_notes: BoolArray  # those that only pay money back
    rejections: Rejections


class _Read(NamedTuple):
    entries: Entries  # without the rejections of lines
    bad_lines: dict[int, tuple[int, Rejection]]  # each row's first bad line
    item: Int32Array


def _first_in_row(lines: Rejections, start: Int64Array) -> Iterable[tuple[int, int]]:
    """Each row that has one of these lines, and its first such line."""
    if not lines:
        return ()
    entries = np.sort(list(lines))
    rows, first = np.unique(np.searchsorted(start, entries, "right") - 1, return_index=True)
    return zip(rows.tolist(), entries[first].tolist(), strict=True)


def _kinds_of(names: list[str]) -> list[int]:
    kinds = list(map(_KINDS.get, names, repeat(_USUAL)))
    if VOID_NAME.search("\n".join(names)):
        return [_VOID if VOID_NAME.search(name) else kind for name, kind in zip(names, kinds, strict=True)]
    return kinds


def _currencies_of_money(sales: Sales, stated: list[str | None] | None) -> list[str | None]:
    """An order that states no currency has that of its first amount which carries one."""
    found = list(stated or repeat(None, len(sales.start) - 1))
    for role in filter(sales.numbers.__contains__, ("profit", "net", "total", "price")):
        exact, given = sales.numbers[role].exact, np.flatnonzero(sales.has(role))
        if exact and len(given) and isinstance(exact(int(given[0])), Money):
            rows, first = np.unique(np.searchsorted(sales.start, given, "right") - 1, return_index=True)
            for row, line in zip(rows.tolist(), given[first].tolist(), strict=True):
                found[row] = found[row] or getattr(exact(line), "currency", None)
    return found


class LineReader:
    """Reading an order whose lines are all left out takes it back, in its `OrderFields`."""

    def __init__(
        self, layout: Layout, pricing: Pricing, decimals: int, table: NameTable, has_schemas: bool
    ) -> None:
        self._has_schemas = has_schemas
        self._layout, self._pricing, self._table = layout, pricing, table
        self.skips = Conditions(layout.skip_line_when, "skip_line_when")
        self.pricer = MessagePricer(layout, pricing, decimals, table)
        self._no_goods = Conditions(() if pricing.gross else layout.preset.no_goods_when)
        self._hashes = ByCode(table, np.int64, name_hashes)
        self._kinds = ByCode(table, np.uint8, _kinds_of)
        self._labels, plan = Labels(), self.pricer.plan
        self._label_field = plan.name("label")
        self._void_fields = VoidFields(layout, plan)
        self.paths = [
            layout.item_field,
            self._label_field,
            *self.skips.paths,
            *self._no_goods.paths,
            *self._void_fields.paths,
        ]

    def read_fast(self, lines: Lines, orders: Records, fields: OrderFields) -> Entries:
        """Its rejections only say which transactions to read again."""
        missing = positions((lines.start[1:] == lines.start[:-1]) & ~fields.lineless)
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
        for row, rejection in list(rejections.items()):
            order = orders.records[row]
            is_deleted = layout.preset.deletes_by_id and order.keys() == {"id"}
            is_return = fields.returns[row] or RETURNED in order
            is_whole_return = is_return and rejection.reason == Reason.NO_ITEMS
            if is_deleted or is_whole_return or fields.marks[row]:
                fields.voided[row] = True
                del rejections[row]
            elif rejection is baskets.MISSING:
                advice = hints.advice(order, order, "items")
                rejections[row] = rejection._replace(detail=f"{layout.items_field} is missing; {advice}")
            elif rejection is baskets.EMPTY:
                rejections[row] = rejection._replace(detail=f"{layout.items_field} is empty")
        fields.take_back(fields.voided)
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
        sales = self.pricer.sales(lines, orders, fields.currencies)
        if self._has_schemas and any(currencies := _currencies_of_money(sales, fields.currencies)):
            fields.set_currencies(currencies, self._pricing.currency)
        void = self._void(sales, records, item, fields)
        (units, bad, bad_orders), stated = self.pricer.earn(sales, item, void)
        bad, negative = bad | bad_names, paying_back(sales, by_profit=False)
        if self._layout.lines:
            bad |= rejecting((fields.marks > 0) & ~void, _UNCLEAR_REFUND)
        void |= emptied(sales)
        if fields.returns.any() or records.has(RETURNED):
            returned = sales.of_lines(fields.returns) | judged(records.values(RETURNED), is_true)
            units, negative = np.where(returned & ~negative, -units, units), negative | returned
            void |= returned & self._pricing.gross
        # Without its last bits, in which two ways of reading a long number may differ.
        counts = sales.numbers.get("quantity")
        quantity = np.where(sales.has("quantity"), counts.floats + 0.0, 0) if counts else np.zeros(len(item))
        hashes, *sent = self._hashes.of_names().take(item), (quantity.view(np.int64) + 128) & -256, stated

        left_out = void | self._skipped(records, item)
        lost, kept, kept_start = np.zeros(len(sizes), np.int64), item, start
        if np.count_nonzero(left_out) or sizes @ fields.lineless:
            wanted = ~left_out & sales.of_lines(~fields.lineless)
            lost, kept_start = sales.total(void) * ~fields.lineless, starts(sales.total(wanted))
            is_empty = (sizes > 0) & (np.diff(kept_start) == 0)
            fields.voided |= is_empty & (lost > 0)
            fields.take_back(is_empty)
            bad, lost = {line: bad[line] for line in bad if wanted[line]}, lost * ~is_empty
            kept, units, hashes, negative = item[wanted], units[wanted], hashes[wanted], negative[wanted]
            sent = [column[wanted] for column in sent]
        rows = Rows(kept_start, kept, units)
        contents = content_hashes(kept_start, np.arange(len(kept), dtype=np.int32), hashes, *sent)
        credit_notes = np.zeros(len(sizes), np.bool_)
        if negative.any() and not self._layout.lines:
            credit_notes = Sales(kept_start, {}).total(negative) == np.maximum(np.diff(kept_start), 1)
        bad_orders = overflowing(rows) | {
            row: why for row, why in bad_orders.items() if not fields.lineless[row]
        }
        entries = Entries(
            rows, contents, self._read_labels(records, orders, item), lost, credit_notes, bad_orders
        )
        return _Read(entries, {row: (line, bad[line]) for row, line in _first_in_row(bad, start)}, item)

    def _void(self, sales: Sales, records: Records, item: Int32Array, fields: OrderFields) -> BoolArray:
        if self._pricing.gross:
            return np.zeros(len(item), np.bool_)
        marks = fields.marks.copy() if self._layout.lines else self._void_fields.marks(records)
        if not self._layout.lines and fields.marks.any():
            marks = np.maximum(marks, sales.of_lines(fields.marks))
        if (kinds := self._kinds.of_names()).any():
            marks[kinds.take(item) == _VOID] = CANCELLED
        void = voided(sales, marks, item) | self._no_goods.met(records.count, records.values)
        tip = self._table.get(self._layout.preset.tip)
        return void if tip is None else void | (item == tip)

    def _skipped(self, records: Records, item: Int32Array) -> BoolArray:
        """A condition on the item also sees those in an object of utilities."""

        def values_at(path: str) -> list[Any]:
            if path != self._layout.item_field:
                return records.values(path)
            return [self._table.names[code] if code >= 0 else None for code in item.tolist()]

        return self.skips.met(records.count, values_at)

    def _items(self, lines: Lines, names: list[Any] | None) -> tuple[Int32Array, Rejections]:
        """A blank item is its line's name. So is a missing one, if the layout says where names are."""
        layout, records, item = self._layout, lines.records, lines.item
        if item is not None and item.min(initial=0) >= 0:
            return self._without_placeholders(lines, item, {})
        values = records.values(layout.item_field, zero_is_blank=True)  # as a deleted product's id is
        if names is not None and records.has_any(layout.item_field):
            values = [value if name is None else name for name, value in zip(names, values, strict=True)]
        elif names is not None:
            values = names
        if item is None:
            item, bad = self._table.read(values)
        else:
            bad = rejecting(item < 0, UNPRICED)
        if bad and records.has_any(self._label_field):
            blank = np.array([line for line in bad if is_blank(values[line])], np.int64)
            if layout.layout is None and not is_given(layout.label_field):
                blank = blank[records.holds(layout.item_field, blank)]
            item[blank] = self._table.read(records.values(self._label_field, blank))[0]
            bad = {line: bad[line] for line in bad if item[line] < 0}
        return self._without_placeholders(lines, item, bad)

    def _without_placeholders(
        self, lines: Lines, item: Int32Array, bad: Rejections
    ) -> tuple[Int32Array, Rejections]:
        """The keys of an object of utilities are meant as they are."""
        if not (kinds := self._kinds.of_names()).any() or not (kinds := kinds.take(item)).any():
            return item, bad
        unavailable = Rejection(
            Reason.BAD_LAYOUT, f"the change leaves out the items; {changes.FULL_IDENTITY}"
        )
        bad |= rejecting(kinds == _UNAVAILABLE, unavailable)
        is_listed = np.isnan(lines.mapped[0].floats) if lines.mapped[0] else np.True_
        found = np.flatnonzero((kinds == _PLACEHOLDER) & is_listed & (not self._layout.literal_items))
        named = self._table.read(lines.records.values(self._label_field, found))[0]
        for line, code in zip(found.tolist(), named.tolist(), strict=True):
            if code >= 0 and not is_placeholder(self._table.names[code]):
                item[line] = code
            else:
                seen = f"the item is {shown(self._table.names[item[line]])}, which stands for no item"
                bad[line] = Rejection(
                    Reason.BAD_ITEM, f"{seen}; give --skip-line-when to leave it out, or --literal-items"
                )
        return item, bad

    def _read_labels(self, records: Records, orders: Records, item: Int32Array) -> dict[str, str]:
        if (path := self._layout.preset.labels) and orders.has(path):
            listed = (found.items() for found in orders.leaf(path) if isinstance(found, dict))
            return {name: text for pairs in listed for name, label in pairs if (text := clean_label(label))}
        return self._labels.read(records, self._label_field, item, self._table.names)

    def _explained(self, rejection: Rejection, order: Any, line: Any, code: int, hints: Hints) -> Rejection:
        """A line's rejection, with advice if the layout may be the cause."""
        layout, catalog = self._layout, self.pricer.catalog
        if not isinstance(line, Mapping) and not (self._pricing.count and code >= 0):
            example = '{"item": "tea", "utility": 1.2}; for names alone, give --count'
            return Rejection(Reason.BAD_LAYOUT, f"the line is {shown(line)}, but must be like {example}")
        fields = [
            getattr(layout, f"{role}_field") for role in ("item", "quantity", "price", "utility", "cost")
        ]
        line = dict(line) if isinstance(line, Mapping) else {}
        item, quantity, *amounts = (Parsed([line]).values(path)[0] for path in fields)
        name, detail = shown(self._table.names[code]) if code >= 0 else "", rejection.detail
        if rejection is UNKNOWN_COST:
            detail = f"{name} has no {'cost' if catalog.costs else 'profit'} in the catalog"
        elif rejection is UNPRICED:
            role = "quantity" if layout.quantity_field and is_blank(quantity) else "price"
            path = getattr(layout, f"{role}_field") or role
            detail = f"{name} has no {layout.utility_field or 'utility'} and no {path}"
            detail += f"; {hints.advice(order, line, role)}" * (path not in line)
        elif code < 0 and item is None and layout.item_field in line:
            detail = f"{layout.item_field} is null"
        elif code < 0 and item is None:
            detail = f"{layout.item_field} is missing; {hints.advice(order, line, 'item')}"
        elif any(isinstance(value, dict) for value in (item, *amounts)):
            detail = f"{detail}; {hints.advice(order, line, 'item' if code < 0 else 'price')}"
        return rejection._replace(detail=detail)
