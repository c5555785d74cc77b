"""Carries out a plan on a table, whole or in pieces of whole orders, and so makes a `Batch`."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from miner.amounts import DECIMALS, MAX_TOTAL
from miner.batch import NO_TIME, Batch
from miner.errors import BadInput
from miner.formats.bad_rows import BadRows
from miner.formats.layout import parse_condition
from miner.formats.limits import MAX_ITEMS
from miner.formats.questions import question
from miner.formats.rejection import Rejections, shown
from miner.formats.request import Request
from miner.formats.rules.conditions import Conditions
from miner.formats.rules.earnings import Sales, earn, emptied, voided
from miner.formats.rules.plan import NO_GOODS, OF_LINES, OF_ORDERS, ROW, VOID, Plan, Report
from miner.formats.tables import checks, kinds, marks
from miner.formats.tables.lines import OrderLines
from miner.formats.tables.names import Names, commonest_labels, first_codes, read_items, read_text
from miner.formats.tables.row_checks import check_text, without_filler
from miner.formats.tables.shapes import row_ids, unlisted
from miner.formats.tables.table import WHOLE, Cells, Column, Table, is_blank
from miner.formats.values.customers import customer_hashes
from miner.formats.values.distinct_texts import DistinctTexts
from miner.formats.values.item_text import PLACEHOLDERS
from miner.formats.values.numbers import profits_of
from miner.hashes import content_hashes, name_hashes
from miner.native.arrays import BoolArray, Int64Array, starts
from miner.rows import Rows, magnitude

log = logging.getLogger("miner")

_MANY = 100_000  # orders


class TableReader:
    def __init__(self, table: Table, request: Request, bad: BadRows, report: Report) -> None:
        self._table, self._request, self._bad, self._report = table, request, bad, report
        self._conditions: dict[str, Conditions] = {}
        self._currencies: dict[str, MutableMapping[str, str]] = {}
        self._named = request.named_columns()
        self._warned: set[str] = set()

    def pieces(self, plan: Plan, size: int = WHOLE) -> Iterator[Cells]:
        """The plan's columns, without the rows that are no order lines."""
        separator, [item] = self._request.columns.item_separator, plan.all("item")
        keys = [place for place in plan.all("order", "item", "label") if place >= 0]
        places = [place for place in plan.all(*plan.places) if place >= 0]
        used = [at for at in plan.all(*plan.places.keys() - {"customer", "kind", "compared"}) if at >= 0]
        for cells in self._table.pieces(places, size):
            column = cells.columns[item]
            check_text(cells, used, None if column.blanks().any() else plan.place("label"))
            cells = without_filler(cells, keys, plan.all("profit", "total", "price", "quantity"))
            if ROW in plan.all("order"):
                cells.columns[ROW] = row_ids(cells)
            has_lists = isinstance(column.values, list) and tuple in set(map(type, column.values))
            yield unlisted(cells, item, separator or "") if separator or has_lists else cells

    def lines(self, cells: Cells, plan: Plan) -> OrderLines:
        return OrderLines(cells, plan, self._request, self._bad, self._table.decimal_point)

    def select(self, lines: OrderLines) -> None:
        """Leave out the lines that do not count, and stop if the rest contradict the reading."""
        if not len(lines):
            return
        request, is_named = self._request, "order" in self._named
        for setting in ("skip_when", "cancel_when", "skip_line_when"):
            self._skip(lines, setting)
        if wanted := request.pricing.currency:
            self._leave_out(lines, checks.in_other_currencies(lines, wanted), f"not in {wanted}")
        self._read_times(lines)
        self._warn("ids", checks.check_ids(lines, is_named))
        if not request.pricing.gross:
            self._leave_out_voids(lines)
        self._report.left_out["held by two files", "order"] += checks.leave_out_repeats(
            lines, self._table.is_parquet, is_named
        )
        kinds.check_kinds(lines, request.layout.skip_line_when, "kind" in self._named)
        self._check_names(lines)

    def notes(self) -> Iterator[str]:
        """On each condition that has applied to nothing so far."""
        for conditions in self._conditions.values():
            yield from conditions.notes()

    def _warn(self, topic: str, text: str) -> None:
        """Once, however many pieces give cause."""
        if text and topic not in self._warned:
            self._warned.add(topic)
            log.warning("%s", text)

    def _leave_out(self, lines: OrderLines, chosen: BoolArray, reason: str) -> None:
        if (chosen := chosen & lines.checks.good).any():
            lines.checks.leave_out(chosen)
            lost, has_rest = lines.count(chosen), lines.count(lines.checks.good) > 0
            self._report.left_out[reason, "order"] += int(np.count_nonzero(lost[~has_rest]))
            self._report.left_out[reason, "line"] += int(lost[has_rest].sum())

    def _skip(self, lines: OrderLines, setting: str) -> None:
        """An order has a value if any of its lines has: some exports state it on the first only."""

        def column(field: str) -> Column:
            return lines.cells.columns[lines.plan.all(f"if {field}")[0]]

        def values_at(field: str) -> list[object]:
            return [
                None if is_blank(v) else v.strip() if isinstance(v, str) else v for v in column(field).values
            ]

        def of_rows(field: str, equal: BoolArray) -> BoolArray:
            rows = column(field).of_rows(equal)
            return rows if setting == "skip_line_when" else lines.whole_orders(rows)

        texts = getattr(self._request.layout, setting)
        if texts := [text for text in texts if f"if {parse_condition(text, setting).field}" in lines.plan]:
            conditions = self._conditions.setdefault(setting, Conditions(texts, setting))
            self._leave_out(
                lines, conditions.met(len(lines), values_at, of_rows), f"matching {conditions.option}"
            )

    def _read_times(self, lines: OrderLines) -> None:
        """A column that nobody asked for never stops the reading."""
        is_asked = self._request.timed or "time" in self._named
        try:
            lines.times = times = lines.read_times(lines.plan.date_order)
        except BadInput as error:
            if is_asked:
                raise
            self._warn("times", f"The orders are read without times. {error}")
            lines.times = lines.read_times("dmy")  # either order shows whether two days differ
            return
        if times and is_asked:
            lines.checks.reject_values(times.column.codes, times.rejections, sales=True)
        elif times and times.rejections:
            first = min(times.rejections)
            place, cause = lines.checks.place_of(times.column, first), times.rejections[first].detail
            self._warn("times", f"{place}: {cause}. Such orders are read without a time")
        lines.has_times = bool(times and (is_asked or (times.values != NO_TIME).any()))

    def _leave_out_voids(self, lines: OrderLines) -> None:
        if (found := marks.void_marks(lines) * lines.checks.good).any():
            by_sign = lines.pay_back.any() or "profit" in lines.plan
            signs = "quantity", "price", "total", "profit"
            lines.void = (
                lines.where(lambda sales, lot: voided(sales, found[lot], lines.items.codes[lot]), *signs)
                if by_sign
                else found > 0
            )
        gone = lines.void
        if lines.plan.all("kept", "returned"):
            gone = gone | lines.where(lambda sales, _: emptied(sales), "quantity", "kept", "returned")
        self._leave_out(lines, gone, VOID)
        lines.void |= (no_goods := marks.no_goods(lines))
        self._leave_out(lines, no_goods, NO_GOODS)
        for refunds in map(lines.numbers.__getitem__, lines.plan.all("refunded")):
            if (rows := refunds.column.of_rows(np.abs(refunds.numbers.floats) > 0) & lines.checks.good).any():
                place, name = lines.checks.place(lines.checks.first(rows)), shown(refunds.column.name)
                log.info("%s: %s refunds part of an order. Such amounts are not taken off", place, name)

    def _check_names(self, lines: OrderLines) -> None:
        row_checks, items, layout = lines.checks, lines.items, self._request.layout
        amounts = list(map(lines.numbers.__getitem__, lines.plan.all("price", "profit", "total")))
        for names in filter(None, [lines.ids, lines.streams, lines.line_ids, items]):
            # Rows that earn nothing, such as corrections of stock, are safe to skip.
            if names.faults:
                are_free = any(not amount.of_rows(names.codes < 0).floats.any() for amount in amounts)
                names.check(row_checks, sales=not are_free)
        # A placeholder for an id gathers unrelated lines, and so is likely to make the longest order.
        longest = lines.start[lines.sizes.argmax()]
        if (no_id := lines.id_of(longest)) in PLACEHOLDERS:
            stands_for = f"{lines.plan.name('order')} is {shown(no_id)}, which stands for no id"
            row_checks.reject(lines.ids.codes == lines.ids.codes[longest], lambda _: stands_for, sales=True)
        found = set() if layout.literal_items else PLACEHOLDERS.intersection(items.names)
        if found and (rows := items.of_rows([name in found for name in items.names]) & row_checks.good).any():
            name, row = lines.plan.name("item"), row_checks.first(rows)
            seen = f"{name} is {shown(items.names[items.codes[row]])}, which stands for no item"
            row_checks.reject(rows, lambda _: seen)
            if not self._request.columns.skip_bad_rows:
                skips = [f"{name}={items.names[code]}" for code in np.unique(items.codes[rows]).tolist()]
                raise question(
                    f"{row_checks.place(row)}: {seen}",
                    ({"skip_line_when": [*layout.skip_line_when, *skips]}, "to leave such lines out"),
                    ({"literal_items": True}, "if that is an item's name"),
                )
        if lines.sizes.max() > MAX_ITEMS:
            cause = f"has more lines than the limit of {MAX_ITEMS:,}"
            too_long = lines.of_orders(lines.sizes > MAX_ITEMS)
            row_checks.reject(
                too_long, lambda row: f"the order {shown(lines.id_of(row))} {cause}", sales=True
            )

    def batch(self, lines: OrderLines, plan: Plan, is_all: bool) -> Batch:
        """The orders of the selected lines. Only if that `is_all` may they settle decimals and items."""
        request, row_checks = self._request, lines.checks
        if not len(lines):
            row_checks.settle()
            return Batch(
                Rows(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.int64)), [], plan.decimals
            )
        times = self._first_times(lines) if "time" in plan else None
        checks.check_currencies(lines, plan, self._currencies)
        pricer = _TablePricer(lines, plan)
        pricer.check(self._named)
        units = pricer.units(plan)
        if is_all and plan.decimals == DECIMALS and (total := magnitude(units)) > MAX_TOTAL:  # as in dong
            plan = replace(plan, decimals=max(0, DECIMALS - len(str(total // MAX_TOTAL))))
            units = pricer.units(plan)
        row_checks.settle()

        kept = slice(None) if row_checks.good.all() else row_checks.good
        sizes = lines.sizes if isinstance(kept, slice) else lines.count(kept)
        counted, items, label = sizes > 0, lines.items, lines.column("label")
        firsts = lines.start[:-1][counted]
        if len(firsts) > 20 and sizes.max() == 1:
            order = plan.roles()["order"]
            self._warn(
                "sizes", f"Every order has one item, so there are no bundles. Is {order} the order's id?"
            )
        if lines.pay_back.any():
            self._note_credit_notes(lines, sizes, units)
        owners, line_ids = np.flatnonzero(counted), None
        if "line_id" in plan:  # each line is a row of its own
            owners = np.repeat(owners, sizes[counted])
            firsts, line_ids = np.flatnonzero(row_checks.good), lines.line_ids
        start = np.arange(len(owners) + 1) if line_ids else starts(sizes[counted])
        ids, rows = _names_of(lines.ids, firsts), Rows(start, items.codes[kept], units[kept])
        batch = Batch(
            rows,
            items.names,
            plan.decimals,
            ids=ids,
            times=None if times is None else times[owners],
            streams=lines.streams and _names_of(lines.streams, firsts),
            labels=label and commonest_labels(label, items),
            contents=pricer.contents(plan, rows, kept),
            customers=_customers(lines, owners),
            are_lines=line_ids is not None,
            line_ids=line_ids and _names_of(line_ids, firsts),
        )
        batch = _with_levels(batch, lines, is_all and len(request.levels) == 1)
        return replace(
            batch, rows=self._bad.add_up(batch.rows, len(batch.names), lambda row: shown(ids[row]))
        )

    def _note_credit_notes(self, lines: OrderLines, sizes: Int64Array, units: Int64Array) -> None:
        """Their ids may begin with a letter of their own, as in C536379."""
        paying = lines.pay_back & lines.checks.good
        are_notes = (lines.count(paying) == sizes) & (lines.count(paying & (units != 0)) > 0)
        self._report.credit_notes += int(np.count_nonzero(are_notes))
        initials = Counter(lines.id_of(line)[:1] for line in lines.start[:-1][are_notes][:1000].tolist())
        for initial, count in initials.most_common(1) if len(lines.plan.all("order")) == 1 else ():
            if initial.isalpha() and count > 0.9 * initials.total():
                sales = lines.start[:-1][~are_notes & (sizes > 0)]
                if not any(
                    lines.id_of(line).startswith(initial)
                    for line in sales[:: len(sales) // 2000 + 1].tolist()
                ):
                    self._report.credit_notes_when = f"{lines.plan.name('order')}={initial}*"

    def _first_times(self, lines: OrderLines) -> Int64Array | None:
        if not (times := lines.times):
            return None
        first = lines.spans(times.column.codes, times.values)[0]
        if self._request.timed and (first == NO_TIME).any():
            lines.checks.reject(
                lines.of_orders(first == NO_TIME), lambda _: f"{times.column.name} is blank", sales=True
            )
        return first


class _TablePricer:
    """Hands a table's numbers to the rules, and refuses the rows that lack one which they need."""

    def __init__(self, lines: OrderLines, plan: Plan) -> None:
        self._lines, self._plan, catalog = lines, plan, plan.pricing.read_catalog
        self._by_item = not plan.all("profit", "total", "price")
        table, names = catalog.profits if self._by_item else catalog.costs, [*lines.items.names, ""]
        is_listed = table and not (plan.pricing.count or "profit" in plan)
        self._listed = profits_of(table, names, np.arange(len(names))) if is_listed else None
        by_unit = is_listed or plan.all("price", "cost", "kept", "returned") or plan.discount_as == "unit"
        self._unused = {} if self._by_item or by_unit else {"quantity": None}

    def check(self, named: Mapping[str, object]) -> None:
        lines, plan, row_checks = self._lines, self._plan.with_roles(**self._unused), self._lines.checks
        needed = plan.all("profit", "total", "price", "quantity")
        for place in plan.all(*OF_LINES, *OF_ORDERS):
            (column := lines.numbers[place]).settle_doubts(row_checks)
            if place not in plan.all("status"):  # where a word is a mark
                # Whatever its cost or discount, the sale took place.
                row_checks.reject_values(column.column.codes, column.rejections, sales=place not in needed)
        for place in needed:
            row_checks.reject_blanks(lines.numbers[place].column)
        cost, items = plan.place("cost"), lines.items
        unknown = np.True_ if cost is None else lines.numbers[cost].column.blanks()
        if self._listed:
            what = "profit in --profits or the catalog" if self._by_item else "cost in the catalog"
            unlisted_rows = unknown & np.isnan(self._listed.floats)[np.maximum(items.codes, -1)]
            row_checks.reject(
                unlisted_rows, lambda row: f"{shown(items.names[items.codes[row]])} has no {what}", sales=True
            )
        elif cost is not None and (rows := unknown & row_checks.good).any():
            cause = f"{plan.names[cost]} is blank, and an unknown cost is not 0. Fill it in"
            advice = ", or give `--cost-column ''` to rank by takings" * ("cost" not in named)
            row_checks.reject(rows, lambda _: cause + advice, sales=True)

    def units(self, plan: Plan, with_catalog: bool = True) -> Int64Array:
        lines, plan, listed = (
            self._lines,
            plan.with_roles(**self._unused),
            self._listed if with_catalog else None,
        )
        roles = [role for role in (*OF_LINES, *OF_ORDERS) if role in plan]
        if (
            len(roles) == 1
            and not listed
            and 2 * len((only := lines.numbers[plan.all(*roles)[0]]).column.values) < len(lines)
        ):
            # One column says it all, so each of its values is priced once.
            count = len(only.column.values)
            values = Sales(np.array([0, count]), {roles[0]: only.numbers})
            units, rejections, _ = earn(values, plan, np.zeros(count, np.bool_))
            lines.checks.reject_values(only.column.codes, rejections, sales=True)
            return units[only.column.codes]
        units, rejections = np.empty(len(lines), np.int64), Rejections()
        for lot, start in lines.lots():
            sales = lines.sales(plan, lot, start)
            if listed:
                role = "catalog_profit" if self._by_item else "catalog_cost"
                sales = replace(
                    sales,
                    numbers={**sales.numbers, role: listed.take(np.maximum(lines.items.codes[lot], -1))},
                )
            units[lot], of_lines, of_orders = earn(sales, plan, lines.void[lot])
            for order, why in of_orders.items():
                of_lines |= dict.fromkeys(range(start[order], start[order + 1]), why)
            rejections |= {
                lot.start + at: why for at, why in of_lines.items() if lines.checks.good[lot.start + at]
            }
        if rejections:
            lines.checks.reject_values(np.arange(len(units), dtype=np.int32), rejections, sales=True)
        return units

    def contents(self, plan: Plan, rows: Rows, kept: BoolArray | slice) -> Int64Array | None:
        """What each order is apart from the catalog, by which it is known again after that has changed."""
        if not self._listed:
            return None
        lines, none, place = self._lines, np.zeros(len(rows.item), np.int64), plan.place("quantity")
        quantity = none if place is None else (lines.numbers[place].of_rows(kept).floats + 0.0).view(np.int64)
        takings = none if self._by_item else self.units(plan, with_catalog=False)[kept]
        return content_hashes(rows.start, rows.item, name_hashes(lines.items.names), quantity, takings)


def _customers(lines: OrderLines, orders: Int64Array) -> Int64Array | None:
    """Some exports name the buyer on an order's first row only, which may not count."""
    if not (column := lines.column("customer")):
        return None
    hashes = customer_hashes(column.values)
    found = lines.spans(column.codes, np.where(hashes == 0, NO_TIME, hashes), np.ones(len(lines), np.bool_))[
        1
    ]
    return np.where(found == NO_TIME, 0, found)[orders]


def _with_levels(batch: Batch, lines: OrderLines, may_replace: bool) -> Batch:
    """The batch, which has an entry for each good line, with each item's value in the plan's levels."""
    levels, items, good = {}, lines.items, lines.checks.good
    for name in (role.removeprefix("level ") for role in lines.plan.places if role.startswith("level ")):
        column = lines.cells.columns[lines.plan.all(f"level {name}")[0]]
        values = read_text(column)
        first = first_codes(values.codes, known := good & (values.codes >= 0), items)
        if known.any() and (differs := known & (values.codes != first[np.maximum(items.codes, 0)])).any():
            if may_replace:  # no mapping of items will do, so each line takes its own value now
                itself = Column(
                    column.name, [*items.names, ""], np.where(good, items.codes, len(items.names))
                )
                own = read_items(column, itself)
                rows, levels = batch.rows._replace(item=own.codes[good]), {name: {n: n for n in own.names}}
                return replace(batch, rows=rows, names=own.names, labels=None, levels=levels)
            row = lines.checks.first(differs)
            item = shown(items.names[items.codes[row]])
            log.warning(
                "%s: %s has another %s than above, and the first counts", lines.checks.place(row), item, name
            )
        codes = zip(items.names, first.tolist(), strict=True)
        levels[name] = {item: values.names[code] for item, code in codes if code >= 0}
    return replace(batch, levels=levels or None)


def _names_of(column: Names, rows: Int64Array) -> Sequence[str]:
    """A list, unless there are so many that they are better left as they are."""
    names, codes = column.names, column.codes[rows]
    if len(codes) <= _MANY or not isinstance(names, DistinctTexts) or (np.diff(codes) <= 0).any():
        return list(map(list(names).__getitem__, codes.tolist()))
    if len(codes) < len(names):
        wanted = np.bincount(codes, minlength=len(names)).data
        return DistinctTexts("\n".join(["", *compress(names, wanted), ""]), len(codes))
    return names
