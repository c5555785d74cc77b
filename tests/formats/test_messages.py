import copy
import gc
import json
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

from miner import BadInput
from miner.batch import ADD, CANCEL, REPLACE
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import ChunkSizes
from tests.formats.decoding import as_bytes, basket, baskets, decode, decoder, reject, transactions

GOOD = {"items": {"tea": 1}}
HALF_PAST_NINE = 1_798_882_200_000
SHOPIFY = {
    "items_field": "line_items",
    "item_field": "sku",
    "time_field": "created_at",
    "cancel_when": ["cancelled_at=*"],
    "skip_when": ["test=true"],
}


def lines(*given):
    return {"items": list(given)}


def shopify_order(**changes):
    return {
        "id": 820982911946154508,
        "created_at": "2027-01-02T04:30:00-05:00",
        "cancelled_at": None,
        "test": False,
        "customer": {"id": 1, "tags": ["a", "b"], "note": 'said "hi" \u00e9'},
        "line_items": [
            {"id": 1, "sku": "MUG-01", "quantity": 2, "price": "7.25", "price_set": {"amount": "9"}},
            {"id": 2, "sku": "007", "quantity": 1, "price": "0.10", "tax_lines": []},
        ],
        "transactions": [{"kind": "sale", "amount": "14.60"}],
    } | changes


def test_both_forms_in_one_call():
    decoded = decode(
        {"id": "o-1", "time": "2027-01-02T09:30:00Z", "items": {"milk": 0.70, "tea": "1.20"}, "note": [1]},
        lines({"item": "milk", "quantity": 2, "price": 0.35}, {"item": 7, "utility": -1.2}),
        {"id": 5, "items": {"jam": 0}},
    )
    assert transactions(decoded.batch) == [
        ("o-1", ADD, HALF_PAST_NINE, None, {"milk": "0.7", "tea": "1.2"}),
        (None, ADD, None, None, {"milk": "0.7", "7": "-1.2"}),
        ("5", ADD, None, None, {"jam": "0"}),
    ]


def test_absent_columns_are_none():
    batch = decode(GOOD).batch
    assert batch.ids is batch.ops is batch.times is batch.streams is None
    assert len(decode().batch) == len(decode({"transactions": []}).batch) == 0


@pytest.mark.parametrize(
    ("line", "settings", "amount"),
    [
        ({"utility": 5, "quantity": 2, "price": 1}, {"profits": {"a": 9}}, "5"),
        ({"utility": 0, "quantity": "many", "price": {}}, {}, "0"),
        ({"utility": None, "quantity": 2, "price": 1.5}, {}, "3"),
        ({"utility": "", "quantity": 2, "price": 1.5, "cost": None}, {}, "3"),
        ({"quantity": 3, "price": 1.1, "cost": "0.4"}, {}, "2.1"),
        ({"quantity": -1, "price": 2}, {}, "-2"),
        ({"quantity": 3, "price": 100, "cost": "?"}, {"profits": {" a ": "0.5"}}, "1.5"),
        ({"quantity": 0.5, "price": 2.03}, {"decimals": 2}, "1.02"),
        ({"quantity": 0.5, "price": 2.05}, {"decimals": 2}, "1.02"),
        ({"quantity": 3, "price": 199, "cost": 50}, {"amount_scale": "0.01"}, "4.47"),
        ({"utility": 199}, {"amount_scale": 0.01}, "1.99"),
        ({"quantity": 3}, {"amount_scale": 0.01, "profits": {"a": 2}}, "6"),
        ({"price": 4}, {"quantity_field": ""}, "4"),
        ({"utility": 9, "quantity": 1, "price": 4}, {"utility_field": ""}, "4"),
        ({"price": 4, "quantity": 3}, {"utility_field": "price"}, "4"),
        ({"price": {"amount": 4}, "quantity": 3}, {"price_field": "price.amount"}, "12"),
        ({"price": {"net": 4}}, {"utility_field": "price.net"}, "4"),
        ({"price.amount": 4, "quantity": 3}, {"price_field": "price.amount"}, "12"),
        ({"prices": [4, 5], "quantity": 3}, {"price_field": "prices.1"}, "15"),
        ({"utility": "123456789.123456789"}, {"decimals": 9}, "123456789.123456789"),
        ({"utility": 1e9}, {}, "1000000000"),
        ({"utility": 0.1 + 0.2}, {"decimals": 12}, "0.3"),
        ({"utility": " +1.5e1 "}, {}, "15"),
    ],
)
def test_pricing(line, settings, amount):
    assert basket(lines({"item": "a"} | line), **settings) == {"a": amount}


