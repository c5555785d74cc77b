"""The presets, and hints that are followed until the result is right."""

import json
import re
import shlex
from decimal import Decimal

import pytest

from miner import BadInput, Miner, Query, read
from miner.formats import limits
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from tests.data import data_file
from tests.formats.decoding import as_bytes, basket, decode


def followed(path, **given):
    """Read a file, taking the first advice of each refusal."""
    for _ in range(4):
        try:
            return read(path, **given)
        except BadInput as error:
            refusal = str(error)
        assert "--skip-bad-rows" not in refusal
        words = shlex.split(re.search(r"(?:try|give) (--.*?)(?:,? or --| \(\d|$)", refusal)[1])
        for word, value in zip(words, [*words[1:], "--"], strict=True):
            if word.startswith("--"):
                name = word.strip("-=").replace("-", "_")
                given[name] = "" if word.endswith("=") else True if value.startswith("--") else value
    raise AssertionError(f"still refused with {given}")


def summary(batch):
    """Orders, their total, and the best pair with its utility."""
    miner = Miner(Query(top_k=1, min_size=2, max_size=2))
    miner.add(batch)
    result = miner.patterns()
    return result.transactions, result.total_utility, "+".join(result[0].items), result[0].utility


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("api_page_of_orders.json", (3, 92, "KET+MUG", 84)),
        ("woo_blank_sku.jsonl", (5, 76, "7+8", 68)),
        ("square_orders.jsonl", (5, Decimal("30.5"), "Bun+Mocha", Decimal("19.5"))),
        ("segment_events.jsonl", (3, 64, "p1+p2", 55)),
        ("debezium_orders.jsonl", (2, 38, "A+B", 38)),
    ],
)
def test_advice_on_sample_exports_leads_to_the_right_result(name, right):
    assert summary(followed(data_file(f"../exports/{name}"))) == right


def shopify(id, updated="09:00", **more):
    lamp = {"sku": "LMP", "name": "Lamp", "price": "30.00", "quantity": 2, "current_quantity": 2}
    return {
        "id": id,
        "created_at": "2027-01-02T04:00:00-05:00",
        "updated_at": f"2027-01-02T{updated}:00Z",
        "financial_status": "paid",
        "currency": "USD",
        "total_discounts": "11.00",
        "shipping_lines": [{"price": "5.00", "discount_allocations": [{"amount": "5.00"}]}],
        "line_items": [
            lamp
            | {"total_discount": "0.00", "discount_allocations": [{"amount": "5.50"}, {"amount": "0.50"}]}
            | more.pop("lamp", {}),
            {"sku": None, "title": "Wrap", "price": "2.00", "quantity": 1, "discount_allocations": []},
        ],
    } | more


def woo(id, status, modified="09:00"):
    lines = [
        {
            "product_id": 7,
            "name": "Poster",
            "sku": "",
            "quantity": 2,
            "subtotal": "40.00",
            "total": "36.00",
            "price": 18,
        },
        {"product_id": 0, "name": "Gone", "quantity": 1, "subtotal": "4.00", "total": "4.00", "price": 4},
    ]
    times = {"date_created_gmt": "2027-01-02T09:00:00", "date_modified_gmt": f"2027-01-02T{modified}:00"}
    return {"id": id, "status": status, "discount_total": "4.00", "line_items": lines} | times


def square(id, state="COMPLETED", currency="USD"):
    def money(amount):
        return {"amount": amount, "currency": currency}

    mocha = {"catalog_object_id": "M", "name": "Mocha", "quantity": "2", "gross_sales_money": money(1000)}
    lines = [
        mocha
        | {"total_tax_money": money(90), "total_service_charge_money": money(10), "total_money": money(1000)},
        {"name": "Bun", "quantity": "1", "base_price_money": money(300), "total_money": money(300)},
    ]
    return {"id": id, "state": state, "version": 1, "line_items": lines, "total_money": money(1300)}


def segment(event, id):
    products = [{"product_id": "p1", "price": 15, "quantity": 2}, {"sku": "p2", "price": 10}]
    return {
        "event": event,
        "messageId": event + id,
        "properties": {"order_id": id, "discount": 4, "products": products},
    }


def ga4(event, id, count=2):
    items = [
        {"item_id": "a", "price": 4, "discount": 2, "quantity": 3},
        {"item_id": "(not set)", "item_name": "b", "price": 1},
    ]
    return {"event_name": event, "ecommerce": {"transaction_id": id}, "items": items[:count]}


def ga4_sent(*given):
    event = ga4(*given)
    return {"name": event["event_name"], "params": event["ecommerce"] | {"items": event["items"]}}


