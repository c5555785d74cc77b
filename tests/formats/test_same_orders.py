"""The same random orders give the same answer in every format, and by every way in."""

import csv
import json
import random
from base64 import b64encode
from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from itertools import combinations, product

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from miner import Miner, Query
from miner.formats.files import tables
from miner.formats.files.read import read_batches, read_settings
from miner.formats.layout import Layout, Pricing
from miner.formats.settings import Columns
from tests.formats.debezium import event
from tests.formats.registry import body, prefix, proto_answer, proto_class, proto_file, record, stand_in
from worker.cli.jobs.feeds import from_files
from worker.cli.jobs.reading import ReadOptions
from worker.decoding.decoder import make_decoder, registry_reader
from worker.settings import Settings

CENT = Decimal("0.01")
LINE = ("sku", "quantity", "price", "discount", "vat", "cost", "returned_quantity")


@dataclass(frozen=True)
class Order:
    id: int
    status: str
    customer: int
    coupon: Decimal  # on top of its lines' discounts
    lines: list

    @property
    def discount(self):
        return sum(abs(line["discount"]) for line in self.lines) + self.coupon if self.coupon else 0


def random_orders(rng, coupons):
    prices = {f"item {n}": rng.randrange(500, 9000) * CENT for n in range(8)}
    for number in range(1, 120):
        status = rng.choice(["paid"] * 7 + ["cancelled", "refunded", "returned"])
        lines = []
        for sku in rng.sample(sorted(prices), rng.randint(1, 4)):
            count, sign = rng.randint(1, 3), -1 if status == "returned" else 1
            discount = rng.choice([0, 0, rng.randrange(20, 300)]) * CENT
            vat = ((prices[sku] * count - discount) / 6).quantize(CENT)
            back = rng.choice([0, 0, 0, rng.randint(1, count)]) * (sign > 0)
            cost = (prices[sku] / 3).quantize(CENT)
            values = sku, sign * count, prices[sku], sign * discount, sign * vat, cost, back
            lines.append(dict(zip(LINE, values, strict=True)))
        yield Order(
            number, status, rng.randint(1, 30), rng.choice([0, rng.randrange(150)]) * CENT * coupons, lines
        )


def earned(order):
    """What the shop is left with from each item, in fractions."""
    lines = [{name: Fraction(value) for name, value in line.items() if name != "sku"} for line in order.lines]
    values = [line["quantity"] * line["price"] - line["discount"] for line in lines]
    basket = {}
    for given, line, value in zip(order.lines, lines, values, strict=True):
        coupon = Fraction(order.coupon) * value / abs(sum(values))
        if left := 1 - line["returned_quantity"] / line["quantity"]:
            basket[given["sku"]] = (value - coupon - line["vat"] - line["quantity"] * line["cost"]) * left
    return basket if order.status in ("paid", "returned") else {}


def model(orders):
    baskets, utility, support = list(filter(None, map(earned, orders))), Counter(), Counter()
    for basket in baskets:
        for items in (*combinations(sorted(basket), 1), *combinations(sorted(basket), 2)):
            utility[items] += sum(map(basket.get, items))
            support[items] += 1
    return len(baskets), {
        items: (float(worth), support[items]) for items, worth in utility.items() if worth >= 1
    }


def mined(batches):
    miner = Miner(Query(min_utility=1, min_size=1, max_size=2))
    for batch in batches:
        miner.add(batch)
    found = {p.items: (pytest.approx(float(p.utility), abs=0.001), p.support) for p in miner.patterns()}
    return miner.size.transactions, found


def rows(orders):
    for order in orders:
        own = {"order_id": order.id, "status": order.status, "customer_id": order.customer}
        yield from (own | {"order_discount": order.discount} | line for line in order.lines)


def as_csv(orders, path, rng):
    lines = list(rows(orders))
    with path.open("w", newline="") as file:
        (writer := csv.DictWriter(file, list(lines[0]))).writeheader()
        writer.writerows(rng.sample(lines, len(lines)))


def as_parquet(orders, path, rng):
    lines = [line | {"order_discount": float(line["order_discount"])} for line in rows(orders)]
    parquet.write_table(pa.Table.from_pylist(lines), path, row_group_size=50)


def as_xlsx(orders, path, rng):
    sheet, lines = (book := openpyxl.Workbook()).active, list(rows(orders))
    for row in [lines[0], *(line.values() for line in lines)]:
        sheet.append(list(row))
    book.save(path)


def whole(order):
    own = {
        "id": order.id,
        "status": order.status,
        "customer": order.customer,
        "order_discount": order.discount,
    }
    return own | {"items": order.lines}


def histories(orders):
    """Each order as it was first, and later as it ended."""
    yield from (
        replace(order, status="paid") for order in orders if order.status in ("cancelled", "refunded")
    )
    yield from orders


def write_json(path, messages):
    lines = ("\t".join(json.dumps(part, default=str) for part in parts) for parts in messages)
    path.write_text("\n".join(lines))


def as_json(orders, path, rng):
    write_json(path, ([whole(order) | {"op": "replace"}] for order in histories(orders)))


