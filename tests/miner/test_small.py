from dataclasses import replace
from random import Random

import numpy as np

from miner import Budget, Miner, Query, Streams, View, read
from miner.asking import small as short
from tests.baskets import bundled_basket_maker, messages, random_ranking
from tests.data import data_file
from tests.oracle import ranking, with_measures


def answer(miner, chosen, query):
    store, rows = miner.history.store, np.array(chosen, np.int64)
    return short.answer(
        store.rows, rows, miner.history.customers(rows), store.names, query, Budget(), 6, None
    )


def test_some_rows_of_a_store_give_what_a_miner_of_their_own_does():
    clear = 0
    for seed in range(100):
        random = Random(seed)
        basket, query = bundled_basket_maker(random), random_ranking(random, ("surplus", "utility"))
        max_size = random.choice([1, 2, 3, 3])
        sizes = {"min_size": random.randint(1, max_size), "max_size": max_size}
        query = replace(query, include=(), include_any=(), closed=False, **sizes)
        transactions, whole, part = [basket() for _ in range(150)], Miner(), Miner(query)
        chosen = random.sample(range(150), random.choice([0, 1, 20, 64, 128, 150]))
        own = [transactions[row] for row in chosen]
        whole.add(messages(transactions))
        part.add(messages(own))
        assert short.serves(query)
        result, usual = answer(whole, chosen, query), part.mine(query)
        assert with_measures(result) == ranking(own, query), (seed, query)
        for name in "min_utility", "transactions", "total_utility":
            assert getattr(result, name) == getattr(usual, name), (seed, name)
        assert result.lift().tolist() == usual.lift().tolist()
        clear += any(pattern.clear for pattern in result)
    assert clear > 3


def test_ties_go_by_size_and_then_by_code_point():
    names = ["a", "ab", "b", "B", "é", "z", "\uffee", "\U0001f375", "a b"]
    for seed in range(30):
        random, miner = Random(seed), Miner()
        transactions = [dict.fromkeys(random.sample(names, random.randint(1, 5)), 1) for _ in range(40)]
        miner.add(messages(transactions))
        query = Query(
            rank=random.choice(["surplus", "utility"]), min_size=1, max_repeats=random.choice([0, 1, 3])
        )
        assert with_measures(answer(miner, range(40), query)) == ranking(transactions, query), seed


def test_a_grocers_stores_give_what_their_lists_do():
    orders = read(data_file("journey_lines.parquet"), stream_column="store", utility_column="net_sales")
    streams = Streams([View()])
    streams.add(orders)
    for store in list(streams)[::10]:
        direct = streams.patterns("", store)
        assert direct.to_arrow() == streams.miner("", store).mine(Query()).to_arrow()


def test_long_baskets_are_left_to_the_lists():
    miner = Miner()
    miner.add(messages([dict.fromkeys(map(str, range(300)), 1)] * 2))
    assert answer(miner, [0, 1], Query()) is None
