"""Counts one bundle: in all the orders, in each calendar period and stream, and item by item."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from miner.bundles import Bundle
from miner.common.amounts import MAX_TOTAL, to_amount
from miner.common.itemsets import Itemsets, Patterns
from miner.common.text import some
from miner.common.times import to_datetime, to_time
from miner.engine.contract import MAX_ENTRIES, Deadline, OutOf
from miner.engine.selection import numbers_in
from miner.errors import BadSetting
from miner.ledger.filters import ItemFilter, MatchKind
from miner.ledger.history import History
from miner.ledger.item_numbers import ItemNumbers
from miner.native.arrays import Float64Array, Int32Array, Int64Array, Records
from miner.patterns import PatternSet
from miner.query import BundleQuery, Query, split_term
from miner.ranking import chance
from miner.ranking.buyers import PURCHASE, Purchases
from miner.ranking.chance import BINS, FIGURES, Histograms
from miner.ranking.evidence import BundleTests
from miner.ranking.holders import Holders, earnings, find_holders
from miner.ranking.results import about_orders
from miner.result import Table, Words, column

MAX_PERIODS = 10_000

# Periods stay clear of the ends of the calendar. An order without a time lies beyond the last.
_FIRST_TIME, _LAST_TIME = (to_time(datetime(year, 1, 1, tzinfo=UTC)) for year in (2, 9999))


class _OrderCounts:
    """The `PatternCounts` that the tests of a bundle need, in some rows of a history. It keeps nothing."""

    def __init__(self, history: History, rows: Int64Array) -> None:
        self._history, self.store, self.rows = history, history.store, rows
        self.indexed = self  # the tests read only its `store`
        self.bins = chance.bins_of(np.diff(self.store.arena.start[: self.store.row_count + 1]))
        self._is_counted = np.zeros(self.store.row_count, np.bool_)
        self._is_counted[rows] = True
        self._all_sizes = self._histogram(rows)

    def holders(self, patterns: Patterns) -> list[Int32Array]:
        """The rows of each pattern."""
        lots = find_holders(self.store, patterns, range(len(patterns.start) - 1))
        live = (lot.row[begin:end] for lot in lots for begin, end in pairwise(lot.start.tolist()))
        return [rows[self._is_counted.take(rows)] for rows in live]

    def earned(self, items: Int32Array, rows: Int32Array, least: int = -MAX_TOTAL) -> Int64Array:
        """What the items earn in each of these rows."""
        return earnings(self.store, _one(items), Holders(0, np.array([0, len(rows)]), rows), least)

    def sizes(self, patterns: Patterns, deadline: Deadline) -> tuple[Histograms, Int64Array]:
        items, item_sizes = np.unique(patterns.item), np.zeros((len(self.store.names), BINS), np.int32)
        item_sizes[items] = list(map(self._histogram, self.holders(_each(items))))
        own = np.array(list(map(self._histogram, self.holders(patterns))))
        return Histograms(self._all_sizes, item_sizes, own), np.arange(len(own))

    def buyers(self, patterns: Patterns, deadline: Deadline) -> Records:
        purchases = Purchases()
        for number, rows in enumerate(self.holders(patterns)):
            own = np.ones(len(rows), PURCHASE)
            own["pattern"], own["customer"] = number, self._history.customers(rows.astype(np.int64))
            own["gain"] = self.earned(
                patterns.item[patterns.start[number] : patterns.start[number + 1]], rows, 0
            )
            purchases.add(own)
        return purchases.buyers(np.arange(len(patterns.start) - 1))

    def _histogram(self, rows: Any) -> Int32Array:
        return np.bincount(self.bins.take(rows), minlength=BINS).astype(np.int32)


class _Holders(NamedTuple):
    """The rows that hold a bundle or a part of it."""

    whole: Int32Array
    items: list[Int32Array]
    remainders: list[Any]  # for each item, the rows that hold the others
    utility: Int64Array  # in each row of the whole


def find_bundle(
    history: History, query: Query, asked: BundleQuery, item_filter: ItemFilter, deadline: Deadline
) -> Bundle:
    """The history must not change meanwhile. An item that no order holds has a support of 0."""
    counts, names = _OrderCounts(history, history.counted(query.period)), _items_meant(asked, item_filter)
    items = numbers_in(history.store.names, names)
    holders = _find_holders(counts, items)
    parts = np.array([counts.earned(own, holders.whole).sum() for own in items[:, None]])
    supports, about = np.array(list(map(len, holders.items))), about_orders(history, query, counts.rows)
    itemsets = Itemsets(*_one(items), parts.sum(keepdims=True), np.array([len(holders.whole)]))
    figures = _test(counts, itemsets, query, deadline)
    pattern = PatternSet(
        itemsets._replace(item=np.arange(len(items), dtype=np.int32)),
        names,
        supports,
        to_amount(0, 0),
        surplus=chance.surpluses(itemsets, figures) if len(holders.whole) else np.zeros(1, np.int64),
        **chance.measures(figures),
        **about,
    )
    with np.errstate(invalid="ignore"):  # where no order holds the others, the confidence is unknown
        confidence = len(holders.whole) / np.array(list(map(len, holders.remainders)), float)
    members = {"item": Words.of(names), "utility": parts, "support": supports, "confidence": confidence}
    lists = {
        "periods": _by_period(history, counts, holders, asked),
        "streams": _by_stream(history, counts, holders),
        "members": members,
    }
    tables = {
        name: Table([column(*named, history.decimals) for named in own.items()], len(own["support"]))
        for name, own in lists.items()
    }
    own = ItemNumbers()  # the store may not know them all
    bundle = _one(own.number(names))
    return Bundle(pattern, tables, asked, not item_filter.marks(own).admit(bundle)[0], **about)


def _items_meant(asked: BundleQuery, item_filter: ItemFilter) -> list[str]:
    """A term that many items match is refused, since their sum is no item that a list could hold."""
    for term in asked.item:
        if len((match := item_filter.matches[term]).items) > 1:
            problem = (
                f"is {term!r}, which {len(match.items):,} items match: {some(sorted(match.items))}. Give one"
            )
            if match.by == MatchKind.COLUMN_VALUE:
                problem += ", or {1!r} at the level {0!r}".format(*split_term(term))
            raise BadSetting("item", problem)
    return sorted({item for term in asked.item for item in item_filter.matches[term].items})


def _one(items: Int32Array) -> Patterns:
    return Patterns(np.array([0, len(items)]), items)


def _each(items: Int32Array) -> Patterns:
    return Patterns(np.arange(len(items) + 1), items)


def _find_holders(counts: _OrderCounts, items: Int32Array) -> _Holders:
    """An item that the store does not know is numbered -1."""

    def holding(chosen: Int32Array) -> Any:
        if not len(chosen):
            return counts.rows
        return counts.holders(_one(chosen))[0] if chosen.min() >= 0 else np.zeros(0, np.int32)

    whole, remainders = holding(items), [holding(np.delete(items, place)) for place in range(len(items))]
    return _Holders(whole, list(map(holding, items[:, None])), remainders, counts.earned(items, whole))


def _test(counts: Any, itemsets: Itemsets, query: Query, deadline: Deadline) -> Records:
    """The bundle's `FIGURES`, as any result has them."""
    if itemsets.item.min() < 0:
        figures = np.zeros(1, FIGURES)
        figures["failed_test"] = chance.SUPPORT if len(itemsets.item) > 1 else chance.SIZE
        return figures
    evidence = BundleTests(counts, counts, query.least_customers)
    evidence.max_entries = MAX_ENTRIES // 100
    try:
        return evidence.measures(itemsets, deadline)
    except OutOf:
        raise BadSetting(
            "item", "names too many items to test within the limits of a search; name fewer"
        ) from None


