"""Shards that report to a merger, against enumeration of all their transactions."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from miner import BadInput, Budget, Miner, Query
from miner.spread import candidates, gathering, merged_search, purchases
from miner.spread.merger import Merger
from miner.spread.messages import ReportRequest
from miner.spread.reporter import Reporter
from tests.baskets import (
    bundled_basket_maker,
    describe,
    message,
    messages,
    random_catalog,
    random_filters,
    random_query,
    random_ranking,
)
from tests.oracle import Order, Wanted, ranking, with_measures

START, DAY = datetime(2020, 1, 1, tzinfo=UTC), timedelta(days=1)


class Shards:
    def __init__(self, query, count, explain=False, budget=Budget(), **options):  # noqa: B008
        self.miners = [Miner(query, threads=1, **options) for _ in range(count)]
        self.reporters = [Reporter() for _ in range(count)]
        self.merger = Merger(query, count, 6, budget, explain)

    def round(self):
        request = self.merger.request()
        return self.merger.merge(
            [r.report(m, request) for r, m in zip(self.reporters, self.miners, strict=True)]
        )

    def rounds(self):
        for _ in range(100):
            yield (result := self.round())
            if result.complete or not self.merger.can_go_on:
                return
        raise AssertionError("the rounds do not end")


def follow(seed, is_filtered=False):
    """Orders come and are cancelled between any two rounds, and the shards differ in size and taste."""
    random, met = Random(seed), Counter()
    query, count = random.choice([random_ranking, random_ranking, random_query])(random), random.randint(1, 4)
    if seed % 4 == 1:  # few random queries leave room for a clear pattern
        query = Query(rank="surplus", top_k=random.choice([3, 100]))
    catalog, level = random_catalog(own := Random(seed)), None
    if is_filtered:
        filters = random_filters(random) | ({"include": (), "include_any": ()} if seed % 4 == 1 else {})
        query = replace(query, **filters, closed=random.random() < 0.4)
        level = random.choice([None, None, "aisle"])
    shards, orders = (
        Shards(
            query, count, explain=seed % 4 == 0, engine=random.choice(["iihum"] * 4 + ["fuup"]), level=level
        ),
        {},
    )
    makers = (
        [bundled_basket_maker(random)] * count
        if seed % 2
        else [bundled_basket_maker(random) for _ in range(count)]
    )

    def expected():
        wanted = Wanted(query, catalog, {item for order in orders.values() for item in order}, level)
        return ranking(list(map(wanted.at_level, orders.values())), query, wanted=wanted)

    def change(size):
        catalog.update(own.sample(list(random_catalog(own).items()), 1))
        for shard, miner in enumerate(shards.miners):
            describe(miner, catalog)
            new = {(shard, random.random()): makers[shard]() for _ in range(random.randint(0, size))}
            miner.add([message(items, id=str(key)) for key, items in new.items()])
            orders.update(new)
        for key in random.sample(list(orders), min(len(orders), random.randint(0, 2))):
            shards.miners[key[0]].add([{"id": str(key), "op": "cancel"}])
            del orders[key]

    for size in 50 + 100 * is_filtered, 2, 15:
        change(size)
        whole = expected()
        for number, result in enumerate(shards.rounds()):
            assert with_measures(result) == whole[: None if result.complete else len(result)], (seed, query)
            met["partial"] += len(result) > 0 and not result.complete
            if number < 2 and not result.complete:
                change(1)
                whole = expected()
        assert result.complete, (seed, query, result.reason)
        met["clear"] += any(pattern.clear for pattern in result)
    describe(alone := Miner(query, level=level), catalog)
    alone.add(messages(orders.values()))
    once = alone.patterns(explain=seed % 4 == 0)
    assert result.to_arrow() == once.to_arrow()
    assert [one[:2] for one in result.unmatched] == [one[:2] for one in once.unmatched]
    assert (result.min_utility, result.total_utility) == (once.min_utility, once.total_utility)
    return met


@pytest.mark.usefixtures("always_tracking", "shallow")
def test_every_round_is_a_true_beginning_and_the_last_is_whole(monkeypatch):
    monkeypatch.setattr(merged_search, "SPARE_PATTERNS", 0)
    met = sum(map(follow, range(22)), Counter())
    assert met["partial"] > 5
    assert met["clear"] > 3


@pytest.mark.usefixtures("always_tracking", "shallow")
def test_shards_agree_on_filters_as_the_catalog_changes():
    assert sum((follow(seed, is_filtered=True) for seed in range(100, 130)), Counter())["clear"] > 3


@pytest.mark.parametrize("most_entries", [300, 10**6])
def test_gathered_transactions_give_the_same_and_give_way_to_rounds_when_they_grow(monkeypatch, most_entries):
    def gathered(*given, usual=gathering.gathered):
        results.append(usual(*given))
        return results[-1]

    results = []
    monkeypatch.setattr(gathering, "FEW_CANDIDATES", 0)
    monkeypatch.setattr(gathering, "MOST_ENTRIES", most_entries)
    monkeypatch.setattr(gathering, "gathered", gathered)
    for seed in range(22):
        follow(seed, is_filtered=seed % 3 == 0)
    assert sum(result is not None for result in results) > 5


def test_shards_that_outgrow_what_is_gathered_go_back_to_rounds(monkeypatch):
    monkeypatch.setattr(gathering, "FEW_CANDIDATES", 0)
    shards, seen = Shards(Query(top_k=1), 2), []
    for count in 1, 1000:
        shards.miners[0].add(messages([{"a": 1, "b": 2}] * count))
        *_, result = shards.rounds()
        seen.append((result[0].support, ReportRequest.decode(shards.merger.request()).most_entries > 0))
    assert seen == [(1, True), (1001, False)]


def test_a_few_long_baskets_take_few_rounds_and_few_bytes():
    """Each shard would list most of its 800,000 triples before the default query's list was proved."""
    random, shards, alone = Random(1), Shards(Query(), 4), Miner()
    for miner in shards.miners:
        baskets = [
            {str(item): random.randint(1, 9) for item in random.sample(range(9000), 80)} for _ in range(10)
        ]
        for each in miner, alone:
            each.add(messages(baskets))
    *earlier, result = shards.rounds()
    assert (len(earlier), list(result)) == (2, list(alone.patterns()))
    assert len(shards.merger.request()) < 1000


