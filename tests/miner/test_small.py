from dataclasses import replace
from random import Random

from miner import Budget, Miner, Query, Streams, View, read
from tests.baskets import bundled_basket_maker, messages, random_ranking
from tests.data import data_file
from tests.miner.batches import small_result
from tests.oracle import ranking, with_measures


def test_a_small_stream_gives_what_a_miner_of_its_own_does():
    clear = 0
    for seed in range(100):
        random = Random(seed)
        basket, query = bundled_basket_maker(random), random_ranking(random, ("surplus", "utility"))
        max_size = random.choice([1, 2, 3, 3])
        sizes = {"min_size": random.randint(1, max_size), "max_size": max_size}
        query = replace(query, include=(), include_any=(), closed=False, **sizes)
        own, part = [basket() for _ in range(random.choice([1, 20, 64, 128, 150]))], Miner(query)
        part.add(messages(own))
        result, usual = small_result(query, own, [basket() for _ in range(50)]), part.mine(query)
        assert with_measures(result) == ranking(own, query), (seed, query)
        for name in "min_utility", "transactions", "total_utility":
            assert getattr(result, name) == getattr(usual, name), (seed, name)
        assert result.lift().tolist() == usual.lift().tolist()
        clear += any(pattern.clear for pattern in result)
    assert clear > 3


def test_ties_go_by_size_and_then_by_code_point():
    names = ["a", "ab", "b", "B", "é", "z", "\uffee", "\U0001f375", "a b"]
    for seed in range(30):
        random = Random(seed)
        transactions = [dict.fromkeys(random.sample(names, random.randint(1, 5)), 1) for _ in range(40)]
        query = Query(
            rank=random.choice(["surplus", "utility"]), min_size=1, max_repeats=random.choice([0, 1, 3])
        )
        assert with_measures(small_result(query, transactions)) == ranking(transactions, query), seed


def test_a_grocers_stores_give_what_their_lists_do():
    orders = read(data_file("journey_lines.parquet"), stream_column="store", utility_column="net_sales")
    streams = Streams([View()])
    streams.add(orders)
    for store in list(streams)[::10]:
        before = streams.work.small_searches
        direct = streams.patterns("", store)
        assert streams.work.small_searches == before + 1 or direct.transactions > 1000, store
        assert direct.to_arrow() == streams.miner("", store).mine(Query()).to_arrow()
    assert streams.work.small_searches > 30


def test_long_baskets_are_left_to_the_lists():
    brief = Budget(max_seconds=0.1)  # for the lists alone, since a small search counts steps
    assert small_result(Query(), [dict.fromkeys(map(str, range(300)), 1)] * 2, budget=brief) is None
    assert small_result(Query(), [dict.fromkeys(map(str, range(10)), 1)] * 2, budget=brief) is not None
