"""Carries out a plan on a table, whole or in pieces of whole orders, and so makes a `Batch`."""

import logging
from collections import Counter
from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from miner.batch import CANCEL, NO_TIME, Batch
from miner.common.amounts import DECIMALS, MAX_TOTAL
from miner.common.hashes import content_hashes, name_hashes
from miner.common.rows import Rows, magnitude, merge_repeats
from miner.errors import BadInput, option, typed
from miner.formats.joining import join_batches
from miner.formats.layout import condition
from miner.formats.rejection import BadRows, Rejections, shown
from miner.formats.rules.earnings import earn, units_sold
from miner.formats.rules.plan import DAY, OF_LINES, OF_ORDERS, ROW, Plan, ReadReport
from miner.formats.settings import ReadSettings
from miner.formats.tables.lines import NUMBER_ROLES, OrderLines
from miner.formats.tables.rows import (
    Names,
    check_text,
    commonest_labels,
    first_codes,
    read_items,
    read_text,
    with_ids_carried,
    without_filler,
)
from miner.formats.tables.selection import check_currencies
from miner.formats.tables.shapes import row_ids, unlisted
from miner.formats.tables.table import WHOLE, Cells, CodedColumn, InputTable
from miner.formats.values.customers import customer_hashes
from miner.formats.values.dictionary import DistinctTexts
from miner.formats.values.numbers import by_name, floats_of
from miner.native.arrays import BoolArray, Int64Array, starts

log = logging.getLogger("miner")

_MOST_SLIPS = 0.02  # the share of lines that may give an item another value than its first line does
_MANY = 100_000  # orders


class _Pricer:
    def __init__(self, lines: OrderLines, plan: Plan) -> None:
        catalog, names = plan.pricing.read_catalog, [*lines.items.names, ""]
        self._by_item = not plan.all("profit", "total", "price")
        table = catalog.profits if self._by_item else catalog.costs
        is_listed = table and not (plan.pricing.count or "profit" in plan)
        self._listed = by_name(table, names, floats_of(table, names)) if is_listed else None
        by_unit = is_listed or plan.all("price", "cost", "kept", "returned") or plan.discount_as == "unit"
        self._lines = lines
        self._plan = plan if self._by_item or by_unit else plan.without("quantity")

    def check(self) -> None:
        lines, plan, checks = self._lines, self._plan, self._lines.checks
        needed = plan.all("profit", "total", "price", "quantity")
        for place in plan.all(*OF_LINES, *OF_ORDERS):
            (column := lines.numbers[place]).settle_doubts(checks)
            if place not in plan.all("status"):  # where a word is a mark
                # Whatever its cost or discount, the sale took place.
                checks.reject_values(column.column.codes, column.rejections, sales=place not in needed)
        for place in needed:
            checks.reject_blanks(lines.numbers[place].column)
        if self._listed:
            names, item, _ = lines.items
            what = f"profit in {option('profits')} or the catalog" if self._by_item else "cost in the catalog"
            unknown = np.isnan(self._listed.floats)[np.maximum(item, -1)]
            for place in plan.all("cost"):
                unknown &= lines.cells.columns[place].blanks()
            checks.reject(unknown, lambda row: f"{shown(names[item[row]])} has no {what}", sales=True)

    def units(self, decimals: int, with_catalog: bool = True) -> Int64Array:
        lines, plan = self._lines, replace(self._plan, decimals=decimals)
        units, rejections = np.empty(len(lines), np.int64), Rejections()
        for lot, sales in lines.lots(plan):
            if self._listed and with_catalog:
                role = "catalog_profit" if self._by_item else "catalog_cost"
                listed = self._listed.take(np.maximum(lines.items.codes[lot], -1))
                sales = replace(sales, numbers={**sales.numbers, role: listed})
            units[lot], bad, bad_orders = earn(sales, plan, lines.void[lot])
            for order, why in bad_orders.items():
                bad |= dict.fromkeys(range(sales.start[order], sales.start[order + 1]), why)
            rejections |= {lot.start + at: bad[at] for at in bad if lines.checks.good[lot.start + at]}
        if rejections:
            lines.checks.reject_values(np.arange(len(units), dtype=np.int32), rejections, sales=True)
        return units

    def contents(self, rows: Rows, kept: BoolArray | slice, decimals: int) -> Int64Array | None:
        """A hash of each order without the catalog's amounts, so that a new catalog does not change it."""
        if not self._listed:
            return None
        lines, plan = self._lines, self._plan
        quantity = takings = np.zeros(len(rows.item), np.int64)
        for place in plan.all("quantity"):
            quantity = (lines.numbers[place].floats(kept) + 0.0).view(np.int64)
        if not self._by_item:
            takings = self.units(decimals, with_catalog=False)[kept]
        return content_hashes(rows.start, rows.item, name_hashes(lines.items.names), quantity, takings)


