"""Decides which lines of a table count, and stops if those contradict the reading."""

import logging
import re
from collections.abc import Iterator

import numpy as np

from miner.batch import NO_TIME
from miner.errors import BadInput, typed
from miner.formats.layout import parse_condition
from miner.formats.rejection import shown
from miner.formats.roles import OF_LINE, OF_ORDER, fits, key, says
from miner.formats.rules import voids
from miner.formats.rules.conditions import Conditions
from miner.formats.rules.earnings import Sales, emptied, voided
from miner.formats.rules.kinds import FEW
from miner.formats.rules.plan import NO_GOODS, VOID, Plan, Report
from miner.formats.rules.voids import CANCELLED, REFUNDED
from miner.formats.settings import ReadSettings
from miner.formats.tables import checks
from miner.formats.tables.lines import OrderLines
from miner.formats.tables.table import Column
from miner.formats.values.item_text import is_blank
from miner.native.arrays import BoolArray, UInt8Array

_NO_GOODS = re.compile(r"Tip|Gift Card(?: - .*)?")  # as Shopify's export names them
log = logging.getLogger("miner")


def _may_be_of_orders(column: Column) -> bool:
    """A column that only ever marks what is void marks single lines, unless its name or a date says more."""
    if says(column.name, OF_LINE):
        return False
    marks = voids.marks_of(column.name, list(column.values)).tolist()
    has_others = any(not (mark or is_blank(value)) for mark, value in zip(marks, column.values, strict=True))
    is_dated = any(map(voids.is_date, column.values)) and not says(column.name, "void|delete")
    return has_others or is_dated or says(column.name, OF_ORDER)


def _by_status(lines: OrderLines, column: Column, may_be_of_orders: bool) -> UInt8Array | None:
    """A status that an order states on only one of its lines is for them all, unless it is a line's own."""
    marks = voids.marks_of(column.name, list(column.values))
    if not marks.any():
        return None
    marks, stated = marks[column.codes], ~column.blanks()
    if stated.all() or not may_be_of_orders:
        return marks
    of_orders = np.maximum.reduceat(marks, lines.start[:-1]) * (lines.count(stated) == 1)
    return np.asarray(np.maximum(marks, lines.of_orders(of_orders)))


def _paid_back(lines: OrderLines, refunded: int) -> BoolArray:
    """The lines of which as much was paid back as their greatest total, which may be their order's."""
    back = lines.numbers[refunded].of_rows(slice(None)).floats
    if "paid" not in lines.plan:  # a refund that merely exceeds its line may be for another of the order
        own = np.maximum(lines.rough_amounts(), 0)
        whole = lines.of_orders(np.add.reduceat(own, lines.start[:-1]))
        is_own = voids.paid_back(back, [own]) & (np.abs(back) <= own + 0.005)
        return np.asarray(is_own | lines.whole_orders(voids.paid_back(back, [whole])))
    totals = [lines.numbers[at].of_rows(slice(None)).floats for at in lines.plan.all("paid")]
    full = voids.paid_back(back, totals)
    is_of_order = lines.of_orders(lines.count(~np.isnan(np.fmax.reduce(totals))) == 1)
    return np.asarray(full | lines.whole_orders(full & is_of_order))


def _names(lines: OrderLines) -> list[Column]:
    return [lines.cells.columns[place] for place in lines.plan.all("item", "label")]


def _void_marks(lines: OrderLines, of_orders: dict[int, bool]) -> UInt8Array:
    plan, marks = lines.plan, np.zeros(len(lines), np.uint8)
    for place in plan.all("status"):
        column = lines.cells.columns[place]
        if place not in of_orders:
            of_orders[place] = _may_be_of_orders(column)
        if (found := _by_status(lines, column, of_orders[place])) is not None:
            np.maximum(marks, found, out=marks)
    # A net amount or quantity has lost its refunds already.
    is_gross = plan.all("price", "total") and not any(
        fits(name, "net") or says(name, "^net(quantity|qty)") for name in plan.names
    )
    for place in plan.all("refunded") if "paid" in plan or is_gross else ():
        if np.nan_to_num(lines.numbers[place].numbers.floats).any():
            np.maximum(marks, _paid_back(lines, place) * np.uint8(REFUNDED), out=marks)
    for column in _names(lines):
        if voids.VOID_NAME.search(column.joined() or "\n".join(map(str, column.values))):
            marks[column.where(lambda name: voids.VOID_NAME.search(str(name)))] = CANCELLED
    return marks


def _no_goods(lines: OrderLines) -> BoolArray:
    """Tips and gift cards."""
    found = np.zeros(len(lines), np.bool_)
    for column in _names(lines):
        if key(column.name) == "linename":
            found |= column.where(lambda name: _NO_GOODS.fullmatch(str(name)))
    return found


def _unknown_statuses(lines: OrderLines) -> str:
    """A note on the lines that count although their status is not known to be that of a sale."""
    for column in map(lines.cells.columns.__getitem__, lines.plan.all("status")):
        if len(column.values) > FEW or not says(column.name, "status|statut|estado|статус"):
            continue
        texts = {code: text for code, text in enumerate(column.values) if type(text) is str and text.strip()}
        odd = [code for code, text in texts.items() if not (voids.stands(text) or voids.by_status(text))]
        if odd and not says(column.name, "return|refund"):
            rows = np.bincount(column.codes[lines.checks.good], minlength=len(column.values))
            found = sorted(filter(rows.__getitem__, odd), key=rows.__getitem__)
            if found and np.count_nonzero(rows[list(texts)]) > 1:
                listed = ", ".join(f"{shown(texts[code])} ({rows[code]:,})" for code in found)
                option = typed({"skip_when": f"{column.name}={texts[found[0]].strip()}"})
                return (
                    f"Rows count as sales where {shown(column.name)} is {listed}. "
                    f"If one of these is no sale, leave it out as with `{option}`"
                )
    return ""