def _by_group(counts: _OrderCounts, holders: _Holders, groups: Any, count: int) -> dict[str, Any]:
    """The figures of each group, by its own orders alone. `groups` has that of each counted row."""
    group, utility = np.zeros(counts.store.row_count, np.int64), np.zeros(count, np.int64)
    group[counts.rows] = groups
    np.add.at(utility, group[holders.whole], holders.utility)
    return {
        "transactions": np.bincount(groups, minlength=count),
        "support": np.bincount(group[holders.whole], minlength=count),
        "expected": _expected(counts, holders, group, count),
        "utility": utility,
    }


def _expected(counts: _OrderCounts, holders: _Holders, group: Int64Array, count: int) -> Float64Array:
    """It is 0 in a group that lacks one of the items, so only the other groups need histograms."""
    has_all = np.ones(count, np.bool_)
    for rows in holders.items:
        has_all &= np.bincount(group[rows], minlength=count) > 0
    chosen = np.flatnonzero(has_all)
    place = np.where(has_all, has_all.cumsum() - 1, len(chosen))  # the others share one last histogram
    cell = (place * BINS).take(group) + counts.bins

    def histograms(rows: Any) -> Int32Array:
        cells = np.bincount(cell.take(rows), minlength=(len(chosen) + 1) * BINS)
        return cells.reshape(-1, BINS).astype(np.int32)

    remainders = holders.remainders if len(holders.items) > 2 else []
    orders, items = histograms(counts.rows), np.stack(list(map(histograms, holders.items)), axis=1)
    patterns = np.stack(list(map(histograms, [holders.whole, *remainders])), axis=1)
    figures, bundle = np.zeros(count, FIGURES), _one(np.arange(len(holders.items), dtype=np.int32))
    for index, number in enumerate(chosen.tolist()):
        sizes = Histograms(orders[index], items[index], patterns[index])
        chance.compare(sizes, bundle, np.arange(1 + len(remainders)), figures[number : number + 1])
    return figures["expected"].copy()


