"""What makes a bundle clear, and that every way of finding the clear ones finds the same."""

from collections import Counter
from dataclasses import replace
from math import inf
from random import Random
from threading import Event

import numpy as np
import pytest

from benchmarks.quest import planted
from miner import BadInput, Batch, Budget, Miner, Query
from miner.common.rows import Rows, merge_repeats
from miner.native.arrays import starts
from miner.ranking import evidence, extensions, holders, listing, ranker
from miner.ranking.buyers import BUYERS, Purchases
from miner.ranking.chance import CHANCE, CLEAR, FIGURES, PENDING
from miner.ranking.pairs import PairSearch
from tests.baskets import message, messages
from tests.miner.batches import small_result
from tests.oracle import Order, ranking, with_measures
from tests.shuffling import shuffled

OTHERS = [{"x": 1, "y": 1}, {"z": 1}] * 200


def bought(customers, amounts=None):
    return [Order(amounts or {"a": 1, "b": 1}, customer) for customer in customers]


def first_with(transactions, items, **query):
    miner = Miner()
    miner.add(messages(transactions))
    return miner.mine(Query(include=items, min_size=len(items), max_size=len(items), **query))[0]


@pytest.mark.parametrize(
    ("transactions", "customers", "share", "failed_test"),
    [
        (bought([None] * 20), 20, 0.05, None),
        (bought([None] * 9), 9, 1 / 9, "support"),
        (bought("ABCDEFGHIJ" * 2), 10, 0.1, None),
        (bought("ABCDEFGHI" * 2), 9, 1 / 9, "customers"),
        (bought("A" * 9 + "BCDEFGHIJ"), 10, 0.5, None),
        (bought("A" * 10 + "BCDEFGHIJ"), 10, 10 / 19, "top_customer"),
        (bought([None] * 19) + bought([None], {"a": 39, "b": 1}), 20, 40 / 78, "top_customer"),
        (bought([None] * 19) + bought("A", {"a": 3, "b": -9}), 20, 3 / 41, None),
    ],
)
def test_the_tests_of_customers(transactions, customers, share, failed_test):
    pattern = first_with(transactions + OTHERS, ["a", "b"])
    assert (pattern.customers, pattern.top_customer_share, pattern.failed_test) == (
        customers,
        share,
        failed_test,
    )
    assert pattern.clear == (failed_test is None)
    assert first_with(transactions + OTHERS, ["a", "b"], min_customers=1).clear == (failed_test != "support")


def test_a_triple_needs_a_clear_pair():
    """Each pair is mostly one customer's, though the triple has many."""
    pairs = [Order(dict.fromkeys(pair, 100), "A") for pair in ("ab", "ac", "bc")]
    triples = bought([None] * 30, {"a": 1, "b": 1, "c": 1}) + [{"x": 1, "y": 1, "z": 1}] * 400
    assert first_with(triples + pairs, ["a", "b", "c"]).failed_test == "parts"
    assert first_with(triples + pairs[:2], ["a", "b", "c"]).clear


def test_orders_of_one_size_can_hold_bundles():
    pattern = first_with(bought([None] * 20) + [{"x": 1, "y": 1}] * 80, ["a", "b"])
    assert (pattern.expected, pattern.clear) == (4, True)


def test_what_rides_along_with_a_rise_comes_after_what_is_clear():
    before = [{"milk": 5, "bread": 1}, {"bread": 1, "jam": 1}] * 100
    now = [{"milk": 5, "eggs": 1}, {"milk": 5, "jam": 1}, {"eggs": 1, "jam": 1}] * 60 + bought([None] * 20)
    for rank, earlier, later in ("rise", before, now), ("fall", now, before):
        miner = Miner(Query(rank=rank), window=200)
        miner.add(messages(earlier + later))
        first, second, *_ = miner.patterns()
        assert (first.items, first.clear, first.customers) == (("a", "b"), True, 20)
        assert (second.items, second.failed_test) == (("eggs", "milk"), "chance")
        assert list(miner.mine(Query(rank=rank, only_clear=True))) == [first]


