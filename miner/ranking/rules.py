"""Finds each item's best partners among the clear pairs.

Each item in turn is the antecedent. Its orders are copied end to end, so that plain loops can count every
partner's support and then pick out the lines of the candidates, which are the few that are frequent enough.
A pair's surplus is at most its utility, so the candidates are tested from the richest down, until none can
enter. Nothing is kept from one item to the next, so memory does not grow with the number of pairs.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from miner.bundles import RULE_COLUMNS, Rules
from miner.engine.contract import Deadline
from miner.errors import option
from miner.ledger.filters import ItemFilter, Marks
from miner.ledger.history import History
from miner.ledger.store import Arena, Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, record
from miner.native.jit import inner, kernel
from miner.native.simd import NARROW_LANES, prefetch
from miner.native.threads import alongside, thread_count
from miner.query import Budget, Query, RulesQuery
from miner.ranking import chance
from miner.ranking.buyers import BUYERS, PURCHASE, enter_purchases
from miner.ranking.chance import BINS, CLEAR, MIN_CLEAR_SUPPORT
from miner.ranking.counts import bin_rows
from miner.ranking.reasons import out_of_memory
from miner.ranking.results import about_orders
from miner.result import Table, Words, column

_RULE = record("antecedent consequent support utility surplus customers", expected=np.float64)
_TALLY = record("utility end")  # `end` is that of a partner's orders in `holders`
_HOLDER = record("gain", row=np.int32, bin=np.int32)
# `end` and `own`, the antecedent's line, are places in `lines`. Adding `shift` gives the place in the arena.
_ORDER = record("shift end own", row=np.int32, bin=np.int32)

_AHEAD = 8  # rows between asking for memory and reading it
_AT_ONCE = 128  # antecedents between looks at the clock
_ITEM_BYTES, _ORDER_BYTES, _LINE_BYTES = 256, 120, 28


class _Orders(NamedTuple):
    is_counted: BoolArray  # this and the next by row
    customer: Int64Array
    sizes: Int32Array  # the histogram of all orders
    item_sizes: Int32Array  # and of those with each item


class _Wanted(NamedTuple):
    """Which pairs make a rule. The arrays are by item."""

    k: int
    min_customers: int
    least_support: Int64Array  # of a pair with this antecedent
    rank: Int32Array  # its place by name; -1 if it can be in no rule
    sets: Int64Array  # this and the rest are as in `Marks`
    value: Int32Array
    required: int


class _Scratch(NamedTuple):
    """For one thread. Between antecedents, `support` is zero."""

    support: Int32Array  # beside the antecedent; this and the next are by item
    tally: Records
    partners: Int32Array
    orders: Records  # the antecedent's
    lines: Int32Array  # their items
    chosen: Int64Array  # the places in `lines` of the antecedent and its candidates
    holders: Records  # the orders of each candidate
    sizes: Int32Array
    purchases: Records  # this and the rest are for `enter_purchases`
    entries: Records
    slots: Int32Array
    buyers: Records


@inner
def _copy_orders(arena: Arena, counted: _Orders, item: int, scratch: _Scratch) -> int:
    """Fill in `orders` and `lines` for this antecedent, and return how many lines there are."""
    rows = arena.pool[arena.head[item] : arena.head[item] + arena.totals[item].size]
    orders = lines = 0
    for index, row in enumerate(rows):
        prefetch(arena.start, rows[min(index + 2 * _AHEAD, len(rows) - 1)])
        for offset in range(0, 3 * NARROW_LANES, NARROW_LANES):
            prefetch(arena.item, arena.start[np.uint32(rows[min(index + _AHEAD, len(rows) - 1)])] + offset)
        if counted.is_counted[np.uint32(row)]:
            begin, end = arena.start[np.uint32(row)], arena.start[np.uint32(row + 1)]
            for place in range(end - begin):
                scratch.lines[np.uint64(lines + place)] = arena.item[np.uint64(begin + place)]
            order = scratch.orders[np.uint64(orders)]
            orders, lines = orders + 1, lines + end - begin
            order.row, order.bin, order.end, order.shift = row, chance.bin_of(end - begin), lines, end - lines
    return lines


@inner
def _count_partners(lines: Int32Array, scratch: _Scratch) -> int:
    """Fill in `support` and `partners`, and return how many there are."""
    partners = 0
    for partner in lines:
        scratch.partners[np.uint64(partners)] = partner
        partners += scratch.support[np.uint32(partner)] == 0
        scratch.support[np.uint32(partner)] += 1
    return partners


@inner
def _keep_candidates(item: int, partners: Int32Array, wanted: _Wanted, scratch: _Scratch) -> int:
    """Move the partners that may make a rule to the front, and make room for their orders."""
    count = end = 0
    for partner in partners:
        if (
            scratch.support[np.uint32(partner)] >= wanted.least_support[item]
            and partner != item
            and wanted.rank[partner] >= 0
            and wanted.sets[item] | wanted.sets[partner] == wanted.required
            and (wanted.value[item] == 0 or wanted.value[item] != wanted.value[partner])
        ):
            partners[count], scratch.tally[partner].utility, scratch.tally[partner].end = partner, 0, end
            count, end = count + 1, end + scratch.support[partner]
        else:
            scratch.support[np.uint32(partner)] = 0
    return count


@inner
def _choose_lines(arena: Arena, item: int, lines: Int32Array, scratch: _Scratch) -> int:
    """Fill in `chosen` and each order's `own`, and return how many lines are chosen."""
    count, scratch.support[item] = 0, 1
    for line in range(len(lines)):
        scratch.chosen[np.uint64(count)] = line
        count += scratch.support[np.uint32(lines[line])] != 0
    scratch.support[item] = number = 0
    for line in scratch.chosen[:count]:
        number += line >= scratch.orders[np.uint64(number)].end  # every order has a chosen line
        order = scratch.orders[np.uint64(number)]
        order.own = line if lines[np.uint64(line)] == item else order.own
        prefetch(arena.utility, line + order.shift)
    return count


