"""The worked example of Yun, Nam, Lee and Yoon (2019), list by list."""

import pytest

from miner import Miner, Query

PROFITS = {"A": 2, "B": 5, "C": 1, "D": 2, "E": 3, "F": 2, "G": 5}
ORIGINAL = ["A2 B1 D1 F1", "A1 B2 E2", "B1 C2 F2", "A2 D1 E2 G1", "B2 C1 D1 E2", "D2 E1"]
FIRST_INCREMENT = ["C1 E2 F1", "A1 B1 C2 D1"]
SECOND_INCREMENT = ["B1 D2 E1", "A3 F1 G2"]


def add(miner, table):
    miner.add({"items": {item: int(count) * PROFITS[item] for item, count in row.split()}} for row in table)


def lists(miner):
    return miner.engine.lists.view()


@pytest.fixture
def miner():
    miner = Miner(Query(min_share=0.2), restructure="eager", decimals=0)
    add(miner, ORIGINAL)
    return miner


def test_the_original_database(miner):
    assert miner.patterns().total_utility == 85
    assert list(lists(miner).items()) == [
        ("G", (17, 5, 12, [("A", 5, 3)])),
        ("F", (24, 6, 18, [("A", 2, 1), ("C", 4, 1)])),
        ("C", (30, 3, 23, [("B", 2, 3), ("D", 1, 3)])),
        ("A", (48, 10, 31, [("D", 4, 1), ("E", 2, 1), ("D", 4, 2)])),
        ("D", (56, 10, 30, [("B", 2, 1), ("E", 2, 2), ("E", 2, 3), ("E", 4, 4)])),
        ("E", (61, 21, 20, [("B", 6, 2), (None, 6, None), ("B", 6, 4), (None, 3, None)])),
        ("B", (61, 30, 0, [(None, 5, None), (None, 10, None), (None, 5, None), (None, 10, None)])),
    ]
    assert (("A", "B"), 21, 2) in list(miner.patterns())


def test_the_first_increment_keeps_the_order(miner):
    before = miner.work.order_changes, miner.work.restructures
    add(miner, FIRST_INCREMENT)
    assert (miner.work.order_changes, miner.work.restructures) == before
    assert miner.patterns().total_utility == 105
    assert [(name, *view[:3]) for name, view in lists(miner).items()] == [
        ("G", 17, 5, 12),
        ("F", 33, 8, 25),
        ("C", 50, 6, 38),
        ("A", 59, 12, 38),
        ("D", 67, 12, 35),
        ("E", 70, 27, 20),
        ("B", 72, 35, 0),
    ]
    assert lists(miner)["C"].entries[2:] == [("E", 1, 5), ("A", 2, 4)]


def test_the_second_increment_triggers_restructuring(miner):
    add(miner, FIRST_INCREMENT)
    before = miner.work.restructures
    add(miner, SECOND_INCREMENT)
    assert miner.work.restructures == before + 1
    assert "".join(lists(miner)) == "GCFADEB"
    assert lists(miner)["C"] == (50, 6, 44, [("F", 2, 2), ("D", 1, 3), ("F", 1, 3), ("A", 2, 4)])
    assert lists(miner)["F"] == (51, 10, 28, [("A", 2, 1), ("B", 4, 3), ("E", 2, 5), ("A", 2, 5)])
    result = miner.patterns()
    assert (result.total_utility, result.min_utility, result[:2]) == (
        135,
        27,
        [(("B",), 40, 6), (("B", "E"), 40, 3)],
    )


def test_coalesced_triggers_restructure_once_before_the_next_search():
    miner = Miner(Query(min_share=0.2), decimals=0)
    add(miner, ORIGINAL)
    miner.mine(miner.query)
    for table in FIRST_INCREMENT, SECOND_INCREMENT:
        add(miner, table)
    assert (miner.work.order_changes, miner.work.restructures) == (2, 1)
    miner.mine(miner.query)
    assert (miner.work.restructures, "".join(lists(miner))) == (2, "GCFADEB")


def test_rutil_from_an_earlier_order_would_lose_patterns(miner, monkeypatch):
    """B comes last, with no RUtil, until E passes it. Then BE starts with B, and earns more than B alone."""
    stale, query = miner.engine.lists.bounds(), Query(min_utility=32)
    add(miner, ["E1"])
    assert [pattern.items for pattern in miner.mine(query)] == [("B", "E")]
    monkeypatch.setattr(miner.engine.lists, "bounds", stale.copy)
    assert not miner.mine(query)
