"""One bundle, and rules, in the library."""

import tracemalloc
from datetime import timedelta
from random import Random
from threading import Event

import pandas as pd
import polars as pl
import pytest

from miner import BadInput, Budget, Miner, Query
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from miner.query import RulesQuery
from tests import bundles as model
from tests.baskets import describe


def mined(messages, **options):
    miner = Miner(**options)
    miner.add(Decoder(Layout(stream_field="stream"), Pricing(), 6).decode_objects(messages).batch)
    return miner


def described(messages, level=None):
    miner = mined(messages)
    describe(miner, model.CATALOG)
    return miner.at_level(level)


def rows(table):
    return [row._asdict() for row in table]


def fields(bundle):
    named = {
        name: getattr(bundle, name)
        for name in (*model.FIGURES, "transactions", "total_utility", "filtered_out")
    }
    return named | {name: rows(getattr(bundle, name)) for name in ("periods", "streams", "members")}


@pytest.mark.parametrize("seed", range(21))
def test_a_bundle_agrees_with_enumeration(seed):
    dice, (messages, zone) = Random(seed), model.shop(seed)
    for _ in range(4):
        asked, (period, kept) = model.bundle_question(dice), model.period_filters(dice, messages, zone)
        asked["min_customers"] = dice.choice([1, 10])
        expected, miner = model.bundle(kept, zone, **asked), described(messages, asked.pop("level", None))
        model.require_same(
            fields(miner.bundle(asked.pop("item"), timezone=zone, **asked, **period)), expected
        )


def test_rules_agree_with_enumeration():
    count = 0
    for seed in range(35):
        dice, (messages, zone) = Random(seed), model.shop(seed, 400)
        asked, (period, kept) = model.rules_question(dice), model.period_filters(dice, messages, zone)
        expected, miner = model.rules(kept, **asked), described(messages, asked.pop("level", None))
        model.require_same(rows(miner.rules(timezone=zone, **asked, **period)), expected, f"seed {seed}")
        count += len(expected)
    assert count > 60


def test_both_follow_a_window_and_cancels():
    messages, zone = model.shop(3, 500)
    miner = mined(messages[:300], window=timedelta(days=6))
    cancels = [{"id": one["id"], "stream": one["stream"], "op": "cancel"} for one in messages[200:260]]
    decoder = Decoder(Layout(stream_field="stream"), Pricing(), 6)
    miner.add(decoder.decode_objects(messages[300:] + cancels).batch)
    after = miner.span.after.isoformat()
    kept = [one for one in messages[:200] + messages[260:] if one["time"] > after]
    assert 200 < len(kept) < 400
    model.require_same(
        fields(miner.bundle(["a", "b"], "day", timezone=zone)), model.bundle(kept, zone, "ab", "day")
    )
    model.require_same(rows(miner.rules()), model.rules(kept, 5, "5%"))


def many_items(**options):
    """Each item has partners that earn very different amounts, and the richest are there only by chance."""
    dice, orders = Random(1), []
    for _ in range(9_000):
        first = dice.randrange(300)
        items = {f"i{first}": 1, f"i{(first + dice.choice([1, 2])) % 300}": dice.choice([1, 1, 9])}
        orders.append({"items": items | {f"rich{n}": 50 for n in range(3) if dice.random() < 0.5}})
    (miner := Miner(**options)).add(orders)
    return miner


def test_rules_are_the_clear_pairs_of_a_search_on_any_number_of_threads():
    miner, best = many_items(threads=3), {}
    query = Query(only_clear=True, max_size=2, max_repeats=0, top_k=10**6)
    for pair in miner.mine(query):
        for item, partner in pair.items, pair.items[::-1]:
            best.setdefault(item, []).append((item, partner, pair.surplus, pair.customers))
    found = [(r.antecedent, r.consequent, r.surplus, r.customers) for r in miner.rules(2, 0)]
    assert found == [rule for item in sorted(best) for rule in best[item][:2]]
    assert len(found) > 400
    assert list(many_items(threads=1).rules(2, 0)) == list(miner.rules(2, 0))


def test_rules_that_pass_a_budget_are_a_true_beginning():
    miner, stopped = many_items(), Event()
    whole, cut = list(miner.rules()), miner.answer(Query(), RulesQuery(), Budget(max_patterns=101))
    assert 95 < len(cut) <= 101
    assert list(cut) == whole[: len(cut)]
    assert whole[len(cut)].antecedent != cut[-1].antecedent
    assert "--max-patterns 101" in cut.reason
    assert "memory" in miner.answer(Query(), RulesQuery(), Budget(max_bytes=1000)).reason
    stopped.set()
    assert "stopped" in miner.answer(Query(), RulesQuery(), stop=stopped).reason