@inner
def _list_holders(arena: Arena, chosen: Int64Array, scratch: _Scratch) -> None:
    """List each candidate's orders, and add up its utility."""
    number = 0
    for line in chosen:
        number += line >= scratch.orders[np.uint64(number)].end
        order = scratch.orders[np.uint64(number)]
        if line != order.own:
            own = arena.utility[np.uint64(order.own + order.shift)]
            other = arena.utility[np.uint64(line + order.shift)]
            sums = scratch.tally[np.uint32(scratch.lines[np.uint64(line)])]
            holder, sums.end = scratch.holders[np.uint64(sums.end)], sums.end + 1
            holder.row, holder.bin, holder.gain = order.row, order.bin, max(own, 0) + max(other, 0)
            sums.utility += own + other


@inner
def _count_buyers(counted: _Orders, holders: Records, scratch: _Scratch) -> Records:
    slots, buyers = 4, scratch.buyers[0]
    while slots < 2 * len(holders):
        slots *= 2
    scratch.slots[:slots] = buyers.customers = buyers.gains = buyers.top = 0
    for index, holder in enumerate(holders):
        purchase, scratch.entries[index].orders = scratch.purchases[index], 0
        purchase.customer, purchase.gain, purchase.orders = counted.customer[holder.row], holder.gain, 1
    purchases = scratch.purchases[: len(holders)]
    enter_purchases(scratch.slots[:slots], scratch.entries, 0, purchases, scratch.buyers)
    return buyers


@inner
def _place(best: Records, surplus: int, utility: int, partner: int, rank: Int32Array) -> int:
    """Where a rule belongs among the best: by surplus, then by utility, then by name."""
    place, key = len(best), (surplus, utility, -rank[partner])
    while place and key > (
        best[place - 1].surplus,
        best[place - 1].utility,
        -rank[best[place - 1].consequent],
    ):
        place -= 1
    return place


