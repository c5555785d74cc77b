"""Messages whose amount depends on other messages, or on fields that are not read."""

from itertools import permutations

import pytest
from google.type import money_pb2

from miner import BadInput, Miner, Query, read
from tests.formats.decoding import as_bytes, decode, decoder, reject
from tests.formats.registry import prefix, proto_answer, proto_class, proto_file, stand_in
from tests.formats.saved import advice, settled
from tests.worker.shard import Led
from worker.decoding.decoder import registry_reader


def saved(folder, messages, name="orders.jsonl"):
    (path := folder / name).write_bytes(b"\n".join(map(as_bytes, messages)))
    return path


def earned(*batches):
    """The orders that count, and their total."""
    miner = Miner(Query(top_k=1))
    for batch in batches:
        miner.add(batch)
    result = miner.patterns()
    return result.transactions, result.total_utility


def segment(event, name, units=0):
    products = {"products": [{"product_id": "A", "price": 10, "quantity": units}]} if units else {}
    return {"event": f"Order {event}", "messageId": name, "properties": {"order_id": "1", **products}}


def ga4(event, moment, units=0):
    items = [{"item_id": "A", "price": 10, "quantity": units}] * bool(units)
    return {"event_name": event, "event_timestamp": moment, "transaction_id": "1", "items": items}


REFUNDS = {
    "segment": (segment("Completed", "a", 3), segment("Refunded", "b", 1), segment("Refunded", "c")),
    "ga4": (ga4("purchase", 1700000000, 3), ga4("refund", 1700000001, 1), ga4("refund", 1700000002)),
}


def on_a_topic(messages, layout):
    """What a worker counts that starts again before each message."""
    led = None
    for message in messages:
        led = Led(led, layout=layout, top_k=1).count(message)
    assert not led.rejected()
    whole = led.latest().get("default", {})
    return whole.get("transactions", 0), whole.get("total_utility", 0)


@pytest.mark.parametrize("layout", REFUNDS)
def test_a_full_refund_takes_a_return_along_in_any_sequence_and_across_restarts(layout, tmp_path):
    assert earned(decode(*REFUNDS[layout][:2], layout=layout).batch) == (2, 20)
    for messages in permutations(REFUNDS[layout]):
        assert earned(read(saved(tmp_path, messages), layout=layout)) == (0, 0)
        assert on_a_topic(messages, layout) == (0, 0)


def test_files_count_each_return_once_until_the_order_is_refunded_in_full(tmp_path):
    sale, first, full = REFUNDS["segment"]
    returns = saved(tmp_path, [sale, first, segment("Refunded", "d", 1), first])
    refund = saved(tmp_path, [full], "later.jsonl")
    assert earned(read(returns, layout="segment")) == (3, 10)
    for files in permutations([returns, refund]):
        assert earned(read(files, layout="segment")) == (0, 0)


@pytest.mark.parametrize(
    ("layout", "second"), [("segment", segment("Refunded", "d", 1)), ("ga4", ga4("refund", 1700000005, 1))]
)
def test_a_worker_counts_each_return_once_until_the_order_is_refunded_in_full(layout, second):
    sale, first, full = REFUNDS[layout]
    assert on_a_topic([sale, first, second, first], layout) == (3, 10)
    assert on_a_topic([sale, first, second, full, first], layout) == (0, 0)


def test_a_refund_as_a_line_never_comes_off_twice(tmp_path):
    line = {"order_id": 1, "item": "a", "quantity": 1, "price": 10, "status": "refunded"}
    path = saved(tmp_path, [line, line | {"quantity": -1}, line | {"order_id": 2, "status": "paid"}])
    with pytest.raises(BadInput, match=r"line 2: .*--skip-line-when status=refunded.*--status-field ''"):
        read(path, lines=True)
    assert earned(read(path, lines=True, skip_line_when="status=refunded")) == (1, 10)
    assert earned(read(path, lines=True, status_field=""))[1] == 10


