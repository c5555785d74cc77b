"""Turns the lines of many transactions into rows of priced entries."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from miner.common.hashes import content_hashes, name_hashes
from miner.common.rows import Rows
from miner.errors import Reason, option, typed
from miner.formats.layout import Layout, Pricing, is_given
from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.messages import changes
from miner.formats.messages.orders import OrderFields, VoidFields
from miner.formats.messages.records import Lines, Records
from miner.formats.messages.sales import ByCode, MessagePricer
from miner.formats.messages.state import Labels, Pair
from miner.formats.messages.unwrap import DELETED, RETURNED
from miner.formats.rejection import Rejection, Rejections, overflowing, rejecting, shown
from miner.formats.rules.conditions import Conditions, is_true, judged
from miner.formats.rules.earnings import (
    UNPRICED,
    Sales,
    emptied,
    gross_amounts,
    paying_back,
    units_sold,
    voided,
)
from miner.formats.rules.voids import CANCELLED, REFUNDED, SOLD, VOID_NAME, paid_back_lines
from miner.formats.values.item_text import PLACEHOLDERS, NameTable, is_blank, is_placeholder
from miner.formats.values.numbers import Money
from miner.native.arrays import BoolArray, Int32Array, Int64Array, starts

_USUAL, _PLACEHOLDER, _VOID, _UNAVAILABLE = range(4)  # what an item's name says
_KINDS = dict.fromkeys(PLACEHOLDERS, _PLACEHOLDER) | {changes.UNAVAILABLE: _UNAVAILABLE}
_UNREAD = Rejection(Reason.BAD_LAYOUT, "only parsing can tell why the order has no lines")


class PricedLines(NamedTuple):
    rows: Rows  # one for each transaction. Its items are codes of the name table, and may repeat
    contents: Int64Array
    quantities: Int64Array | None
    item: Int32Array  # of every line, also of those that do not count
    labels: Int32Array | None  # likewise, the number that `Labels` has for its item with its name
    voided: Int64Array  # how many lines each transaction has lost by their own word
    credit_notes: BoolArray  # the transactions that only pay money back


def _label(name: object) -> str:
    text = name.strip() if type(name) is str else ""
    return text if len(text) <= MAX_NAME_LENGTH and text.isprintable() and text not in PLACEHOLDERS else ""


def _unclear_refund() -> Rejection:
    return Rejection(
        Reason.BAD_NUMBER,
        "the line is negative and marked as refunded, so the refund might count twice; if the sale is marked "
        f"too, leave both out with {typed({'skip_line_when': 'status=refunded'})}, and if it is not, "
        f"give {typed({'status_field': ''})} to add them up",
    )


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


def _without_lines(lines: Lines, orders: OrderFields) -> Rejections:
    """Such an order is void if it was deleted, is marked, or is a return. Gives the faults of the others."""
    faults, lineless = {**rejecting(np.diff(lines.start) == 0, _UNREAD), **lines.faults}, orders.lineless
    faults = {row: why for row, why in faults.items() if not lineless[row]}
    for row, why in faults.items():
        is_whole_return = orders.returns[row] and why.reason == Reason.NO_ITEMS
        orders.voided[row] = why is DELETED or is_whole_return or orders.marks[row]
    orders.take_back(orders.voided)
    return {row: why for row, why in faults.items() if not orders.voided[row]}


def _quantity_bits(sales: Sales) -> Int64Array:
    """For a hash: without the last bits, in which two ways of reading a long number may differ."""
    if not (counts := sales.numbers.get("quantity")):
        return np.zeros(len(sales), np.int64)
    return (np.where(sales.has("quantity"), counts.floats + 0.0, 0).view(np.int64) + 128) & -256


class LineReader:
    def __init__(
        self, layout: Layout, pricing: Pricing, decimals: int, table: NameTable, with_quantities: bool
    ) -> None:
        self._layout, self._pricing, self._table = layout, pricing, table
        self._with_quantities = with_quantities
        self.skips = Conditions(layout.skip_line_when, "skip_line_when")
        self.pricer = MessagePricer(layout, pricing, decimals, table)
        self._no_goods = Conditions(() if pricing.gross else layout.preset.no_goods_when)
        self._hashes, self._kinds = ByCode(table, np.int64, name_hashes), ByCode(table, np.uint8, _kinds_of)
        self._label_field = self.pricer.plan.name("label")
        self._void_fields = VoidFields(layout, self.pricer.plan)
        tested = (path for group in (self.skips, self._no_goods, self._void_fields) for path in group.paths)
        self.paths = [layout.item_field, self._label_field, *tested]

    def read(self, lines: Lines, orders: OrderFields, labels: Labels, may_have_money: bool) -> PricedLines:
        """It takes back the orders whose lines are all left out, and rejects those with a bad one."""
        records, start, sizes = lines.records, lines.start, np.diff(lines.start)
        faults = {} if sizes.all() else _without_lines(lines, orders)
        item, bad_names = self._items(lines)
        sales = self.pricer.sales(lines, orders.records, orders.currencies)
        if may_have_money and any(currencies := _currencies_of_money(sales, orders.currencies)):
            orders.set_currencies(currencies, self._pricing.currency)
        named = self._label_numbers(records, item, labels)
        void = self._void(sales, records, item, orders, labels.are_void(named))
        (units, bad, bad_orders), stated = self.pricer.earn(sales, item, void)
        bad, negative = bad | bad_names, paying_back(sales, by_profit=False)
        quantities = [units_sold(sales, self.pricer.plan)] if self._with_quantities else []
        if self._layout.lines and (unclear := (orders.marks > 0) & ~void).any():
            bad |= rejecting(unclear, _unclear_refund())
        void |= emptied(sales)
        if orders.returns.any() or records.has(RETURNED):
            returned = sales.of_lines(orders.returns) | judged(records.values(RETURNED), is_true)
            units, *quantities = (np.where(returned & ~negative, -own, own) for own in (units, *quantities))
            negative, void = negative | returned, void | (returned & self._pricing.gross)

        columns: list[Any] = [item, units, negative, _quantity_bits(sales), stated, *quantities]
        left_out, lost, kept = void | self._skipped(records, item), np.zeros(len(sizes), np.int64), start
        wanted = ~left_out
        if np.count_nonzero(left_out) or sizes @ orders.lineless:
            wanted &= sales.of_lines(~orders.lineless)
            lost, kept = sales.total(void) * ~orders.lineless, starts(sales.total(wanted))
            is_empty = (sizes > 0) & (np.diff(kept) == 0)
            orders.voided |= is_empty & (lost > 0)
            orders.take_back(is_empty)
            bad, lost = {line: bad[line] for line in bad if wanted[line]}, lost * ~is_empty
            columns = [column[wanted] for column in columns]
        self.pricer.note_costs(sales, wanted)
        codes, units, negative, bits, stated, *quantities = columns
        rows, credit_notes = Rows(kept, codes, units), np.zeros(len(sizes), np.bool_)
        if negative.any() and not self._layout.lines:
            credit_notes = Sales(kept, {}).total(negative) == np.maximum(np.diff(kept), 1)

        lineless, orders.bad_lines = orders.lineless, dict(_first_in_row(bad, start))
        orders.rejections |= overflowing(rows) | {
            row: why for row, why in bad_orders.items() if not lineless[row]
        }
        orders.rejections |= faults | {row: bad[line] for row, line in orders.bad_lines.items()}
        contents = content_hashes(kept, codes, self._hashes.of_names(), bits, stated)
        return PricedLines(rows, contents, next(iter(quantities), None), item, named, lost, credit_notes)

    def _void(
        self,
        sales: Sales,
        records: Records,
        item: Int32Array,
        orders: OrderFields,
        by_label: BoolArray | None,
    ) -> BoolArray:
        if self._pricing.gross:
            return np.zeros(len(item), np.bool_)
        marks, refunds = orders.marks.copy(), orders.refunds
        if not self._layout.lines:
            marks, refunds = self._void_fields.read(records)
            marks = np.maximum(marks, sales.of_lines(orders.marks)) if orders.marks.any() else marks
            if orders.refunds is not None:
                refunds = np.fmax(sales.of_lines(orders.refunds), 0 if refunds is None else refunds)
        if refunds is not None:
            full = paid_back_lines(
                refunds, np.maximum(gross_amounts(sales), 0), None if self._layout.lines else sales.start
            )
            marks[full & (marks == SOLD)] = REFUNDED
        if (kinds := self._kinds.of_names()).any():
            marks[kinds.take(item) == _VOID] = CANCELLED
        if by_label is not None:
            marks[by_label] = CANCELLED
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

    def _items(self, lines: Lines) -> tuple[Int32Array, Rejections]:
        """A blank item is its line's name. So is a missing one, if the layout says where names are."""
        layout, records, item, names = self._layout, lines.records, lines.item, lines.names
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
            Reason.BAD_LAYOUT, f"the change event leaves out the items; {changes.FULL_IDENTITY}"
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
                advice = (
                    f"give {option('skip_line_when')} to leave it out, or {typed({'literal_items': True})}"
                )
                bad[line] = Rejection(Reason.BAD_ITEM, f"{seen}; {advice}")
        return item, bad

    def _label_numbers(self, records: Records, item: Int32Array, labels: Labels) -> Int32Array | None:
        path, items = self._label_field, self._table.names
        if not records.has_any(path):
            return None

        def read(chosen: Int64Array) -> Iterator[Pair | None]:
            for code, name in zip(item[chosen].tolist(), records.values(path, chosen), strict=True):
                yield (items[code], label) if code >= 0 and (label := _label(name)) else None

        records.mix_texts(path, hashes := self._hashes.of_names().take(item))
        return labels.numbers(hashes, read)

    def stated_labels(self, orders: Records) -> dict[str, str] | None:
        """Those that `iihum produce` has found in a whole file."""
        if not orders.has(path := self._layout.preset.labels):
            return None
        listed = (found.items() for found in orders.leaf(path) if isinstance(found, dict))
        return {item: label for pairs in listed for item, name in pairs if (label := _label(name))}