@kernel
def _offer(
    counted: _Orders, wanted: _Wanted, item: int, partner: int, scratch: _Scratch, best: Records, count: int
) -> int:
    """Enter a candidate among the `count` best, if its pair is clear. Returns the new count."""
    sums, support = scratch.tally[partner], int(scratch.support[partner])
    holders, scratch.sizes[:] = scratch.holders[sums.end - support : sums.end], 0
    for holder in holders:
        scratch.sizes[holder.bin] += 1
    own, other = counted.item_sizes[item], counted.item_sizes[partner]
    expected = chance.expected_of_pair(counted.sizes, own, other, scratch.sizes)
    surplus = chance.surplus(sums.utility, support, expected)
    place = _place(best[:count], surplus, sums.utility, partner, wanted.rank)
    if place == wanted.k or chance.chance_test(2, support, expected) != CLEAR:
        return count
    buyers = _count_buyers(counted, holders, scratch)
    if chance.customer_test(buyers.customers, buyers.top, buyers.gains, wanted.min_customers) != CLEAR:
        return count
    for later in range(min(count, wanted.k - 1), place, -1):
        best[later] = best[later - 1]
    rule = best[place]
    rule.antecedent, rule.consequent, rule.support, rule.utility = item, partner, support, sums.utility
    rule.expected, rule.surplus, rule.customers = expected, surplus, buyers.customers
    return min(count + 1, wanted.k)


@inner
def _sift(heap: Int32Array, place: int, tally: Records) -> None:
    """Let a partner sink to its place in a heap that has the richest on top."""
    while 2 * place + 1 < len(heap):
        left, right = 2 * place + 1, min(2 * place + 2, len(heap) - 1)
        child = right if tally[heap[right]].utility > tally[heap[left]].utility else left
        if tally[heap[child]].utility <= tally[heap[place]].utility:
            return
        heap[place], heap[child], place = heap[child], heap[place], child


