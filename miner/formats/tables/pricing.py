"""Hands a table's numbers to the rules, and refuses the rows that lack one which they need."""

from dataclasses import replace

import numpy as np

from miner.formats.rejection import Rejections, shown
from miner.formats.rules.earnings import Sales, earn
from miner.formats.rules.plan import OF_LINES, OF_ORDERS, Plan
from miner.formats.tables.lines import OrderLines
from miner.formats.values.numbers import Numbers, profits_of
from miner.hashes import content_hashes, name_hashes
from miner.native.arrays import BoolArray, Int64Array
from miner.rows import Rows


class TablePricer:
    def __init__(self, lines: OrderLines, plan: Plan) -> None:
        catalog, names = plan.pricing.read_catalog, [*lines.items.names, ""]
        self._by_item = not plan.all("profit", "total", "price")
        table = catalog.profits if self._by_item else catalog.costs
        is_listed = table and not (plan.pricing.count or "profit" in plan)
        self._listed = profits_of(table, names, np.arange(len(names))) if is_listed else None
        by_unit = is_listed or plan.all("price", "cost", "kept", "returned") or plan.discount_as == "unit"
        self._lines = lines
        self._plan = plan if self._by_item or by_unit else plan.with_roles(quantity=None)

    def check(self, has_named_cost: bool) -> None:
        lines, plan, checks = self._lines, self._plan, self._lines.checks
        needed = plan.all("profit", "total", "price", "quantity")
        for place in plan.all(*OF_LINES, *OF_ORDERS):
            (column := lines.numbers[place]).settle_doubts(checks)
            if place not in plan.all("status"):  # where a word is a mark
                # Whatever its cost or discount, the sale took place.
                checks.reject_values(column.column.codes, column.rejections, sales=place not in needed)
        for place in needed:
            checks.reject_blanks(lines.numbers[place].column)
        cost = next((lines.cells.columns[place] for place in plan.all("cost")), None)
        names, item, _ = lines.items
        unknown = cost.blanks() if cost else np.ones(len(lines), np.bool_)
        if self._listed:
            what = "profit in --profits or the catalog" if self._by_item else "cost in the catalog"
            unknown &= np.isnan(self._listed.floats)[np.maximum(item, -1)]
            checks.reject(unknown, lambda row: f"{shown(names[item[row]])} has no {what}", sales=True)
        elif cost:
            cause = f"{cost.name} is blank, and an unknown cost is not 0. Fill it in"
            advice = "" if has_named_cost else ", or give `--cost-column ''` to rank by takings"
            checks.reject(unknown, lambda _: cause + advice, sales=True)

    def units(self, decimals: int) -> Int64Array:
        plan = replace(self._plan, decimals=decimals)
        roles = list(plan.amounts)
        if len(roles) != 1 or self._listed:
            return self._of_lines(plan, self._listed)
        column = self._lines.numbers[plan.all(*roles)[0]]
        if 2 * (count := len(column.column.values)) > len(self._lines):
            return self._of_lines(plan, None)
        # One column says it all, so each of its values is priced once.
        values = Sales(np.array([0, count]), {roles[0]: column.numbers})
        units, rejections, _ = earn(values, plan, np.zeros(count, np.bool_))
        self._lines.checks.reject_values(column.column.codes, rejections, sales=True)
        return units[column.column.codes]

    def _of_lines(self, plan: Plan, listed: Numbers | None) -> Int64Array:
        lines, role = self._lines, "catalog_profit" if self._by_item else "catalog_cost"
        units, rejections = np.empty(len(lines), np.int64), Rejections()
        for lot, start in lines.lots():
            numbers = dict(lines.sales(plan, lot, start).numbers)
            if listed:
                numbers[role] = listed.take(np.maximum(lines.items.codes[lot], -1))
            units[lot], bad, bad_orders = earn(Sales(start, numbers), plan, lines.void[lot])
            for order, why in bad_orders.items():
                bad |= dict.fromkeys(range(start[order], start[order + 1]), why)
            rejections |= {lot.start + at: bad[at] for at in bad if lines.checks.good[lot.start + at]}
        if rejections:
            lines.checks.reject_values(np.arange(len(units), dtype=np.int32), rejections, sales=True)
        return units

    def contents(self, rows: Rows, kept: BoolArray | slice, decimals: int) -> Int64Array | None:
        """What each order is apart from the catalog, by which it is known again after that has changed."""
        if not self._listed:
            return None
        lines, plan = self._lines, replace(self._plan, decimals=decimals)
        quantity = takings = np.zeros(len(rows.item), np.int64)
        for place in plan.all("quantity"):
            quantity = (lines.numbers[place].of_rows(kept).floats + 0.0).view(np.int64)
        if not self._by_item:
            takings = self._of_lines(plan, None)[kept]
        return content_hashes(rows.start, rows.item, name_hashes(lines.items.names), quantity, takings)
