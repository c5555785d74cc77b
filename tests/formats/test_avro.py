import json
import logging
import sys
import uuid
from base64 import b64encode
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka import Message

from miner import BadInput
from miner.formats.layout import Layout
from tests.formats import debezium
from tests.formats.decoding import baskets, decode, decoder, reject, transactions
from tests.formats.registry import body, prefix, record, stand_in
from tests.formats.test_changes import counted, keyed, orders
from worker.decoding import decoder as decoding
from worker.decoding.decoder import StreamKeys, registry_reader
from worker.errors import Failure, RegistryDown
from worker.settings import Settings

MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
LINE = record("Line", item="string", quantity="int", price=MONEY, cost=["null", "float"])
ORDER = record(
    "Order",
    id={"type": "string", "logicalType": "uuid"},
    time={"type": "long", "logicalType": "timestamp-millis"},
    items={"type": "array", "items": LINE},
)
BY_REFERENCE = record("Basket", items={"type": "array", "items": "Line"})
CHAIN = record("Chain", next=["null", "Chain"], items={"type": "map", "values": "double"})
GUID = uuid.UUID(int=5)
ANSWERS = {
    "/schemas/ids/1": {"schema": json.dumps(ORDER)},
    f"/schemas/guids/{GUID}": {"schema": json.dumps(ORDER), "guid": str(GUID)},
    "/schemas/ids/2": {"schema": 'syntax = "proto3";', "schemaType": "PROTOBUF"},
    "/schemas/ids/3": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/4": {
        "schema": json.dumps(BY_REFERENCE),
        "references": [{"name": "Line", "subject": "line", "version": 1}],
    },
    "/subjects/line/versions/1": {"schema": json.dumps(LINE), "id": 9, "subject": "line", "version": 1},
    "/schemas/ids/5": {"schema": json.dumps(CHAIN)},
}
ITEMS = [{"item": "tea", "quantity": 2, "price": Decimal("2500.00"), "cost": 1999.99}]
TEA = {"tea": "1000.02"}


ORDER_BODY = body(ORDER, {"id": GUID, "time": datetime(2027, 1, 2, 9, 30, tzinfo=UTC), "items": ITEMS})


@pytest.fixture
def registry():
    with stand_in(dict(ANSWERS)) as server:
        yield server


def test_avro_beside_json(registry):
    values = [prefix(1) + ORDER_BODY, b"\1" + GUID.bytes + ORDER_BODY, prefix(3) + b'{"items":{"a":1}}']
    decoded = decode(*values, *values, registry=registry_reader(registry.url))
    order = (str(GUID), 0, 1_798_882_200_000, None, TEA)
    assert transactions(decoded.batch) == [order, order, (None, 0, None, None, {"a": "1"})] * 2
    assert decoded.payload(0) == values[0]
    assert len(registry.asked) == 2


def test_a_schema_that_holds_itself(registry):
    value = prefix(5) + body(CHAIN, {"next": {"next": None, "items": {}}, "items": {"a,b": 1234567.125}})
    assert baskets(decode(value, registry=registry_reader(registry.url)).batch) == [{"a,b": "1234567.125"}]


def test_a_schema_that_refers_to_another(registry):
    value = prefix(4) + body(record("Basket", items={"type": "array", "items": LINE}), {"items": ITEMS})
    read = decoder(registry=registry_reader(registry.url)).decode
    registry.trouble["/subjects/line/versions/1"] = (503, b"")
    with pytest.raises(RegistryDown):
        read([value])
    registry.trouble.clear()
    assert baskets(read([value]).batch) == [TEA]