@inner
def _choose_best(
    counted: _Orders, wanted: _Wanted, item: int, heap: Int32Array, scratch: _Scratch, best: Records
) -> int:
    """Offer the candidates from the richest down. Returns how many rules they gave."""
    for place in range(len(heap) // 2 - 1, -1, -1):
        _sift(heap, place, scratch.tally)
    count, least = 0, 1
    for last in range(len(heap) - 1, -1, -1):
        if scratch.tally[heap[0]].utility < least:
            break
        count = _offer(counted, wanted, item, heap[0], scratch, best, count)
        least = max(best[count - 1].surplus, 1) if count == wanted.k else 1
        heap[0], heap[last] = heap[last], heap[0]
        _sift(heap[:last], 0, scratch.tally)
    return count


@kernel
def _find(
    arena: Arena, counted: _Orders, wanted: _Wanted, items: Int32Array, scratch: _Scratch, rules: Records
) -> int:
    """The rules of these antecedents. Returns how many there are."""
    found = 0
    for item in items:
        lines = scratch.lines[: _copy_orders(arena, counted, item, scratch)]
        partners = scratch.partners[: _count_partners(lines, scratch)]
        candidates = partners[: _keep_candidates(item, partners, wanted, scratch)]
        if len(candidates):
            _list_holders(arena, scratch.chosen[: _choose_lines(arena, item, lines, scratch)], scratch)
            found += _choose_best(counted, wanted, item, candidates, scratch, rules[found:])
        for partner in candidates:
            scratch.support[partner] = 0
    return found


def find_rules(
    history: History,
    query: Query,
    asked: RulesQuery,
    item_filter: ItemFilter,
    budget: Budget,
    deadline: Deadline,
) -> Rules:
    """The history must not change meanwhile. If a budget runs out, the first items have their rules."""
    store, rows = history.store, history.counted(query.period)
    counted = _count_orders(history, rows)
    support = counted.item_sizes.sum(axis=1)
    items, wanted = _wanted(store, query, asked, item_filter.marks(store.names), support, len(rows))
    most_orders = int(support[items].max(initial=0))
    most_lines = min(store.entries, most_orders * store.longest_row)
    needed = len(support) * _ITEM_BYTES + most_orders * _ORDER_BYTES + most_lines * _LINE_BYTES
    threads = min(
        thread_count(history.options.threads), budget.max_bytes // (needed + 1), len(items) // _AT_ONCE + 1
    )
    lots: dict[int, Records] = {}
    waiting, count = iter(range(0, len(items), _AT_ONCE)), 0

    def work(firsts: Iterator[int]) -> None:
        nonlocal count
        scratch, room = _scratch(len(support), most_orders, most_lines), np.empty(_AT_ONCE * asked.k, _RULE)
        while deadline.left and count <= budget.max_patterns and (first := next(firsts, None)) is not None:
            found = _find(store.arena, counted, wanted, items[first : first + _AT_ONCE], scratch, room)
            lots[first] = room[:found].copy()
            count += found

    with ExitStack() as helpers:
        for _ in range(threads - 1):
            helpers.enter_context(alongside(lambda: work(waiting)))
        helpers.callback(list, waiting)  # so that after Ctrl-C they find nothing left to do
        if threads:
            work(waiting)
    found = np.concatenate([np.zeros(0, _RULE), *(lots[first] for first in sorted(lots))])
    table = _table(found, store, support, len(rows), history.decimals)
    rules = Rules(table, asked, **about_orders(history, query, rows))
    advice = f"try a higher {option('min_support')}"
    if len(found) > budget.max_patterns:
        most = f"{option('max_patterns')} {budget.max_patterns}"
        return rules.head(budget.max_patterns, f"the budget for rules ({most}) ran out; {advice}")
    if len(lots) * _AT_ONCE >= len(items):
        return rules
    if not threads:
        return rules.head(0, f"{out_of_memory(budget)}; try a shorter window or period")
    late = f"the time budget ({option('max_seconds')} {budget.max_seconds:g}) ran out; {advice}, or more time"
    return rules.head(len(found), "the search was stopped early" if deadline.is_stopped else late)


def _count_orders(history: History, rows: Int64Array) -> _Orders:
    store = history.store
    counted = _Orders(
        np.zeros(store.row_count, np.bool_),
        np.zeros(store.row_count, np.int64),
        np.zeros(BINS, np.int32),
        np.zeros((len(store.names), BINS), np.int32),
    )
    counted.is_counted[rows], counted.customer[rows] = True, history.customers(rows)
    bin_rows(store.arena, rows, 1, counted.sizes, counted.item_sizes)
    return counted


def _wanted(
    store: Store, query: Query, asked: RulesQuery, marks: Marks, support: Int64Array, transactions: int
) -> tuple[Int32Array, _Wanted]:
    """The items that can be in a rule, by name, and what their pairs must pass."""
    arrays: Any = marks.is_excluded, marks.sets, marks.value
    is_excluded, sets, value = (own if len(own) else np.zeros(len(support), own.dtype) for own in arrays)
    least = max(query.least_support(transactions), MIN_CLEAR_SUPPORT)
    is_allowed = (support >= least) & ~is_excluded
    items = np.array(sorted(np.flatnonzero(is_allowed).tolist(), key=store.names.text.__getitem__), np.int32)
    rank, least_support = np.full(len(support), -1, np.int32), np.zeros(len(support), np.int64)
    rank[items] = np.arange(len(items))
    share, whole = Fraction(asked.min_confidence).as_integer_ratio()
    least_support[items] = [max(-(-own * share // whole), least) for own in support[items].tolist()]
    return items, _Wanted(asked.k, query.least_customers, least_support, rank, sets, value, marks.required)


def _scratch(items: int, orders: int, lines: int) -> _Scratch:
    return _Scratch(
        support=np.zeros(items, np.int32),
        tally=np.zeros(items, _TALLY),
        partners=np.empty(items + 1, np.int32),
        orders=np.empty(orders, _ORDER),
        lines=np.empty(lines, np.int32),
        chosen=np.empty(lines + 1, np.int64),
        holders=np.empty(lines, _HOLDER),
        sizes=np.zeros(BINS, np.int32),
        purchases=np.zeros(orders, PURCHASE),
        entries=np.zeros(orders, PURCHASE),
        slots=np.zeros(4 * orders + 4, np.int32),
        buyers=np.zeros(1, BUYERS),
    )


def _table(found: Records, store: Store, support: Int64Array, transactions: int, decimals: int) -> Table:
    values = {name: found[name].copy() for name in _RULE.names or ()}
    values["confidence"] = values["support"] / support[values["antecedent"]]
    values["lift"] = values["confidence"] * transactions / support[values["consequent"]]
    for side in "antecedent", "consequent":
        items, codes = np.unique(values[side], return_inverse=True)
        values[side] = Words(list(map(store.names.text.__getitem__, items.tolist())), codes)
    return Table([column(name, values[name], decimals) for name in RULE_COLUMNS], len(found))
