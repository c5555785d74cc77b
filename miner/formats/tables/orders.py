"""Turns a table of order lines into a `Batch`."""

import logging
from dataclasses import dataclass

import numpy as np

from miner.batch import NO_TIME, Batch
from miner.errors import BadInput
from miner.formats.bad_rows import BadRows
from miner.formats.columns import Columns
from miner.formats.layout import Condition, Layout, Pricing, parse_condition, parse_zone
from miner.formats.limits import MAX_ITEMS
from miner.formats.rejection import Rejections, shown
from miner.formats.tables.column_roles import Header
from miner.formats.tables.local_dates import read_dates, with_clock
from miner.formats.tables.local_numbers import read_local_numbers
from miner.formats.tables.table import Cells, Column, RowChecks, Table, is_blank, read_text, without_filler
from miner.formats.values.numbers import Numbers, line_units, profit_table, profits_of
from miner.formats.values.paths import matching
from miner.native.arrays import BoolArray, Int32Array, Int64Array, starts
from miner.rows import Rows

log = logging.getLogger("miner")

_AMOUNTS = ("utility", "quantity", "price", "cost")
_LOT = 2**15  # lines priced at once, so that the working arrays stay in the cache


def _of_lines(numbers: Numbers, codes: Int32Array) -> Numbers:
    return Numbers(numbers.floats[codes], lambda line: numbers.decimal(codes[line]))


def _group(keys: Int64Array, lines: Int64Array) -> tuple[Int64Array, Int64Array]:
    """`lines` with those of one key together, keys in order of first appearance, and where each starts."""
    first = np.full(keys.max(initial=0) + 1, len(keys))
    np.minimum.at(first, keys[lines], lines)
    leader = first[keys[lines]]
    sizes = np.bincount(leader)
    return lines[np.argsort(leader, kind="stable")], starts(sizes[sizes > 0])


def _earliest(times: Int64Array, keys: Int64Array, good: BoolArray) -> Int64Array:
    """For each line, its order's earliest time: that does not depend on how the lines are sorted."""
    never = np.iinfo(np.int64).max
    earliest = np.full(keys.max(initial=0) + 1, never)
    np.minimum.at(earliest, keys, np.where(good & (times != NO_TIME), times, never))
    return np.where(earliest == never, NO_TIME, earliest)[keys]


def _meets(condition: Condition, column: Column, keys: Int64Array) -> BoolArray:
    """The lines of each order that has the value on any line: some exports state it on the first only."""
    values = [
        None if is_blank(cell) else cell.strip() if isinstance(cell, str) else cell for cell in column.values
    ]
    equal = matching(lambda _: values, len(values), [condition._replace(negated=False)])[column.codes]
    met: BoolArray = (np.bincount(keys, equal) > 0)[keys] != condition.negated
    return met


def _labels(column: Column, names: list[str], item: Int32Array) -> dict[str, str]:
    """The first label that each item has."""
    rows = np.flatnonzero(~column.blanks() & (item >= 0))
    first = np.full(len(names), len(item))
    np.minimum.at(first, item[rows], rows)
    firsts = first[first < len(item)]
    pairs = zip(item[firsts].tolist(), column.codes[firsts].tolist(), strict=True)
    return {names[code]: str(column.values[label]).strip() for code, label in pairs}