def test_the_settings_of_the_tests_ask_for_a_ranking_that_has_them():
    assert Query(top_k=5, only_clear=True).rank == Query(min_utility=5, min_customers=3).rank == "surplus"
    assert "min_customers" not in Query(min_customers=10).as_dict()  # so a stored query stays the same
    assert Query(top_k=5, min_customers=10) == Query(rank="surplus", top_k=5)
    for given in {"only_clear": True}, {"min_customers": 3}, {"min_customers": 10}:
        with pytest.raises(BadInput, match="needs rank surplus, rise or fall"):
            Query(rank="utility", **given)
    with pytest.raises(BadInput, match="at least 1"):
        Query(min_customers=0)


def shop(random):
    """Draws orders of one random shape: of one size or many, small or large, with bundles and regulars."""
    items = [f"i{number}" for number in range(random.choice([14, 22, 40]))]
    sizes = random.choice([[3], [1, 2, 3, 4], [1, 2, 2, 5, 7], [2, 3, 4] * 8 + [16, 18, 22]])
    bundles = [random.sample(items, random.randint(2, 4)) for _ in range(4)]
    customers = random.choice([[None], [None, *range(1, 12)], [1] * 25 + [*range(2, 30)]])
    low, is_fixed = random.choice([1, 1, -3]), len(sizes) == 1

    def order():
        chosen = random.sample(items, min(random.choice(sizes), len(items)))
        if random.random() < 0.6:
            bundle = random.choice(bundles)
            chosen = [*dict.fromkeys(bundle + chosen)][: 3 if is_fixed else max(len(chosen), len(bundle))]
        amounts = {item: random.randint(low, 6) * (300 if random.random() < 0.002 else 1) for item in chosen}
        return Order(amounts, random.choice(customers))

    return order, items


@pytest.mark.usefixtures("always_tracking", "shallow")
@pytest.mark.parametrize(
    ("most_pairs", "deepest", "seeds"), [(inf, 0, range(12)), (0, 10**6, range(6)), (0, 6, range(6))]
)
def test_clear_bundles_agree_with_enumeration_as_orders_come_and_go(monkeypatch, most_pairs, deepest, seeds):
    """From the pairs, from the search by utility, and from the one after the other."""
    monkeypatch.setattr(ranker, "MOST_PAIRS", most_pairs)
    monkeypatch.setattr(ranker, "DEEPEST", deepest)
    monkeypatch.setattr(ranker, "FEW_ROWS", 0)
    monkeypatch.setattr(listing, "FIRST_TESTED", 2)
    met = Counter()
    for seed in seeds:
        random = Random(seed)
        (order, items), orders = shop(random), {}
        filters = [{}, {}, {"min_size": 1}, {"min_size": 3}, {"exclude": items[:1]}, {"include": items[:1]}]
        query = Query(
            rank="surplus", min_customers=(10, 3)[seed % 2], max_repeats=seed % 3, **filters[seed % 6]
        )
        miner = Miner(query)
        for step in range(4):
            new = {f"{step}-{number}": order() for number in range(15 if step else 200)}
            gone = random.sample(list(orders), 12 if step else 0)
            orders = {name: order for name, order in (orders | new).items() if name not in gone}
            sent = [message(new[name], id=name) for name in new] + [
                {"id": name, "op": "cancel"} for name in gone
            ]
            miner.add(sent)
            result = miner.patterns()
            met.update((len(pattern.items), pattern.failed_test) for pattern in result)
            if step % 3 == 0:
                assert with_measures(result) == ranking(list(orders.values()), query), (seed, step)
        if small := small_result(query, list(orders.values())):
            assert small.to_arrow() == result.to_arrow(), seed
            met["small"] += 1
    assert all(met[kind] for kind in [(2, None), (3, None), (3, "chance"), "small"]), met


