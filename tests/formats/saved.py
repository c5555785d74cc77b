"""Helpers for the tests of the file readers."""

from itertools import pairwise

from miner.amounts import to_amount


def save(folder, content, name="orders.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def baskets(batch):
    """Each transaction as a dict of items and exact amounts."""
    start, item, utility = (array.tolist() for array in batch.rows)
    found = [
        {batch.names[item[entry]]: to_amount(utility[entry], batch.decimals) for entry in range(*ends)}
        for ends in pairwise(start)
    ]
    assert sum(map(len, found)) == len(item), "an item is twice in a row"
    assert len(set(batch.names)) == len(batch.names)
    return found