def test_profits_from_a_file(tmp_path):
    (tmp_path / "profits.csv").write_text("item,profit\n007,1.5\n")
    assert basket(lines({"item": "007", "quantity": 2}), profits=tmp_path / "profits.csv") == {"007": "3"}


def test_a_price_does_not_stand_in_for_a_missing_profit():
    found = reject(lines({"item": "new", "quantity": 1, "price": 900}), profits={"old": 1})
    assert (found.reason, found.detail) == (
        "not_in_catalog",
        'items[0]: "new" has no profit in the catalog',
    )


@pytest.mark.parametrize(
    "message",
    [
        '{"items": {"caf\\u00e9": 1, "cafe\\u0301": 2, " café\\t": 4}}',
        '{"items": {"café": 1, "café": 2, "café": 4}}',
        '{"items": {"café": 1, "café": "+2", "café": 4}, "note": "\\u002c\\u002c"}',
        '{"id": 1, "id": 2, "items": {"café": 3, "café": 4}}',
        '{"schema": {}, "payload": {"transactions": [{"items": {"café": 3, "café": 4}}]}}',
        lines({"item": "café", "utility": 3}, {"item": "café ", "quantity": 2, "price": 2}),
    ],
)
def test_lines_that_repeat_an_item_add_up(message):
    assert basket(message) == {"café": "7"}


def test_a_number_is_the_item_that_it_spells():
    message = lines(*({"item": item, "utility": 1} for item in (7, "7", 7.0, "007", 1, 0, 2.5, 2**64 - 1)))
    assert basket(message) == {"7": "3", "007": "1", "1": "1", "0": "1", "2.5": "1", str(2**64 - 1): "1"}


def test_an_id_that_may_have_lost_digits_is_refused():
    decoded = decode(*({"id": id, **GOOD} for id in (2**53 + 1, float(2**53 + 1), 2**64 - 1, 2**64 + 1)))
    assert decoded.batch.ids == [str(2**53 + 1), str(2**64 - 1)]
    assert reject(f'{{"id": {2**64}, "items": {{"a": 1, "a": 2}}}}').reason == "bad_id"


def test_true_is_not_the_item_1_that_came_before():
    decoded = decode(lines({"item": 1, "utility": 1}), lines({"item": True, "utility": 1}))
    assert [(found.message, found.reason) for found in decoded.rejects] == [(1, "bad_item")]


def test_ops():
    decoded = decode(
        {"id": "a", "op": "add", **GOOD},
        {"id": "a", "op": "Replace", **GOOD},
        {"id": "a", "op": "cancel"},
        {"id": "a", "op": "cancel", "time": "?", "items": {"tea": 1, " ": 1e20}},
        {"id": "", "op": None, **GOOD},
    )
    assert [(id, op, items) for id, op, _, _, items in transactions(decoded.batch)] == [
        ("a", ADD, {"tea": "1"}),
        ("a", REPLACE, {"tea": "1"}),
        ("a", CANCEL, {}),
        ("a", CANCEL, {}),
        (None, ADD, {"tea": "1"}),
    ]