@pytest.mark.parametrize(("length", "is_fixed"), [(4, False), (6, True), (16, False), (30, False)])
def test_the_pairs_give_what_the_search_by_utility_does_in_a_moving_window(monkeypatch, length, is_fixed):
    """Large enough that the tables leave most out, and that the bounds decide."""
    monkeypatch.setattr(extensions, "FLOOR_LINES", 8)
    orders, query = planted(5000, length, 150, 10, is_fixed, seed=length)[0], Query(rank="surplus", top_k=60)
    by_pairs, by_utility = Miner(query, window=2500), Miner(query, window=2500)
    for step, end in enumerate(range(2500, 3700, 100)):
        for miner in by_pairs, by_utility:
            miner.add(orders[end - 100 if step else 0 : end])
        found = by_pairs.patterns()
        if step % 4 == 3:
            with monkeypatch.context() as patch:
                patch.setattr(ranker, "MOST_PAIRS", 0)
                patch.setattr(ranker, "DEEPEST", 10**7)
                assert found.to_arrow() == by_utility.mine(query).to_arrow(), step
    assert 0 < found.clear.sum() < len(found)
    assert by_pairs.work.refreshes > 8


def test_tables_that_fell_short_of_the_list_are_not_asked_again_until_they_are_new(monkeypatch):
    asked, above_bar = [], PairSearch.above_bar
    monkeypatch.setattr(PairSearch, "above_bar", lambda *given: asked.append(1) or above_bar(*given))
    monkeypatch.setattr(extensions, "FLOOR_LINES", 60)
    orders, miner = planted(6000, 6, 150, 10)[0], Miner(Query(rank="surplus", top_k=60))
    for begin, end, asks in (0, 3000, 1), (3000, 3050, 0), (3050, 3100, 0), (3100, 6000, 1):
        miner.add(orders[begin:end])
        asked.clear()
        found = miner.patterns()
        assert (len(asked), found.complete) == (asks, True), end
        assert found.to_arrow() == miner.mine(miner.query).to_arrow()


@pytest.mark.parametrize("shape", [(20_000, 20, 2_000), (20_000, 8, 2_000, 20, True), (1_000, 150, 5_000)])
def test_a_shop_with_few_bundles_needs_no_search_of_every_pattern(shape):
    """Its memory would hold few of the patterns with a support of 10."""
    (orders, pairs), miner = planted(*shape), Miner(budget=Budget(max_bytes=2**27))
    miner.add(orders)
    result = miner.patterns()
    assert (result.complete, len(result)) == (True, 100)
    assert set(pairs) <= {pattern.items for pattern in result if pattern.clear}
    assert miner.size.tracked_patterns == 0


def test_counting_that_is_stopped_goes_on_at_the_next_refresh():
    orders, miner, stop = planted(30_000, 20, 2_000)[0], Miner(), Event()
    miner.add(orders)
    stop.set()
    results = [miner.patterns(stop=stop) for _ in range(12)]
    assert results[0].reason == "the search was stopped early"
    assert results[-1][:20] == miner.mine(Query())[:20]


def test_the_search_by_utility_serves_if_the_pairs_do_not_fit():
    random, miner, query = Random(1), Miner(), Query(rank="surplus", max_size=2, top_k=20)
    bundles = [{f"a{number % 30}": 50, f"b{number % 30}": 50} for number in range(6000)]
    miner.add({"items": dict.fromkeys(random.sample(range(900), 40), 1) | bundle} for bundle in bundles)
    cramped = miner.mine(query, Budget(max_bytes=2**23))
    assert (cramped.complete, cramped.clear.sum()) == (True, 20)
    assert cramped.to_arrow() == miner.mine(query).to_arrow()