def _by_stream(history: History, counts: _OrderCounts, holders: _Holders) -> dict[str, Any]:
    """The streams that have orders, the most above chance first, and then by name."""
    names, numbers = history.streams(counts.rows)
    figures = _by_group(counts, holders, numbers, len(names))
    # Rounded as `expected` is written, so that equal figures go by name whatever their last bits.
    shortfall = np.round(figures["expected"] - figures["support"], 6).tolist()
    order = sorted(np.flatnonzero(figures["transactions"]).tolist(), key=lambda n: (shortfall[n], names[n]))
    return {"stream": Words.of([names[n] for n in order])} | {
        name: own[order] for name, own in figures.items()
    }


def _by_period(
    history: History, counts: _OrderCounts, holders: _Holders, asked: BundleQuery
) -> dict[str, Any]:
    """Every period from that of the first order to that of the last."""
    times, zone = history.times(counts.rows), asked.zone
    dated = times[(times >= _FIRST_TIME) & (times < _LAST_TIME)]
    days = _first_days(int(dated.min()), int(dated.max()), asked.every, zone) if len(dated) else []
    begins = np.array([to_time(datetime.combine(day, time(), zone)) for day in days], np.int64)
    # The first and the last group have the orders that are in no period.
    figures = _by_group(counts, holders, begins.searchsorted(times, "right"), len(days) + 1)
    return {"start": Words.of(days[:-1])} | {name: own[1:-1] for name, own in figures.items()}


def _first_days(first: int, last: int, every: str, zone: tzinfo) -> Sequence[date]:
    """The day on which each period begins, and then the day after the last one."""
    day, end = (to_datetime(moment).astimezone(zone).date() for moment in (first, last))
    days = [day - timedelta({"day": 0, "week": day.weekday(), "month": day.day - 1}[every])]
    while days[-1] <= end:
        if len(days) > MAX_PERIODS:
            problem = f"is {every}, which gives over {MAX_PERIODS:,} periods from {day} to {end}"
            raise BadSetting("every", problem + "; give a longer one, or {} and {}", "since", "until")
        later = days[-1] + timedelta({"day": 1, "week": 7, "month": 31}[every])
        days.append(later.replace(day=1) if every == "month" else later)
    return days
