"""Change events as Debezium writes them, for a table of order lines."""

import json

from tests.formats.test_envelopes import decimal, encoded, struct

NOON = 1_798_891_200_000  # 2027-01-02
OPTIONS = {"lines": True, "item_field": "sku", "time_field": "sold_at"}
COLUMNS = [
    *({"type": "int32", "field": name} for name in ("line_id", "order_id", "quantity")),
    {"type": "string", "field": "sku"},
    decimal(2, field="price"),
    {"type": "int64", "name": "io.debezium.time.MicroTimestamp", "field": "sold_at"},
]
ROW = struct(*COLUMNS, name="shop.public.order_lines.Value")
ENVELOPE = struct(
    ROW | {"field": "before"}, ROW | {"field": "after"}, name="shop.public.order_lines.Envelope"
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
        "source": {"table": "order_lines", "lsn": 5},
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
