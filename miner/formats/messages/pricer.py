"""Finds what the lines of messages say about money, and has them priced."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.amounts import to_decimal
from miner.catalog import Catalog
from miner.formats.layout import Layout, Pricing, is_given
from miner.formats.messages.discounts import Discounts, read_discounts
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


class _Bad(NamedTuple):
    """The lines that have something other than a number in these fields."""

    totals: Rejections
    quantities: Rejections
    prices: Rejections


class _ByCode:
    """A value for each name of a table, worked out once. The code -1 has one that means nothing."""

    def __init__(self, table: NameTable, kind: type, values_of: Callable[[list[str]], Any]) -> None:
        self._table, self._values_of = table, values_of
        self._values: NDArray[Any] = np.empty(0, kind)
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


def _looked_up(column: Mapping[str, Decimal], names: list[str]) -> list[Decimal | float]:
    return [column.get(name, nan) for name in names]


def _has(numbers: Numbers | None) -> Any:
    return np.False_ if numbers is None else ~np.isnan(numbers.floats)


class Pricer:
    def __init__(self, layout: Layout, pricing: Pricing, decimals: int, table: NameTable) -> None:
        self._layout, self._pricing, self._decimals, self._table = layout, pricing, decimals, table
        self.catalog = catalog = _catalog(pricing)
        self._hashes = _ByCode(table, np.int64, name_hashes)
        self._costs, self._profits = (
            _ByCode(table, np.float64, partial(_looked_up, of)) for of in (catalog.costs, catalog.profits)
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
        count, catalog = len(item), self.catalog
        sent, whole, bad = self._stated(lines, orders, currencies)
        discounts = None
        if whole.money or whole.share:
            owner = np.where(void, -1, np.repeat(np.arange(orders.count), np.diff(lines.start)))
            discounts = OrderDiscounts(owner, whole.money, whole.share)
        amounts = sent._replace(
            catalog_cost=self._listed(self._costs, catalog.costs, item),
            catalog_profit=self._listed(self._profits, catalog.profits, item),
        )
        units, rejections = net_units(amounts, count, self._pricing, self._decimals, discounts)
        takings = units
        if catalog.costs or catalog.profits:
            takings = net_units(sent, count, self._pricing, self._decimals, discounts)[0]
        bad_lines, bad_orders = self._needed(bad, whole.rejections, amounts, lines.start)
        quantities = (
            np.where(_has(sent.quantity), sent.quantity.floats + 0.0, 0) if sent.quantity else np.zeros(count)
        )
        removed = sent.kept.floats == 0 if sent.kept else np.zeros(count, np.bool_)
        # Without its last bits, in which two ways of reading a long number may differ.
        hashed = [self._hashes.take(item), (quantities.view(np.int64) + 128) & -256, takings]
        return Priced(units, hashed, removed, rejections | bad_lines, bad_orders)

    def _stated(
        self, lines: Lines, orders: Records, currencies: list[str | None] | None
    ) -> tuple[Amounts, Discounts, _Bad]:
        """What the messages say of each line, and of each order's discount."""
        layout, pricing, records = self._layout, self._pricing, lines.records
        is_known = layout.layout is not None
        quantity, bad_quantities = records.numbers(layout.quantity_field)
        kept, bad_kept = (None, {}) if pricing.gross else records.numbers(layout.kept_field)
        price, bad_prices = records.numbers(layout.price_field)
        total, bad_totals = records.numbers(self._total)
        cost, bad_costs = records.numbers(layout.cost_field)
        off, share, bad_discounts = read_discounts(
            records, layout.discount_field, "--discount-field", pricing, is_known
        )
        whole = read_discounts(
            orders, layout.order_discount_field, "--order-discount-field", pricing, is_known
        )
        if self._in_cents:
            codes = currencies or [None] * orders.count
            places = np.array([0 if code in _WHOLE_CURRENCIES else -2 for code in codes], np.int64)
            by_line = np.repeat(places, np.diff(lines.start))
            price, total, cost, off = (c and c.shifted(by_line) for c in (price, total, cost, off))
            whole = whole._replace(money=whole.money and whole.money.shifted(places))
        # A total is what the shop took, unless its name says that it is a profit already.
        is_net = (self.catalog.costs or is_known) and not _IS_PROFIT.search(self._total)
        utility, net = (None, total) if is_net else (total, None)
        mapped, bad_mapped = lines.mapped
        utility = mapped.otherwise(utility) if mapped and utility else mapped or utility
        if quantity is None and layout.quantity_field and (price or net or self.catalog.profits):
            quantity = Numbers(np.full(records.count, nan))
        bad = _Bad(bad_totals | bad_mapped, bad_kept | bad_quantities, bad_discounts | bad_costs | bad_prices)
        return Amounts(utility, net, None, price, quantity, cost, off, share, kept), whole, bad

    def _needed(
        self, bad: _Bad, of_orders: Rejections, amounts: Amounts, start: Int64Array
    ) -> tuple[Rejections, Rejections]:
        """The rejections of lines and of orders. A field that no amount needs is not judged."""
        if self._pricing.count or not (any(bad) or of_orders):
            return bad.quantities, {}
        by_quantity = np.ones(start[-1], np.bool_) & ~_has(amounts.utility)
        by_profit = _has(amounts.catalog_profit) | bool(self.catalog.profits and not self.catalog.costs)
        by_price = by_quantity & ~by_profit & ~_has(amounts.net)
        of_lines = {line: why for line, why in bad.prices.items() if by_price[line]}
        of_lines |= {line: why for line, why in bad.quantities.items() if by_quantity[line]}
        needed = {row: why for row, why in of_orders.items() if by_price[start[row] : start[row + 1]].any()}
        return of_lines | bad.totals, needed

    def _listed(self, cache: _ByCode, column: Mapping[str, Decimal], item: Int32Array) -> Numbers | None:
        if not column:
            return None
        names = self._table.names
        return Numbers(cache.take(item, self.catalog.version), lambda line: column[names[item[line]]])
