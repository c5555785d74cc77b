from functools import partial
from itertools import product
from random import Random

import pytest
from google.protobuf import timestamp_pb2, wrappers_pb2  # noqa: F401  # they declare their types
from google.type import money_pb2  # noqa: F401

from miner.formats.messages.changes import path_in_event
from tests.formats import debezium
from tests.formats.decoding import decode, decoder, reject, transactions
from tests.formats.registry import prefix, proto_answer, proto_class, proto_file, stand_in
from tests.formats.test_changes import counted, keyed, orders
from worker.decoding.decoder import registry_reader
from worker.errors import RegistryDown

LINES = proto_file(
    "lines.proto",
    ["google/type/money.proto", "google/protobuf/wrappers.proto"],
    Line={
        "item": "string",
        "quantity": "int64",
        "price": "google.type.Money",
        "cost": "float",
        "utility": "google.protobuf.DoubleValue",
    },
)
ORDERS = proto_file(
    "orders.proto",
    ["lines.proto", "google/protobuf/timestamp.proto"],
    Order={"id": "uint64", "time": "google.protobuf.Timestamp", "items": "repeated lines.Line"},
    Orders={"transactions": "repeated orders.Order"},
)
ORDER = {
    "id": 2**63 + 1,
    "time": {"seconds": 1_798_882_200, "nanos": 250_000_000},
    "items": [
        {"item": "tea", "quantity": 2, "price": {"units": 2500, "nanos": 10**7}, "cost": 1999.99},
        {"item": "gift", "utility": {"value": 0}},
    ],
}
VALUE = prefix(1) + b"\0" + proto_class("orders.Order")(**ORDER).SerializeToString()
READ = (str(2**63 + 1), 0, 1_798_882_200_250, None, {"tea": "1000.04", "gift": "0"})


@pytest.fixture
def registry():
    answers = {
        "/schemas/ids/1": proto_answer(
            ORDERS, references=[{"name": "lines.proto", "subject": "lines", "version": 1}]
        ),
        "/subjects/lines/versions/1": proto_answer(LINES, id=9, subject="lines", version=1),
        "/schemas/ids/2": proto_answer(debezium.PROTO),
    }
    with stand_in(answers) as server:
        yield server


def test_orders_with_imports_and_well_known_types(registry):
    several = prefix(1) + b"\2\2" + proto_class("orders.Orders")(transactions=[ORDER] * 2).SerializeToString()
    assert transactions(decode(VALUE, several, registry=registry_reader(registry.url)).batch) == [READ] * 3


def test_debezium_events(registry):
    pairs = [[prefix(2) + part for part in debezium.as_protobuf(*change)] for change in debezium.CHANGES]
    batch = keyed(pairs, registry=registry_reader(registry.url), **debezium.OPTIONS).batch
    assert (counted(batch), batch.times[0]) == (orders(debezium.LEFT), debezium.NOON)


def test_an_unset_path_does_not_stand_for_a_change_events_whole_row(registry):
    value = prefix(2) + debezium.as_protobuf(*debezium.CHANGES[0])[1]
    records = registry_reader(registry.url).kind_of(value, False).read([value], path_in_event)
    assert (records.has("sku"), records.has("")) == (True, False)


@pytest.mark.parametrize("value", [VALUE[:-2], prefix(1) + b"\2\x12", prefix(1) + b"\xfe" * 20])
def test_a_message_that_does_not_fit_is_rejected(registry, value):
    assert reject(value, registry=registry_reader(registry.url)).reason == "protobuf"


def test_an_import_that_cannot_be_had_rejects_nothing(registry):
    read = decoder(registry=registry_reader(registry.url)).decode
    registry.trouble["/subjects/lines/versions/1"] = (503, b"")
    with pytest.raises(RegistryDown):
        read([VALUE])
    registry.trouble.clear()
    assert transactions(read([VALUE]).batch) == [READ]


@pytest.mark.parametrize("seed", range(12))
def test_columns_give_what_single_messages_do(registry, seed):
    """`decode` compares the two. Some fields are unset, and some messages are of other kinds or are bad."""
    random, keys, values = Random(seed), [], []
    for _ in range(200):
        op, row = (
            random.choice("ccruuud"),
            debezium.row(*random.choices(range(9), k=2), random.choice(["", "a", "b"]), 250),
        )
        key, value = debezium.as_protobuf(op, row)
        event = proto_class("changes.Envelope").FromString(value[1:])
        if random.random() < 0.1:
            random.choice([partial(event.ClearField, "after"), partial(event.after.ClearField, "price")])()
        value = prefix(2) + b"\0" + event.SerializeToString()
        others = [None, VALUE, value[:-1]][: seed % 4]
        keys.append(prefix(2) + key)
        values.append(random.choice(others) if others and random.random() < 0.05 else value)
    options = debezium.OPTIONS | ({"version_field": "__source_lsn"} if seed % 2 else {})
    decoded = decode(*values, keys=keys, registry=registry_reader(registry.url), **options)
    assert len(decoded.batch) > 50
    assert decoded.rejects


def test_usual_messages_are_read_by_columns(registry):
    read = registry_reader(registry.url)
    for head, size in product([prefix(1) + b"\0", prefix(1) + b"\2\0"], [1, 200, 20_000]):
        lines = [{"item": "x" * size}, {"item": "tea", "utility": {"value": 2}}]
        values = [
            head + proto_class("orders.Order")(id=n, items=lines[:n]).SerializeToString() for n in range(3)
        ]
        orders = read.kind_of(values[0]).read(values, str)
        assert orders.leaf("id") == [0, 1, 2]
        assert orders.lines("items").records.leaf("utility") == [None, None, 2]


def test_money_brings_its_currency(registry):
    def order(code):
        line = {"item": "tea", "quantity": 1, "price": {"units": 2, "currency_code": code}}
        return (
            prefix(1)
            + b"\0"
            + proto_class("orders.Order")(id=len(code) + ord(code[0]), items=[line]).SerializeToString()
        )

    orders, reader = [order("EUR"), order("JPY")], registry_reader(registry.url)
    assert [found.reason for found in decode(*orders, registry=reader).rejects] == ["other_currency"]
    assert decode(*orders, registry=reader, currency="JPY").origin.tolist() == [1]
