"""Every ranking, with every option, against enumeration."""

from random import Random

import pytest

from miner import Budget, Miner
from tests.baskets import bundled_basket_maker, messages, random_ranking
from tests.oracle import ranking, with_measures


def check_random_rankings(seed, engine):
    """Returns how many clear patterns there were."""
    random, clear = Random(seed), 0
    basket, miner = bundled_basket_maker(random), Miner(engine=engine, threads=random.randint(1, 2))
    transactions = [basket() for _ in range(random.choice([10, 120, 200]))]
    miner.add(messages(transactions))
    for _ in range(4):
        query = random_ranking(random)
        result = miner.mine(query)
        assert result.complete
        assert with_measures(result) == ranking(transactions, query), (seed, query)
        clear += sum(bool(pattern.clear) for pattern in result)
    return clear


@pytest.mark.parametrize("engine", ["iihum", "fuup"])
def test_rankings_agree_with_enumeration(engine):
    assert sum(check_random_rankings(seed, engine) for seed in range(25)) > 10


@pytest.mark.usefixtures("shallow", "hurried")
@pytest.mark.parametrize("engine", ["iihum", "fuup"])
def test_rankings_agree_with_enumeration_through_many_layers(engine):
    assert sum(check_random_rankings(seed, engine) for seed in range(100, 130)) > 10


@pytest.mark.usefixtures("shallow", "slow_clock")
def test_a_ranking_that_is_cut_short_is_a_true_beginning():
    partial = 0
    for seed in range(60):
        random = Random(seed)
        basket, query = bundled_basket_maker(random), random_ranking(random)
        transactions = [basket() for _ in range(80)]
        budget = Budget(max_seconds=random.randint(2, 200) / 100, max_patterns=random.choice([2, 5, 1000]))
        miner = Miner(query, budget=budget, threads=1)
        miner.add(messages(transactions))
        result, whole = miner.patterns(), ranking(transactions, query)
        assert with_measures(result) == (whole if result.complete else whole[: len(result)]), (seed, query)
        assert len(result) <= budget.max_patterns
        if query.rank == "utility" and not result.complete:
            assert len(result) == sum(pattern[1] >= result.min_utility for pattern in whole), (seed, query)
        partial += len(result) > 0 and not result.complete
    assert partial >= 10