@pytest.mark.parametrize(
    ("value", "reason", "words"),
    [
        (prefix(1) + ORDER_BODY[:-3], "bad_avro", "does not fit"),
        (prefix(1) + b"\xfe" * 9 + b"\0", "bad_avro", "does not fit"),
        (prefix(2) + b"\0\x0a\x03o-1", "protobuf", "cannot be used"),
        (prefix(3) + b"oops", "bad_json", "JSON schema"),
        (prefix(77) + ORDER_BODY, "bad_avro", "no schema 77"),
        (prefix(5) + b"\2" * 500_000 + b"\0", "bad_avro", "does not fit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_messages(registry, value, reason, words):
    found = reject(value, registry=registry_reader(registry.url))
    assert (found.reason, found.payload) == (reason, value)
    assert words in found.detail


def test_an_unknown_schema_is_not_asked_for_with_every_message(registry):
    assert (
        len(decoder(registry=registry_reader(registry.url)).decode([prefix(77) + b"x"] * 200).rejects) == 200
    )
    assert len(registry.asked) <= 2


@pytest.mark.parametrize(
    "trouble",
    [
        (0, b""),
        (500, {"error_code": 50001, "message": "store error"}),
        (429, b""),
        (401, {"error_code": 401, "message": "Unauthorized"}),
        (404, b"<html>a proxy's page</html>"),
        (200, b"<html>a login page</html>"),
        (200, {"status": "fine"}),
    ],
)
def test_a_registry_that_is_down_rejects_nothing(registry, trouble):
    values = [b'{"items":{"a":1}}', prefix(1) + ORDER_BODY]
    read = decoder(registry=registry_reader(registry.url)).decode
    registry.trouble["/schemas/ids/1"] = trouble
    with pytest.raises(RegistryDown, match=registry.url):
        read(values)
    registry.trouble.clear()
    assert baskets(read(values).batch) == [{"a": "1"}, TEA]


def test_the_password_reaches_the_registry_and_no_log(registry, caplog):
    caplog.set_level(logging.DEBUG)
    registry.trouble["/schemas/ids/1"] = (403, b"")
    with pytest.raises(RegistryDown) as raised:
        registry_reader(registry.url.replace("://", "://ann:hunter2%2F@@"))(prefix(1) + ORDER_BODY)
    assert registry.asked[0][1] == "Basic " + b64encode(b"ann:hunter2/@").decode()
    assert "hunter2" not in str(raised.value) + caplog.text


@pytest.mark.parametrize("url", ["localhost:8081", "ann:hunter2@localhost", "http://ann:hunter2/x@localhost"])
def test_a_bad_address_is_refused_without_being_shown(url):
    with pytest.raises(BadInput, match="schema_registry") as raised:
        registry_reader(url)
    assert "hunter2" not in str(raised.value)


def test_without_the_extra_the_error_names_it_and_nothing_is_rejected(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "worker.decoding.avro", None)
    with pytest.raises(RegistryDown, match=r"iihum\[avro\]"):
        registry_reader(registry.url)(prefix(1) + ORDER_BODY)
    monkeypatch.setitem(sys.modules, "worker.decoding.registry", None)
    with pytest.raises(Failure, match="needs an extra"):
        registry_reader(registry.url)


def registered(registry, schema_id, schema):
    registry.answers[f"/schemas/ids/{schema_id}"] = {"schema": json.dumps(schema)}
    return lambda content: prefix(schema_id) + body(schema, content)


@pytest.mark.parametrize("is_flat", [False, True])
def test_debezium_events(registry, is_flat):
    key = registered(registry, 10, debezium.AVRO_KEY)
    value = registered(registry, 11, debezium.AVRO_ROW if is_flat else debezium.AVRO_ENVELOPE)
    pairs = []
    for op, row in debezium.CHANGES:
        row = row | {"price": Decimal(row["price"]) / 100}
        pairs.append(
            (key(row), value(debezium.event(op, row)) if not is_flat else None if op == "d" else value(row))
        )
    batch = keyed(pairs, registry=registry_reader(registry.url), timezone="+01:00", **debezium.OPTIONS).batch
    assert (counted(batch), batch.times[0]) == (orders(debezium.LEFT), debezium.NOON - 3_600_000)


def test_debeziums_dates_and_variable_decimals(registry):
    variable = record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
    day = {"type": "int", "connect.name": "io.debezium.time.Date"}
    schema = record("Order", time=["null", day], items={"type": "map", "values": ["null", variable]})
    value = registered(registry, 10, schema)(
        {"time": 20_820, "items": {"tea": {"scale": 1, "value": b"\x0f"}}}
    )
    [(_, _, time, _, items)] = transactions(decode(value, registry=registry_reader(registry.url)).batch)
    assert (time, items) == (debezium.NOON - 12 * 3_600_000, {"tea": "1.5"})


@pytest.mark.parametrize("kind", ["null", record("Nothing"), "int"])
def test_an_array_that_claims_a_huge_count_is_refused(registry, kind):
    registered(registry, 10, record("Order", items={"type": "array", "items": kind}))
    rejected = reject(prefix(10) + body("long", 2**60) + b"\0", registry=registry_reader(registry.url))
    assert rejected.reason == "bad_avro"
    assert ("take no bytes" in rejected.detail) == (kind != "int")


def test_a_huge_decimal_is_refused(registry):
    registered(registry, 10, record("Order", items={"type": "map", "values": MONEY}))
    value = prefix(10) + body({"type": "map", "values": "bytes"}, {"tea": b"\7" * 4_000_000})
    assert reject(value, registry=registry_reader(registry.url)).reason == "bad_number"


def test_a_key_is_one_stream_under_any_of_its_schemas(registry):
    first, second = (registered(registry, id, record("Key", store="int")) for id in (10, 11))
    keys = [first({"store": 5}), second({"store": 5}), first({"store": 16}), (2**24 * 10 + 7).to_bytes(8)]
    names = StreamKeys(decoder(registry=registry_reader(registry.url)).keys).names(keys)
    assert names == ["5", "5", "16", str(2**24 * 10 + 7)]


def test_the_subject_is_sent_and_a_schema_id_may_be_in_a_header(registry):
    settings = Settings(layout=Layout(schema_registry=registry.url))
    in_header = Message(value=ORDER_BODY, headers=[("__value_schema_id", b"\1" + GUID.bytes)])
    messages = [in_header, Message(value=prefix(1) + ORDER_BODY)]
    assert baskets(decoding.decode(decoding.make_decoder(settings), settings, messages).batch) == [TEA] * 2
    assert registry.queries[-1] == {"subject": "transactions-value"}
