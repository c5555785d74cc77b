from random import Random

import pytest

from miner import Budget, Miner, Query
from miner.engine.iihum.refresh import tracker
from tests.baskets import basket_maker, messages, random_query
from tests.oracle import answer

pytestmark = pytest.mark.usefixtures("always_tracking")


def follow_a_stream(seed):
    """Returns how many of the answers came from the tracker."""
    random = Random(seed)
    basket, query, window = basket_maker(random), random_query(random), random.choice([None, None, 30, 150])
    miner = Miner(query, window=window, threads=random.randint(1, 2))
    transactions = []
    for step in range(25):
        if random.random() < 0.05:
            basket = basket_maker(random)
        batch = [basket() for _ in range(random.choice([1, 1, 2, 5, 70]) if step else 60)]
        transactions += batch
        miner.add(messages(batch))
        refreshed, searched = miner.patterns(), miner.mine(query)
        assert refreshed.complete
        assert (list(refreshed), refreshed.min_utility) == (list(searched), searched.min_utility), (
            seed,
            step,
        )
    assert list(refreshed) == answer(transactions[-window:] if window else transactions, query)
    return miner.work.refreshes


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_a_refresh_equals_a_full_search_after_every_batch(first):
    assert sum(map(follow_a_stream, range(first, first + 30))) > 30 * 10


@pytest.mark.usefixtures("hurried")
def test_a_refresh_equals_a_full_search_when_tasks_give_up(monkeypatch):
    monkeypatch.setattr(tracker, "SPARE_STEPS", 0)
    assert sum(map(follow_a_stream, range(500, 530))) > 30 * 5


def test_a_pattern_can_qualify_by_support_with_almost_no_gain():
    miner = Miner(Query(min_utility=100, min_support=2))
    miner.add(messages([{"A": 200}, {"B": 60}, {"B": 60}]))
    assert [pattern.items for pattern in miner.patterns()] == [("B",)]
    miner.add(messages([{"A": 1}]))
    assert list(miner.patterns()) == [(("A",), 201, 2), (("B",), 120, 2)]
    assert miner.work.refreshes == 1


def test_a_pattern_can_qualify_because_a_loss_is_cancelled():
    miner = Miner(Query(min_utility=100))
    miner.add([{"id": "refund", "items": {"A": -150, "B": -1}}, *messages([{"A": 30, "B": 1}] * 5)])
    assert not miner.patterns()
    miner.add([{"id": "refund", "op": "cancel"}])
    assert list(miner.patterns()) == [(("A", "B"), 155, 5), (("A",), 150, 5)]
    assert miner.work.refreshes == 1


@pytest.mark.usefixtures("slow_clock")
@pytest.mark.parametrize("query", [Query(min_utility=150), Query(top_k=30, min_support=2)])
def test_a_history_too_large_for_one_budget_is_finished_over_several(query):
    random = Random(1)
    transactions = [
        {str(item): random.randint(1, 9) for item in random.sample(range(40), 3)} for _ in range(2000)
    ]
    miner = Miner(query, budget=Budget(max_seconds=0.25), threads=1)
    miner.add(messages(transactions))
    complete = []
    for _ in range(12):
        transactions.append({"1": 2, "2": 3})
        miner.add(messages(transactions[-1:]))
        result = miner.patterns()
        assert list(result) == answer(transactions, query, 0 if result.complete else result.min_utility)
        complete.append(result.complete)
    assert complete[0] < complete[-1]
    assert miner.work.full_searches == 1