BAD_TRANSACTIONS = [
    ({}, "no_items", "items is missing; it has no fields"),
    ({"items": {}}, "no_items", "items is empty"),
    ({"items": []}, "no_items", "items is empty"),
    ({"items": "tea"}, "bad_layout", 'items is "tea"'),
    (lines("tea"), "bad_layout", 'items[0]: the line is "tea"'),
    (lines({"item": "a", "utility": 1}, [1]), "bad_layout", "items[1]: the line is [1]"),
    (lines(None), "bad_layout", "the line is null"),
    ({"items": {"a": 1, "b": True}}, "bad_number", 'item "b": the utility is true, which is not a number'),
    ({"items": {"a": None}}, "no_price", "null or blank"),
    ({"items": {"a": [1]}}, "bad_number", "is [1]"),
    ({"items": {"a": "NaN"}}, "bad_number", '"NaN", which is not a finite number'),
    ({"items": {"a": "-inf"}}, "bad_number", "not a finite number"),
    ({"items": {"a": "1e999999"}}, "bad_number", '"1e999999", which is too large'),
    ({"items": {"a": "1_000"}}, "bad_number", "not a number"),
    ({"items": {"a": "1,50"}}, "bad_number", "not a number"),
    ({"items": {"a": "\u0663"}}, "bad_number", "not a number"),
    ({"items": {"a": 1000000000.000001}}, "over_max_amount", "--max-amount"),
    ({"items": {"a": -1e10}}, "over_max_amount", "-10000000000"),
    ({"items": {" ": 1}}, "bad_item", "blank"),
    (lines({"item": ["a"], "utility": 1}), "bad_item", "text or a number"),
    (lines({"item": 1e30, "utility": 1}), "bad_item", "send text"),
    (lines({"item": "a", "quantity": True, "price": 1}), "bad_number", "quantity is true"),
    (lines({"item": "a", "quantity": 1, "price": 1, "cost": "n/a"}), "bad_number", 'cost is "n/a"'),
    (lines({"item": "a", "quantity": 1e5, "price": 1e5}), "over_max_amount", "10000000000"),
    (lines({"item": "a", "utility": "?", "quantity": 1, "price": 1}), "bad_number", 'utility is "?"'),
    (lines({"item": "a", "price": 1}), "no_price", "no quantity"),
    (lines({"item": "a", "quantity": 1}), "no_price", "or --profits"),
    ({"id": True, **GOOD}, "bad_id", "id is true"),
    ({"id": 2e19, **GOOD}, "bad_id", "send text"),
    ({"op": "cancel"}, "bad_id", "needs id"),
    ({"op": "replace", **GOOD}, "bad_id", "needs id"),
    ({"id": "o-7", "op": "cancle", **GOOD}, "bad_op", 'id "o-7": op is "cancle"'),
    ({"time": "02/01/2027", **GOOD}, "bad_time", '"02/01/2027"'),
    ({"time": True, **GOOD}, "bad_time", "time is true"),
]


@pytest.mark.parametrize(("bad", "reason", "words"), BAD_TRANSACTIONS)
def test_a_bad_transaction_is_rejected_alone(bad, reason, words):
    listed = lines({"item": "tea", "quantity": 2, "price": 1})
    decoded = decode(GOOD, bad, {"transactions": [listed, bad, GOOD]}, listed)
    assert baskets(decoded.batch) == [{"tea": amount} for amount in "1212"]
    assert decoded.origin.tolist() == [0, 2, 2, 3]
    alone, member = decoded.rejects
    assert (alone.message, alone.reason, alone.payload) == (1, reason, as_bytes(bad))
    assert words in alone.detail
    assert (member.message, member.reason, json.loads(member.payload)) == (2, reason, bad)
    assert member.detail == f"transactions[1]: {alone.detail}"
    assert decoder().decode_objects([GOOD, bad]).rejects[0][:3] == alone[:3]


