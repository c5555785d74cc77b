"""Inputs with astronomically many patterns or ties. Each test would not end if its bound were missing."""

from dataclasses import replace
from itertools import combinations, islice
from random import Random
from threading import Event, Timer

import pytest

from miner import Budget, Miner, Query
from miner.engine import contract
from tests.baskets import basket_maker, messages, random_query
from tests.oracle import answer

NAMES = [f"{number:04}" for number in range(300)]


def mine(transactions, query, **budget):
    miner = Miner(query, budget=Budget(max_seconds=1e6, **budget))  # a busy machine can use up the default
    miner.add(messages(transactions))
    return miner.patterns()


def first_subsets(names, sizes, count):
    return list(islice((subset for size in sizes for subset in combinations(names, size)), count))


@pytest.mark.parametrize("min_size", [1, 12])
def test_free_items_tie_by_size_and_name(min_size):
    free = Random(1).sample(NAMES[:60], 60)
    result = mine([{"paid": 5, **dict.fromkeys(free, 0)}], Query(top_k=100, min_size=min_size))
    assert result.complete
    assert [pattern.items[:-1] for pattern in result] == first_subsets(
        NAMES[:60], range(min_size - 1, 60), 100
    )


@pytest.mark.parametrize("size", [3, 8])
def test_equal_prices_tie_by_name(size):
    basket = dict.fromkeys(Random(2).sample(NAMES, 300), 1)
    result = mine([basket, basket], Query(top_k=100, max_size=size))
    assert result.complete
    assert [pattern.items for pattern in result] == first_subsets(NAMES, [size], 100)


def test_the_top_of_one_long_basket_is_the_basket_less_its_cheapest_items():
    result = mine([{name: 2 + int(name) for name in NAMES}], Query(top_k=3))
    assert [set(NAMES) - set(pattern.items) for pattern in result] == [set(), {"0000"}, {"0001"}]


def test_long_baskets_that_almost_reach_the_threshold_are_ruled_out():
    random = Random(3)
    baskets = [dict.fromkeys(random.sample(NAMES, 200), 1) for _ in range(8)]
    best = mine(baskets, Query(top_k=1))[0]
    pairs = (
        set.intersection(*map(set, group)) for size in range(1, 9) for group in combinations(baskets, size)
    )
    assert best.utility == max(
        len(items) * sum(items <= set(basket) for basket in baskets) for items in pairs
    )


def test_the_closed_patterns_of_long_baskets_are_their_intersections():
    random, shared = Random(5), set()
    baskets = [frozenset(random.sample(NAMES, 270)) for _ in range(15)]
    for basket in baskets:
        shared |= {basket, *(basket & items for items in shared)}
    result = mine([dict.fromkeys(basket, 1) for basket in baskets], Query(min_utility=1, closed=True))
    assert result.complete
    assert len(result) == len(shared)
    assert {frozenset(pattern.items) for pattern in result} == shared


def test_too_many_patterns_raise_the_threshold():
    result = mine(
        [{name: 2**power for power, name in enumerate(NAMES[:28])}], Query(min_utility=1), max_patterns=1000
    )
    assert (len(result), result.complete, result.min_utility) == (1000, False, 2**28 - 1000)


def test_a_stop_ends_a_search_that_would_not():
    random, stop = Random(4), Event()
    miner = Miner(Query(min_utility=100, min_size=60), budget=Budget(max_seconds=1e6))
    miner.add(messages(dict.fromkeys(random.sample(NAMES[:100], 90), 1) for _ in range(100)))
    Timer(0.3, stop.set).start()  # once the search is under way
    assert miner.patterns(stop=stop).reason == "the search was stopped early"


@pytest.mark.usefixtures("slow_clock")
def test_a_search_cut_at_any_moment_gives_all_that_earns_what_it_states():
    """The budget is a part of what the whole search takes, so that many are cut after their first finds."""

    def timed(query, seconds):
        miner = Miner(query, budget=Budget(max_seconds=seconds), threads=1 + seed % 2)
        miner.add(messages(transactions))
        began = contract.perf_counter()
        return miner.patterns(), contract.perf_counter() - began

    partial = 0
    for seed in range(100):
        random = Random(seed)
        basket, query = basket_maker(random), random_query(random)
        transactions = [basket() for _ in range(30)]
        query = replace(query, top_k=40, min_utility=None, min_share=None) if seed % 3 else query
        result, _ = timed(query, max(0.01, timed(query, 1e6)[1] * random.uniform(0.3, 1)))
        assert list(result) == answer(transactions, query, 0 if result.complete else result.min_utility), seed
        assert result.complete or "--max-seconds" in result.reason
        partial += len(result) > 0 and not result.complete
    assert partial >= 25
