from random import Random

import pytest

from miner import Budget, Miner, Query
from miner.engine.iihum.search.searcher import Searcher
from tests.baskets import basket_maker, messages, random_query
from tests.oracle import answer


def check_random_queries(seed):
    random = Random(seed)
    basket, transactions = basket_maker(random), []
    miner = Miner(threads=random.randint(1, 3), restructure=random.choice(["eager", "coalesced"]))
    for _ in range(3):
        batch = [basket() for _ in range(random.randint(1, 25))]
        transactions += batch
        miner.add(messages(batch))
        for _ in range(3):
            query = random_query(random)
            result = miner.mine(query)
            assert result.complete
            assert list(result) == answer(transactions, query), (seed, query)


@pytest.mark.parametrize("seeds", [range(start, start + 30) for start in range(0, 90, 30)])
def test_agrees_with_enumeration(seeds):
    for seed in seeds:
        check_random_queries(seed)


@pytest.mark.usefixtures("hurried")
@pytest.mark.parametrize("seeds", [range(start, start + 30) for start in range(1000, 1090, 30)])
def test_agrees_with_enumeration_when_pausing_and_sharing(seeds, monkeypatch):
    adopt, shares = Searcher.adopt, []
    monkeypatch.setattr(
        Searcher, "adopt", lambda searcher, share: shares.append(share) or adopt(searcher, share)
    )
    for seed in seeds:
        check_random_queries(seed)
    assert shares


@pytest.mark.parametrize("seed", range(16))
def test_pairs_agree_with_enumeration_in_and_beyond_the_table_that_bounds_them(seed, request):
    """The table is as wide as the root of the number of entries, so it has about half of these items."""
    if seed % 2:
        request.getfixturevalue("hurried")
    random, transactions = Random(seed), []
    goal = random.choice([{"top_k": 5}, {"top_k": 60}, {"min_utility": 25}])
    query = Query(**goal, min_size=random.randint(1, 2), max_size=2, exclude=["0"] * (seed % 3 == 0))
    miner = Miner(query, window=150, threads=2)
    for size in 140, 3, 3, 30:
        batch = [
            {str(item): random.randint(-6, 9) for item in random.sample(range(45), random.randint(1, 7))}
            for _ in range(size)
        ]
        transactions = [*transactions, *batch][-150:]
        miner.add(messages(batch))
        assert list(miner.patterns()) == answer(transactions, query)


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_enumeration_on_more_items_than_a_dense_frame_holds(seed, request):
    if seed % 2:
        request.getfixturevalue("hurried")
    random = Random(seed)
    low = random.choice([1, -5])
    transactions = [
        {item: random.randint(low, 9) for item in ["a", "b", *map(str, random.sample(range(120), 4))][skip:]}
        for skip in random.choices([0, 0, 0, 1, 2], k=300)
    ]
    for transaction in transactions[::2]:
        transaction["rare"] = 1
    miner = Miner(threads=2)
    miner.add(messages(transactions))
    for query in [
        Query(min_utility=35, closed=seed % 3 == 0),
        Query(top_k=500, max_size=4, include=["rare"]),
        Query(min_utility=20, include=["a"], exclude=["b"], min_support=2),
    ]:
        assert list(miner.mine(query)) == answer(transactions, query)


def test_a_result_cut_by_the_pattern_budget_is_all_that_earns_what_it_states():
    cut = 0
    for seed in range(80):
        random = Random(seed)
        basket = basket_maker(random)
        transactions, query, most = [basket() for _ in range(15)], random_query(random), random.randint(1, 30)
        miner = Miner(query, budget=Budget(max_patterns=most))
        miner.add(messages(transactions))
        result, whole = miner.patterns(), answer(transactions, query)
        assert list(result) == answer(transactions, query, at_least=result.min_utility), seed
        assert result.complete == (len(whole) <= most), seed
        assert result.complete or "--max-patterns" in result.reason
        cut += not result.complete
    assert cut > 10


@pytest.mark.parametrize("seed", range(20))
def test_agrees_with_enumeration_where_orders_hold_most_items(seed, request):
    """A first search then takes all items in one task, and the later ones go item by item."""
    if seed % 2:
        request.getfixturevalue("hurried")
    random, transactions = Random(seed), []
    query = random_query(random)
    miner = Miner(query, window=40, threads=2)
    for _ in range(3):
        batch = [
            {item: random.randint(-2, 9) for item in random.sample("abcdefghi", random.randint(6, 9))}
            for _ in range(25)
        ]
        transactions = [*transactions, *batch][-40:]
        miner.add(messages(batch))
        assert list(miner.patterns()) == answer(transactions, query)
        other = Query(min_utility=random.randint(50, 600), closed=random.random() < 0.3)
        assert list(miner.mine(other)) == answer(transactions, other)


def test_a_first_search_of_dense_orders_fits_where_a_later_one_does():
    """There are enough orders that the memory which earlier searches have left is too little."""
    random, miner, query = Random(1), Miner(threads=1), Query(min_share="2.5%")
    orders = [{str(n): random.randint(1, 9) for n in random.sample(range(22), 8)} for _ in range(3000)]
    miner.add(messages(orders * 10))
    result = miner.mine(query, Budget(max_bytes=50 * 2**20))
    assert result.complete
    assert len(result) > 100
    assert list(result) == list(miner.mine(query))