@pytest.mark.parametrize(
    ("value", "reason", "words"),
    [
        (b"", "empty", "empty"),
        (b" \r\n", "empty", "empty"),
        (b"null", "empty", "null"),
        (b"tea,1.20", "bad_json", "at character 0"),
        (b'{"items": {"tea": 1}', "bad_json", "at its end"),
        (b'{"items": {"tea": 1}} x', "bad_json", '"x"'),
        (b'{"items": {"tea": 1}}\0{"items": {"tea": 1}}', "bad_json", "character 21"),
        (b'{"items": {"\\ud800": 1}}', "bad_json", "surrogate"),
        (b'{"items": {"caf\xe9": 1}}', "bad_utf8", "byte 15"),
        ('{"items": {"a": 1}}'.encode("utf-16"), "bad_utf8", "byte 0"),
        (b'{"items": {"a": NaN}}', "bad_number", '"NaN"'),
        (b'{"items": {"a": -Infinity}}', "bad_number", 'Infinity"'),
        (b'{"items": {"a": 1e999999}}', "bad_number", '"1e999999"'),
        (b'[{"items": {"a": 1}}]', "bad_layout", '{"transactions": [...]}'),
        (b"7", "bad_layout", "must be an object"),
        (b'{"transactions": {"items": {"a": 1}}}', "bad_layout", "must be a list"),
        (b"\0\0\0\0\1\x06o-1\x02\x06tea\x00", "bad_avro", "--schema-registry"),
        (b"Obj\1\x04\x16avro.schema", "bad_avro", "Avro file"),
        (b"\0\0\0\0\1\0\x0a\x03o-1\x12\x07\x0a\x03tea\x10\x02", "protobuf", "Protobuf"),
        (b"\0\0\0\0\1\2\2\x0a\x03o-1", "protobuf", "Protobuf"),
        (b"\x0a\x03o-1\x12\x07\x0a\x03tea\x10\x02", "protobuf", "Protobuf"),
    ],
)
def test_an_unreadable_message_is_rejected_as_it_came(value, reason, words):
    decoded = decode(GOOD, value, GOOD)
    assert decoded.origin.tolist() == [0, 2]
    (found,) = decoded.rejects
    assert (found.message, found.reason, found.payload) == (1, reason, value or b"")
    assert words in found.detail


@pytest.mark.parametrize("prefix", [b"\xef\xbb\xbf", b"\0\0\0\1\xf4", b"\1" + bytes(range(16)), b"\r\n "])
def test_prefixes(prefix):
    assert basket(prefix + as_bytes(GOOD)) == {"tea": "1"}


def test_details_are_short_and_safe_to_print():
    hostile = "\x1b[2J\x9b\u202e" + "x" * 900
    for message in (
        {"id": hostile, "items": {hostile: hostile}},
        {hostile: [{}]},
        hostile,
        {"op": [hostile]},
    ):
        detail = reject(message).detail
        assert detail.isprintable()
        assert len(detail) < 300


@pytest.mark.parametrize(
    ("message", "settings", "advice"),
    [
        (shopify_order(transactions=[]), {}, "try --layout shopify"),
        (shopify_order(), {}, "try --layout shopify"),
        ({"line_items": [{"sku": "a", "utility": 1}]}, {}, "try --items-field line_items --item-field sku"),
        ({"data": {"order": {"rows": [{}]}}}, {}, "try --items-field data.order.rows"),
        (lines({"item": "a", "qty": 1, "price": 1}), {}, "try --quantity-field qty"),
        (lines({"item": "a", "quantity": 1, "unitPrice": 1}), {}, "try --price-field unitPrice"),
        (lines({"item": "a", "quantity": 1, "price": {"amount": 1}}), {}, "try --price-field price.amount"),
        (lines({"item": "a", "line_total": 1}), {}, "try --utility-field line_total"),
        ({"op": "c", **GOOD}, {}, "--op-field ''"),
    ],
)
def test_hints_name_the_option(message, settings, advice):
    assert advice in reject(message, **settings).detail


