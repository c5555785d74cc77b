"""Finds what the lines of messages say about money, and has them priced."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.amounts import to_decimal
from miner.catalog import Catalog
from miner.formats.layout import Layout, Pricing, is_given
from miner.formats.messages.discounts import read_discounts
from miner.formats.messages.records import Lines, Records
from miner.formats.rejection import Rejections
from miner.formats.values.earnings import Amounts, OrderDiscounts, net_units
from miner.formats.values.item_text import NameTable
from miner.formats.values.numbers import Numbers
from miner.hashes import name_hashes
from miner.native.arrays import BoolArray, Int32Array, Int64Array, grown

_IS_PROFIT = re.compile("utility|profit|margin|earn", re.IGNORECASE)
_WHOLE_CURRENCIES = {"JPY", "KRW", "VND", "CLP", "ISK"}  # which have no cents


class Priced(NamedTuple):
    units: Int64Array
    sent: list[Int64Array]  # each line's item, quantity and takings, whatever the catalog says
    removed: BoolArray  # none of its quantity is left
    rejections: Rejections  # by line
    bad_orders: Rejections


class _ByCode:
    """A value for each name of a table, worked out once. The code -1 has one that means nothing."""

    def __init__(self, table: NameTable, kind: type, values_of: Callable[[list[str]], Any]) -> None:
        self._table, self._values_of, self._values = table, values_of, np.empty(0, kind)
        self._names, self._version, self._known = table.names, 0, 0

    def take(self, item: Int32Array, version: int = 0) -> NDArray[Any]:
        names = self._table.names
        known = self._known if names is self._names and version == self._version else 0
        self._values = grown(self._values, len(names) + 1)
        self._values[known : len(names)] = self._values_of(names[known:])
        self._values[-1] = nan if self._values.dtype.kind == "f" else 0
        self._names, self._version, self._known = names, version, len(names)
        return self._values.take(item)


def _catalog(pricing: Pricing) -> Catalog:
    assert isinstance(pricing.catalog, Catalog | None), "a file is read first, by `with_profits_read`"
    catalog = Catalog() if pricing.catalog is None else pricing.catalog
    if isinstance(pricing.profits, Mapping) and pricing.profits is not catalog.profits:
        catalog.fill("profit", pricing.profits)
    return catalog


def _has(numbers: Numbers | None) -> Any:
    return np.False_ if numbers is None else ~np.isnan(numbers.floats)


class Pricer:
    def __init__(self, layout: Layout, pricing: Pricing, decimals: int, table: NameTable) -> None:
        self._layout, self._pricing, self._decimals, self._table = layout, pricing, decimals, table
        self.catalog = catalog = _catalog(pricing)
        self._hashes = _ByCode(table, np.int64, name_hashes)
        self._costs, self._profits = (
            _ByCode(table, np.float64, lambda names, of=of: [of.get(name, nan) for name in names])
            for of in (catalog.costs, catalog.profits)
        )
        total = layout.utility_field
        self._total = (
            layout.preset.gross_path if pricing.gross and layout.layout and not is_given(total) else total
        )
        self._in_cents = (
            layout.preset.in_minor_units and to_decimal(pricing.amount_scale, "amount_scale") == 1
        )
        self.paths = [layout.quantity_field, layout.price_field, self._total, layout.cost_field]
        self.paths += [layout.discount_field, layout.kept_field]

    def price(
        self,
        lines: Lines,
        item: Int32Array,
        orders: Records,
        void: BoolArray,
        currencies: list[str | None] | None,
    ) -> Priced:
        """A field that a line's amount does not need is not judged."""
        layout, pricing, records, count = self._layout, self._pricing, lines.records, len(item)
        is_known = layout.layout is not None
        quantity, bad_quantities = records.numbers(layout.quantity_field)
        kept, bad_kept = (None, {}) if pricing.gross else records.numbers(layout.kept_field)
        price, bad_prices = records.numbers(layout.price_field)
        total, bad_totals = records.numbers(self._total)
        cost, bad_costs = records.numbers(layout.cost_field)
        off = read_discounts(records, layout.discount_field, "--discount-field", pricing, is_known)
        whole = read_discounts(
            orders, layout.order_discount_field, "--order-discount-field", pricing, is_known
        )
        sizes = np.diff(lines.start)
        if self._in_cents:
            places = np.array(
                [0 if code in _WHOLE_CURRENCIES else -2 for code in currencies or [""] * orders.count]
            )
            by_line = np.repeat(places, sizes)
            price, total, cost, money = (c and c.shifted(by_line) for c in (price, total, cost, off.money))
            off, whole = (
                off._replace(money=money),
                whole._replace(money=whole.money and whole.money.shifted(places)),
            )

        # A total is what the shop took, unless its name says that it is a profit already.
        is_net = (bool(self.catalog.costs) or is_known) and not _IS_PROFIT.search(self._total)
        mapped, bad_mapped = lines.mapped
        utility = None if is_net else total
        utility = mapped.otherwise(utility) if mapped and utility else mapped or utility
        if quantity is None and layout.quantity_field and (price or is_net or self.catalog.profits):
            quantity = Numbers(np.full(count, nan))
        sent = Amounts(
            utility, total if is_net else None, None, price, quantity, cost, off.money, off.share, kept
        )
        discounts = None
        if whole.money or whole.share:
            owner = np.where(void, -1, np.repeat(np.arange(orders.count), sizes))
            discounts = OrderDiscounts(owner, whole.money, whole.share)
        amounts = sent._replace(
            catalog_cost=self._listed(self._costs, self.catalog.costs, item),
            catalog_profit=self._listed(self._profits, self.catalog.profits, item),
        )
        units, rejections = net_units(amounts, count, pricing, self._decimals, discounts)
        takings = units
        if amounts.catalog_cost or amounts.catalog_profit:
            takings = net_units(sent, count, pricing, self._decimals, discounts)[0]

        bad_orders: Rejections = {}
        if pricing.count:
            rejections |= bad_kept | bad_quantities
        else:
            if (
                (found := bad_kept | bad_quantities)
                or bad_costs
                or bad_prices
                or off.rejections
                or whole.rejections
            ):
                by_quantity = np.ones(count, np.bool_) & ~_has(utility)
                by_profit = _has(amounts.catalog_profit) | bool(
                    self.catalog.profits and not self.catalog.costs
                )
                by_price = by_quantity & ~by_profit & ~_has(sent.net)
                of_price = off.rejections | bad_costs | bad_prices
                rejections |= {line: of_price[line] for line in of_price if by_price[line]}
                rejections |= {line: found[line] for line in found if by_quantity[line]}
                start = lines.start
                bad_orders = {
                    row: why
                    for row, why in whole.rejections.items()
                    if by_price[start[row] : start[row + 1]].any()
                }
            rejections |= bad_totals | bad_mapped
        quantities = np.where(_has(quantity), quantity.floats, 0) + 0.0 if quantity else np.zeros(count)
        removed = kept.floats == 0 if kept else np.zeros(count, np.bool_)
        hashed = [self._hashes.take(item), quantities.view(np.int64), takings]
        return Priced(units, hashed, removed, rejections, bad_orders)

    def _listed(self, cache: _ByCode, column: Mapping[str, Decimal], item: Int32Array) -> Numbers | None:
        if not column:
            return None
        names = self._table.names
        return Numbers(cache.take(item, self.catalog.version), lambda line: column[names[item[line]]])
