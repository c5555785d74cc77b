"""A best-first search. Each item answers for the patterns that start with it, and waits in a heap.

An item at the top is searched only if it has just a bound, or its best pattern has an item that has used
its repeats since. Otherwise that pattern is the next of the list, since no other item can beat it.
"""

from typing import NamedTuple

import numpy as np

from miner.common.itemsets import Itemsets
from miner.ledger.item_numbers import Spelled
from miner.native.arrays import UNBOUNDED, Int32Array, Records, record
from miner.native.jit import inner, kernel
from miner.ranking.chance import CLEAR, MIN_CLEAR_SUPPORT, surplus
from miner.ranking.small.candidates import by_name, copy, precedes, sink
from miner.ranking.small.figures import OrderTable, fill_figures
from miner.ranking.small.projection import Projection

ANY, CLEAR_ONES, OTHERS = range(3)  # which patterns a pass lists; the clear ones go by surplus
_STEPS_A_CANDIDATE = 4

# `waiting` is the size of the heap. `prefix` counts prefixes.
RULES = record("kind min_size max_size min_support min_customers threshold waiting prefix listed steps_left")
# What an item adds to one prefix. `last` is its latest entry after that prefix.
TALLY = record("prefix utility bound", support=np.int32, last=np.int32)


class SearchState(NamedTuple):
    rules: Records  # one element
    best: Records  # by item; item 0 has the last pattern that was listed
    candidate: Records  # one element
    heap: Int32Array
    pairs: Records  # by item
    triples: Records
    seconds: Int32Array  # the items whose tally has the least support
    thirds: Int32Array
    orders: OrderTable
    figures: Records  # by place in the list, and the last for the candidate


@inner
def _tally(
    source: Projection, state: SearchState, entry: int, utility: int, count: int, is_pair: bool
) -> int:
    """Add the entries after this one in its row, where the prefix earns `utility`. Counts frequent items."""
    row, rules = source.rows[np.uint32(source.entries[np.uint64(entry)].row)], state.rules[0]
    tallies, frequent = (state.pairs, state.seconds) if is_pair else (state.triples, state.thirds)
    prefix, least = rules.prefix, rules.min_support
    rules.steps_left -= row.end - entry
    for later in range(np.uint64(entry + 1), np.uint64(row.end)):
        added = source.entries[later]
        tally, earned = tallies[np.uint32(added.item)], utility + added.utility
        kept = -np.int64(tally.prefix == prefix)  # a mask, which saves clearing the tallies
        support = (tally.support & kept) + 1
        frequent[np.uint64(count)] = added.item
        count += support == least
        tally.prefix, tally.support, tally.utility = prefix, support, (tally.utility & kept) + earned
        if is_pair:
            tally.bound = (tally.bound & kept) + max(earned + added.rest, 0)
            added.next, tally.last = tally.last, later
    return count


@kernel
def _keep_if_best(source: Projection, names: Spelled, state: SearchState) -> None:
    """The candidate becomes its item's best, if it is of the right kind, better, and not yet listed."""
    rules, pattern = state.rules[0], state.candidate[0]
    best, size = state.best[pattern.a], pattern.size
    rules.steps_left -= _STEPS_A_CANDIDATE
    if size < rules.min_size or pattern.utility < rules.threshold:
        return
    if rules.kind != ANY and pattern.support >= MIN_CLEAR_SUPPORT:
        figures = state.figures[-1]
        rules.steps_left -= fill_figures(source, state.orders, pattern, rules.min_customers, figures)
        if (figures.failed_test == CLEAR) != (rules.kind == CLEAR_ONES):
            return
        if rules.kind == CLEAR_ONES:
            pattern.key = surplus(pattern.utility, pattern.support, figures.expected)
    is_better = not best.size or precedes(names, source.items, pattern, best)
    if is_better and precedes(names, source.items, state.best[0], pattern):
        copy(pattern, best)