def test_substitutes_meet_less_often_than_chance():
    found = mined(model.shop(0)[0]).bundle(["k", "l"])
    assert (found.support, found.surplus, found.failed_test) == (0, 0, "support")
    assert found.expected > 20
    assert "as substitutes do" in found.verdict
    assert "too few to rule out chance" in mined(model.shop(0)[0]).bundle(["k", "x1"]).verdict


def test_a_term_that_many_items_match_gets_advice_that_works():
    miner = described(model.shop(0)[0])
    with pytest.raises(BadInput, match=r"'Jam', which 2 items match: 'b', 'c'\. Give one$"):
        miner.bundle(["a", "Jam"])
    with pytest.raises(BadInput, match="or 'A2' at the level 'aisle'"):
        miner.bundle(["a", "aisle=A2"])
    assert miner.at_level("aisle").bundle(["a", "A2"]).support > miner.bundle(["a", "b"]).support


def test_what_matches_nothing_is_reported_with_near_matches():
    miner = described(model.shop(0)[0])
    assert miner.bundle(["tea", "b"]).unmatched == [("item", "tea", ["Tea"])]
    assert miner.rules(exclude=["brand=x"]).unmatched == [("exclude", "brand=x", ["brand=X"])]


def test_a_bundle_has_the_figures_of_a_list_with_the_same_filters():
    miner = described(model.shop(0, 400)[0], "aisle")
    [listed] = miner.mine(Query(rank="surplus", top_k=1, include=["A1", "A2"], exclude=["c"], max_size=2))
    assert miner.bundle(listed.items, exclude=["c"]).surplus == listed.surplus
    assert miner.bundle(listed.items).surplus != listed.surplus
    assert miner.bundle(["A1", "c"], exclude=["c"]).verdict.endswith("The filters leave it out of the lists.")


def test_rules_obey_the_standing_query_and_take_only_filters():
    messages = model.shop(0, 400)[0]
    miner = mined(messages, query=Query(top_k=1, exclude=["b"]))
    model.require_same(rows(miner.rules(min_customers=1)), model.rules(messages, 5, "5%", 1, exclude=["b"]))
    with pytest.raises(BadInput, match=r"top.k does not apply"):
        miner.rules(top_k=3)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ([[]], {}, "from 1 to 100"),
        ([["a"], "year"], {}, "day, week, month"),
        ([["a"]], {"timezone": "Mars/Olympus"}, "must be a zone"),
        ([["a"]], {"min_support": 3}, "does not apply"),
    ],
)
def test_a_bad_question_is_refused(arguments, keywords, message):
    with pytest.raises(BadInput, match=message):
        Miner().bundle(*arguments, **keywords)


def test_too_many_periods_get_advice_that_works():
    miner = Miner()
    miner.add([{"time": f"{year}-06-01T00:00Z", "items": {"a": 1}} for year in (1975, 2020)])
    with pytest.raises(BadInput, match="over 10,000 periods"):
        miner.bundle("a", "day")
    assert len(miner.bundle("a", "month").periods) == 541
    assert len(miner.bundle("a", "day", since="2000-01-01").periods) == 1


def test_a_long_bundle_takes_little_memory_for_the_streams_that_lack_its_items():
    miner = mined([{"stream": str(number), "items": {str(number % 100): 1}} for number in range(2000)])
    miner.bundle(["0", "1", "2", "3"])
    tracemalloc.start()
    try:
        assert len(miner.bundle(list(map(str, range(100)))).streams) == 2000
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_a_miner_without_orders_has_empty_answers():
    found = Miner().bundle(["a", "b"])
    assert (found.support, len(found.periods), len(found.streams), len(Miner().rules())) == (0, 0, 0, 0)


def test_both_go_into_data_frames_with_labels():
    miner = mined(model.shop(0, 400)[0])
    rules, bundle = miner.rules().labelled({"a": "Tea"}), miner.bundle(["a", "b"]).labelled({"a": "Tea"})
    for table in rules, bundle.periods, bundle.streams, bundle.members:
        assert pd.DataFrame(table).to_dict("records") == pl.DataFrame(table).to_dicts() == rows(table)
    assert (rules[0].antecedent_label, bundle.members[0].label, bundle.pattern.labels) == (
        "Tea",
        "Tea",
        ("Tea", "b"),
    )
    assert "Tea + b" in repr(bundle)
    assert repr(rules).startswith(f"<Rules of {len(rules)} rules in 400 transactions>")
