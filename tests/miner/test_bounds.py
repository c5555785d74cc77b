"""What one odd order, a small memory or an interrupt can do to a search."""

import sys
import tracemalloc
from itertools import count
from random import Random

import pytest

from miner import Budget, Miner, Query
from miner.patterns import ABRIDGED
from tests.baskets import bundled_basket_maker, messages
from tests.oracle import ranking, with_measures


def shop_with(order):
    random, miner = Random(1), Miner()
    miner.add(
        messages({str(i): random.randint(1, 9) for i in random.sample(range(99), 4)} for _ in range(500))
    )
    miner.mine(Query(top_k=1))  # compiles
    miner.add([{"id": "odd", "items": order}])
    return miner


def peak_of(search):
    tracemalloc.start()
    try:
        return search(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


TYPO = {"typo": 10**6} | {str(item): 1.01**item for item in range(25)}


def test_a_typo_gives_a_small_proven_head_and_is_named():
    miner = shop_with(TYPO)
    result = miner.mine(Query(min_share="0.2%"), Budget(abridge=True))
    assert ABRIDGED // 2 < len(result) <= ABRIDGED
    assert list(result) == list(miner.mine(Query(min_utility=result.min_utility)))
    assert "has 26 items" in result.reason
    assert "1,000,000 of it from 'typo'" in result.reason
    miner.add([{"id": "odd", "op": "cancel"}])  # as the reason advises
    assert miner.mine(Query(min_share="0.2%")).complete


@pytest.mark.parametrize(
    ("order", "query"),
    [
        (TYPO, Query(min_share="0.2%")),
        ({f"line {number}": 1 + number % 7 for number in range(6000)}, Query(top_k=10)),
        ({f"line {number}": 1 + number % 7 for number in range(600)}, Query(min_support=1, max_repeats=0)),
    ],
)
def test_a_search_stays_within_its_memory(order, query):
    miner, budget = shop_with(order), Budget(max_bytes=32 * 2**20)
    result, peak = peak_of(lambda: miner.mine(query, budget))
    assert peak < budget.max_bytes
    assert result.complete or ("memory" in result.reason and f"has {len(order):,} items" in result.reason)


def interrupted(call, line):
    """Whether the call got as far as that line of the library, where it was interrupted."""
    lines = count()

    def trace(frame, event, _):
        if "/miner/" not in frame.f_code.co_filename or "/tests/" in frame.f_code.co_filename:
            return None
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.usefixtures("always_tracking", "shallow")
@pytest.mark.parametrize("query", [Query(top_k=8), Query(rank="surplus", top_k=8), Query(rank="loss")])
def test_an_interrupted_search_leaves_the_miner_sound(query):
    random, interrupts = Random(3), 0
    for line in [*range(140), *range(140, 1500, 47)]:
        basket, miner, transactions = bundled_basket_maker(random), Miner(query, threads=1), []
        for step in range(3):
            transactions += (batch := [basket() for _ in range(2 if step else 40)])
            miner.add(messages(batch))
            if step == line % 2:
                interrupts += interrupted(miner.patterns, line // 2 if line < 140 else line)
            elif step < 2:
                miner.patterns()
        assert with_measures(miner.patterns()) == ranking(transactions, query), line
    assert interrupts > 100