def test_a_shopify_order_is_placed_edited_and_cancelled():
    edited = shopify_order(line_items=shopify_order()["line_items"][:1])
    cancelled = shopify_order(cancelled_at="2027-01-03T00:00:00Z")
    decoded = decode(shopify_order(), shopify_order(test=True, line_items=7), edited, cancelled, **SHOPIFY)
    assert transactions(decoded.batch) == [
        ("820982911946154508", ADD, HALF_PAST_NINE, None, {"MUG-01": "14.5", "007": "0.1"}),
        ("820982911946154508", ADD, HALF_PAST_NINE, None, {"MUG-01": "14.5"}),
        ("820982911946154508", CANCEL, None, None, {}),
    ]
    assert (decoded.origin.tolist(), decoded.skipped, decoded.rejects) == ([0, 2, 3], 1, [])


@pytest.mark.parametrize(
    ("condition", "skipped"),
    [
        ("m.k=paid", ["paid"]),
        ("m.k=1", [1, 1.0, "1"]),
        ("m.k=True", [True]),
        ("m.k=null", [None, ""]),
        ("m.k=", [None, ""]),
        ("m.k=*", ["paid", 1, 1.0, "1", True, {}]),
        ("m.k!=*", [None, ""]),
    ],
)
def test_conditions(condition, skipped):
    values = ["paid", 1, 1.0, "1", True, {}, None, ""]
    decoded = decode(*({"m": {"k": value}, **GOOD} for value in values), skip_when=condition)
    left_out = [value for index, value in enumerate(values) if index not in decoded.origin]
    assert (repr(left_out), decoded.skipped) == (repr(skipped), len(skipped))


def test_a_micro_batch_may_have_other_lists():
    assert basket({"transactions": [GOOD], "notes": [{"by": "till 3"}]}) == {"tea": "1"}


def test_streams():
    stores = ["Leeds", 12, " Leeds ", None, ""]
    decoded = decode(*({"store": {"id": store}, **GOOD} for store in stores), stream_field="store.id")
    assert decoded.batch.streams == ["Leeds", "12", "Leeds"]
    assert [found[:3] for found in decoded.rejects] == [
        (3, "bad_stream", "store.id is missing"),
        (4, "bad_stream", "store.id is blank"),
    ]


def test_a_payload_holds_its_row_alone():
    first, second = {"id": "a", "items": {"x": "0.1"}, "note": "kept"}, {"id": "a", "op": "cancel"}
    decoded = decode(b' {"items": {"x": 1.50}} ', {"id": "batch-1", "transactions": [first, second]})
    assert decoded.payload(0) == b' {"items": {"x": 1.50}} '
    assert [json.loads(decoded.payload(row)) for row in (1, 2)] == [first, second]
    repeats = decode('{"transactions": [{"items": {"x": 1, "x": 2}}]}')
    assert basket(repeats.payload(0)) == {"x": "3"}


def test_order_is_kept_across_chunks_and_ways_of_reading():
    orders = [{"id": n, "items": {f"i{n % 7}": f"+{n}" if n % 3 else n}} for n in range(200)]
    decoded = decode(*orders, chunks=ChunkSizes(500, 500, 3))
    assert decoded.batch.ids == list(map(str, range(200)))
    assert baskets(decoded.batch) == [{f"i{n % 7}": str(n)} for n in range(200)]


def test_remembered_names_stay_bounded():
    reader = decoder(chunks=ChunkSizes(name_bytes=10_000))
    for turn in range(30):
        items = {f"item-{turn}-{n}": "1" for n in range(20)} | {"tea": "2"}
        batch = reader.decode([as_bytes({"items": items})]).batch
        assert (baskets(batch), len(batch.names)) == ([items], 21)
        assert len(reader.items) < 100


