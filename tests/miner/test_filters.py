"""Filters by code, label and column, at levels and across a column, against enumeration."""

import pickle
import tracemalloc
from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from miner import BadInput, Miner, Query, Streams, View
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from miner.query import Filters
from tests.baskets import (
    basket_maker,
    bundled_basket_maker,
    describe,
    message,
    messages,
    random_catalog,
    random_filters,
    random_query,
    random_ranking,
)
from tests.oracle import Wanted, ranking, with_measures

CATALOG = {
    "1": {"label": "Cola", "aisle": "drinks", "brand": "Fizz"},
    "2": {"label": "Diet cola", "aisle": "drinks", "brand": "Fizz"},
    "3": {"label": "Chips", "aisle": "snacks", "brand": "Crunch"},
    "4": {"label": "Petrol", "aisle": "fuel"},
}
ORDERS = [{"1": 1, "2": 2, "3": 4}] * 2 + [{"2": 2, "3": 4, "4": 50}]


def follow(seed, engine):
    """Orders come and are cancelled, new items come, and now and then the catalog changes."""
    random, orders, met = Random(seed), {}, Counter()
    maker, asked = (bundled_basket_maker, random_ranking) if seed % 3 else (basket_maker, random_query)
    query = replace(asked(random), **random_filters(random), closed=random.random() < 0.3)
    basket, catalog, level = maker(random), random_catalog(random), random.choice([None, None, "aisle"])
    describe(miner := Miner(query, engine=engine, level=level, threads=random.randint(1, 2)), catalog)
    for step in range(6):
        basket = maker(random) if step == 3 else basket
        if random.random() < 0.3:
            catalog.update(random.sample(list(random_catalog(random).items()), 2))
            describe(miner, catalog)
        new = {f"{step}-{number}": basket() for number in range(random.choice([1, 12]) if step else 130)}
        gone = random.sample(list(orders), 3 if step else 0)
        orders = {name: order for name, order in (orders | new).items() if name not in gone}
        miner.add(
            [*(message(new[name], id=name) for name in new), *({"id": name, "op": "cancel"} for name in gone)]
        )
        wanted = Wanted(query, catalog, {item for order in orders.values() for item in order}, level)
        result, whole = miner.patterns(), list(map(wanted.at_level, orders.values()))
        assert with_measures(result) == ranking(whole, query, wanted=wanted), (seed, step, query)
        assert {one.text for one in result.unmatched} == wanted.unmatched, (seed, step)
        met.update(patterns=len(result) > 0, clear=any(pattern.clear for pattern in result))
    return met + Counter(refreshes=miner.work.refreshes)


@pytest.mark.usefixtures("always_tracking")
@pytest.mark.parametrize("engine", ["iihum", "fuup"])
def test_standing_queries_follow_the_orders_and_the_catalog(engine):
    met = sum((follow(seed, engine) for seed in range(70)), Counter())
    assert met["patterns"] > 150
    assert met["clear"] > 10
    assert met["refreshes"] > 100 or engine == "fuup"


@pytest.mark.usefixtures("always_tracking", "shallow", "hurried")
def test_standing_queries_through_many_layers_and_shared_work():
    assert sum((follow(seed, "iihum") for seed in range(100, 160)), Counter())["patterns"] > 120


def in_stores(views, **stores):
    streams, decoder = Streams(views), Decoder(Layout(stream_field="store"), Pricing(), 6)
    sent = [message(order, store=store) for store, orders in stores.items() for order in orders]
    streams.add(decoder.decode_objects(sent).batch)
    return streams


def test_small_streams_obey_the_filters():
    direct = 0
    for seed in range(40):
        random = Random(seed)
        basket, catalog, level = (
            bundled_basket_maker(random),
            random_catalog(random),
            random.choice([None, "aisle"]),
        )
        filters = random_filters(random)
        query = Query(**filters) if seed % 2 else Query(exclude=filters["exclude"])
        own, others = [basket() for _ in range(80)], [basket() for _ in range(20)]
        describe(streams := in_stores([View(query=query, level=level)], a=own, b=others), catalog)
        wanted = Wanted(query, catalog, {item for order in own + others for item in order}, level)
        expected = ranking(list(map(wanted.at_level, own)), query, wanted=wanted)
        assert with_measures(streams.patterns("", "a")) == expected, (seed, query)
        direct += streams.work.small_searches
    assert 20 <= direct < 40


def shop(query=None, **options):
    describe(miner := Miner(query, **options), CATALOG)
    miner.add(messages(ORDERS))
    return miner


def found(level=None, **query):
    return [pattern[:2] for pattern in shop(level=level).mine(Query(top_k=9, min_size=2, **query))]


def test_under_across_a_pattern_is_closed_unless_an_item_that_may_join_it_is_in_all_its_orders():
    assert found(across="aisle", exclude="Petrol", closed=True) == [(("2", "3"), 18), (("1", "3"), 10)]


def test_at_a_level_an_included_item_stands_for_itself_and_an_excluded_one_earns_nothing():
    assert found("aisle", include="1", max_size=2) == [(("1", "snacks"), 10), (("1", "drinks"), 6)]
    assert found("aisle", exclude=["Diet cola", "fuel"]) == [(("drinks", "snacks"), 10)]
    assert found("aisle", include="brand=Fizz", exclude="fuel") == [(("drinks", "snacks"), 20)]


