"""The tree engine's results: against enumeration, the list engine, the public data and the budgets."""

import json
import subprocess
import sys
from decimal import Decimal
from random import Random
from threading import Event

import pytest

from miner import Budget, Miner, Query
from miner.engine.contract import Deadline
from tests.baskets import basket_maker, messages, random_query
from tests.data import data_file, digest, expected_rows
from tests.oracle import answer


def check_both_engines(seed):
    random = Random(seed)
    standing, window = random_query(random), random.choice([None, None, 12])
    tree, lists = (Miner(standing, engine=engine, window=window) for engine in ("fuup", "iihum"))
    basket, transactions = basket_maker(random), []
    for _ in range(4):
        basket = basket_maker(random) if random.random() < 0.3 else basket
        batch = [basket() for _ in range(random.randint(1, 15))]
        transactions = (transactions + batch)[-(window or 0) :]
        tree.add(messages(batch))
        lists.add(messages(batch))
        asked = random_query(random)
        for mine, other in [(tree.patterns(), lists.patterns()), (tree.mine(asked), lists.mine(asked))]:
            assert list(mine) == list(other) == answer(transactions, mine.query), (seed, mine.query)
            assert (mine.complete, mine.min_utility) == (True, other.min_utility), (seed, mine.query)


def test_agrees_with_enumeration_and_the_lists_after_every_batch():
    for seed in range(60):
        check_both_engines(seed)


@pytest.mark.usefixtures("hurried", "no_drift")
def test_agrees_when_pausing_and_never_rebuilding_for_drift():
    for seed in range(1000, 1060):
        check_both_engines(seed)


@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_the_lists_on_many_blocks_of_long_transactions(seed, request):
    if seed % 2:
        request.getfixturevalue("hurried")
    random = Random(seed)
    queries = [Query(min_share="2.5%", max_size=2), Query(top_k=30, max_size=3, include=["3", "7"])]
    tree, lists = (Miner(queries[0], engine=engine) for engine in ("fuup", "iihum"))
    for shift in range(3):
        batch = [
            {
                str(item + shift): random.randint(-2, 9)
                for item in random.sample(range(30), random.randint(1, 22))
            }
            for _ in range(150)
        ]
        tree.add(messages(batch))
        lists.add(messages(batch))
        for query in queries:
            assert list(tree.mine(query)) == list(lists.mine(query)) != []


def test_a_result_cut_by_either_budget_is_all_that_earns_what_it_states(hurried, monkeypatch):
    looks = 0

    def left(_):  # a clock that cuts passes short and then runs out, wherever the search is
        nonlocal looks
        looks -= 1
        return float(looks > 1000 or (looks > 0 and looks % 23 != 0))

    monkeypatch.setattr(Deadline, "left", property(left))
    reasons = []
    for seed in range(300):
        random = Random(seed)
        basket = basket_maker(random)
        transactions, query = [basket() for _ in range(15)], random_query(random)
        miner = Miner(random.choice([query, Query(min_share=1)]), engine="fuup")
        miner.add(messages(transactions))
        looks = random.choice([1, 10, 60, 300, 10**6])
        result = miner.mine(query, Budget(max_patterns=random.choice([3, 6, 12, 1000])))
        assert list(result) == answer(transactions, query, at_least=result.min_utility), seed
        assert not result.complete or list(result) == answer(transactions, query), seed
        reasons += [result.reason] if len(result) and result.reason else []
    assert sum("--max-seconds" in reason for reason in reasons) > 5
    assert sum("--max-patterns" in reason for reason in reasons) > 5


def test_a_search_that_cannot_finish_ends_with_a_higher_threshold():
    miner = Miner(Query(min_utility=1), engine="fuup", budget=Budget(max_seconds=0.5))
    sale, refund = (dict.fromkeys(map(str, range(200)), amount) for amount in (1, -1))
    miner.add(messages([sale, refund, {"gold": 5000}]))
    result = miner.patterns()
    assert "--max-seconds" in result.reason
    assert list(result) == ([(("gold",), 5000, 1)] if result.min_utility <= 5000 else [])


def test_a_stopped_search_says_so():
    miner, stop = Miner(Query(min_utility=1), engine="fuup"), Event()
    miner.add(messages([{"a": 1, "b": 2}]))
    stop.set()
    result = miner.patterns(stop=stop)
    assert (list(result), result.min_utility > 3, result.reason) == ([], True, "the search was stopped early")


def test_an_empty_miner_has_no_patterns():
    result = Miner(engine="fuup").patterns()
    assert (len(result), result.complete) == (0, True)


@pytest.mark.parametrize(
    ("name", "share"),
    [
        ("foodmart", "0.05%"),
        ("retail", "0.2%"),
        ("t10i4d100k", "0.1%"),
        ("liquor", "0.02%"),
        ("mushroom", "10%"),
    ],
)
def test_the_command_gives_the_known_answer_in_five_batches(name, share):
    path = data_file(f"{name}.txt.gz")
    (row,) = (r for r in expected_rows() if (r["file"], r["options"]) == (path.name, f"--min-share {share}"))
    options = f"{row['options']} --engine fuup --batches 5 --format jsonl".split()
    run = subprocess.run(
        [sys.executable, "-m", "worker", "mine", path, *options], capture_output=True, text=True, check=True
    )
    patterns = [json.loads(line, parse_float=Decimal) for line in run.stdout.splitlines()]
    found = [(pattern["items"], Decimal(pattern["utility"]), pattern["support"]) for pattern in patterns]
    assert (len(found), digest(found)) == (int(row["patterns"]), row["digest"])
    assert all(count in run.stderr for count in ("case 1 items", "case 4 items", "rescans", "rebuilds"))
