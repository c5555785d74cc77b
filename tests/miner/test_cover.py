"""Parts and closedness, on histories of many blocks with common items, rare items and removed rows."""

import random
from dataclasses import replace
from threading import Event

import pytest

from miner import Miner, Query
from miner.engine import explain

QUERY = Query(min_utility=1, max_size=4)


def shop(seed):
    """A miner and the baskets that it holds. An item often brings its partner, so many are not closed."""
    dice, baskets = random.Random(seed), []
    for _ in range(700):
        items = {item for item in range(16) if dice.random() < 0.8 / (1 + item)}
        items |= {item + 100 for item in items if item % 3 == 0 and dice.random() < 0.99}
        baskets.append({str(item): dice.randint(-3, 9) for item in items or [0]})
    miner = Miner(window=600, decimals=0)
    miner.add({"items": basket} for basket in baskets)
    return miner, baskets[-600:]


def holders(baskets, pattern):
    return [basket for basket in baskets if basket.keys() >= set(pattern.items)]


@pytest.fixture(params=[1, 2**22], ids=["small lots", "one lot"])
def lots(request, monkeypatch):
    monkeypatch.setattr(explain, "STEPS_AT_ONCE", request.param)


@pytest.mark.parametrize("seed", range(3))
def test_parts_are_what_each_item_earns_in_the_patterns_baskets(seed, lots):
    miner, baskets = shop(seed)
    result = miner.mine(QUERY, explain=True)
    expected = [
        sum(basket[item] for basket in rows)
        for pattern in result
        for rows in [holders(baskets, pattern)]
        for item in pattern.items
    ]
    assert len(result) > 1000
    assert result.parts.tolist() == expected


@pytest.mark.parametrize(("seed", "exclude"), [(0, ()), (1, ("100",)), (2, ("0", "103"))])
def test_a_pattern_is_closed_if_its_baskets_share_nothing_else(seed, exclude, lots):
    miner, baskets = shop(seed)
    every = list(miner.mine(replace(QUERY, exclude=exclude)))
    closed = [
        pattern
        for pattern in every
        if set.intersection(*map(set, holders(baskets, pattern))) - set(exclude) == set(pattern.items)
    ]
    assert 100 < len(closed) < len(every) - 100
    assert list(miner.mine(replace(QUERY, exclude=exclude, closed=True))) == closed


def test_explaining_that_is_stopped_keeps_the_best_patterns_and_says_so(monkeypatch):
    miner, _ = shop(0)
    whole, stop, usual = miner.mine(QUERY, explain=True), Event(), explain.lots

    def stop_after_first(*arguments):
        for jobs in usual(*arguments):
            yield jobs
            stop.set()

    monkeypatch.setattr(explain, "STEPS_AT_ONCE", 1)
    monkeypatch.setattr(explain, "lots", stop_after_first)
    cut = miner.mine(QUERY, stop=stop, explain=True)
    assert cut.reason == "the search was stopped early"
    assert 0 < len(cut) < len(whole)
    assert list(cut) == [pattern for pattern in whole if pattern.utility >= cut.min_utility]
    assert cut.parts.tolist() == whole.parts[: len(cut.itemsets.item)].tolist()
