"""Seeded market baskets in the style of IBM's Quest generator (Agrawal and Srikant, 1994), with utilities."""

import numpy as np

from miner import Batch
from miner.common.amounts import DECIMALS
from miner.common.rows import Rows, merge_repeats
from miner.native.arrays import Int64Array, starts

_CENT = 10 ** (DECIMALS - 2)


def _profits(random: np.random.Generator, items: int) -> Int64Array:
    return np.clip(np.round(100 * random.lognormal(0, 1, items)), 1, 10_000).astype(np.int64) * _CENT


class Quest:
    """One shop: baskets are made of its weighted patterns, each of which may lose some items on the way."""

    def __init__(
        self,
        length: int = 10,
        pattern_length: int = 4,
        items: int = 1000,
        seed: int = 0,
        patterns: int = 2000,
    ) -> None:
        self._random = random = np.random.default_rng(seed)
        self._length, self._names = length, [str(item) for item in range(1, items + 1)]
        pool = [random.choice(items, min(pattern_length, items), replace=False)]
        for size in np.clip(random.poisson(pattern_length, patterns - 1), 1, items):
            inherited = random.permutation(pool[-1])[: int(size * min(random.exponential(0.5), 1))]
            pool.append(np.union1d(inherited, random.integers(items, size=size - len(inherited))))
        self._sizes = np.array([len(pattern) for pattern in pool])
        self._starts, self._items = starts(self._sizes), np.concatenate(pool).astype(np.int32)
        weights = random.exponential(1, patterns)
        self._weights = weights / weights.sum()
        self._survival = np.clip(random.normal(0.75, 0.1, patterns), 0.3, 1)
        self._profits = _profits(random, items)

    def batch(self, transactions: int) -> Batch:
        """The next baskets, with log-normal profits and quantities of 1 to 10."""
        random = self._random
        start = starts(np.maximum(random.poisson(self._length, transactions), 1))
        picks_per_item = 1 / float(self._weights @ (self._sizes * self._survival))
        item = np.zeros(0, np.int32)
        while len(item) < start[-1]:
            picks = random.choice(
                len(self._sizes), int((start[-1] - len(item)) * picks_per_item) + 10, p=self._weights
            )
            sizes = self._sizes[picks]
            entries = np.arange(sizes.sum()) + np.repeat(self._starts[picks] - starts(sizes)[:-1], sizes)
            survives = random.random(len(entries)) < np.repeat(self._survival[picks], sizes)
            item = np.append(item, self._items[entries[survives]])
        item = item[: start[-1]]
        utility = self._profits[item] * random.integers(1, 11, len(item))
        return Batch(merge_repeats(Rows(start, item, utility), len(self._names)), self._names, DECIMALS)


def quest(
    transactions: int,
    length: int = 10,
    pattern_length: int = 4,
    items: int = 1000,
    seed: int = 0,
    patterns: int = 2000,
) -> Batch:
    return Quest(length, pattern_length, items, seed, patterns).batch(transactions)


def planted(
    transactions: int, length: int, items: int, pairs: int = 20, is_fixed: bool = False, seed: int = 0
) -> tuple[Batch, list[tuple[str, ...]]]:
    """Baskets whose only associations are some pairs, and those pairs. Sizes vary unless `is_fixed`.

    Items are drawn on their own, by popularity. In every hundredth basket, or in 40 if that is more, a pair
    takes the first two places.
    """
    random, weights = np.random.default_rng(seed), 1 / (np.arange(items) + 10)
    sizes = np.full(transactions, length) if is_fixed else np.maximum(random.poisson(length, transactions), 2)
    start = starts(sizes)
    item = random.choice(items, start[-1], p=weights / weights.sum()).astype(np.int32)
    chosen = random.choice(np.arange(items // 10, items), (pairs, 2), replace=False)
    baskets = random.choice(transactions, (pairs, max(transactions // 100, 40)), replace=False)
    for place in range(2):
        item[start[baskets] + place] = chosen[:, place, None]
    utility = _profits(random, items)[item] * random.integers(1, 4, len(item))
    batch = Batch(merge_repeats(Rows(start, item, utility), items), list(map(str, range(items))), DECIMALS)
    return batch, [tuple(sorted(map(str, pair))) for pair in chosen]
