"""Standing queries under the real policy, with nothing patched."""

from random import Random

import pytest

from miner import Miner, Query
from tests.baskets import messages


def baskets(random, count):
    """Large enough that a full search costs many refreshes."""
    picks = ({int(2000 ** random.random()) for _ in range(12)} for _ in range(count))
    picks = (items | {-item for item in items if 20 < item < 60} for items in picks)  # some go in pairs
    return messages({str(item): random.randint(1, 9) for item in items} for items in picks)


@pytest.mark.parametrize(
    ("window", "query"), [(None, Query(top_k=20, rank="surplus")), (30_000, Query(rank="utility"))]
)
def test_a_miner_refreshes_incrementally(window, query):
    random, miner = Random(1), Miner(query, window=window)
    miner.add(baskets(random, 30_000))
    for _ in range(40):
        miner.add(baskets(random, 10))
        result = miner.patterns()
    assert miner.work.refreshes > miner.work.full_searches
    assert list(result) == list(miner.mine(miner.query))


def test_standing_queries_share_one_history_and_each_refreshes():
    random, miner = Random(2), Miner(Query(rank="utility"), window=30_000)
    others = [miner.standing(query) for query in (Query(min_share="0.5%"), Query(top_k=20, exclude=["1"]))]
    miner.add(baskets(random, 30_000))
    for step in range(30):
        miner.add(baskets(random, 10))
        asked = [miner, *others][: 1 + step % 3]  # so that some fall behind the others
        results = [list(standing.patterns()) for standing in asked]
    assert miner.work.refreshes > 30 + miner.work.full_searches  # more than the first query can account for
    assert results == [list(miner.mine(standing.query)) for standing in asked]
    tracked = miner.size.tracked_patterns
    del others, asked
    assert miner.size.tracked_patterns < tracked
