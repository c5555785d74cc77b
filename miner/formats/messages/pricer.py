"""Prices the lines of messages, each by the first rule that fits it."""

from collections.abc import Sequence
from functools import partial
from math import nan

import numpy as np

from miner.errors import Reason
from miner.formats.layout import Layout, Pricing
from miner.formats.messages import hints
from miner.formats.rejection import Rejection, Rejections, shown
from miner.formats.values.item_text import NameTable
from miner.formats.values.numbers import Numbers, line_units, profit_table
from miner.formats.values.paths import Fields, column
from miner.native.arrays import Int32Array, Int64Array, grown

NumberColumn = tuple[Numbers | None, Rejections]  # None if no line has the field

UNPRICED = Rejection(Reason.NO_PRICE, "the utility is null or blank")


class Pricer:
    def __init__(self, layout: Layout, pricing: Pricing, decimals: int, table: NameTable) -> None:
        self._layout, self._table = layout, table
        self.units = partial(line_units, pricing=pricing, decimals=decimals)
        self._profits = profit_table(pricing)
        self._floats = np.empty(0)  # the profit of each of the first `_known` of `_names`
        self._names, self._known = table.names, 0

    def price(self, item: Int32Array, columns: Sequence[NumberColumn]) -> tuple[Int64Array, Rejections]:
        """The units of lines, from their `Layout.amount_fields`. A field that is not needed is not judged."""
        (utility, bad_utilities), (quantity, bad_quantities), (price, bad_prices), (cost, bad_costs) = columns
        units, unpriced = np.zeros(len(item), np.int64), np.ones(len(item), np.bool_)
        if utility:
            units, too_large = self.units(utility)
            unpriced = np.isnan(utility.floats)
            unpriced[list(bad_utilities)] = False
            bad_utilities = bad_utilities | too_large
        by_quantity = unpriced
        if self._profits is not None:
            price, cost, bad_prices, bad_costs = self._profit_of(item), None, {}, {}
        found = bad_costs | bad_prices | bad_quantities
        if price and (quantity or not self._layout.quantity_field):
            products, too_large = self.units(price, quantity, cost, scaled=self._profits is None)
            units = np.where(by_quantity, products, units) if utility else products
            unpriced = by_quantity & np.isnan(price.floats + quantity.floats if quantity else price.floats)
            found = too_large | found
        missing = dict.fromkeys(np.flatnonzero(unpriced).tolist(), UNPRICED)
        return units, missing | {line: found[line] for line in found if by_quantity[line]} | bad_utilities

    def _profit_of(self, item: Int32Array) -> Numbers:
        profits, names = self._profits or {}, self._table.names
        known = self._known if names is self._names else 0  # a trimmed table has a new list
        self._floats = grown(self._floats, len(names) + 1)
        self._floats[known : len(names)] = [profits.get(name, nan) for name in names[known:]]
        self._floats[-1] = nan  # for a bad item
        self._names, self._known = names, len(names)
        return Numbers(self._floats.take(item), lambda line: profits[names[item[line]]])

    def why_unpriced(self, line: Fields, name: str) -> str:
        layout = self._layout
        start = f"{shown(name)} has no {layout.utility_field or 'utility'}"
        if self._profits is not None and name not in self._profits:
            return f"{start}, and is not in --profits"
        if layout.quantity_field and column([line], layout.quantity_field)[0] in (None, ""):
            return f"{start} and no {layout.quantity_field}; {hints.hint(line, 'quantity', 'utility')}"
        advice = hints.hint(line, "price", "utility")
        return f"{start} and no {layout.price_field or 'price'}; {advice}, or --profits"