@pytest.mark.usefixtures("shallow")
@pytest.mark.parametrize("gathers", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_rise_and_fall_under_a_time_window(seed, gathers, monkeypatch):
    monkeypatch.setattr(gathering, "FEW_CANDIDATES", 0 if gathers else 10**9)
    random = Random(seed)
    basket, query = bundled_basket_maker(random), random_ranking(random, ("rise", "fall"))
    shards, days = Shards(query, 3, window=DAY), [[], [], []]
    for number, transactions in enumerate(days):
        for miner in shards.miners:
            transactions += (batch := [basket() for _ in range(15)])
            miner.add([message(items, time=START + number * DAY) for items in batch])
    *_, result = shards.rounds()
    assert result.complete
    assert with_measures(result) == ranking(days[2], query, days[1])
    assert result.window[:3] == (DAY, START + DAY, START + 2 * DAY)


@pytest.mark.parametrize(("regular", "failed_test"), [(0, None), (39, None), (41, "top_customer")])
def test_shards_that_list_only_their_largest_customers_still_settle_the_tests(
    monkeypatch, regular, failed_test
):
    """With 41, the regular gives just over half in all, though next to nothing in one of the shards."""
    monkeypatch.setattr(purchases, "MOST_LISTED", 0)
    monkeypatch.setattr(candidates, "FIRST_CUSTOMERS", 1)
    shards = Shards(Query(include=["a"]), 2)
    for miner, own in zip(shards.miners, (4 * regular - 3, 3), strict=True):
        orders = [Order({"a": 2, "b": 2}, f"{own}-{number}") for number in range(20)]
        miner.add(messages([*orders, Order({"a": own, "b": 0}, "regular"), *[{"x": 1, "y": 1}] * 200]))
    *_, result = shards.rounds()
    assert (result.complete, result[0].failed_test) == (True, failed_test)
    assert result[0].customers == (41 if regular else None)
    assert result.to_arrow()["top_customer_share"].null_count == (not regular)


def test_the_pattern_budget_ends_the_rounds():
    shards = Shards(Query(min_utility=1), 2, budget=Budget(max_patterns=10))
    for miner in shards.miners:
        miner.add(messages([{str(power): 2**power for power in range(8)}]))
    *_, result = shards.rounds()
    assert "--max-patterns" in result.reason
    assert [pattern.utility for pattern in result] == [2 * (255 - less) for less in range(10)]


def test_what_cannot_be_exact_is_refused():
    with pytest.raises(BadInput, match="window is a number of orders"):
        Shards(Query(), 2, window=10).round()
    shards = Shards(Query(), 2, window=DAY)
    for day, miner in enumerate(shards.miners):
        miner.add([{"time": START + day * DAY, "items": {"a": 1}}])
    assert "where the window ends" in shards.round().reason
    with pytest.raises(BadInput, match="cannot be read"):
        shards.merger.merge([b"", b"junk"])
    with pytest.raises(BadInput, match="all 2 shards"):
        shards.merger.merge([Reporter().report(Miner(), shards.merger.request())])
