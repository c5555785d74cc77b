"""Picks the extensions that may be above chance, from an upper bound on their support and without their rows.

`expected` is at least what one item gets with the extended pattern as its remainder. That is a weighted sum
of the item's histogram, by plain size or among peers. Among peers, an order's weight depends on how much of
the remainder it holds, so the bound takes the least that it can be.
"""

from typing import NamedTuple

import numpy as np

from miner.common.itemsets import Patterns
from miner.native.arrays import Float32Array, Int32Array, Int64Array
from miner.native.jit import inner, kernel
from miner.native.simd import NARROW_LANES, weighted_sum
from miner.ranking.chance import (
    BINS,
    MIN_CLEAR_SUPPORT,
    SMALL,
    Histograms,
    most_expected,
    peers_of_item,
    peers_of_pair,
)
from miner.ranking.extensions import Extended, Extensions, ExtensionTable

_ROUNDING = 1 - 1e-5  # a sum of 32-bit floats, times this, is under the true sum


class _Weights(NamedTuple):
    """What an order with the added item adds to `expected`, by the bin of its size."""

    plain: Float32Array
    by_others: Float32Array  # among peers, by its number of items besides the remainder's
    least: Float32Array  # among peers, if it lacks some of the remainder
    shortfall: Float32Array  # if it holds all of it: how far it stays under `least` plus the usual bonus


@inner
def _weigh(sizes: Histograms, items: Int32Array, own: Int32Array, weights: _Weights) -> float:
    """Returns the usual bonus: what an order with the whole remainder adds beyond `least`, on average."""
    size, a, b, bonus = len(items), sizes.items[items[0]], sizes.items[items[-1]], 0.0
    weights.by_others[:] = 0
    for others in range(1, SMALL + 1 - size):
        peers = (
            peers_of_item(sizes.orders, a, others)
            if size == 1
            else peers_of_pair(sizes.orders, a, b, own, others)
        )
        weights.by_others[others] = own[others + size] / max(peers, 1)
    for bin in range(BINS):
        weights.plain[bin] = weights.least[bin] = own[bin] / max(sizes.orders[bin], 1)
        weights.shortfall[bin] = 0
    for bin in range(1, SMALL + 1):
        weights.least[bin] = min(weights.by_others[bin], weights.by_others[max(bin - size + 1, 1)])
        weights.shortfall[bin] = weights.least[bin] - weights.by_others[max(bin - size, 0)]
        bonus -= own[bin] * weights.shortfall[bin]
    bonus = max(bonus / own.sum(), 0.0)
    for bin in range(BINS):
        weights.shortfall[bin] = max(weights.shortfall[bin] + bonus, 0.0)
    return bonus


@inner
def _bins_in_use(own: Int32Array, size: int) -> tuple[int, int]:
    """A range of them, a multiple of `NARROW_LANES` long, outside which the weights are 0."""
    first, end = 0, BINS
    while not own[first]:
        first += 1
    while not own[end - 1]:
        end -= 1
    first = max(first - size, 1) if first <= SMALL else first
    width = (end - first + NARROW_LANES - 1) // NARROW_LANES * NARROW_LANES
    first = min(first, BINS - width)
    return first, first + width


@inner
def _may_be_clear(
    own: Int32Array,
    item: Int32Array,
    support: int,
    weights: _Weights,
    bins: tuple[int, int],
    bonus: float,
    worst: float,
) -> bool:
    """The shortfalls of the orders with the whole pattern add up to at most `worst`."""
    plain = least = 0.0
    for first in range(bins[0], bins[1], NARROW_LANES):
        plain += weighted_sum(weights.plain, item, first)
        least += weighted_sum(weights.least, item, first)
    most = most_expected(support)
    if plain * _ROUNDING <= most:
        return True
    # Less the bonus, the most is convex in the true support, and so is largest at one end.
    lead = least * _ROUNDING - max(most - (bonus + _ROUNDING - 1) * support, most_expected(MIN_CLEAR_SUPPORT))
    if lead > worst:
        return False
    for size in range(bins[0], bins[1]):
        lead -= weights.shortfall[size] * min(own[size], item[size], support)
    return lead <= 0


@kernel
def _screen(
    table: ExtensionTable,
    patterns: Patterns,
    chosen: Int64Array,
    sizes: Histograms,
    rows: Int64Array,
    weights: _Weights,
    found: Extended,
) -> int:
    count = 0
    for index, pattern in enumerate(chosen):
        run, items = table.runs[pattern], patterns.item[patterns.start[pattern] : patterns.start[pattern + 1]]
        # The slots that are frequent enough are listed first, which takes no branch.
        frequent, end = found.item[count:], 0
        for slot in range(run.begin, run.begin + run.size):
            frequent[np.uint64(end)] = slot - run.begin
            end += table.support[np.uint64(slot)] >= MIN_CLEAR_SUPPORT
        own = sizes.items[items[0]] if len(items) == 1 else sizes.patterns[rows[index]]
        if not end or own.sum() < MIN_CLEAR_SUPPORT:
            continue
        bonus, worst, total = _weigh(sizes, items, own, weights), 0.0, 0.0
        for bin in range(BINS):
            worst, total = (
                max(worst, weights.shortfall[bin] * (own[bin] > 0)),
                total + weights.shortfall[bin] * own[bin],
            )
        bins = _bins_in_use(own, len(items))
        for offset in frequent[:end]:
            item, support = (
                table.item[np.uint64(run.begin + offset)],
                table.support[np.uint64(run.begin + offset)],
            )
            if _may_be_clear(
                own, sizes.items[np.uint32(item)], support, weights, bins, bonus, min(worst * support, total)
            ):
                found.pattern[count], found.item[count] = pattern, item
                count += 1
    return count


def screen(extensions: Extensions, chosen: Int64Array, sizes: Histograms, rows: Int64Array) -> Int32Array:
    """Extensions of the chosen items or pairs that may be above chance. Pairs are at `rows` in `sizes`."""
    found, weights = extensions.room(), _Weights._make(np.zeros((4, BINS), np.float32))
    count = _screen(extensions.table, extensions.patterns, chosen, sizes, rows, weights, found)
    return extensions.extended(found, count)
