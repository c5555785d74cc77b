"""Decides which lines of a table count, and stops if those contradict the reading."""

import logging
from collections.abc import Iterator

import numpy as np

from miner.batch import NO_TIME
from miner.errors import BadInput
from miner.formats.layout import parse_condition
from miner.formats.request import Request
from miner.formats.rules.conditions import Conditions
from miner.formats.rules.earnings import Sales, emptied, voided
from miner.formats.rules.plan import NO_GOODS, VOID, Plan, Report
from miner.formats.tables import checks, kinds, marks
from miner.formats.tables.lines import OrderLines
from miner.formats.tables.table import Column
from miner.formats.values.item_text import is_blank
from miner.native.arrays import BoolArray

log = logging.getLogger("miner")


class LineSelector:
    """Serves all the pieces of one table."""

    def __init__(self, plan: Plan, request: Request, report: Report, is_one_table: bool) -> None:
        self._request, self._report, self._is_one_table = request, report, is_one_table
        self._named = request.named_columns()
        self._conditions: dict[str, Conditions] = {}
        for setting in ("skip_when", "cancel_when", "skip_line_when"):
            texts = getattr(request.layout, setting)
            usable = [text for text in texts if f"if {parse_condition(text, setting).field}" in plan]
            self._conditions |= {setting: Conditions(usable, setting)} if usable else {}

    def select(self, lines: OrderLines) -> None:
        if not len(lines):
            return
        request, has_named_id = self._request, "order" in self._named
        for setting, conditions in self._conditions.items():
            met = _meeting(lines, conditions, whole_orders=setting != "skip_line_when")
            self._leave_out(lines, met, f"matching {conditions.option}")
        if wanted := request.pricing.currency:
            self._leave_out(lines, checks.in_other_currencies(lines, wanted), f"not in {wanted}")
        self._read_times(lines)
        self._report.warn("ids", checks.check_ids(lines, has_named_id))
        if not request.pricing.gross:
            self._leave_out_voids(lines)
        repeats = checks.leave_out_repeats(lines, self._is_one_table, has_named_id)
        self._report.left_out["held by two files", "order"] += repeats
        kinds.check_kinds(lines, request.layout.skip_line_when, "kind" in self._named)
        checks.check_names(lines, request)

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
        is_asked = self._request.timed or "time" in self._named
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
        found = marks.void_marks(lines) * lines.checks.good

        def are_void(sales: Sales, lot: slice) -> BoolArray:
            return voided(sales, found[lot], lines.items.codes[lot])

        lines.void = gone = found > 0
        if gone.any() and (lines.pay_back.any() or "profit" in lines.plan):
            lines.void = gone = lines.where(are_void, "quantity", "price", "total", "profit")
        if lines.plan.all("kept", "returned"):
            gone = gone | lines.where(lambda sales, _: emptied(sales), "quantity", "kept", "returned")
        self._leave_out(lines, gone, VOID)
        lines.void |= (no_goods := marks.no_goods(lines))
        self._leave_out(lines, no_goods, NO_GOODS)
        self._report.warn("statuses", marks.unknown_statuses(lines))
        if note := marks.partial_refund(lines):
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
