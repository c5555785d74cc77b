from base64 import b64encode

import pytest

from tests.formats.decoding import basket, decode, reject, transactions


def decimal(scale, **more):
    name = "org.apache.kafka.connect.data.Decimal"
    return {"type": "bytes", "name": name, "version": 1, "parameters": {"scale": str(scale)}} | more


def struct(*members, **more):
    return {"type": "struct", "fields": list(members)} | more


def encoded(unscaled):
    return b64encode(unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)).decode()


def order(price, price_schema):
    line = struct({"type": "string", "field": "item"}, price_schema | {"field": "price"})
    return {
        "schema": struct({"type": "array", "items": line, "field": "items"}),
        "payload": {"items": [{"item": "tea", "quantity": 2, "price": price}]},
    }


@pytest.mark.parametrize(
    ("price", "schema", "amount"),
    [
        (encoded(1999), decimal(2), "39.98"),
        (encoded(-129), decimal(3), "-0.258"),
        (encoded(10**20 + 25 * 10**6), decimal(14), "2000000"),
        (encoded(10**20 + 25 * 10**6 + 1), decimal(14), "2000000.000001"),
        (encoded(5), decimal(-2), "1000"),
        ("1234", decimal(2), "-53176.48"),  # base64, though it looks like a number
        (1.25, decimal(2), "2.5"),  # decimal.format=NUMERIC
        ("1234", {"type": "string"}, "2468"),
        ({"scale": 1, "value": encoded(15)}, struct(name="io.debezium.data.VariableScaleDecimal"), "3"),
    ],
)
def test_decimals(price, schema, amount):
    assert basket(order(price, schema)) == {"tea": amount}


def test_each_message_is_read_by_its_own_schema():
    decoded = decode(*(order(encoded(100), decimal(scale)) for scale in (0, 1, 1, 2)))
    assert decoded.batch.rows.utility.tolist() == [200_000_000, 20_000_000, 20_000_000, 2_000_000]


def test_maps_dates_and_numeric_ids():
    day = {"type": "int32", "name": "org.apache.kafka.connect.data.Date", "field": "time"}
    items = {"type": "map", "keys": {"type": "string"}, "values": decimal(2), "field": "items"}
    payload = {"id": encoded(1001), "time": 2, "items": {"tea": encoded(120)}}
    decoded = decode({"schema": struct(decimal(0, field="id"), day, items), "payload": payload})
    assert transactions(decoded.batch) == [("1001", 0, 2 * 86_400_000, None, {"tea": "1.2"})]


def test_paths_may_start_outside_the_envelope():
    assert basket(order(encoded(150), decimal(2)), items_field="payload.items") == {"tea": "3"}


def test_of_two_payloads_the_last_is_read():
    message = '{"schema": null, "payload": 1, "payload": {"transactions": [{"items": [], "a": 1, "a": 2}]}}'
    assert reject(message).reason == "no_items"


def test_conditions_look_inside_the_envelope():
    message = {"schema": None, "payload": {"type": "order", "items": {"tea": 1}}}
    assert basket(message, skip_when=["type!=order"]) == {"tea": "1"}


def test_a_rejected_member_keeps_its_decimals_without_the_schema():
    single = order(encoded(1999), decimal(2))
    members = {"type": "array", "items": single["schema"], "field": "transactions"}
    payload = {"transactions": [single["payload"] | {"time": "?"}]}
    found = reject({"schema": struct(members), "payload": payload})
    assert basket(found.payload, time_field="") == {"tea": "39.98"}


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ({"schema": None, "payload": None}, "empty"),
        ({"schema": {"type": "string"}, "payload": "{}"}, "bad_layout"),
        (order("*", decimal(2)), "bad_number"),
        (order(encoded(1), decimal("x")), "bad_number"),
        (order("1234", decimal("x")), "bad_number"),
        (order(encoded(1), decimal(-(10**9))), "bad_number"),
        (order(encoded(7**30_000), decimal(2)), "bad_number"),
    ],
)
def test_bad_envelopes(message, reason):
    assert reject(message).reason == reason
