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
from miner.ranking.small.projection import Projection
from miner.ranking.small.trial import Orders, fill_figures

ANY, CLEAR_ONES, OTHERS = range(3)  # which patterns a pass lists; the clear ones go by surplus
_STEPS_TO_JUDGE = 4

# `waiting` is the size of the heap. `prefix` counts prefixes.
RULES = record("kind min_size max_size min_support min_customers threshold waiting prefix listed steps_left")
# What an item adds to one prefix. `last` is its latest entry after that prefix.
TALLY = record("prefix utility bound", support=np.int32, last=np.int32)


class Work(NamedTuple):
    rules: Records  # one element
    best: Records  # by item; item 0 has the last pattern that was listed
    offered: Records  # one element
    heap: Int32Array
    pairs: Records  # by item
    triples: Records
    seconds: Int32Array  # the items whose tally has the least support
    thirds: Int32Array
    orders: Orders
    figures: Records  # by place in the list, and the last for the offered pattern


@inner
def _tally(source: Projection, work: Work, entry: int, utility: int, count: int, is_pair: bool) -> int:
    """Add the entries after this one in its row, where the prefix earns `utility`. Counts frequent items."""
    row, rules = source.rows[np.uint32(source.entries[np.uint64(entry)].row)], work.rules[0]
    tallies, frequent = (work.pairs, work.seconds) if is_pair else (work.triples, work.thirds)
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
def _judge(source: Projection, names: Spelled, work: Work) -> None:
    """The offered pattern becomes its item's best, if it is of the right kind, better, and not yet listed."""
    rules, pattern = work.rules[0], work.offered[0]
    best, size = work.best[pattern.a], pattern.size
    rules.steps_left -= _STEPS_TO_JUDGE
    if size < rules.min_size or pattern.utility < rules.threshold:
        return
    if rules.kind != ANY and pattern.support >= MIN_CLEAR_SUPPORT:
        figures = work.figures[-1]
        rules.steps_left -= fill_figures(source, work.orders, pattern, rules.min_customers, figures)
        if (figures.failed_test == CLEAR) != (rules.kind == CLEAR_ONES):
            return
        if rules.kind == CLEAR_ONES:
            pattern.key = surplus(pattern.utility, pattern.support, figures.expected)
    is_better = not best.size or precedes(names, source.items, pattern, best)
    if is_better and precedes(names, source.items, work.best[0], pattern):
        copy(pattern, best)


@inner
def _offer(source: Projection, names: Spelled, work: Work, a: int, b: int, c: int, tally: Records) -> None:
    pattern = work.offered[0]
    pattern.key, pattern.utility, pattern.support = tally.utility, tally.utility, tally.support
    pattern.size, pattern.a, pattern.b, pattern.c = 1 + (b > 0) + (c > 0), a, b, c
    _judge(source, names, work)


@inner
def _search(source: Projection, names: Spelled, work: Work, a: int) -> None:
    """Find the item's best pattern. It has the size 0 if there is none."""
    rules, best, items, own, seconds = work.rules[0], work.best[a], source.items, work.pairs[0], 0
    best.size, best.key = 0, rules.threshold * (rules.kind != CLEAR_ONES)
    own.support, own.utility = items[a].support, 0
    rules.prefix += 1
    for slot in range(items[a].begin, items[a].end):
        source.rows[source.column_row[slot]].first = utility = source.column_utility[slot]
        own.utility += utility
        if rules.max_size > 1:
            seconds = _tally(source, work, source.column[slot], utility, seconds, True)
    if rules.min_size == 1:
        _offer(source, names, work, a, 0, 0, own)
    for b in work.seconds[:seconds]:
        if work.pairs[b].utility >= best.key and items[b].repeats > 0:
            _offer(source, names, work, a, b, 0, work.pairs[b])
    for b in work.seconds[: seconds * (rules.max_size > 2)]:
        if work.pairs[b].bound < best.key or items[b].repeats <= 0 or rules.steps_left < 0:
            continue
        entry, thirds = work.pairs[b].last, 0
        rules.prefix += 1
        for _ in range(work.pairs[b].support):
            second = source.entries[np.uint32(entry)]
            utility = source.rows[np.uint32(second.row)].first + second.utility
            entry, thirds = second.next, _tally(source, work, entry, utility, thirds, False)
        for c in work.thirds[:thirds]:
            if work.triples[c].utility >= best.key and items[c].repeats > 0:
                _offer(source, names, work, a, b, c, work.triples[c])


@inner
def _list(source: Projection, names: Spelled, work: Work, pattern: Records, found: Itemsets) -> None:
    rules = work.rules[0]
    place, at = rules.listed, found.start[rules.listed]
    found.item[at], found.item[at + 1], found.item[at + 2] = by_name(names, source.items, pattern)
    found.start[place + 1], found.utility[place] = at + pattern.size, pattern.utility
    found.support[place], rules.listed = pattern.support, place + 1
    if rules.kind != ANY:
        fill_figures(source, work.orders, pattern, rules.min_customers, work.figures[place])
    for item in found.item[at : at + pattern.size]:
        source.items[item].repeats -= 1
    copy(pattern, work.best[0])


@kernel
def list_best(source: Projection, names: Spelled, work: Work, found: Itemsets) -> None:
    """Go on with the list until `found` is full or no pattern is left. It is void if the steps run out."""
    rules, items = work.rules[0], source.items
    rules.waiting, work.best[0].key = 0, UNBOUNDED
    for number in range(1, len(items)):
        work.best[number].key, work.best[number].size = items[number].bound, 0
        work.heap[rules.waiting] = number
        rules.waiting += items[number].bound >= rules.threshold
    for place in range(rules.waiting // 2 - 1, -1, -1):
        sink(names, items, work.best, work.heap[: rules.waiting], place)
    while rules.waiting and rules.listed < len(found.utility) and rules.steps_left >= 0:
        best, has_more = work.best[work.heap[0]], items[work.heap[0]].repeats > 0
        if has_more and best.size and items[best.b].repeats > 0 and items[best.c].repeats > 0:
            _list(source, names, work, best, found)
            best.size = 0
        elif has_more:
            _search(source, names, work, work.heap[0])
            has_more = best.size > 0
        if not has_more:
            rules.waiting -= 1
            work.heap[0] = work.heap[rules.waiting]
        sink(names, items, work.best, work.heap[: max(rules.waiting, 1)], int(np.intp(0)))
