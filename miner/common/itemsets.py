"""Patterns as flat arrays."""

from typing import NamedTuple

from miner.native.arrays import Int32Array, Int64Array


class Itemsets(NamedTuple):
    """Patterns as flat arrays; pattern p owns item[start[p]:start[p + 1]], and start[0] is 0."""

    start: Int64Array
    item: Int32Array
    utility: Int64Array
    support: Int64Array


class Patterns(NamedTuple):
    """The same without counts."""

    start: Int64Array
    item: Int32Array


def head(itemsets: Itemsets, count: int) -> Itemsets:
    """The first patterns, not copied."""
    start, item, utility, support = itemsets
    count = min(count, len(utility))
    return Itemsets(start[: count + 1], item[: start[count]], utility[:count], support[:count])
