"""Turns a table of order lines into a `Batch`."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from miner.amounts import DECIMALS, MAX_TOTAL
from miner.batch import NO_TIME, Batch
from miner.errors import BadInput
from miner.formats.bad_rows import BadRows
from miner.formats.layout import parse_zone
from miner.formats.limits import MAX_ITEMS
from miner.formats.rejection import shown
from miner.formats.request import Request
from miner.formats.tables import left_out, order_checks
from miner.formats.tables.choose_rule import choose_rule, money_columns
from miner.formats.tables.column_roles import Header
from miner.formats.tables.item_columns import first_values, with_levels
from miner.formats.tables.keys import ROW, choose_item, choose_order
from miner.formats.tables.lines import Lines, Times
from miner.formats.tables.local_numbers import NumberColumn, read_local_numbers
from miner.formats.tables.pricing import LinePricer
from miner.formats.tables.reconcile import Reconciled
from miner.formats.tables.row_checks import check_text, without_filler
from miner.formats.tables.sample import Sample
from miner.formats.tables.shape_hints import check_lists, other_shape
from miner.formats.tables.shapes import row_ids, unlisted
from miner.formats.tables.table import WHOLE, Cells, Table
from miner.formats.values.customers import customer_hashes
from miner.formats.values.distinct_texts import DistinctTexts
from miner.native.arrays import BoolArray, Int32Array, Int64Array, starts
from miner.rows import Rows, magnitude

log = logging.getLogger("miner")

_MANY = 100_000  # orders


class OrderReader:
    """Reads one table, whole or in pieces of whole orders."""

    def __init__(self, table: Table, request: Request, bad: BadRows) -> None:
        self._table, self._request, self._bad = table, request, bad
        settings, pricing, catalog = request.settings, request.pricing, request.catalog
        self.header = header = Header(table, settings.named())
        if header.offer("time"):
            header.offer("clock")
        if not choose_order(header, settings.order_column) and settings.item_separator:
            header.order.append(ROW)
        choose_item(header)
        money = money_columns(header, pricing, bool(catalog.profits), bool(catalog.costs))
        self._require(money is not None)
        self._money = list(dict.fromkeys(money or ()))
        if not pricing.count or pricing.currency:
            header.offer("currency")
        header.offer("customer")
        self._tests = left_out.tests_of(request, header)
        self._statuses = (
            [] if pricing.gross else list(filter(header.holds_values, left_out.status_columns(header)))
        )
        self._levels = {
            name: found[0] for name in request.levels if name and (found := header.look_for(name))
        }
        for name in request.levels:
            if name and name not in self._levels and not catalog.column(name):
                raise header.refusal(f"has no column {shown(name)} (--level), and no --catalog has")
        self._rule: Reconciled | None = None
        self._had_amounts: set[int] = set()  # the columns that had a say in it

    def _require(self, has_amounts: bool) -> None:
        header, settings = self.header, self._request.settings
        has = {"order": bool(header.order), "item": "item" in header.chosen}
        if not all(has.values()) and (shape := other_shape(header, not settings.no_header)):
            raise header.refusal(shape)
        if settings.item_separator is None:
            check_lists(header)
        elif settings.item_separator and not (self._request.pricing.count or self._request.catalog.profits):
            raise BadInput(
                "items that share a cell have no amounts of their own; give `--count`, or --profits"
            )
        missing = [f"--{role}-column" for role, found in has.items() if not found]
        if not has_amounts:
            missing.append(
                "either --utility-column (what a whole line earns), or --price-column or --profits "
                "(what one unit does). If it has no prices, give `--count`"
            )
        if missing:
            raise header.refusal(f"needs {', and '.join(missing)}")
        if self._request.timed and "time" not in header.chosen:
            raise header.refusal("needs --time-column for a window of time")

    def pieces(self, size: int = WHOLE, *, only_ids: bool = False) -> Iterator[Cells]:
        header, separator = self.header, self._request.settings.item_separator
        order = [place for place in header.order if place >= 0]
        keys = [*order, *(header.chosen[role] for role in ("item", "caption") if role in header.chosen)]
        outlets = list(filter(header.holds_values, header.like("outlet")))
        others = [*self._statuses, *outlets, *self._levels.values(), *(test.place for test in self._tests)]
        places = [*keys, *header.chosen.values(), *self._money, *others]
        if only_ids:
            places = [
                *keys,
                *(header.chosen[role] for role in ("time", "clock", "stream") if role in header.chosen),
            ]
        amounts = (
            [] if only_ids else [at for at in self._money if at in header.chosen.values()] or self._money
        )
        for cells in self._table.pieces(list(dict.fromkeys(places)), size):
            stands_in = cells.columns[header.chosen["item"]].blanks().any()
            check_text(
                cells, None if stands_in else header.chosen.get("caption"), header.chosen.get("customer")
            )
            cells = without_filler(cells, keys, amounts)
            if ROW in header.order:
                cells.columns[ROW] = row_ids(cells)
            yield unlisted(cells, header.chosen["item"], separator) if separator else cells

    def lines(self, cells: Cells) -> Lines:
        return Lines(cells, self.header, self._request.settings, self._bad)

    def read(self) -> Batch:
        [lines] = map(self.lines, self.pieces())
        return self.batch(lines, is_all=True)

    def batch(self, lines: Lines, is_all: bool = False) -> Batch:
        """The orders of some lines. Only if that `is_all` of them may they settle the decimals and items."""
        request, checks, header = self._request, lines.checks, self.header
        if not len(lines):
            checks.settle()
            return Batch(
                Rows(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.int64)),
                [],
                request.decimals,
            )
        discounts = [at for at in self._money if header.fits(at, "discount")]
        discounts += [header.chosen[role] for role in ("discount", "order_discount") if role in header.chosen]
        columns = {place: lines.cells.columns[place] for place in self._money}
        numbers = read_local_numbers(
            columns, request.settings.decimal_mark, self._table.decimal_point, discounts
        )
        times, gone = self._choose_lines(lines, numbers)
        pricer = self._pricer(lines, numbers, gone)
        order_checks.check_currencies(lines, pricer.used)
        pricer.check()
        units = pricer.units()
        # A currency such as the dong.
        if is_all and request.decimals == DECIMALS and (total := magnitude(units)) > MAX_TOTAL:
            pricer = replace(pricer, decimals=max(0, DECIMALS - len(str(total // MAX_TOTAL))))
            units = pricer.units()
        checks.settle()

        kept = slice(None) if checks.good.all() else checks.good
        sizes = lines.sizes if isinstance(kept, slice) else lines.count(kept)
        firsts, items = lines.start[:-1][sizes > 0], lines.items
        if len(firsts) > 20 and sizes.max() == 1:
            order = self._describe_order()
            log.warning("Every order has one item, so there are no bundles. Is %s the order's id?", order)
        ids = _names_of(lines.ids.names, lines.ids.codes[firsts])
        rows = Rows(starts(sizes[sizes > 0]), items.codes[kept], units[kept])
        caption = lines.column("caption")
        batch = Batch(
            rows,
            items.names,
            pricer.decimals,
            ids=ids,
            times=None if times is None else times[sizes > 0],
            streams=lines.streams and _names_of(lines.streams.names, lines.streams.codes[firsts]),
            labels=caption and first_values(caption, items),
            contents=pricer.contents(rows, kept),
            customers=_customers(lines, sizes > 0),
        )
        batch = with_levels(batch, lines, self._levels, is_all and len(request.levels) == 1)
        return replace(
            batch, rows=self._bad.add_up(batch.rows, len(batch.names), lambda row: shown(ids[row]))
        )

    def _choose_lines(self, lines: Lines, numbers: dict[int, NumberColumn]) -> tuple[Int64Array | None, str]:
        """Leave out what does not count. Gives each order's time, and a few words on what was cancelled."""
        request, checks = self._request, lines.checks
        left_out.skip(lines, self._tests)
        if request.pricing.currency:
            order_checks.keep_currency(lines, numbers.values(), request.pricing.currency)
        times, are_usable = self._times(lines)
        span = times and lines.spans(times.column.codes, times.values)
        order_checks.check_ids(lines, times, span, numbers)
        gone = "" if request.pricing.gross else left_out.leave_out_cancelled(lines, numbers, self._statuses)
        refunds = self.header.like("refunded amount", "refunded quantity")
        order_checks.leave_out_repeats(
            lines,
            [numbers[at] for at in numbers if at not in refunds],
            self._table.is_parquet,
        )
        for names in filter(None, [lines.ids, lines.streams, lines.items]):
            names.check(checks, sales=bool(names.faults) and not self._are_free(names.codes < 0, numbers))
        if lines.sizes.max() > MAX_ITEMS:
            cause = f"has more lines than the limit of {MAX_ITEMS:,}"
            too_long = lines.of_orders(lines.sizes > MAX_ITEMS)
            checks.reject(too_long, lambda row: f"the order {shown(lines.id_of(row))} {cause}", sales=True)
        if not (times and span and are_usable):
            return None, gone
        if request.timed and (span[0] == NO_TIME).any():
            checks.reject(
                lines.of_orders(span[0] == NO_TIME), lambda _: f"{times.column.name} is blank", sales=True
            )
        return span[0], gone

    def _are_free(self, rows: BoolArray, numbers: dict[int, NumberColumn]) -> bool:
        """Such as corrections of stock, which have no item and no price."""
        amounts = [numbers[at] for role, at in self.header.chosen.items() if role in ("price", "utility")]
        return any(not amount.of_rows(rows).floats.any() for amount in amounts)

    def _times(self, lines: Lines) -> tuple[Times | None, bool]:
        """And whether the orders can have them. A column that nobody asked for never stops the reading."""
        request, zone = self._request, parse_zone(self._request.layout.timezone)
        asked = request.timed or bool(request.settings.time_column)
        try:
            times = lines.times(zone, request.settings.date_order)
        except BadInput as error:
            if asked:
                raise
            log.warning("The orders are read without times. %s", error)
            return lines.times(zone, "dmy"), False  # either order shows whether two days differ
        if times and asked:
            lines.checks.reject_values(times.column.codes, times.rejections, sales=True)
        elif times and times.rejections:
            first = min(times.rejections)
            place = lines.checks.place_of(times.column, first)
            log.warning("%s: %s. Such orders are read without a time", place, times.rejections[first].detail)
        return times, bool(times and (asked or (times.values != NO_TIME).any()))

    def _pricer(self, lines: Lines, numbers: dict[int, NumberColumn], gone: str) -> LinePricer:
        """A later piece keeps the rule, unless it brings amounts in a column that had none."""
        request, header = self._request, self.header
        pricing, catalog = request.pricing, request.catalog
        with_amounts = {at for at, column in numbers.items() if np.nan_to_num(column.numbers.floats).any()}
        earlier = self._rule
        if not self._rule or with_amounts - self._had_amounts:
            for role in ("utility", "quantity", "price"):
                if role in header.chosen:
                    numbers[header.chosen[role]].settle_doubts(lines.checks)
            by_item = pricing.count or (bool(catalog.profits) and "utility" not in header.chosen)
            self._rule = choose_rule(Sample(lines, numbers), pricing, by_item)
            self._had_amounts |= with_amounts
        rule, total = self._rule
        if self._rule != earlier:
            roles = [
                f"{role} is {header.shown(header.chosen[role])}"
                for role in ("item", "time", "stream")
                if role in header.chosen
            ]
            earns = rule.describe(header, pricing.count, bool(catalog.costs))
            agrees = (
                f", which agrees with {header.shown(total)}"
                if total not in (None, rule.amount) and total is not None
                else ""
            )
            note = f"order is {self._describe_order()}, {', '.join(roles)}; a line earns {earns}{agrees}"
            log.info("%s: %s%s", header.file, note, gone and f"; {gone}")
        return LinePricer(lines, numbers, rule, pricing, catalog, request.decimals)

    def _describe_order(self) -> str:
        names = {place: self.header.shown(place) for place in self.header.order if place >= 0}
        return " with ".join(
            names.get(place, "the row" if place == ROW else "the day") for place in self.header.order
        )


def _customers(lines: Lines, counted: BoolArray) -> Int64Array | None:
    """Some exports name the buyer on an order's first row only."""
    if not (column := lines.column("customer")):
        return None
    hashes = customer_hashes(column.values)
    found = lines.spans(column.codes, np.where(hashes == 0, NO_TIME, hashes))[1][counted]
    return np.where(found == NO_TIME, 0, found)


def _names_of(names: Sequence[str], codes: Int32Array) -> Sequence[str]:
    """A list, unless there are so many that they are better left as they are."""
    if len(codes) <= _MANY or not isinstance(names, DistinctTexts) or (np.diff(codes) <= 0).any():
        return list(map(list(names).__getitem__, codes.tolist()))
    if len(codes) < len(names):
        wanted = np.bincount(codes, minlength=len(names)).data
        return DistinctTexts("\n".join(["", *compress(names, wanted), ""]), len(codes))
    return names
