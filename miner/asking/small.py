"""Answers the usual queries about a small stream, straight from the ledger's rows.

With many streams, keeping lists and a tracker for each costs several times what searching it afresh does.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from miner.asking.dataset import Shared
from miner.common.amounts import to_amount
from miner.common.itemsets import Itemsets, head
from miner.common.rows import Rows, drop_unused
from miner.engine.contract import ANY_SIZE, SHORT
from miner.engine.selection import empty
from miner.ledger.coverage import with_coverage
from miner.ledger.filters import ItemFilter
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.selection import Selection
from miner.ledger.update import NONE
from miner.native.arrays import Int32Array, Int64Array, Records
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.ranking import chance
from miner.ranking.listing import UNLIMITED
from miner.ranking.small import search
from miner.ranking.small.candidates import CANDIDATE
from miner.ranking.small.figures import OrderTable
from miner.ranking.small.projection import ENTRY, ITEM, ROW, Projection, count_items, project
from miner.window import Span

# Past any of these, the lists are the quicker way. A grocer's baskets take 15 steps for each entry.
_MAX_ROWS, _MAX_ENTRIES, _MAX_PATTERNS = 5_000, 60_000, 2_000
_STEPS, _STEPS_AN_ENTRY = 300_000, 40


def serves(query: Query) -> bool:
    is_plain = not (query.include or query.include_any or query.across or query.closed or query.period)
    return is_plain and query.rank in ("surplus", "utility") and (query.max_size or ANY_SIZE) <= SHORT


def search_stream(
    selection: Selection, stream: str | None, query: Query, budget: Budget | None, shared: Shared
) -> PatternSet | None:
    """The result of a query that this `serves`, or None if the stream is not small enough."""
    ledger = selection.ledger
    number = None if stream is None else ledger.numbers.get(stream, NONE)
    if (
        number == NONE
        or shared.engine != "iihum"
        or selection.membership.tally(number)["transactions"] > _MAX_ROWS
    ):
        return None
    shared.require_sound()
    rows, names, orders = ledger.store.rows, ledger.store.names, selection.counted(number)
    chosen = ledger.orders["row"][orders].astype(np.int64)
    if selection.level:
        (rows, names), chosen = selection.level.replaced(ledger.store, chosen), np.arange(len(chosen))
    customers, span = ledger.customers(orders), selection.span(number)
    item_filter = shared.resolve(query, selection.options.level)
    result = _search(
        rows, chosen, customers, names, query, item_filter, budget or shared.budget, ledger.decimals, span
    )
    if result is None:
        return None
    shared.work.full_searches += 1
    shared.work.small_searches += 1
    if level := selection.options.level:
        result = replace(result, level=level)
    result = with_coverage(result, selection.coverage(stream))
    return result.labelled(shared.labels) if shared.labels else result


def _search(
    rows: Rows,
    chosen: Int64Array,
    customers: Int64Array,
    names: ItemNumbers,
    query: Query,
    item_filter: ItemFilter,
    budget: Budget,
    decimals: int,
    span: Span | None,
) -> PatternSet | None:
    """The complete result for the chosen rows and their customers, or None if that is costly."""
    supports, frequent = np.zeros(len(names), np.int32), np.empty(len(names) + 1, np.int32)
    min_support = query.least_support(len(chosen))
    count, entries, gains, net = count_items(rows, chosen, min_support, supports, frequent)
    if entries > _MAX_ENTRIES:
        return None
    supports[np.flatnonzero(item_filter.marks(names).is_excluded)] = 0
    items = _items(frequent[:count], supports, query.max_repeats or UNLIMITED)
    most, threshold = min(budget.max_patterns, _MAX_PATTERNS), query.threshold(gains, decimals)
    room = min(query.top_k or UNLIMITED, most + 1)
    source = _projection(items, len(chosen))
    work = _work(len(items), OrderTable.of(rows, chosen, customers), room)
    found, rules = empty(room, SHORT * room), work.rules[0]
    rules["min_size"], rules["max_size"] = query.min_size or 1, query.max_size
    rules["threshold"], rules["min_customers"] = min(threshold, gains + 1), query.least_customers
    rules["steps_left"], place = _STEPS + _STEPS_AN_ENTRY * entries, np.zeros(len(names), np.int32)
    kinds = (
        [search.CLEAR_ONES, *[search.OTHERS] * (not query.only_clear)]
        if query.tests_bundles
        else [search.ANY]
    )
    for kind in kinds:
        least = max(min_support, chance.MIN_CLEAR_SUPPORT) if kind == search.CLEAR_ONES else min_support
        if rules["listed"] < room and least <= items[-1]["support"]:
            rules["kind"], rules["min_support"] = kind, least
            project(rows, chosen, least, query.max_size or SHORT, place, source)
            search.list_best(source, names.spelled(), work, found)
    if (listed := int(rules["listed"])) > most or rules["steps_left"] < 0:
        return None
    if query.rank == "utility" and listed == query.top_k:
        threshold = int(found.utility[-1])
    itemsets, texts, item_support = _named(head(found, listed), items, names)
    figures, measures = work.figures[:listed], dict[str, Any]()
    if query.tests_bundles:
        measures = chance.measures(figures) | {"surplus": chance.surpluses(itemsets, figures)}
    return PatternSet(
        itemsets=itemsets,
        names=texts,
        item_support=item_support,
        decimals=decimals,
        query=query,
        min_utility=to_amount(threshold, decimals),
        reason=None,
        transactions=len(chosen),
        total_utility=to_amount(net, decimals),
        window=span,
        unmatched=item_filter.unmatched,
        **measures,
    )


def _items(numbers: Int32Array, supports: Int32Array, repeats: int) -> Records:
    own = supports.take(numbers)
    order, items = own.argsort(), np.zeros(len(numbers) + 1, ITEM)
    items["number"][1:], items["support"][1:] = numbers.take(order), own.take(order)
    items["repeats"] = repeats
    return items


def _projection(items: Records, rows: int) -> Projection:
    size = int(items["support"].sum()) + 1
    column, column_row = np.empty((2, size), np.int32)
    return Projection(
        items, np.empty(rows, ROW), np.empty(size, ENTRY), column, column_row, np.empty(size, np.int64)
    )


def _work(items: int, orders: OrderTable, room: int) -> search.SearchState:
    best, (heap, seconds, thirds) = np.empty(items + 1, CANDIDATE), np.empty((3, items + 1), np.int32)
    pairs, triples = np.zeros((2, items), search.TALLY)
    rules, figures = np.zeros(1, search.RULES), np.zeros(room + 1, chance.FIGURES)
    return search.SearchState(rules, best, best[-1:], heap, pairs, triples, seconds, thirds, orders, figures)


def _named(itemsets: Itemsets, items: Records, names: ItemNumbers) -> tuple[Itemsets, list[str], Int64Array]:
    """The patterns with only their own items, numbered by name, and those items' names and supports."""
    numbers = items["number"].take(itemsets.item)
    texts, places = drop_unused(names.text, numbers)
    order = np.array(sorted(range(len(texts)), key=texts.__getitem__), np.int64)
    item, supports = order.argsort().astype(np.int32).take(places), np.empty(len(texts), np.int64)
    supports[item] = items["support"].take(itemsets.item)
    return itemsets._replace(item=item), sorted(texts), supports