def test_profits_follow_their_items_when_names_are_forgotten():
    reader = decoder(chunks=ChunkSizes(name_bytes=1_000), profits={n: n for n in range(100)})
    for first in range(0, 100, 5):
        order = lines(*({"item": n, "quantity": 1} for n in range(first, first + 5)))
        assert baskets(reader.decode([as_bytes(order)]).batch) == [
            {str(n): str(n) for n in range(first, first + 5)}
        ]


def test_the_collector_is_left_as_it_was():
    decode(b"?")
    assert gc.isenabled()
    gc.disable()
    try:
        decode(b"?")
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_python_values():
    key = uuid.UUID(int=1)
    given = [
        {
            "id": np.int64(4),
            "time": datetime(2027, 1, 2, 9, 30, tzinfo=UTC),
            "items": {7: Decimal("0.1"), "7": 1},
        },
        {"id": key, "time": datetime(2027, 1, 2, 10, 30), "items": {np.str_("a"): np.float32(1999.99)}},
        MappingProxyType({"time": date(2027, 1, 2), "items": MappingProxyType({np.int32(1): np.uint8(3)})}),
        {
            "time": pd.Timestamp("2027-01-02 09:30Z"),
            "items": ({"item": Decimal(7), "utility": np.float64(0.5)},),
        },
        {"time": np.datetime64("2027-01-02T09:30"), "items": np.array([{"item": "a", "utility": 1}])},
    ]
    decoded = decoder(timezone="Europe/Paris").decode_objects(iter(given))
    assert transactions(decoded.batch) == [
        ("4", ADD, HALF_PAST_NINE, None, {"7": "1.1"}),
        (str(key), ADD, HALF_PAST_NINE, None, {"a": "1999.99"}),
        (None, ADD, HALF_PAST_NINE - 630 * 60_000, None, {"1": "3"}),
        (None, ADD, HALF_PAST_NINE, None, {"7": "0.5"}),
        (None, ADD, HALF_PAST_NINE - 60 * 60_000, None, {"a": "1"}),
    ]


ODD = [float("nan"), Decimal("sNaN"), Decimal("1e999999"), 10**5000, np.True_, 1j, b"1", pd.NA, pd.NaT]
ODD += [np.ones(2), np.array(1), object(), "\ud800", {1}, np.timedelta64(1, "D")]


@pytest.mark.parametrize("value", ODD, ids=lambda value: type(value).__name__)
def test_odd_python_values_are_rejected(value):
    given = [
        value,
        {"transactions": [value]},
        {"id": value, **GOOD},
        {"time": value, **GOOD},
        {"id": 1, "op": value, **GOOD},
        {"items": value},
        {"items": {"a": value}},
        lines(value),
        lines({"item": value, "utility": 1}),
        lines({"item": "a", "quantity": value, "price": 1}),
    ]
    decoded = decoder(skip_when=["id=2"]).decode_objects([GOOD, *given])
    assert [found.message for found in decoded.rejects] == list(range(1, len(given) + 1))
    assert all(found.detail.encode() for found in decoded.rejects)


def test_dicts_are_not_changed():
    given = [{"transactions": [lines("tea"), 3, {"id": 1, "op": "cancel", "time": 1, **GOOD}]}, lines(None)]
    before = copy.deepcopy(given)
    assert len(decoder().decode_objects(given).rejects) == 3
    assert given == before


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Layout, {"timezone": "Mars/Olympus"}),
        (Layout, {"timezone": "Europe"}),
        (Layout, {"timezone": "../x"}),
        (Layout, {"skip_when": ["test"]}),
        (Layout, {"cancel_when": ["!=1"]}),
        (Pricing, {"amount_scale": 0}),
        (Pricing, {"max_amount": "lots"}),
    ],
)
def test_bad_settings_are_named(kind, settings):
    with pytest.raises(BadInput, match=next(iter(settings))):
        kind(**settings)
