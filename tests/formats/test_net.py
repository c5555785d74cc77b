"""What the orders in messages earn: discounts, void sales, costs, currencies and versions."""

import gzip
import json
import logging
import random
from collections import Counter
from decimal import Decimal

import numpy as np
import pytest

from miner import BadInput, Miner, Query, read
from miner.batch import ADD, CANCEL
from miner.catalog import Catalog
from miner.formats.messages.decoder import Decoder
from miner.formats.messages.state import Labels
from tests.formats.decoding import as_bytes, basket, baskets, decode, decoder, reject, transactions


def line(item, price=10, quantity=1, **more):
    return {"item": item, "quantity": quantity, "price": price} | more


def order(*lines, **more):
    return {"items": list(lines)} | more


@pytest.mark.parametrize(
    ("fields", "settings", "amount"),
    [
        ({"discount": 3}, {}, "17"),
        ({"discount": "-3.00"}, {}, "17"),
        ({"discount": "25%"}, {}, "15"),
        ({"discount": 0.25}, {"discount_as": "share"}, "15"),
        ({"discount": 0.25}, {"discount_as": "money"}, "19.75"),
        ({"discount": 25}, {"discount_as": "percent"}, "15"),
        ({"discount_pct": 25}, {"discount_field": "discount_pct"}, "15"),
        ({"discount_amount": 0.25}, {"discount_field": "discount_amount"}, "19.75"),
        ({"offers": [{"off": 1.1}, {"off": "2.2"}, {}]}, {"discount_field": "offers.*.off"}, "16.7"),
        ({"a": 5, "b": 1.5}, {"discount_field": "missing or a - b"}, "16.5"),
        ({"a - b": 2, "a": 9}, {"discount_field": "a - b"}, "18"),
        ({"discount": 3, "cost": 4}, {}, "9"),
        ({"discount": 4, "current_quantity": 1}, {}, "8"),
        ({"discount": 3, "utility": 6}, {}, "6"),
        ({"discount": "SUMMER", "utility": 6}, {}, "6"),
        ({"discount": 3, "current_quantity": 0, "voided": True}, {"gross": True}, "20"),
        ({"discount": 3, "price": "?"}, {"count": True}, "2"),
    ],
)
def test_a_lines_discount(fields, settings, amount):
    assert basket(order(line("a", quantity=2) | fields), **settings) == {"a": amount}


@pytest.mark.parametrize(
    ("discount", "settings", "advice"),
    [
        (0.25, {}, "--discount-as share"),
        ("SUMMER", {}, "--discount-field ''"),
        (25, {"discount_as": "share"}, "2500%"),
    ],
)
def test_an_unclear_discount_is_not_guessed(discount, settings, advice):
    assert advice in reject(order(line("a", discount=discount)), **settings).detail
    assert "discount" in reject(order(line("a"), discount=discount), **settings).detail


def test_an_orders_discount_beyond_its_lines_own_is_spread_by_value():
    lines = line("a", 40, discount=10), line("b", 10), line("void", 99, voided=True)
    assert basket(order(*lines, discount=18)) == {"a": "24", "b": "8"}
    assert basket(order(*lines, discount="10%")) == {"a": "27", "b": "9"}
    assert basket(order(*lines, discount=18), skip_line_when="item=b") == {"a": "24"}
    assert basket({"items": {"a": 4}, "discount": 1}) == {"a": "4"}


@pytest.mark.parametrize(
    "fields",
    [
        {"status": "Cancelled"},
        {"financial_status": "refunded"},
        {"cancelled_at": "2027-01-02"},
        {"is_void": 1},
    ],
)
def test_a_void_order_is_a_cancel_or_else_skipped(fields):
    decoded = decode(order(line("a"), id=1, **fields), order(line("a"), **fields))
    assert (transactions(decoded.batch), decoded.skipped) == ([("1", CANCEL, None, None, {})], 1)
    assert basket(order(line("a"), id=1, **fields), gross=True) == {"a": "10"}


@pytest.mark.parametrize(
    "fields", [{"status": "partially_refunded"}, {"cancelled_at": "0000-00-00 00:00:00"}, {"voided": "false"}]
)
def test_these_are_not_void(fields):
    assert basket(order(line("a", **fields), **fields)) == {"a": "10"}


def test_lines_that_are_left_out_are_not_judged_and_an_emptied_order_is_cancelled():
    fee = {"item": "FEE-1"}
    decoded = decode(
        order(line("a"), fee), order(fee, id=2), {"items": {"a": 1, "FEE-2": 5}}, skip_line_when="item=FEE*"
    )
    assert [(op, items) for _, op, _, _, items in transactions(decoded.batch)] == [
        (ADD, {"a": "10"}),
        (CANCEL, {}),
        (ADD, {"a": "1"}),
    ]


