"""Change events as Debezium writes them, for a table of order lines."""

import json

from confluent_kafka.schema_registry import protobuf  # noqa: F401  # declares its Decimal

from tests.formats.registry import proto_class, proto_file, record
from tests.formats.test_envelopes import decimal, encoded, struct

NOON = 1_798_891_200_000  # 2027-01-02
OPTIONS = {"lines": True, "item_field": "sku", "time_field": "sold_at"}
SOURCE = {
    **{"version": "3.4.3.Final", "connector": "postgresql", "name": "shop", "db": "shop", "schema": "public"},
    **{"table": "order_lines", "snapshot": "false", "sequence": '["4","5"]', "txId": 727, "lsn": 5},
    **{"ts_ms": NOON, "ts_us": NOON * 10**3, "ts_ns": NOON * 10**6},
}
COLUMNS = [
    *({"type": "int32", "field": name} for name in ("line_id", "order_id", "quantity")),
    {"type": "string", "field": "sku"},
    decimal(2, field="price"),
    {"type": "int64", "name": "io.debezium.time.MicroTimestamp", "field": "sold_at"},
]
ROW = struct(*COLUMNS, name="shop.public.order_lines.Value")
ENVELOPE = struct(
    ROW | {"field": "before"},
    ROW | {"field": "after"},
    struct(
        *(
            {"type": "string" if isinstance(v, str) else "int64", "optional": False, "field": name}
            for name, v in SOURCE.items()
        ),
        field="source",
    ),
    name="shop.public.order_lines.Envelope",
)
KEY = struct(COLUMNS[0], name="shop.public.order_lines.Key")


def row(line_id, order_id=0, sku="", cents=0, quantity=1):
    """With only its id, it is what a delete has as `before`."""
    columns = {"line_id": line_id, "order_id": order_id, "sku": sku, "quantity": quantity, "price": cents}
    return columns | {"sold_at": NOON * 1000 if order_id else 0}


def event(op, row):
    before, after = (row, None) if op == "d" else (None, row)
    return {
        "before": before,
        "after": after,
        "source": SOURCE,
        "op": op,
        "ts_ms": 1,
    }


def as_json(op, row, schemas, flatten=None):
    """A key and a value. `flatten` is "marked" for rows with __deleted, and "bare" for tombstones instead."""
    key = row and {"line_id": row["line_id"]}
    row = row and row | {"price": encoded(row["price"]) if schemas else row["price"] / 100}
    value = event(op, row)
    if flatten == "marked":
        value = row | {"__deleted": str(op == "d").lower()}
    if flatten == "bare":
        value = None if op == "d" else row
    if schemas:
        key = key and {"schema": KEY, "payload": key}
        value = value and {"schema": ROW if flatten else ENVELOPE, "payload": value}
    return tuple(part and json.dumps(part, separators=(",", ":")).encode() for part in (key, value))


CHANGES = [
    ("r", row(1, 7, "tea", 350)),
    ("c", row(2, 7, "jam", 400)),
    ("c", row(3, 8, "bun", 100)),
    ("u", row(3, 7, "bun", 100, quantity=2)),
    ("d", row(2)),
]
LEFT = {"tea": 3.5, "bun": 2}  # the one order that there then is

AVRO_KEY = record("shop.public.order_lines.Key", line_id="int")
AVRO_ROW = record(
    "shop.public.order_lines.Value",
    line_id="int",
    order_id="int",
    sku="string",
    quantity="int",
    price={"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2},
    sold_at={"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
)
AVRO_ENVELOPE = record(
    "shop.public.order_lines.Envelope",
    before=["null", AVRO_ROW],
    after=["null", AVRO_ROW["name"]],
    source=record(
        "Source", **{name: "string" if isinstance(value, str) else "long" for name, value in SOURCE.items()}
    ),
    op="string",
    ts_ms="long",
)

PROTO = proto_file(
    "changes.proto",
    ["confluent/type/decimal.proto"],
    Envelope={
        "before": "changes.Value",
        "after": "changes.Value",
        "source": "changes.Source",
        "op": "string",
        "ts_ms": "int64",
    },
    Key={"line_id": "int32"},
    Value={
        "line_id": "int32",
        "order_id": "int32",
        "sku": "string",
        "quantity": "int32",
        "price": "confluent.type.Decimal",
        "sold_at": "int64",
    },
    Source={name: "string" if isinstance(value, str) else "int64" for name, value in SOURCE.items()},
)


def as_protobuf(op, row):
    """A key and a value, each after the path to its type in `PROTO`."""
    row = row | {"price": {"value": row["price"].to_bytes(3), "scale": 2}}
    key, value = (
        proto_class("changes.Key")(line_id=row["line_id"]),
        proto_class("changes.Envelope")(**event(op, row)),
    )
    return b"\2\2" + key.SerializeToString(), b"\0" + value.SerializeToString()
