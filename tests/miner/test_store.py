"""The store keeps every row and list as it grows, moves its lists and extends its memory."""

import sys
from random import Random

import numpy as np
import pytest

from miner.common.rows import Rows
from miner.ledger.store import Store
from miner.native import arrays as pages
from miner.native.arrays import starts

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can move pages")


@pytest.mark.parametrize("mapped_bytes", [pages.MAPPED_BYTES, 64])
@pytest.mark.parametrize("seed", range(3))
def test_each_list_holds_its_items_rows_while_favourites_come_and_go(seed, mapped_bytes, monkeypatch):
    monkeypatch.setattr(pages, "MAPPED_BYTES", mapped_bytes)
    random, store, lists, names = Random(seed), Store(), {}, list(map(str, range(30)))
    for _ in range(150):
        favourites = random.sample(range(30), random.randint(3, 30))
        baskets = [random.sample(favourites, 3) for _ in range(random.choice([1, 5, 90]))]
        for row, basket in enumerate(baskets, store.row_count):
            for item in basket:
                lists.setdefault(item, []).append(row)
        item = np.array(baskets, np.int32).ravel()
        store.add(Rows(starts(np.full(len(baskets), 3)), item, item.astype(np.int64)), names)
        head, size, pool = store.arena.head, store.totals["size"], store.arena.pool
        numbers = {item: store.names.numbers[str(item)] for item in lists}
        assert {item: pool[head[own] :][: size[own]].tolist() for item, own in numbers.items()} == lists


@on_linux
@pytest.mark.parametrize("is_in_use", [False, True])
def test_a_large_array_keeps_its_memory_unless_something_else_refers_to_it(is_in_use):
    count = pages.MAPPED_BYTES // 8
    arrays = {"numbers": np.arange(count)}
    pages.extend(arrays, numbers=count + 1)
    memory, view = arrays["numbers"].base.obj, arrays["numbers"][:3] if is_in_use else None
    pages.extend(arrays, numbers=3 * count)
    numbers = arrays["numbers"]
    assert len(numbers) >= 3 * count
    assert np.array_equal(numbers[:count], np.arange(count))
    assert not numbers[count:].any()
    assert (getattr(numbers.base, "obj", None) is memory) != is_in_use
    assert view is None or view.tolist() == [0, 1, 2]
