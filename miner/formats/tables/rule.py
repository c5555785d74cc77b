"""How the columns of a table price a line."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple

import numpy as np

from miner.formats.tables.column_roles import Header
from miner.formats.tables.local_numbers import NumberColumn
from miner.formats.tables.sample import Sample
from miner.formats.values.numbers import Numbers
from miner.native.arrays import Float64Array

Form = Literal["money", "unit", "share", "percent"]  # "unit" is money off each unit
_FORM_WORDS = {"money": "", "unit": " for each unit", "share": " as a share", "percent": " in percent"}


class Discount(NamedTuple):
    place: int
    form: Form  # of the cells without a percent sign

    def parts(self, numbers: Mapping[int, NumberColumn]) -> tuple[Numbers, Numbers]:
        """Of each of the column's values, the money and the share; one of them is NaN."""
        column, is_money = numbers[self.place], self.form in ("money", "unit")
        given, hundredths = column.numbers, column.is_percent | (self.form == "percent")
        shares = Numbers(
            given.floats / np.where(hundredths, 100, 1),
            lambda code: given.decimal(code) * Decimal("0.01" if hundredths[code] else 1),
        )
        return given.only(~column.is_percent & is_money), shares.only(column.is_percent | (not is_money))

    def of(self, sample: Sample) -> tuple[Float64Array, Float64Array]:
        """The money and the share on each line of a sample, both 0 or more."""
        codes = sample.numbers[self.place].column.codes[sample.rows]
        money, share = (np.abs(np.nan_to_num(part.floats[codes])) for part in self.parts(sample.numbers))
        return money * np.abs(sample.quantity) if self.form == "unit" else money, share

    def describe(self, header: Header) -> str:
        return header.shown(self.place) + _FORM_WORDS[self.form]


@dataclass(frozen=True)
class Rule:
    """The quantity is the header's. Without an `amount`, a line is counted or has the catalog's profit."""

    amount: int | None = None
    per_unit: bool = False
    is_profit: bool = False  # so that no cost comes off
    discount: Discount | None = None
    order_discount: Discount | None = None
    covers_lines: bool = True  # the order's discount includes those of its lines
    subtotal: int | None = None  # what an order's lines are lowered to
    cost: int | None = None
    cost_per_unit: bool = True

    def gross(self, sample: Sample) -> Float64Array:
        assert self.amount is not None
        return sample[self.amount] * (sample.quantity if self.per_unit else 1)

    def net(self, sample: Sample) -> Float64Array:
        """Each line's takings after its own discount."""
        gross = self.gross(sample)
        money, share = self.discount.of(sample) if self.discount else (0, 0)
        return np.asarray(gross * (1 - share) - np.sign(gross) * money)

    def of_orders(self, sample: Sample) -> tuple[Float64Array, Float64Array, Float64Array]:
        """Each order's takings before any discount, after its lines' own, and after all."""
        gross, net = sample.total(self.gross(sample)), sample.total(self.net(sample))
        if not self.order_discount:
            return gross, net, net
        money, share = map(sample.once, self.order_discount.of(sample))
        rest = np.maximum(money - np.abs(gross - net) * self.covers_lines, 0) + share * np.abs(net)
        return gross, net, net - np.sign(net) * rest

    def describe(self, header: Header, is_counted: bool, has_catalog_costs: bool) -> str:
        quantity = header.shown(header.chosen["quantity"]) if "quantity" in header.chosen else ""
        each = quantity and f"{quantity} x "
        if self.amount is None:
            return (quantity or "1") if is_counted else f"{each}the item's profit"
        words = each * self.per_unit + header.shown(self.amount)
        if not self.per_unit and quantity and header.fits(self.amount, "price"):
            words += " (which is for the whole line)"
        less = [self.discount.describe(header)] if self.discount else []
        if self.order_discount:
            less.append(f"its part of the order's {self.order_discount.describe(header)}")
        elif self.subtotal is not None:
            less.append(f"its part of what its order is over {header.shown(self.subtotal)}")
        if self.cost is not None:
            less.append(each * self.cost_per_unit + header.shown(self.cost))
        elif has_catalog_costs and not self.is_profit:
            less.append(f"{each}the catalog's cost")
        return ", less ".join([words, *less])