def sold(folder, lines, line, **order):
    """Two teas at 10 and a jam at 4, as one order or as its lines."""
    items = [{"item": "tea", "quantity": 2, "price": 10} | line, {"item": "jam", "quantity": 1, "price": 4}]
    order["order_id"] = 1
    return saved(folder, [one | order for one in items] if lines else [order | {"items": items}])


@pytest.mark.parametrize("lines", [False, True])
@pytest.mark.parametrize(
    ("line", "order", "total"),
    [
        ({"discount": 10, "total": 18}, {}, 22),
        ({"discount": 2, "total": 16}, {}, 20),
        ({"discount": 2, "total": 18}, {}, 22),
        ({"discount": 2, "total": 19.5, "tax": 1.5}, {}, 22),
        ({"discount": 2, "total": 20}, {}, 22),
        ({"discount": "10%", "total": 18}, {}, 22),
        ({"discount": 2, "total": 13}, {}, 17),
        ({"tax": 3}, {"order_total": 24}, 21),
        ({"tax": 3}, {"order_total": 27}, 24),
        ({"tax": 3, "total": 20}, {}, 24),
    ],
)
def test_totals_show_what_a_discount_or_a_tax_is(lines, line, order, total, tmp_path):
    assert earned(settled(sold(tmp_path, lines, line, **order), lines=lines)) == (1, total)


def test_an_orders_tax_that_its_total_has_no_room_for_stops(tmp_path):
    path = sold(tmp_path, False, {}, tax=4, total=24)
    assert [earned(read(path, **options))[1] for options in advice(path)] == [20, 24]


def test_an_orders_discount_is_not_offered_as_each_lines(tmp_path):
    path = sold(tmp_path, True, {}, order_discount=3)
    with pytest.raises(BadInput, match="--lines cannot spread") as stop:
        read(path, lines=True)
    assert not hasattr(stop.value, "options")
    assert [earned(read(path, **options))[1] for options in advice(path, lines=True)] == [18, 24]


def test_a_level_that_no_catalog_has_stops(tmp_path):
    path = saved(tmp_path, [{"items": [{"item": "tea", "utility": 2, "Kind": "drink"}]}])
    with pytest.raises(BadInput, match="--item-field Kind"):
        read(path, level="Kind")
    assert list(read(path, item_field="Kind").names) == ["drink"]
    (catalog := tmp_path / "catalog.csv").write_text("item,Kind\ntea,hot\n")
    assert read(path, level="Kind", catalog=catalog).levels == {"kind": {"tea": "hot"}}


def test_units_that_an_edit_added_count():
    line = {"item": "a", "quantity": 1, "price": 10}
    assert earned(decode({"items": [line | {"current_quantity": 3}]}).batch) == (1, 30)
    assert reject({"items": [line | {"current_quantity": 1e20}]}).reason == "over_max_amount"


def test_money_gives_its_currency_whatever_stands_beside_it():
    line = {"item": "string", "quantity": "int32", "price": "google.type.Money"}
    schema = proto_file(
        "mixed.proto",
        [money_pb2.DESCRIPTOR.name],
        Order={"currency": "string", "items": "repeated mixed.Line"},
        Line=line,
    )
    orders = [
        {
            "currency": stated,
            "items": [{"item": "a", "quantity": 1, "price": {"units": units, "currency_code": code}}],
        }
        for stated, code, units in [("USD", "USD", 5), ("", "JPY", 900)]
    ]
    values = [prefix(1) + b"\0" + proto_class("mixed.Order")(**one).SerializeToString() for one in orders]
    with stand_in({"/schemas/ids/1": proto_answer(schema)}) as registry:
        assert earned(decode(*values, registry=registry_reader(registry.url), currency="USD").batch) == (1, 5)


def test_a_suggested_condition_is_safe_to_paste():
    reader = decoder(skip_when="tag=$a")
    reader.decode([as_bytes({"tag": "$a-long-word", "items": {"a": 1}})])
    assert reader.unmatched()[0].endswith("give 'tag=$a*'")
