"""Gives each line of a table its amount, by a rule."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from miner.catalog import Catalog
from miner.formats.layout import Pricing
from miner.formats.rejection import Rejections, shown
from miner.formats.tables.lines import Lines
from miner.formats.tables.local_numbers import NumberColumn
from miner.formats.tables.rule import Discount, Rule
from miner.formats.tables.sample import stated_once
from miner.formats.tables.table import Chosen
from miner.formats.values.earnings import Amounts, OrderDiscounts, net_units
from miner.formats.values.numbers import Numbers, profits_of
from miner.hashes import content_hashes, name_hashes
from miner.native.arrays import Float64Array, Int64Array
from miner.rows import Rows

_PLACES = 6  # to which a difference of a file's amounts, worked out in floats, is rounded to be exact again


@dataclass
class LinePricer:
    lines: Lines
    numbers: Mapping[int, NumberColumn]
    rule: Rule
    pricing: Pricing
    catalog: Catalog
    decimals: int

    def __post_init__(self) -> None:
        rule, catalog, names = self.rule, self.catalog, [*self.lines.items.names, ""]
        by_item = rule.amount is None
        table = catalog.profits if by_item else catalog.costs
        is_used = table and not (self.pricing.count or rule.is_profit)
        self._listed = profits_of(table, names, np.arange(len(names))) if is_used else None
        needs_quantity = by_item or rule.per_unit or is_used or rule.cost is not None
        by_unit = rule.discount and rule.discount.form == "unit"
        self._quantity = self.lines.header.chosen.get("quantity") if needs_quantity or by_unit else None
        discounts = [discount for discount in (rule.discount, rule.order_discount) if discount]
        self._parts = {discount: discount.parts(self.numbers) for discount in discounts}
        used = [rule.amount, self._quantity, rule.cost, rule.subtotal, *(found.place for found in discounts)]
        self._places = [place for place in dict.fromkeys(used) if place is not None]
        self.used = [self.numbers[place] for place in self._places]

    def check(self) -> None:
        """Refuse the lines that lack a number which the rule needs."""
        checks, rule, items = self.lines.checks, self.rule, self.lines.items
        for place in self._places:
            (column := self.numbers[place]).settle_doubts(checks)
            # Whatever its cost or discount, the sale took place.
            checks.reject_values(
                column.column.codes, column.rejections, sales=place not in (rule.amount, self._quantity)
            )
        for needed in (rule.amount, self._quantity):
            if needed is not None:
                checks.reject_blanks(self.numbers[needed].column)
        unknown = (
            np.ones(len(self.lines), np.bool_)
            if rule.cost is None
            else self.numbers[rule.cost].column.blanks()
        )
        if self._listed:
            what = "cost in the catalog" if rule.amount is not None else "profit in --profits or the catalog"
            unknown &= np.isnan(self._listed.floats)[np.maximum(items.codes, -1)]
            checks.reject(
                unknown, lambda row: f"{shown(items.names[items.codes[row]])} has no {what}", sales=True
            )
        elif rule.cost is not None:
            cause = f"{self.lines.header.names[rule.cost]} is blank, and an unknown cost is not 0. Fill it in"
            advice = ", or give `--cost-column ''` to rank by takings" * (
                "cost" not in self.lines.header.named
            )
            checks.reject(unknown, lambda _: cause + advice, sales=True)

    def units(self) -> Int64Array:
        if (
            len(self.used) == 1
            and self.rule == Rule(self.rule.amount, is_profit=self.rule.is_profit)
            and not self._listed
        ):
            # One column says it all, so each of its values is priced once.
            [(column, numbers, *_)] = self.used
            amounts = Amounts(quantity=numbers) if self.pricing.count else Amounts(utility=numbers)
            units, rejections = net_units(amounts, len(numbers.floats), self.pricing, self.decimals)
            self.lines.checks.reject_values(column.codes, rejections, sales=True)
            return units[column.codes]
        units, rejections = np.empty(len(self.lines), np.int64), Rejections()
        for lot, start in self.lines.lots():
            units[lot], found = self._of_lot(lot, start)
            rejections |= {
                lot.start + line: why
                for line, why in found.items()
                if self.lines.checks.good[lot.start + line]
            }
        if rejections:
            self.lines.checks.reject_values(np.arange(len(units), dtype=np.int32), rejections, sales=True)
        return units

    def contents(self, rows: Rows, kept: Chosen) -> Int64Array | None:
        """What each order is apart from the catalog, by which it is known again after that has changed."""
        if not self._listed:
            return None
        none = np.zeros(len(rows.item), np.int64)
        quantity: Any = (
            none if self._quantity is None else self.numbers[self._quantity].of_rows(kept).floats + 0.0
        )
        takings = none if self.rule.amount is None else replace(self, catalog=Catalog()).units()[kept]
        return content_hashes(rows.start, rows.item, name_hashes(self.lines.items.names), quantity, takings)

    def _column(self, place: int | None, lot: slice) -> Numbers | None:
        return None if place is None else self.numbers[place].of_rows(lot)

    def _discount(self, discount: Discount | None, lot: slice) -> list[Numbers | None]:
        """Its money and its share, or None for one that no line has."""
        if not discount:
            return [None, None]
        codes = self.numbers[discount.place].column.codes[lot]
        return [None if np.isnan(part.floats).all() else part.take(codes) for part in self._parts[discount]]

    def _of_lot(self, lot: slice, start: Int64Array) -> tuple[Int64Array, Rejections]:
        rule, count = self.rule, int(start[-1])
        amount, quantity, cost = (
            self._column(place, lot) for place in (rule.amount, self._quantity, rule.cost)
        )
        money, share = self._discount(rule.discount, lot)
        if money and quantity and rule.discount and rule.discount.form == "unit":
            money = _product(money, quantity)
        listed = self._listed and self._listed.take(np.maximum(self.lines.items.codes[lot], -1))
        amounts = Amounts(
            price=amount if rule.per_unit else None,
            gross=None if rule.per_unit else amount,
            quantity=quantity,
            cost=cost if rule.cost_per_unit else cost and Numbers(cost.floats * 0),
            discount=money,
            share=share,
            catalog_cost=listed if amount else None,
            catalog_profit=None if amount else listed,
        )
        units, rejections = net_units(
            amounts, count, self.pricing, self.decimals, self._of_orders(amounts, lot, start)
        )
        if cost and not rule.cost_per_unit:
            units -= net_units(Amounts(utility=cost), count, self.pricing, self.decimals)[0]
        return units, rejections

    def _of_orders(self, amounts: Amounts, lot: slice, start: Int64Array) -> OrderDiscounts | None:
        """A line that the user skips still bears its part of the discount, but a voided one does not."""
        rule, gone, heads = self.rule, self.lines.gone[lot], start[:-1]
        if not rule.order_discount and rule.subtotal is None:
            return None
        money, share = (
            part and Numbers(stated_once(part.floats, heads))
            for part in self._discount(rule.order_discount, lot)
        )
        if share:  # hundredths that went through floats
            share = Numbers(np.round(share.floats, 12))
        if rule.subtotal is not None or not rule.covers_lines:
            gross, own = (
                np.add.reduceat(np.where(gone, 0, part), heads) for part in _gross_and_discount(amounts)
            )
            off = np.abs(money.floats) if money else np.full(len(heads), np.nan)
            off = off if rule.covers_lines else off + own
            if subtotal := self._column(rule.subtotal, lot):
                stated = stated_once(subtotal.floats, heads)
                holds = ~np.isnan(stated) & ~np.logical_or.reduceat(gone, heads) & (gross > 0)
                off, share = np.where(holds, np.maximum(gross - stated, 0), off), share and share.only(~holds)
            money = Numbers(np.round(off, _PLACES).astype(np.float64))
        return OrderDiscounts(
            np.where(gone, -1, np.repeat(np.arange(len(heads)), np.diff(start))), money, share
        )


def _product(first: Numbers, second: Numbers) -> Numbers:
    return Numbers(first.floats * second.floats, lambda line: first.decimal(line) * second.decimal(line))


def _gross_and_discount(amounts: Amounts) -> tuple[Float64Array, Float64Array]:
    amount = amounts.price or amounts.gross
    assert amount
    gross = np.nan_to_num(
        amount.floats * (amounts.quantity.floats if amounts.price and amounts.quantity else 1)
    )
    money, share = (
        np.abs(np.nan_to_num(part.floats)) if part else 0 for part in (amounts.discount, amounts.share)
    )
    return gross, money + np.abs(gross) * share