def test_customers_that_do_not_fit_are_counted_without_being_kept(monkeypatch):
    held, add = [], Purchases.add
    monkeypatch.setattr(Purchases, "add", lambda self, new: held.append(self.nbytes) or add(self, new))
    monkeypatch.setattr(holders, "ROWS_AT_ONCE", 4000)
    random, query, budget = Random(1), Query(max_repeats=0), Budget(max_bytes=2**23)
    miner = Miner(query, budget=budget, window=6000)
    for count in 6000, 50, 50:
        baskets = [
            {item: random.randint(1, 99) for item in random.sample(range(14), 9)} for _ in range(count)
        ]
        miner.add({"customer": random.randint(1, 3000), "items": items} for items in baskets)
        held.clear()
        found, most = miner.patterns(), max(held)
        assert (found.complete, found.to_arrow()) == (True, miner.mine(query, Budget()).to_arrow())
        assert most <= budget.max_bytes // 4 < max(held)


def test_a_long_kit_is_clear_without_a_test_of_all_its_parts():
    kit, miner = [f"part {number}" for number in range(24)], Miner()
    others = [{f"{order} {line}": 1 for line in range(24)} for order in range(460)]
    miner.add({"items": items} for items in [dict.fromkeys(kit, 1)] * 30 + others)
    [found] = miner.mine(
        Query(rank="surplus", include=kit, min_size=24, max_size=24), Budget(max_bytes=2**26)
    )
    assert (found.clear, found.customers) == (True, 30)


@pytest.mark.parametrize("clear_pair", [None, "ab", "ad", "cd"])
def test_a_long_bundle_is_clear_by_any_chain_of_parts(clear_pair):
    """Every other pair is mostly one customer's."""
    pairs = ["ab", "ac", "ad", "bc", "bd", "cd"]
    orders = [Order(dict.fromkeys(pair, 900), "A") for pair in pairs if pair != clear_pair]
    orders += bought([None] * 30, dict.fromkeys("abcd", 1)) + bought([None] * 400, dict.fromkeys("wxyz", 1))
    assert first_with(orders + OTHERS, list("abcd")).failed_test == (None if clear_pair else "parts")


@pytest.mark.parametrize(
    ("is_partial", "before", "min_customers", "after"),
    [
        (True, CLEAR, 10, PENDING),
        (True, CLEAR, 1, CLEAR),
        (True, CHANCE, 10, CHANCE),
        (False, CHANCE, 1, PENDING),
    ],
)
def test_shards_are_asked_for_more_customers_only_where_those_decide(
    is_partial, before, min_customers, after
):
    buyers, figures = np.zeros(1, BUYERS), np.zeros(1, FIGURES)
    buyers["is_pending"], buyers["is_partial"], figures["failed_test"] = True, is_partial, before
    evidence.apply_customer_test(buyers, np.arange(1), min_customers, figures)
    assert figures["failed_test"].tolist() == [after]


def test_too_little_memory_for_the_pairs_is_said():
    miner = Miner(budget=Budget(max_bytes=2**16))
    miner.add(planted(30_000, 20, 2_000)[0])
    assert "memory" in miner.patterns().reason


def skewed_baskets(seed, items, length):
    """A few items are in most orders, and orders differ much in size, as with a grocer's departments."""
    random, weights = np.random.default_rng(seed), 1 / np.arange(1, items + 1) ** 1.3
    start = starts(random.geometric(1 / length, 30_000))
    item = random.choice(items, start[-1], p=weights / weights.sum()).astype(np.int32)
    rows = merge_repeats(Rows(start, item, random.integers(1, 9, len(item))), items)
    return Batch(rows, list(map(str, range(items))), 6)


@pytest.mark.parametrize(("items", "length"), [(12, 4), (60, 12), (300, 30)])
def test_shuffled_baskets_have_next_to_no_bundles_and_chance_is_near_the_support(items, length):
    miner = Miner(Query(only_clear=True, max_repeats=0))
    miner.add(shuffled(skewed_baskets(1, items, length)))
    assert len(miner.patterns()) <= 2
    common = miner.mine(replace(miner.query, only_clear=False, max_size=2, min_support=2001))
    assert len(common) > 5
    assert np.abs(common.expected / common.itemsets.support - 1).max() < 0.08
    assert all(pattern.expected <= min(map(miner.items().get, pattern.items)) for pattern in common)
