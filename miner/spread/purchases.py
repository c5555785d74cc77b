"""What shards say of their patterns' customers, and what follows for all of them together.

A customer can buy in several shards, so each shard lists what each one gave. Where that is too much to send,
it lists the largest. Those are enough customers for the test, and no other gave more than the last of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from miner.common.itemsets import Patterns
from miner.engine.contract import Deadline
from miner.native.arrays import Int64Array, Records
from miner.ranking.buyers import PURCHASE, BuyerCounter, Purchases

MOST_LISTED = 200_000  # customers of all patterns that one shard lists without leaving any out: 6 MB
COLUMNS = PURCHASE.itemsize // 8  # of a purchase, as a row of integers


class ShardPurchases(NamedTuple):
    purchases: Int64Array  # a row for each `PURCHASE`; one stands for all the orders without a customer
    gains: Int64Array  # this and the next by pattern
    unlisted: Int64Array  # more than any customer who is left out gave; 0 if none is


def report(
    counter: BuyerCounter, patterns: Patterns, places: Int64Array, count: int, most: int, deadline: Deadline
) -> ShardPurchases:
    """The patterns have these `places` among the `count` that were asked about. `most` is for each."""
    numbers = counter.numbers(patterns, deadline)
    gains, unlisted, orders, top = np.zeros((4, count), np.int64)
    gains[places], entries = counter.purchases.buyers(numbers)["gains"], counter.purchases.entries
    place = np.full(max(numbers.max(initial=0), entries["pattern"].max(initial=0)) + 1, -1)
    place[numbers] = places
    entries["pattern"] = place[entries["pattern"]]
    entries = entries[entries["pattern"] >= 0]
    named, nameless = entries[entries["customer"] != 0], entries[entries["customer"] == 0]
    if len(named) > MOST_LISTED:
        named = named[np.lexsort((-named["gain"], named["pattern"]))]
        rank = np.arange(len(named)) - named["pattern"].searchsorted(named["pattern"])
        unlisted[named["pattern"][rank == most]] = named["gain"][rank == most] + 1
        named = named[rank < most]
    named["orders"] = 1
    np.add.at(orders, nameless["pattern"], nameless["orders"])
    np.maximum.at(top, nameless["pattern"], nameless["gain"])
    joint = np.column_stack([np.arange(count), np.zeros(count, np.int64), top, orders])[orders > 0]
    return ShardPurchases(np.concatenate([named.view(np.int64).reshape(-1, COLUMNS), joint]), gains, unlisted)


def merge(parts: Sequence[ShardPurchases]) -> Records:
    """The `BUYERS` of each pattern. It is pending if an unlisted part could take a customer over half."""
    purchases, gains = Purchases(), np.sum([part.gains for part in parts], axis=0)
    for part in parts:
        purchases.add(part.purchases.ravel().view(PURCHASE))
    buyers = purchases.buyers(np.arange(len(gains)))
    unlisted = np.sum([part.unlisted for part in parts], axis=0)
    buyers["gains"], buyers["is_partial"], half = gains, unlisted > 0, gains // 2
    buyers["is_pending"] = (buyers["top"] <= half) & (buyers["top"] + unlisted - 1 > half)
    return buyers