def numbered(orders):
    """One line cannot show that its order is a credit note, so those go without their mark."""
    for order in (replace(one, status="paid") if one.status == "returned" else one for one in orders):
        yield from (row | {"line_id": 10 * order.id + at} for at, row in enumerate(rows([order])))


def as_lines(orders, path, rng):
    write_json(path, ([line] for line in numbered(histories(orders))))


def as_changes(orders, path, rng):
    messages = []
    for line in numbered(histories(orders)):
        key = {"line_id": line["line_id"]}
        is_deleted = line["status"] == "cancelled"
        messages += [(key, event("d", key)), (key, None)] if is_deleted else [(key, event("u", line))]
    write_json(path, messages)


TYPES = {"sku": "string", "quantity": "int32", "returned_quantity": "int32"}
PROTO = proto_file(
    "same.proto",
    Order={
        **{
            "id": "int32",
            "op": "string",
            "status": "string",
            "customer": "int32",
            "order_discount": "double",
        },
        "items": "repeated same.Line",
    },
    Line={name: TYPES.get(name, "double") for name in LINE},
)
AVRO = record(
    "Order",
    **{"id": "int", "op": "string", "status": "string", "customer": "int", "order_discount": "double"},
    items={
        "type": "array",
        "items": record("Line", **{name: TYPES.get(name, "double").removesuffix("32") for name in LINE}),
    },
)


@pytest.fixture(scope="module")
def registry():
    with stand_in(
        {"/schemas/ids/1": {"schema": json.dumps(AVRO)}, "/schemas/ids/2": proto_answer(PROTO)}
    ) as server:
        yield server


def write_binary(path, orders, encode):
    messages = (
        json.loads(json.dumps(whole(one) | {"op": "replace"}, default=float)) for one in histories(orders)
    )
    write_json(path, ([{"key": None, "value": b64encode(encode(one)).decode()}] for one in messages))


def as_avro(orders, path, rng):
    write_binary(path, orders, lambda order: prefix(1) + body(AVRO, order))


def as_protobuf(orders, path, rng):
    kind = proto_class("same.Order")
    write_binary(path, orders, lambda order: prefix(2) + b"\0" + kind(**order).SerializeToString())


OPTIONS = {"item_field": "sku", "tax_field": "vat"}
OF_ORDERS = OPTIONS | {"order_discount_field": "order_discount"}
# Each format, how it is written, and the options that read it. Lines cannot have an order's discount.
FILES = {
    "csv": (as_csv, OF_ORDERS),
    "parquet": (as_parquet, OF_ORDERS),
    "xlsx": (as_xlsx, OF_ORDERS),
    "jsonl": (as_json, OF_ORDERS),
    "lines.jsonl": (as_lines, OPTIONS | {"lines": True, "line_id_field": "line_id"}),
    "changes.jsonl": (as_changes, OPTIONS | {"lines": True}),
    "avro.jsonl": (as_avro, OF_ORDERS | {"schema_registry": ...}),
    "protobuf.jsonl": (as_protobuf, OF_ORDERS | {"schema_registry": ...}),
}
MONEY = Pricing(discount_as="money")  # which a worker must be told, as it cannot see all the values


def directly(path, options):
    return [ReadOptions(layout=Layout(**options)).read_for([str(path)], 6, ())]


def to_a_worker(reading, path, options):
    feed = from_files([str(path)], reading, 6, None)
    keys, values = zip(
        *((key if isinstance(key, bytes) else None, value) for key, value in feed.messages), strict=True
    )
    decoded = make_decoder(Settings(layout=Layout(**options), pricing=MONEY)).decode(values, lambda: keys)
    assert not decoded.rejects
    return [decoded.batch]


def through_produce(path, options):
    """To a worker that has the same options, as from one config file."""
    return to_a_worker(ReadOptions(layout=Layout(**options)), path, options)


def as_written(path, options):
    """Through `produce` without options, so that the worker reads the messages themselves."""
    return to_a_worker(ReadOptions(), path, options)


def as_history(path, options):
    request = read_settings(Columns(), Pricing(), Layout(**options), 6, False, ())
    request = replace(request, shares_conditions=True, open_registry=registry_reader)
    return list(read_batches(path, request, lambda *done: None))


WAYS = [
    *product(FILES, [directly, through_produce, as_history]),
    *((kind, as_written) for kind in ("jsonl", "avro.jsonl", "protobuf.jsonl")),
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("kind", "way"), WAYS)
def test_each_file_agrees_with_the_model(kind, way, seed, registry, tmp_path, monkeypatch):
    monkeypatch.setattr("miner.formats.input_file.BLOCK", 1500)
    monkeypatch.setattr(tables, "PIECE", 40)
    (write, options), rng = FILES[kind], random.Random(seed)
    options = options | ({"schema_registry": registry.url} if "schema_registry" in options else {})
    orders = list(random_orders(rng, coupons=seed % 2 and "lines" not in options))
    write(orders, path := tmp_path / f"orders.{kind}", rng)
    assert mined(way(path, options)) == model(orders)