def test_a_blank_item_is_its_name_and_a_name_is_a_label():
    batch = decode(order(line("T1", name="Tea"), line(" ", name="Tip"), line(None, name="Wrap"))).batch
    assert (baskets(batch), batch.labels) == ([{"T1": "10", "Tip": "10", "Wrap": "10"}], {"T1": "Tea"})
    assert "--item-field sku" in reject(order({"sku": "T1", "name": "Tea", "utility": 1})).detail


@pytest.mark.parametrize("seed", range(6))
def test_a_label_is_the_commonest_name_in_any_sequence_and_any_batches(seed):
    rng, reader, labels = random.Random(seed), decoder(), {}
    names = ["Tea", " Tea", "Green tea", "Green tea, loose", "mailout", "Thé", None, "NA"]
    lines = [(rng.choice("ABCDEF"), rng.choice(names)) for _ in range(80)]
    counts = Counter((item, name.strip()) for item, name in lines if name not in (None, "NA"))
    ranked = sorted(counts, key=lambda pair: (-counts[pair], pair))
    messages = [as_bytes(order(line(item, name=name))) for item, name in lines]
    for first in range(0, len(messages), size := 1 + 7 * seed):
        decoded = reader.decode(messages[first : first + size], by_columns=rng.random() < 0.5)
        labels |= decoded.batch.labels or {}
    assert labels == dict(reversed(ranked))


def test_a_label_keeps_its_lines_when_a_flood_of_other_names_is_forgotten():
    labels = Labels()
    labels.recall({"T": "Tea"}, lines=2)
    labels.count([labels.numbers(np.arange(2**18 + 2), lambda lines: [None] * len(lines))])
    labels.trim()
    labels.count([labels.numbers(np.arange(1), lambda lines: [("T", "Mailout")])])
    assert labels.among(["T"]) == {"T": "Tea"}


def test_usual_fields_are_found_in_the_style_of_the_given_ones():
    orders = [
        {"Lines": [{"Sku": "a", "Quantity": 1, "Price": 2}], "Currency": code} for code in ("EUR", "JPY")
    ]
    decoded = decode(*orders, orders[0] | {"OrderStatus": "Cancelled"}, items_field="Lines", item_field="Sku")
    assert (baskets(decoded.batch), decoded.rejects[0].reason, decoded.skipped) == (
        [{"a": "2"}],
        "other_currency",
        1,
    )


def test_counting_needs_no_prices():
    assert basket({"items": ["a", "b", "a"]}, count=True) == {"a": "2", "b": "1"}
    assert basket(order({"item": "a", "quantity": 3}, {"item": "b"}), count=True) == {"a": "3", "b": "1"}


def test_the_catalogs_costs_come_off_takings_and_follow_its_changes():
    catalog = Catalog({"a": {"cost": 4}})
    assert basket(order(line("a", 1000, 2, discount=300)), catalog=catalog, amount_scale=0.01) == {"a": "9"}
    assert basket(order(line("a", quantity=2, total=15)), catalog=catalog, utility_field="total") == {
        "a": "7"
    }
    assert basket(order(line("a", utility=15)), catalog=catalog) == {"a": "15"}
    reader, message = decoder(catalog=catalog), [as_bytes(order(line("new")))]
    assert [found.reason for found in reader.decode(message).rejects] == ["not_in_catalog"]
    reader.pricing.catalog.set("new", {"cost": 1})
    assert baskets(reader.decode(message).batch) == [{"new": "9"}]


def test_an_order_that_comes_again_after_the_profits_changed_is_a_duplicate():
    def batch(quantity, profit):
        return decode(order({"item": "a", "quantity": quantity}, id=1), profits={"a": profit}).batch

    miner = Miner()
    miner.add(batch(2, profit=1))
    assert miner.add(batch(2, profit=5)).duplicates == 1
    with pytest.raises(BadInput, match="other"):
        miner.add(batch(3, profit=5))