def test_at_a_level_a_term_that_stops_naming_a_group_picks_the_item_with_that_label():
    query = Query(rank="utility", exclude="Cola")
    streams = in_stores([View(query=query, level="aisle")], a=ORDERS[:2])
    streams.describe({"1": "Cola"}, {"aisle": {"1": "Cola", "2": "Cola", "3": "snacks"}})
    miner = streams.miner("", "a")
    assert len(streams.patterns("", "a")) == len(miner.patterns()) == 0
    streams.describe(levels={"aisle": {"1": "drinks", "2": "drinks"}})
    for result in streams.patterns("", "a"), miner.patterns():
        assert [pattern[:2] for pattern in result] == [(("drinks", "snacks"), 12)]


def test_many_different_filters_keep_few_copies_of_the_catalog():
    miner = shop()
    miner.describe(levels={"aisle": {f"item {number}": "other" for number in range(5000)}})
    miner.recommend("1")
    kept = []
    tracemalloc.start()
    try:
        for number in range(50):
            miner.recommend("1", across="aisle", exclude=f"item {number}")
            kept.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert kept[-1] < 15 * kept[0]


def test_what_matches_nothing_is_reported_with_near_matches():
    query = Query(
        include_any=["cola", "1"], exclude=["aisle=feul", "isle=fuel", "snacks", "zzz"], across="brnad"
    )
    assert [tuple(one) for one in shop().mine(query).unmatched] == [
        ("across", "brnad", ["brand"]),
        ("include_any", "cola", ["Cola"]),
        ("exclude", "aisle=feul", ["aisle=fuel"]),
        ("exclude", "isle=fuel", ["aisle=fuel"]),
        ("exclude", "snacks", ["aisle=snacks"]),
        ("exclude", "zzz", []),
    ]


def test_a_change_of_the_catalog_marks_only_the_views_that_it_bears_on():
    queries = {"plain": Query(), "fuel": Query(exclude="aisle=fuel"), "brands": Query(across="brand")}
    describe(
        streams := in_stores([View(name=name, query=own) for name, own in queries.items()], a=ORDERS), CATALOG
    )
    streams = pickle.loads(pickle.dumps(streams))
    streams.take_changed()
    streams.describe(levels={"Aisle": {"3": "fuel"}})
    assert streams.take_changed() == {"plain": [], "fuel": ["a"], "brands": []}


def test_suggestions_pass_their_own_filters_and_their_views():
    for seed in range(60):
        random = Random(seed)
        basket, catalog, level = (
            bundled_basket_maker(random),
            random_catalog(random),
            random.choice([None, "aisle"]),
        )
        orders, own = [basket() for _ in range(60)], random_filters(random)
        query = Query(**random_filters(random)) if seed % 2 else Query()
        describe(miner := Miner(query, level=level), catalog)
        miner.add(messages(orders))
        sold = {item for order in orders for item in order}
        both = [Wanted(filters, catalog, sold, level) for filters in (query, Filters(**own))]
        both[0].apart |= both[1].apart
        (plain := Miner()).add(messages(map(both[0].at_level, orders)))
        cart = random.sample(sorted(plain.items()), 2)
        expected = [one for one in plain.recommend(cart, 100) if all(passes(w, one.item, cart) for w in both)]
        found = miner.recommend(cart, 4, **own)
        assert [(one.item, *one[2:]) for one in found] == [(one.item, *one[2:]) for one in expected[:4]], seed


def passes(wanted, item, cart):
    required = [*zip(wanted.filters.include), *filter(None, [wanted.filters.include_any])]
    sets = [set().union(*(wanted.matches[term] or {term} for term in terms)) for terms in required]
    clashes = item in wanted.values and wanted.values[item] in map(wanted.values.get, cart)
    return wanted.allows([item]) and not clashes and all(item in own or own <= set(cart) for own in sets)


def test_suggestions_keep_to_their_views_period():
    miner = Miner(Query(since="2020-02-01", until="2020-03-01"))
    for month, partner in enumerate(["jam", "milk", "pot"], 1):
        miner.add([message({"tea": 1, partner: 1}, time=f"2020-0{month}-10T00:00:00Z")])
        assert [one.item for one in miner.recommend("tea")] == ["milk"] * (month > 1)


def test_a_store_with_few_orders_of_the_cart_gets_the_suggestions_of_the_total():
    large, small = [{"tea": 1, "milk": 1}] * 20, [{"tea": 1, "jam": 1}, {"oat": 1, "jam": 1}]
    streams = in_stores([View()], large=large, small=small)

    def best(store, item):
        suggestions = streams.miner("", store).recommend(item, 1)
        return suggestions[0].item, suggestions.from_total

    assert (best("large", "tea"), best("small", "tea")) == (("milk", False), ("milk", True))
    assert best("small", "oat") == ("jam", False)
    streams.datasets.has_all_streams = False
    assert best("small", "tea") == ("jam", False)


@pytest.mark.parametrize(
    ("filters", "said"),
    [
        ({"across": ["a", "b"]}, "one column"),
        ({"include": range(63)}, "limit is 62"),
        ({"exclude": 1.5}, "list"),
    ],
)
def test_bad_filters_are_refused(filters, said):
    with pytest.raises(BadInput, match=said):
        Query(**filters)
