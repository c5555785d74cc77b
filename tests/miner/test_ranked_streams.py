"""Standing queries of every ranking, with windows, cancels, replacements and levels, against enumeration."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from miner import BadInput, Miner, Query
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from tests.baskets import ITEMS, bundled_basket_maker, message, random_ranking
from tests.oracle import Order, ranking, with_measures

START = datetime(2020, 1, 1, tzinfo=UTC)
DECODER = Decoder(Layout(), Pricing(), 6)


def minute(number):
    return START + timedelta(minutes=number)


class Shop:
    """One order a minute, so that a window of so many minutes or so many orders is the same."""

    def __init__(self, random):
        self.random, self.basket, self.orders = random, bundled_basket_maker(random), []
        self.groups = {item: random.choice(ITEMS) for item in ITEMS} if random.random() < 0.25 else {}

    def batch(self, size, reach):
        random, sent = self.random, []
        for _ in range(size):
            sent.append(message(basket := self.basket(), id=len(self.orders), time=minute(len(self.orders))))
            self.orders.append(basket)
        recent = [number for number in range(len(self.orders))[-reach:] if self.orders[number]]
        for number in random.sample(recent, min(len(recent), random.choice([0, 0, 1, 3]))):
            items = self.basket() if random.random() < 0.5 else None
            # A replacement that names no customer keeps the order's.
            self.orders[number] = items and Order(items, items.customer or self.orders[number].customer)
            change = message(items, op="replace", time=minute(number)) if items else {"op": "cancel"}
            sent.append({"id": number, **change})
        return replace(DECODER.decode_objects(sent).batch, levels={"group": self.groups})

    def transactions(self, query, window, back, is_timed=False):
        end = len(self.orders)
        since, until = (time and datetime.fromisoformat(time) for time in (query.since, query.until))
        last = (until - START) // timedelta(minutes=1) if until and window else end
        end = min(end, last)
        while is_timed and end and not self.orders[end - 1]:  # it ends at the newest order that stands
            end -= 1
        end -= back * (window or 0)
        found = []
        for number in range(max(end - window, 0) if window else 0, min(end, len(self.orders))):
            is_chosen = back or (since or START) <= minute(number) < (until or minute(10**6))
            if self.orders[number] and is_chosen:
                found.append(amounts := Order({}, self.orders[number].customer))
                for item, amount in self.orders[number].items():
                    group = item if item in query.terms else self.groups.get(item, item)
                    amounts[group] = amounts.get(group, 0) + amount
        return found


def follow(seed, engine):
    """Returns what the run met."""
    random = Random(seed)
    query = random_ranking(random, ("surplus", "surplus", "utility", "loss", "rise", "fall"))
    if random.random() < 0.25:
        query = replace(
            query,
            since=random.choice([None, None if query.compares else minute(30)]),
            until=random.choice([None, minute(130)]),
        )
    shop, length = Shop(random), random.choice([25, 70] if query.compares else [None, 70])
    window = length and random.choice([length, timedelta(minutes=length)])
    miner = Miner(query, engine=engine, window=window, level="group" if shop.groups else None, threads=1)
    met, end = Counter(), 130 if query.until else 10**6
    for step in range(9):
        if random.random() < 0.1:
            shop.basket = bundled_basket_maker(random)
        miner.add(
            shop.batch(random.choice([1, 2, 5, 40]) if step else 70, 2 * length if query.compares else 70)
        )
        result = miner.patterns(explain=step == 8)
        now, before = (shop.transactions(query, length, back, window != length) for back in (0, 1))
        assert not result.is_cut_short
        assert result.complete or (query.compares and (not before or min(len(shop.orders), end) < 2 * length))
        assert result.transactions == len(now)
        assert with_measures(result) == ranking(now, query, before), (seed, step, query)
        met[query.rank] += len(result) > 0
        met["clear"] += any(pattern.clear for pattern in result)
    parts = [sum(t[item] for t in now if set(p.items) <= t.keys()) for p in result for item in p.items]
    assert result.parts.tolist() == [part * 10**6 for part in parts]
    assert with_measures(miner.mine(query)) == with_measures(result)
    return met + Counter(refreshes=miner.work.refreshes)


@pytest.mark.usefixtures("always_tracking", "shallow")
@pytest.mark.parametrize(("engine", "seeds"), [("iihum", range(60)), ("fuup", range(100, 125))])
def test_every_ranking_agrees_with_enumeration_after_every_batch(engine, seeds):
    met = sum((follow(seed, engine) for seed in seeds), Counter())
    assert all(met[kind] for kind in ("surplus", "clear", "utility", "loss", "rise", "fall")), met
    assert met["refreshes"] > 300 or engine == "fuup"


def test_a_threshold_that_many_patterns_pass_still_bounds_what_rose(monkeypatch):
    monkeypatch.setattr("miner.ranking.ranker.FEW_PASSING", 2)
    for seed in range(8):
        shop, query = Shop(Random(seed)), Query(rank=("rise", "fall")[seed % 2], min_utility=12)
        miner = Miner(query, window=40, level="group")
        miner.add(shop.batch(90, 80))
        now, before = shop.transactions(query, 40, 0), shop.transactions(query, 40, 1)
        assert with_measures(miner.patterns()) == ranking(now, query, before), seed


def test_rise_says_what_it_needs():
    with pytest.raises(BadInput, match="needs a window"):
        Miner(Query(rank="rise")).patterns()
    with pytest.raises(BadInput, match="keep the earlier period with compare"):
        Miner(window=10).mine(Query(rank="rise"))
    assert "takes 20 orders" in Miner(window=10, compare=True).mine(Query(rank="rise")).reason