def test_currencies_are_never_added_up():
    orders = [
        order(line("a"), currency=code, shop=shop) for code, shop in (("eur", 1), ("JPY", 2), ("EUR", 1))
    ]
    decoded = decode(*orders)
    assert (decoded.origin.tolist(), decoded.rejects[0].reason) == ([0, 2], "other_currency")
    assert decode(*orders, currency="jpy").origin.tolist() == [1]
    assert decode(*orders, stream_field="shop").origin.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "versions",
    [
        [0, 1, 1.5, "2", 10**11, 2**62, 2**62 + 1],
        [
            "2027-01-02",
            "2027-01-02T09:30:00.000001Z",
            "2027-01-02T09:30:00.000002Z",
            "2027-01-02T05:00:00-05:00",
        ],
    ],
)
def test_the_highest_version_counts_whatever_came_last(versions):
    orders = [{"id": 1, "op": "replace", "v": v, "items": {f"i{n}": 1}} for n, v in enumerate(versions)]
    numbers = decode(*orders, version_field="v").batch.versions.tolist()
    assert numbers == sorted(set(numbers))
    miner = Miner(Query(min_utility=1, min_size=1))
    miner.add(decode(*reversed(orders), version_field="v").batch)
    assert [pattern.items for pattern in miner.patterns()] == [(f"i{len(versions) - 1}",)]
    assert basket({"items": {"a": 1}}, version_field="v") == {"a": "1"}
    for bad in ({"v": "new"}, {"v": None}, {"v": True}):
        assert reject(orders[0] | bad, version_field="v").reason == "bad_version"


def test_a_condition_that_matches_nothing_says_so(tmp_path, caplog):
    path = tmp_path / "orders.jsonl"
    path.write_text("\n".join(json.dumps(order(line("a"), id=id, kind="staff")) for id in ("C1", "2")))
    with caplog.at_level(logging.WARNING):
        assert read(path, skip_when=["kind=Staff", "id=C*"]).ids == ["2"]
    assert [record.getMessage().split(": ")[1] for record in caplog.records] == [
        '--skip-when kind=Staff matches nothing; did you mean "staff"?'
    ]


def test_an_empty_items_field_is_refused_by_name():
    with pytest.raises(BadInput, match="items_field is empty"):
        decoder(items_field="")


def test_a_flood_of_bad_micro_batches_takes_no_more_room_than_it_came_in():
    good, bad = order(line("a")), {"lines": [line("a")]}
    values = [as_bytes({"transactions": [bad] * 2_000})] * 10 + [
        as_bytes({"transactions": [good, *[bad] * 200]})
    ]
    decoded = decoder().decode(values)
    assert (len(decoded.batch), len(decoded.rejects), decoded.rejected) == (1, 11, 20_200)
    assert sum(len(found.payload) for found in decoded.rejects) <= sum(map(len, values))
    assert decoded.rejects[0].detail.startswith(
        "transactions[0] and 1,999 more: items is missing; try --items-field lines"
    )
    assert len(decode(*(found.payload for found in decoded.rejects[-2:]), items_field="lines").batch) == 2_200


@pytest.mark.parametrize("filler", [b"\n", b"1\n"])
def test_a_small_file_of_very_many_lines_is_not_taken_in_whole(filler, tmp_path, monkeypatch):
    path = tmp_path / "orders.jsonl.gz"
    path.write_bytes(gzip.compress(b'{"items":{"a":1}}\n' + filler * 30_000_000 + b"?", 1))
    sizes, decode_lot = [], Decoder.decode
    monkeypatch.setattr(
        Decoder, "decode", lambda *given, **more: sizes.append(len(given[1])) or decode_lot(*given, **more)
    )
    with pytest.raises(BadInput, match="line 30000002" if filler.isspace() else "line 2:"):
        read(path)
    assert sum(sizes) < 50_000


@pytest.mark.parametrize("seed", range(3))
def test_random_orders_come_to_their_totals(seed):
    rng, orders, totals = random.Random(seed), [], {}
    for number in range(200):
        lines, total, own = [], 0, 0
        for item in range(rng.randint(1, 5)):
            price, quantity = Decimal(rng.randrange(400, 9000)) / 100, rng.randint(1, 3)
            text, off = rng.choice(
                [(None, 0), (2, 2), ("-1.50", Decimal("1.5")), ("20%", price * quantity / 5)]
            )
            lines.append(line(item, str(price), quantity, discount=text, voided=(void := rng.random() < 0.1)))
            total, own = (total, own) if void else (total + price * quantity - off, own + off)
        extra, status = rng.choice([0, 2]), rng.choice(["paid"] * 8 + ["refunded"])
        orders.append(order(*lines, id=number, status=status, discount=str(own + extra) if extra else None))
        totals[str(number)] = total - extra if total and status == "paid" else 0
    found = transactions(decode(*orders).batch)
    assert {id: sum(map(Decimal, items.values())) for id, *_, items in found} == totals