def lines_of_order(number):
    return [{"receipt_no": number, "sku": sku, "qty": 2, "unit_price": 3} for sku in "ab"]


SOURCES = {
    "shopify": (
        [
            shopify(1),
            shopify(2, "10:00", lamp={"current_quantity": 1}),
            shopify(2),
            shopify(3),
            shopify(3, "10:00", financial_status="refunded"),
            shopify(4, test=True),
            {"order": shopify(5, lamp={"current_quantity": 0})},
        ],
        (3, 87, "LMP+Wrap", 85),
    ),
    "woocommerce": (
        [
            woo(1, "failed"),
            woo(1, "processing", "10:00"),
            woo(2, "pending"),
            woo(3, "completed"),
            woo(3, "refunded", "10:00"),
        ],
        (1, 40, "7+Gone", 40),
    ),
    "square": (
        [{"orders": [square("A"), square("B", "CANCELED"), square("C", "DRAFT")]}],
        (1, 12, "Bun+M", 12),
    ),
    "square in yen": ([square("A", currency="JPY")], (1, 1200, "Bun+M", 1200)),
    "segment": (
        [
            {"type": "page", "messageId": "m"},
            {"batch": [segment("Checkout Started", "0"), segment("Order Completed", "1")]},
            segment("Order Completed", "2"),
            {"event": "Order Refunded", "messageId": "r", "properties": {"order_id": "2"}},
        ],
        (1, 36, "p1+p2", 36),
    ),
    "ga4": (
        [
            ga4("purchase", "1"),
            ga4("view_cart", "9"),
            ga4("purchase", "2"),
            ga4("refund", "2", 0),
            *[ga4("refund", "1", 1)] * 2,
        ],
        (2, 1, "a+b", 13),
    ),
    "ga4 as sent": (
        [{"client_id": "c", "events": [ga4_sent("purchase", "1"), ga4_sent("login", "")]}],
        (1, 13, "a+b", 13),
    ),
    "nested": (
        [
            {
                "data": {
                    "receipts": [
                        {"receipt_no": n, "rows": lines_of_order(n), "discount_amount": 2} for n in (1, 2, 2)
                    ]
                }
            }
        ],
        (2, 20, "a+b", 20),
    ),
    "totals": (
        [{"cart": [{"code": code, "units": 2, "line_total": 5} for code in "ab"]}],
        (1, 10, "a+b", 10),
    ),
    "no prices": ([{"products": [{"name": name} for name in "ab"]}], (1, 2, "a+b", 2)),
    "no quantities": ([{"items": [{"item": item, "price": 2} for item in "ab"]}], (1, 4, "a+b", 4)),
    "lines": ([*lines_of_order(1), *lines_of_order(2)], (2, 24, "a+b", 24)),
    "currencies": (
        [{"currency": code, "items": {"a": 1, "b": 2}} for code in ("EUR", "JPY")],
        (1, 3, "a+b", 3),
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_advice_leads_to_the_right_result(source, tmp_path):
    messages, right = SOURCES[source]
    (path := tmp_path / "orders.jsonl").write_bytes(b"\n".join(map(as_bytes, messages)))
    assert summary(followed(path)) == right


@pytest.mark.parametrize("layout", ["shopify", "woocommerce", "square", "segment", "ga4"])
def test_a_preset_stays_on_the_compiled_path(layout, monkeypatch):
    messages = SOURCES[layout][0]
    assert not decode(*messages, layout=layout).rejects
    monkeypatch.setattr("miner.formats.messages.parsing.load", None)
    assert not Decoder(Layout(layout=layout), Pricing(), 6).decode([as_bytes(messages[0])]).rejects


def test_a_preset_can_be_overridden_even_by_a_plain_path():
    assert basket(woo(1, "completed"), layout="woocommerce", item_field="name") == {
        "Poster": "36",
        "Gone": "4",
    }
    assert basket(woo(1, "refunded"), layout="woocommerce", gross=True) == {"7": "40", "Gone": "4"}
    assert basket(shopify(1, lamp={"item": "x"}), layout="shopify", item_field="item") == {
        "x": "54",
        "Wrap": "2",
    }


@pytest.mark.parametrize("indent", [None, 1])
def test_a_page_of_orders_may_be_larger_than_a_message(indent, tmp_path):
    orders = [shopify(id, note="x" * (limits.MAX_MESSAGE_BYTES // 2)) for id in (1, 2)]
    (path := tmp_path / "page.json").write_text(json.dumps({"orders": orders}, indent=indent))
    assert summary(followed(path)) == (2, 112, "LMP+Wrap", 112)