def _partial_refund(lines: OrderLines) -> str:
    """A note on the first line that counts although money was paid back."""
    for refunds in map(lines.numbers.__getitem__, lines.plan.all("refunded")):
        if (rows := refunds.column.of_rows(np.abs(refunds.numbers.floats) > 0) & lines.checks.good).any():
            place, name = lines.checks.place(lines.checks.first(rows)), shown(refunds.column.name)
            return f"{place}: {name} refunds part of an order. Such amounts are not taken off"
    return ""


class LineSelector:
    """Serves all the pieces of one table."""

    def __init__(self, plan: Plan, settings: ReadSettings, report: Report, is_one_table: bool) -> None:
        self._settings, self._report, self._is_one_table = settings, report, is_one_table
        self._named = settings.named_columns()
        self._of_orders: dict[int, bool] = {}  # for each status, settled by the whole table or its sample
        self._conditions: dict[str, Conditions] = {}
        for setting in ("skip_when", "cancel_when", "skip_line_when"):
            texts = getattr(settings.layout, setting)
            usable = [text for text in texts if f"if {parse_condition(text, setting).field}" in plan]
            self._conditions |= {setting: Conditions(usable, setting)} if usable else {}

    def select(self, lines: OrderLines) -> None:
        if not len(lines):
            return
        settings, has_named_id = self._settings, "order" in self._named
        for setting, conditions in self._conditions.items():
            met = _meeting(lines, conditions, whole_orders=setting != "skip_line_when")
            if setting == "cancel_when":
                lines.taken_back |= met & lines.checks.good
            self._leave_out(lines, met, f"matching {conditions.option}")
        if wanted := settings.pricing.currency:
            self._leave_out(lines, checks.in_other_currencies(lines, wanted), f"not in {wanted}")
        self._read_times(lines)
        self._report.warn("ids", checks.check_ids(lines, has_named_id))
        if not settings.pricing.gross:
            self._leave_out_voids(lines)
        repeats = checks.leave_out_repeats(lines, self._is_one_table, has_named_id)
        self._report.left_out["held by two files", "order"] += repeats
        checks.check_kinds(lines, settings.layout.skip_line_when, "kind" in self._named)
        checks.check_names(lines, settings)

    def notes(self) -> Iterator[str]:
        """On each condition that has applied to nothing so far."""
        for conditions in self._conditions.values():
            yield from conditions.notes()

    def _leave_out(self, lines: OrderLines, chosen: BoolArray, reason: str) -> None:
        if (chosen := chosen & lines.checks.good).any():
            lines.checks.leave_out(chosen)
            lost, has_rest = lines.count(chosen), lines.count(lines.checks.good) > 0
            self._report.left_out[reason, "order"] += int(np.count_nonzero(lost[~has_rest]))
            self._report.left_out[reason, "line"] += int(lost[has_rest].sum())

    def _read_times(self, lines: OrderLines) -> None:
        """A column that nobody asked for never stops the reading."""
        is_asked = self._settings.timed or "time" in self._named
        try:
            lines.times = times = lines.read_times(lines.plan.date_order)
        except BadInput as error:
            if is_asked:
                raise
            self._report.warn("times", f"The orders are read without times. {error}")
            lines.times = lines.read_times("dmy")  # either order shows whether two days differ
            return
        if times and is_asked:
            lines.checks.reject_values(times.column.codes, times.rejections, sales=True)
        elif times and times.rejections:
            first = min(times.rejections)
            place, cause = lines.checks.place_of(times.column, first), times.rejections[first].detail
            self._report.warn("times", f"{place}: {cause}. Such orders are read without a time")
        lines.has_times = bool(times and (is_asked or (times.values != NO_TIME).any()))

    def _leave_out_voids(self, lines: OrderLines) -> None:
        found = _void_marks(lines, self._of_orders) * lines.checks.good

        def are_void(sales: Sales, lot: slice) -> BoolArray:
            return voided(sales, found[lot], lines.items.codes[lot])

        lines.void = gone = found > 0
        if gone.any() and (lines.pay_back.any() or "profit" in lines.plan):
            lines.void = gone = lines.where(are_void, "quantity", "price", "total", "profit")
        if lines.plan.all("kept", "returned"):
            gone = gone | lines.where(lambda sales, _: emptied(sales), "quantity", "kept", "returned")
        lines.taken_back |= gone & lines.checks.good
        self._leave_out(lines, gone, VOID)
        lines.void |= (no_goods := _no_goods(lines))
        self._leave_out(lines, no_goods, NO_GOODS)
        self._report.warn("statuses", _unknown_statuses(lines))
        if note := _partial_refund(lines):
            log.info("%s", note)


def _meeting(lines: OrderLines, conditions: Conditions, whole_orders: bool) -> BoolArray:
    """An order has a value if any of its lines has: some exports state it on the first only."""

    def column(field: str) -> Column:
        return lines.cells.columns[lines.plan.all(f"if {field}")[0]]

    def values_at(field: str) -> list[object]:
        cells = (None if is_blank(cell) else cell for cell in column(field).values)
        return [cell.strip() if isinstance(cell, str) else cell for cell in cells]

    def of_rows(field: str, equal: BoolArray) -> BoolArray:
        rows = column(field).of_rows(equal)
        return lines.whole_orders(rows) if whole_orders else rows

    return conditions.met(len(lines), values_at, of_rows)