@dataclass(frozen=True)
class OrderReader:
    settings: Columns
    pricing: Pricing
    layout: Layout
    decimals: int
    timed: bool  # whether every order must have a time

    def _load(self, table: Table, name: str) -> tuple[Cells, list[str], list[Condition]]:
        """The cells of each role's column, and then of the column that each condition tests."""
        header = Header(table.header, name, self.settings.named())
        header.choose_for_orders(self.pricing.profits is not None)
        if self.timed and not header.choose("time"):
            raise header.refusal("needs --time-column for a window of time")
        log.info("%s: %s", name, header.describe())
        roles = sorted(header.chosen, key=lambda role: role not in ("order", "item"))
        places, conditions = [header.chosen[role] for role in roles], []
        for option, texts in (
            ("--skip-when", self.layout.skip_when),
            ("--cancel-when", self.layout.cancel_when),
        ):
            for text in texts:
                conditions.append(parse_condition(text, option))
                places.append(header.find(conditions[-1].field, option))
        essential = [at for at, role in enumerate(roles) if role in ("order", "item", *_AMOUNTS)]
        return without_filler(table.load(places), essential), roles, conditions

    def read(self, table: Table, bad: BadRows) -> Batch:
        cells, roles, conditions = self._load(table, bad.name)
        columns = dict(zip(roles, cells.columns, strict=False))
        checks = RowChecks(cells, table.unit, bad)
        ids, order = read_text(columns["order"], checks)
        stores, store = read_text(columns["stream"], checks) if "stream" in columns else ([], None)
        keys = order.astype(np.int64) + 1  # a bad id is -1
        if store is not None:
            keys = np.unique(keys * (len(stores) + 1) + store, return_inverse=True)[1]
        for condition, column in zip(conditions, cells.columns[len(roles) :], strict=True):
            checks.leave_out(_meets(condition, column, keys))
        names, item = read_text(columns["item"], checks)
        units = self._units(columns, names, item, table, checks)
        times = self._times(columns, checks)
        checks.reject(
            (np.bincount(keys) > MAX_ITEMS)[keys],
            lambda row: f"the order {shown(ids[order[row]])} has more lines than the limit of {MAX_ITEMS:,}",
        )
        if times is not None:
            times = _earliest(times, keys, checks.good)
            if self.timed:
                checks.reject(times == NO_TIME, lambda _: f"{columns['time'].name} is blank")
        checks.settle()

        lines, start = _group(keys, np.flatnonzero(checks.good))
        firsts = lines[start[:-1]]
        ids = [ids[code] for code in order[firsts].tolist()]
        return Batch(
            bad.add_up(Rows(start, item[lines], units[lines]), len(names), lambda row: shown(ids[row])),
            names,
            self.decimals,
            ids=ids,
            times=None if times is None else times[firsts],
            streams=None if store is None else [stores[code] for code in store[firsts].tolist()],
            labels=_labels(columns["caption"], names, item) if "caption" in columns else None,
        )

    def _units(
        self, columns: dict[str, Column], names: list[str], item: Int32Array, table: Table, checks: RowChecks
    ) -> Int64Array:
        profits = profit_table(self.pricing)
        given = {role: columns[role] for role in _AMOUNTS if role in columns}
        cells = read_local_numbers(list(given.values()), self.settings.decimal_mark, table, checks)
        factors = {role: (numbers, given[role].codes) for role, numbers in zip(given, cells, strict=True)}
        for role, column in given.items():
            if role != "cost":
                checks.reject_blanks(column)
        if profits is not None:
            # The extra name is for the rows whose item is bad, and so -1.
            prices = profits_of(profits, [*names, ""], np.arange(len(names) + 1))
            factors["price"] = prices, item
            checks.reject(
                np.isnan(prices.floats)[item], lambda row: f"{shown(names[item[row]])} is not in --profits"
            )
        units = np.empty(len(item), np.int64)
        rejections: Rejections = {}
        for at in range(0, len(item), _LOT):
            lot = {
                role: _of_lines(numbers, codes[at : at + _LOT]) for role, (numbers, codes) in factors.items()
            }
            units[at : at + _LOT], found = line_units(
                lot["utility" if "utility" in lot else "price"],
                lot.get("quantity"),
                lot.get("cost"),
                pricing=self.pricing,
                decimals=self.decimals,
                scaled=profits is None,
            )
            rejections |= {at + line: rejection for line, rejection in found.items()}
        if rejections:
            checks.reject_values(np.arange(len(units), dtype=np.int32), rejections)
        return units

    def _times(self, columns: dict[str, Column], checks: RowChecks) -> Int64Array | None:
        """Each line's time. A column that nobody asked for never stops the reading."""
        if "time" not in columns:
            return None
        column = with_clock(columns["time"], columns["clock"]) if "clock" in columns else columns["time"]
        asked = self.timed or self.settings.time_column is not None
        try:
            times, rejections = read_dates(
                column, self.settings.date_order, parse_zone(self.layout.timezone), checks
            )
            if rejections and not asked:
                raise BadInput(
                    f"{checks.place_of(column, min(rejections))}: {rejections[min(rejections)].detail}"
                )
        except BadInput as error:
            if asked:
                raise
            log.warning("The orders are read without times. %s", error)
            return None
        checks.reject_values(column.codes, rejections)
        return times[column.codes]
