"""Takes every association out of some baskets, and leaves each order's size and each item's support."""

from dataclasses import replace

import numpy as np
from numba import njit

_SWAPS_AN_ENTRY = 20


@njit(cache=True)
def _swap(start, item, utility, row, swaps, seed):
    np.random.seed(seed)
    for _ in range(swaps):
        one, other = np.random.randint(len(item)), np.random.randint(len(item))
        is_free = True
        for entry, new in (one, item[other]), (other, item[one]):
            for held in item[start[row[entry]] : start[row[entry] + 1]]:
                is_free &= held != new
        if is_free:
            item[one], item[other] = item[other], item[one]
            utility[one], utility[other] = utility[other], utility[one]


def shuffled(batch, seed=0):
    """Lines change places at random, wherever neither order then has an item twice."""
    start, item, utility = (column.copy() for column in batch.rows)
    row = np.arange(len(batch)).repeat(np.diff(start))
    _swap(start, item, utility, row, _SWAPS_AN_ENTRY * len(item), seed)
    return replace(batch, rows=batch.rows._replace(item=item, utility=utility))
