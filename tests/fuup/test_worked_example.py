"""The example of JeyaKumar, Dhanabalachandran and JeyaKumar (Tables 2, 3 and 5), at 35%."""

from decimal import Decimal

import numpy as np
import pytest

from miner import Miner, Query
from miner.engine.fuup.engine import four_cases
from miner.engine.fuup.tree import Tree
from tests.baskets import messages
from tests.oracle import answer

PROFITS = {"A": 3, "B": 150, "C": 1, "D": 50, "E": 100, "F": 20}
QUERY = Query(min_share="35%")


def priced(table):
    return [
        {item: int(count) * PROFITS[item] for item, count in zip(PROFITS, row, strict=True) if count != "0"}
        for row in table.split()
    ]


ORIGINAL = priced("320300 200420 305003 103012 100320 120400 232011 000002 003300 300400")
INSERTED = priced("304800 303700 302600 100011 430000")

# Path: (count, node utility). The paper's figures follow from its tables by DGU and DGN.
BUILT = {
    "A": (8, 48),
    "AD": (5, 930),
    "ADB": (2, 962),
    "ADE": (2, 759),
    "AE": (1, 103),
    "AB": (1, 456),
    "ABE": (1, 556),
    "D": (1, 150),
}
WITHOUT_E = {path: node for path, node in BUILT.items() if "E" not in path}
RESCANNED = WITHOUT_E | {"AC": (2, 14 + 6), "ABC": (1, 458), "DC": (1, 153)}
FINAL = RESCANNED | {"A": (13, 90), "AD": (8, 2007), "ADC": (3, 413 + 362 + 311), "AB": (2, 456 + 462)}


def nodes(tree):
    return {"".join(path): (count, utility / 100) for path, (count, utility) in tree.view().items()}


def header(tree):
    twu = tree.store.totals["twu"]
    return [(tree.store.names.text[item], twu[item] / 100) for item in tree.header["item"]]


@pytest.fixture
def miner():
    miner = Miner(QUERY, engine="fuup", decimals=2)
    miner.add(messages(ORIGINAL))
    return miner


def test_the_original_database_gives_the_first_tree(miner):
    result = miner.patterns()
    assert (result.total_utility, result.min_utility) == (2921, Decimal("1022.35"))
    assert header(miner.engine.tree) == [("A", 2728), ("D", 2083), ("B", 1540), ("E", 1483)]
    assert nodes(miner.engine.tree) == BUILT
    assert (("A", "B"), 1068, 3) in list(result)
    assert list(result) == answer(ORIGINAL, QUERY)


def test_the_items_fall_into_the_four_cases():
    def twu(transactions):
        return np.array([100 * sum(sum(t.values()) for t in transactions if item in t) for item in PROFITS])

    assert (twu(INSERTED) // 100).tolist() == [1671, 462, 1086, 1086, 123, 123]
    cases = four_cases(twu(ORIGINAL), 102235, twu(INSERTED), 58485)
    assert ["".join(np.array([*PROFITS])[case]) for case in cases] == ["AD", "BE", "C", "F"]


def test_e_leaves_then_c_joins_by_a_rescan_then_the_new_transactions_go_in(miner, monkeypatch):
    steps = []

    def record(name):
        step = getattr(Tree, name)

        def recorded(tree, *arguments):
            rows = step(tree, *arguments)
            steps.append((name, header(tree), nodes(tree), rows if rows is None else (rows + 1).tolist()))
            return rows

        monkeypatch.setattr(Tree, name, recorded)

    for name in ("drop", "join", "insert", "build"):
        record(name)
    miner.add(messages(INSERTED))

    table = [("A", 4399), ("D", 3169), ("B", 2002), ("C", 2037)]
    assert steps == [
        ("drop", table[:3], WITHOUT_E, None),
        ("join", table, RESCANNED, [3, 4, 7, 9]),
        ("insert", table, FINAL, None),
    ]


def test_the_updated_database_is_mined_and_the_work_is_reported(miner):
    miner.add(messages(INSERTED))
    result = miner.patterns()
    assert (result.total_utility, result.min_utility) == (2921 + 1671, Decimal("1607.2"))
    assert list(result) == [(("D",), 2100, 9), (("A", "D"), 2007, 8)] == answer(ORIGINAL + INSERTED, QUERY)
    assert miner.counters == {
        "case_1_items": 2,
        "case_2_items": 2,
        "case_3_items": 1,
        "case_4_items": 1,
        "items_left": 1,
        "items_joined": 1,
        "rescans": 1,
        "rescanned_transactions": 4,
        "rebuilds": 0,
        "candidates": 4,  # D, AD, B and C
        "tree_nodes": len(FINAL),
    }
