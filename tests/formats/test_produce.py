"""What `iihum produce` sends, and what a worker makes of it."""

import json

import pytest

from miner import Query, read
from miner.catalog import Catalog
from miner.formats.layout import Layout, Pricing
from miner.formats.settings import Columns
from miner.view import View
from tests.formats.decoding import decode
from tests.formats.saved import save
from tests.formats.test_message_amounts import REFUNDS, earned, saved
from worker.cli.jobs.feeds import from_files
from worker.cli.jobs.reading import ReadOptions

SALES = "order_id,item,quantity,price\n1,tea,2,10\n1,jam,1,4\n1,tea,1,10\n2,tea,-1,10\n"
TOTALS = "order_id,item,quantity,total\n1,tea,3,30\n1,jam,1,4\n2,tea,-1,-10\n"
COSTED = "order_id,item,quantity,price,cost\n1,tea,3,10,1\n1,jam,1,4,1\n2,tea,-1,10,1\n"
COSTS = "item,cost\ntea,3\njam,1\n"


def sent(path, by_order=False, **groups):
    feed = from_files([str(path)], ReadOptions(**groups), 6, None, by_order)
    messages = list(feed.messages)
    assert len(messages) == feed.size
    return messages


def received(messages, **options):
    decoded = decode(*(value for _, value in messages), **options)
    assert not decoded.rejects
    return decoded.batch


@pytest.mark.parametrize(
    ("table", "worker", "total"),
    [
        (SALES, "", 24),
        (SALES, "costs", 17),
        (SALES, "count", 3),
        (SALES, "profits", 11),
        (TOTALS, "costs", 17),
        (TOTALS, "count", 3),
        (COSTED, "costs", 21),
        (COSTED, "count", 3),
    ],
)
def test_a_workers_pricing_applies_to_a_table_as_in_mine(table, worker, total, tmp_path):
    options = {
        "": {},
        "costs": {"catalog": save(tmp_path, COSTS, "catalog.csv")},
        "count": {"count": True},
        "profits": {"profits": {"tea": 5, "jam": 1}},
    }[worker]
    path = save(tmp_path, table, "orders.csv")
    assert earned(read(path, **options)) == (2, total)
    for pricing in Pricing(), Pricing(**options):  # the second as from a shared config file
        assert earned(received(sent(path, pricing=pricing), **options)) == (2, total)


@pytest.mark.parametrize(("field", "total"), [("total", 21), ("profit", 30)])
def test_a_workers_costs_come_off_the_totals_of_messages_and_not_off_their_profits(field, total, tmp_path):
    path = saved(tmp_path, [{"items": [{"item": "tea", "quantity": 3, field: 30}]}])
    (catalog := Catalog()).fill("cost", {"tea": 3})
    assert earned(read(path, utility_field=field, catalog=catalog)) == (1, total)
    assert earned(received(sent(path, layout=Layout(utility_field=field)), catalog=catalog)) == (1, total)


def test_an_order_that_a_later_table_voids_is_cancelled(tmp_path):
    head = "order_id,item,quantity,price,status\n"
    first = sent(save(tmp_path, head + "1,tea,1,10,paid\n2,jam,1,4,paid\n", "monday.csv"))
    second = sent(save(tmp_path, head + "1,tea,1,10,cancelled\n3,jam,1,4,paid\n", "tuesday.csv"))
    assert earned(received(first), received(second)) == (2, 8)


def test_a_tables_currencies_can_be_a_workers_streams(tmp_path):
    path = save(tmp_path, "order_id,item,quantity,price,currency\n1,tea,1,10,EUR\n", "orders.csv")
    assert received(sent(path), stream_field="currency").streams == ["EUR"]


def test_a_column_option_applies_to_messages(tmp_path):
    path = saved(tmp_path, [{"items": [{"item": "a", "quantity": 2, "p": 3}]}])
    assert earned(received(sent(path, columns=Columns(price_column="p")))) == (1, 6)


def test_each_order_of_a_micro_batch_is_keyed_by_its_own_id(tmp_path):
    orders = [{"id": number, "items": {"tea": number}} for number in (1, 2, 3)]
    path = saved(tmp_path, [{"transactions": orders[:2]}, orders[2], {"items": {"jam": 1}}])
    messages = [(key, json.loads(value)) for key, value in sent(path, by_order=True)]
    assert messages == [*zip("123", orders, strict=True), (None, {"items": {"jam": 1}})]


def test_a_return_is_keyed_by_its_order_and_goes_with_a_later_refund(tmp_path):
    files = [saved(tmp_path, REFUNDS["segment"][:2]), saved(tmp_path, REFUNDS["segment"][2:], "later.jsonl")]
    first, second = (sent(path, by_order=True, layout=Layout(layout="segment")) for path in files)
    assert [key for key, _ in first + second] == ["1"] * 3
    assert (earned(received(first)), earned(received(first + second))) == ((2, 20), (0, 0))


@pytest.mark.parametrize(
    ("view", "is_named"),
    [
        (View(level="aisle"), True),
        (View(query=Query(across="aisle")), True),
        (View(query=Query(exclude=["aisle=Fuel"])), True),
        (View(level="brand"), False),
        (View(level="item"), False),
    ],
)
def test_a_column_that_a_view_needs_is_said_not_to_be_sent(view, is_named, tmp_path, capfd):
    path = save(tmp_path, "order,item,aisle,price\n1,tea,Drinks,2\n1,diesel,Fuel,50\n")
    from_files([str(path)], ReadOptions(), 6, None, views=[view])
    assert ("is not sent" in capfd.readouterr().err) == is_named
