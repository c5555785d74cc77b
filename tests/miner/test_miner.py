import doctest
import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

from miner import BadInput, Budget, Miner, Query, Streams, TotalOverflow, View, miner, query
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from miner.ledger.retention import SPARE_ORDERS
from tests.baskets import messages

TEA = [{"milk": 0.7, "tea": 1.2}, {"milk": 0.7, "tea": 2.4, "jam": 3}, {"tea": 1.2}, {"jam": 3}]
NOW = datetime(2020, 1, 8, tzinfo=UTC)


def accept(miner, *orders):
    batch = (
        Decoder(Layout(), Pricing(), 6)
        .decode_objects([{"items": {"a": 1}, **order} for order in orders])
        .batch
    )
    return miner.accept(batch, now_ms=int(NOW.timestamp() * 1000))


@pytest.mark.parametrize("module", [miner, query])
def test_the_examples_in_docstrings(module):
    failed, tried = doctest.testmod(module)
    assert tried
    assert not failed


def test_the_library_does_not_import_kafka():
    code = "import sys; from miner import Miner, read; sys.exit('confluent_kafka' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_empty_miner_has_a_complete_empty_result():
    result = Miner().patterns()
    assert (list(result), result.complete, result.transactions, len(result.to_arrow())) == ([], True, 0, 0)


def test_a_share_is_compared_exactly():
    miner = Miner()
    miner.add(messages([{"a": 0.1}, {"b": 0.2}, {"c": 0.7}, {"d": -5}]))
    assert len(miner.mine(Query(min_share=0.1))) == 3
    assert len(miner.mine(Query(min_share="10.0000000001%"))) == 2


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"items": {"tea": "n/a"}}, "transaction 2: .*n/a"),
        ({"id": "1", "items": {"tea": 2}}, r"transaction 2 \(id '1'\): .*replace"),
    ],
)
def test_add_is_all_or_nothing_and_names_the_transaction(bad, message):
    miner, good = Miner(Query(top_k=5)), {"id": "1", "items": {"tea": 1}}
    with pytest.raises(BadInput, match=message):
        miner.add([good, bad])
    assert not miner.patterns()
    assert miner.add([good]).duplicates == 0


def test_totals_are_exact_up_to_64_bits_and_then_nothing_changes():
    miner = Miner(Query(top_k=2))
    miner.add(messages([{"a": 1e9, "b": "999999999.999999"}] * 4600))
    before = list(miner.patterns())
    assert before == [(("a", "b"), Decimal("9199999999999.9954"), 4600), (("a",), 4600 * 10**9, 4600)]
    with pytest.raises(TotalOverflow, match="--decimals"):
        miner.add(messages([{"c": -1e9}] * 24))
    assert list(miner.patterns()) == before


def test_results_are_in_order_when_utilities_span_64_bits():
    miner = Miner(Query(min_utility=0))
    miner.add(
        messages([{"big": 1e9}] * 9000 + [{name: f"0.00000{size}"} for size, name in enumerate("xzy", 1)])
    )
    assert [pattern.items for pattern in miner.patterns()] == [("big",), ("y",), ("z",), ("x",)]


@pytest.mark.parametrize("window", [timedelta(days=7), timedelta(minutes=10)])
def test_an_order_up_to_a_day_ahead_waits_and_a_later_one_is_rejected(window):
    miner, day = Miner(window=window), 86_400
    outcome = accept(miner, *({"time": NOW + timedelta(seconds=ahead)} for ahead in (0, day + 1, day)), {})
    assert [rejection[:2] for rejection in outcome.rejections] == [(1, "future_time")]
    assert (miner.size.transactions, miner.patterns().waiting) == (2, 1)


def test_a_time_window_excludes_its_older_end():
    miner, week = Miner(window=timedelta(days=7)), timedelta(days=7)
    outcome = accept(
        miner, {"time": NOW}, {"time": NOW - week}, {"time": NOW - week + timedelta(milliseconds=1)}
    )
    assert (outcome.late, miner.size.transactions, miner.span[:3]) == (1, 2, (week, NOW - week, NOW))


def test_a_stray_time_stored_without_a_window_does_not_empty_a_later_one():
    update = accept(Miner(), *[{"time": NOW}] * 40, {"time": NOW + timedelta(days=999)}).update
    streams = Streams([View(window=timedelta(days=1))])
    streams.restore(update)
    streams.resume({})
    assert (streams.transactions("", "default"), streams.waiting) == (40, 1)


def test_names_ids_and_rows_stay_bounded_under_a_window():
    miner, sizes = Miner(window=50), []
    for first in range(0, 20_000, 100):
        miner.add({"id": n, "items": {f"item {n}": 1, "bag": 1}} for n in range(first, first + 100))
        miner.add([{"id": first + 99, "op": "cancel"}])
        store = miner.history.store
        assert max(len(store.names), store.row_count) < 2 * SPARE_ORDERS
        sizes.append(len(pickle.dumps(miner)))
    assert miner.size.transactions == 49
    assert max(sizes[100:]) < 1.1 * max(sizes[:100])


def test_explain_gives_lift_and_each_items_part():
    miner = Miner()
    miner.add(messages(TEA))
    result = miner.patterns(explain=True)
    assert list(result) == [(("milk", "tea"), 5, 2)]
    assert result.parts.tolist() == [1_400_000, 3_600_000]
    assert result.lift() == pytest.approx([(2 / 4) / (2 / 4 * 3 / 4)])


def test_a_result_becomes_a_frame_in_one_call():
    miner = Miner(Query(top_k=2))
    miner.add(messages(TEA))
    result = miner.patterns()
    assert pl.DataFrame(result).drop("lift").rows() == [
        (["jam", "milk", "tea"], Decimal("6.1"), 1),
        (["jam"], 6, 2),
    ]
    assert pd.DataFrame.from_arrow(result)["utility"].tolist() == [Decimal("6.1"), 6]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Query(top_k=0), "top_k is 0"),
        (lambda: Query(top_k=True), "top_k is True"),
        (lambda: Query(min_share=2), "0.2%"),
        (lambda: Query(min_utility="nan"), "not a number"),
        (lambda: Query(min_utility="1e999999"), "not a number"),
        (lambda: Query(min_size=3, max_size=2), "under min_size"),
        (lambda: Query(include=["a"], exclude=[" a "]), "both"),
        (lambda: Budget(max_seconds=0), "max_seconds"),
        (lambda: Miner(window=0), "window"),
        (lambda: Miner(engine="other"), "engine"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(BadInput, match=message):
        make()