class TableReader:
    def __init__(self, table: InputTable, settings: ReadSettings, bad: BadRows, report: ReadReport) -> None:
        self._table, self._settings, self._bad, self._report = table, settings, bad, report
        self._currencies: dict[str, MutableMapping[str, str]] = {}

    def pieces(self, plan: Plan, size: int = WHOLE) -> Iterator[Cells]:
        """The plan's columns, without the rows that are no order lines."""
        return with_ids_carried(self._pieces(plan, size), plan)

    def _pieces(self, plan: Plan, size: int) -> Iterator[Cells]:
        separator, [item] = self._settings.columns.item_separator, plan.all("item")
        keys = [place for place in plan.all("order", "item", "label") if place >= 0]
        places = [place for place in plan.all(*plan.places) if place >= 0]
        used = [at for at in plan.all(*plan.places.keys() - {"customer", "kind", "compared"}) if at >= 0]
        # Amounts and whole times are read as numbers, so nothing compares their codes.
        as_numbers = NUMBER_ROLES if "clock" in plan or DAY in plan.all("order") else (*NUMBER_ROLES, "time")
        may_repeat = set(plan.all(*as_numbers)) - set(plan.all(*plan.places.keys() - as_numbers))
        for cells in self._table.pieces(places, size, may_repeat):
            column = cells.columns[item]
            check_text(cells, used, None if column.blanks().any() else plan.place("label"))
            cells = without_filler(cells, keys, plan.all("profit", "total", "price", "quantity"))
            if ROW in plan.all("order"):
                cells.columns[ROW] = row_ids(cells)
            has_lists = isinstance(column.values, list) and tuple in set(map(type, column.values))
            yield unlisted(cells, item, separator or "") if separator or has_lists else cells

    def lines(self, cells: Cells, plan: Plan) -> OrderLines:
        return OrderLines(cells, plan, self._settings, self._bad, self._table.decimal_point)

    def batch(self, lines: OrderLines, plan: Plan, is_all: bool) -> Batch:
        """The orders of the selected lines. Only a whole table (`is_all`) may change decimals or items."""
        checks, decimals = lines.checks, plan.decimals
        if not len(lines):
            checks.settle()
            return Batch(Rows(lines.start, np.empty(0, np.int32), np.empty(0, np.int64)), [], decimals)
        times = self._first_times(lines) if "time" in plan else None
        check_currencies(lines, plan, self._currencies)
        pricer = _Pricer(lines, plan)
        pricer.check()
        units = pricer.units(decimals)
        if is_all and decimals == DECIMALS and (total := magnitude(units)) > MAX_TOTAL:  # as in dong
            decimals = max(0, DECIMALS - len(str(total // MAX_TOTAL)))
            units = pricer.units(decimals)
        checks.settle()

        kept = slice(None) if checks.good.all() else checks.good
        sizes = lines.sizes if isinstance(kept, slice) else lines.count(kept)
        self._note_oddities(lines, sizes, units)
        orders = np.flatnonzero(sizes)
        start, firsts = starts(sizes[orders]), lines.start[orders]
        if lines.line_ids:  # each line is a row of its own
            orders, firsts = np.repeat(orders, sizes[orders]), np.flatnonzero(checks.good)
            start = np.arange(len(orders) + 1)
        items, label, ids = lines.items, lines.column("label"), _names_of(lines.ids, firsts)
        streams, currencies = lines.streams and _names_of(lines.streams, firsts), None
        if (stated := lines.column("currency")) and not plan.pricing.count:  # a sign could be any of several
            currencies = list(map(self._currencies[stated.name].get, streams or [""] * len(firsts)))
        batch = Batch(
            rows := Rows(start, items.codes[kept], units[kept]),
            items.names,
            decimals,
            ids=ids,
            times=None if times is None else times[orders],
            streams=streams,
            labels=label and commonest_labels(label, items),
            contents=pricer.contents(rows, kept, decimals),
            customers=_customers(lines, orders),
            currencies=currencies,
            are_lines=lines.line_ids is not None,
            line_ids=lines.line_ids and _names_of(lines.line_ids, firsts),
        )
        batch = _with_levels(batch, lines, self._settings, is_all)
        if self._settings.for_topic:
            sold = np.concatenate([units_sold(sales, plan) for _, sales in lines.lots(plan)])
            counted = Rows(start.copy(), rows.item.copy(), sold[kept])
            batch = replace(batch, quantities=merge_repeats(counted, len(items.names)).utility)
        rows = self._bad.add_up(batch.rows, len(batch.names), lambda row: shown(ids[row]))
        batch = replace(batch, rows=rows)
        return join_batches([batch, _cancels(lines, batch)]) if self._settings.for_topic else batch

    def _first_times(self, lines: OrderLines) -> Int64Array | None:
        if not (times := lines.times):
            return None
        first = lines.spans(times.column.codes, times.values)[0]
        if self._settings.timed and (timeless := first == NO_TIME).any():
            cause = f"{times.column.name} is blank"
            lines.checks.reject(lines.of_orders(timeless), lambda _: cause, sales=True)
        return first

    def _note_oddities(self, lines: OrderLines, sizes: Int64Array, units: Int64Array) -> None:
        if np.count_nonzero(sizes) > 20 and sizes.max() == 1:
            doubt = f"Is {lines.plan.roles()['order']} the order's id?"
            self._report.warn("sizes", f"Every order has one item, so there are no bundles. {doubt}")
        if (paying := lines.pay_back & lines.checks.good).any():
            are_notes = (lines.count(paying) == sizes) & (lines.count(paying & (units != 0)) > 0)
            count, self._report.credit_notes_when = _told_apart(lines, are_notes, ~are_notes & (sizes > 0))
            self._report.credit_notes += count


def _cancels(lines: OrderLines, sales: Batch) -> Batch:
    """A cancel for each order, or line with an id, that was taken back. A worker may have counted it."""
    gone = lines.taken_back.copy()
    for names in filter(None, (lines.ids, lines.streams, lines.line_ids)):
        gone &= names.codes >= 0
    rows = np.flatnonzero(gone)
    if not lines.line_ids:
        rows = rows[~lines.whole_orders(lines.checks.good)[rows]]
        rows = rows[np.unique(np.searchsorted(lines.start, rows, "right"), return_index=True)[1]]
    none = sales.rows.utility[:0]
    return Batch(
        Rows(np.zeros(len(rows) + 1, np.int64), sales.rows.item[:0], none),
        [],
        sales.decimals,
        ids=_names_of(lines.ids, rows),
        ops=np.full(len(rows), CANCEL, np.uint8),
        streams=lines.streams and _names_of(lines.streams, rows),
        line_ids=lines.line_ids and _names_of(lines.line_ids, rows),
        quantities=none,
    )


def _told_apart(lines: OrderLines, notes: BoolArray, sales: BoolArray) -> tuple[int, str]:
    """How many credit notes there are, and a condition if their ids have their own letter, as in C536."""
    initials = np.array([*lines.ids.names, ""], "U1")[np.maximum(lines.ids.codes[lines.start[:-1]], -1)]
    found, [column, *others] = Counter(initials[notes].tolist()), lines.plan.all("order")
    for initial, count in found.most_common(1):
        is_own = count > 0.9 * found.total() and initial not in initials[sales]
        if is_own and initial.isalpha() and not others:
            return count, condition(lines.plan.names[column], initial) + "*"
    return found.total(), ""


def _customers(lines: OrderLines, orders: Int64Array) -> Int64Array | None:
    """Some exports name the buyer on an order's first row only, which may not count."""
    if not (column := lines.column("customer")):
        return None
    hashes, every_line = customer_hashes(column.values), np.ones(len(lines), np.bool_)
    _, found = lines.spans(column.codes, np.where(hashes == 0, NO_TIME, hashes), every_line)
    return np.where(found == NO_TIME, 0, found)[orders]


def _with_levels(batch: Batch, lines: OrderLines, settings: ReadSettings, is_all: bool) -> Batch:
    """The batch, which has an entry for each good line, with each item's value in the plan's levels."""
    levels, items, good = {}, lines.items, lines.checks.good
    terms = {term for filters in settings.filters for term in filters.terms}
    has_one_use = is_all and len(settings.levels) == 1 and not any(own.columns for own in settings.filters)
    for role in (role for role in lines.plan.places if role.startswith(("level ", "offered "))):
        column, (use, _, name) = lines.columns(role)[0], role.partition(" ")
        values = read_text(column)
        first = first_codes(values.codes, known := good & (values.codes >= 0), items)
        if known.any() and (differs := known & (values.codes != first[np.maximum(items.codes, 0)])).any():
            if use == "offered" and np.count_nonzero(differs) > _MOST_SLIPS * np.count_nonzero(known):
                continue  # it describes orders, not items
            if use == "level" and has_one_use and terms.issubset(values.names):
                # No mapping of items will do, so each line takes its own value now.
                codes = np.where(good, items.codes, len(items.names))
                own = read_items(column, CodedColumn(column.name, [*items.names, ""], codes))
                rows, levels = batch.rows._replace(item=own.codes[good]), {name: {n: n for n in own.names}}
                return replace(batch, rows=rows, names=own.names, labels=None, levels=levels)
            if name not in settings.levels and _describes_orders(values, lines):
                skip = typed({"skip_when": [condition(column.name, values.names[first.max()])]})
                raise BadInput(
                    f"{shown(name)} describes whole orders, but a filter chooses items. To leave out orders, "
                    f"give a condition such as `{skip}`; for a result for each value, give "
                    f"`{typed({'stream_column': column.name})}`"
                )
            row = lines.checks.first(differs)
            place, item = lines.checks.place(row), shown(items.names[items.codes[row]])
            log.warning("%s: %s has a different %s on an earlier row, which is used", place, item, name)
        if use == "offered" and not 1 < len(np.unique(first[first >= 0])) < len(items.names):
            continue
        pairs = zip(items.names, first.tolist(), strict=True)
        levels[name] = {item: values.names[code] for item, code in pairs if code >= 0}
    return replace(batch, levels=levels or None)


def _describes_orders(values: Names, lines: OrderLines) -> bool:
    """Whether the lines of an order never differ in it, as with a store."""
    first = np.repeat(values.codes[lines.start[:-1]], lines.sizes)
    return len(lines.sizes) < len(lines) and bool(((values.codes == first) | (values.codes < 0)).all())


def _names_of(column: Names, rows: Int64Array) -> Sequence[str]:
    """A list, unless there are so many that they are better left as they are."""
    names, codes = column.names, column.codes[rows]
    ascend = (np.diff(codes) > 0).all()
    if ascend and len(codes) > _MANY and isinstance(names, DistinctTexts):
        wanted = np.bincount(codes, minlength=len(names)).data
        text = names.text if all(wanted) else "\n".join(["", *compress(names, wanted), ""])
        return DistinctTexts(text, len(codes))
    every = list(names)
    return every if ascend and len(codes) == len(every) else list(map(every.__getitem__, codes.tolist()))