@inner
def _consider(
    source: Projection, names: Spelled, state: SearchState, a: int, b: int, c: int, tally: Records
) -> None:
    pattern = state.candidate[0]
    pattern.key, pattern.utility, pattern.support = tally.utility, tally.utility, tally.support
    pattern.size, pattern.a, pattern.b, pattern.c = 1 + (b > 0) + (c > 0), a, b, c
    _keep_if_best(source, names, state)


@inner
def _search(source: Projection, names: Spelled, state: SearchState, a: int) -> None:
    """Find the item's best pattern. It has the size 0 if there is none."""
    rules, best, items, own, seconds = state.rules[0], state.best[a], source.items, state.pairs[0], 0
    best.size, best.key = 0, rules.threshold * (rules.kind != CLEAR_ONES)
    own.support, own.utility = items[a].support, 0
    rules.prefix += 1
    for slot in range(items[a].begin, items[a].end):
        source.rows[source.column_row[slot]].first = utility = source.column_utility[slot]
        own.utility += utility
        if rules.max_size > 1:
            seconds = _tally(source, state, source.column[slot], utility, seconds, True)
    if rules.min_size == 1:
        _consider(source, names, state, a, 0, 0, own)
    for b in state.seconds[:seconds]:
        if state.pairs[b].utility >= best.key and items[b].repeats > 0:
            _consider(source, names, state, a, b, 0, state.pairs[b])
    for b in state.seconds[: seconds * (rules.max_size > 2)]:
        if state.pairs[b].bound < best.key or items[b].repeats <= 0 or rules.steps_left < 0:
            continue
        entry, thirds = state.pairs[b].last, 0
        rules.prefix += 1
        for _ in range(state.pairs[b].support):
            second = source.entries[np.uint32(entry)]
            utility = source.rows[np.uint32(second.row)].first + second.utility
            entry, thirds = second.next, _tally(source, state, entry, utility, thirds, False)
        for c in state.thirds[:thirds]:
            if state.triples[c].utility >= best.key and items[c].repeats > 0:
                _consider(source, names, state, a, b, c, state.triples[c])


@inner
def _list(source: Projection, names: Spelled, state: SearchState, pattern: Records, found: Itemsets) -> None:
    rules = state.rules[0]
    place, at = rules.listed, found.start[rules.listed]
    found.item[at], found.item[at + 1], found.item[at + 2] = by_name(names, source.items, pattern)
    found.start[place + 1], found.utility[place] = at + pattern.size, pattern.utility
    found.support[place], rules.listed = pattern.support, place + 1
    if rules.kind != ANY:
        fill_figures(source, state.orders, pattern, rules.min_customers, state.figures[place])
    for item in found.item[at : at + pattern.size]:
        source.items[item].repeats -= 1
    copy(pattern, state.best[0])


@kernel
def list_best(source: Projection, names: Spelled, state: SearchState, found: Itemsets) -> None:
    """Go on with the list until `found` is full or no pattern is left. It is void if the steps run out."""
    rules, items = state.rules[0], source.items
    rules.waiting, state.best[0].key = 0, UNBOUNDED
    for number in range(1, len(items)):
        state.best[number].key, state.best[number].size = items[number].bound, 0
        state.heap[rules.waiting] = number
        rules.waiting += items[number].bound >= rules.threshold
    for place in range(rules.waiting // 2 - 1, -1, -1):
        sink(names, items, state.best, state.heap[: rules.waiting], place)
    while rules.waiting and rules.listed < len(found.utility) and rules.steps_left >= 0:
        best, has_more = state.best[state.heap[0]], items[state.heap[0]].repeats > 0
        if has_more and best.size and items[best.b].repeats > 0 and items[best.c].repeats > 0:
            _list(source, names, state, best, found)
            best.size = 0
        elif has_more:
            _search(source, names, state, state.heap[0])
            has_more = best.size > 0
        if not has_more:
            rules.waiting -= 1
            state.heap[0] = state.heap[rules.waiting]
        sink(names, items, state.best, state.heap[: max(rules.waiting, 1)], int(np.intp(0)))
