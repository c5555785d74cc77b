"""An odd value gives one answer, or a refusal, as a table, as a file of messages and on a topic."""

import json

import pytest

from miner import BadInput, read
from tests.formats.decoding import as_bytes, decode, decoder, reject
from tests.formats.saved import advice, baskets, save


def line(item="tea", **fields):
    return {"item": item, "quantity": 2, "price": 10, **fields}


def order(name, *lines, **fields):
    return {"id": name, "items": list(lines), **fields}


def files(folder, *orders):
    """As a table and as messages."""
    rows = [{"order": one["id"], **own} for one in orders for own in one["items"]]
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [["" if row.get(name) is None else str(row[name]) for name in names] for row in rows]
    table = save(folder, "\n".join(map(",".join, [names, *cells])))
    return table, save(folder, "\n".join(map(json.dumps, orders)), "orders.jsonl")


@pytest.mark.parametrize(
    ("condition", "value", "matches"),
    [
        ("k=3", 3.0, True),
        ("k=3", "3.00", True),
        ("k=3.0", 3, True),
        ("k=2.50", 2.5, True),
        ("k=3", "03", False),
        ("k=03", 3, False),
        ("k=1000", "1e3", False),
        ("k=1", True, False),
        ("k=3*", 31, True),
    ],
)
def test_a_condition_reads_a_number_alike_as_text(condition, value, matches, tmp_path):
    for path in files(tmp_path, order(1, line(k=value), line("jam", k="x"))):
        assert ("tea" not in baskets(read(path, skip_line_when=condition))[0]) == matches


def test_a_placeholder_is_no_id_even_in_a_short_order(tmp_path):
    for path in files(tmp_path, order("1", line(), line("jam")), order("NA", line())):
        with pytest.raises(BadInput, match='"NA", which stands for no id'):
            read(path)
        assert list(read(path, literal_items=True).ids) == ["1", "NA"]
    for ids in ("NA", 1), (1, "NA"):
        message = line(order_id=ids[0], line_id=ids[1])
        assert reject(message, lines=True, line_id_field="line_id").reason == "bad_id"


@pytest.mark.parametrize("blank", [{"cost": None}, {"cost": ""}, {}])
@pytest.mark.parametrize("in_one_order", [False, True])
def test_an_unknown_cost_is_not_zero(blank, in_one_order, tmp_path):
    lines = line(cost=4), line("jam", **blank)
    orders = [order(1, *lines)] if in_one_order else [order(1, lines[0]), order(2, lines[1])]
    for path in files(tmp_path, *orders):
        assert read(path, **advice(path, "cost")[0]).rows.utility.tolist() == [20_000_000] * 2
        assert baskets(read(path, skip_line_when="item=jam"))[0] == {"tea": 12}
    assert [one.reason for one in decode(*orders, cost_field="cost").rejects] == ["no_price"]
    reader = decoder()
    assert len(reader.decode(list(map(as_bytes, orders))).rejects) == in_one_order
    assert "Only some lines" in reader.empty_fields()["cost"]


def test_a_cost_is_not_dropped_for_want_of_a_quantity():
    message = order(1, {"item": "tea", "total": 20, "cost": 4})
    assert "no quantity" in reject(message, utility_field="total", cost_field="cost").detail


@pytest.mark.parametrize("other", [0, 0.25])
def test_a_discount_of_one_is_unclear_unless_a_larger_one_shows_money(other, tmp_path):
    for path in files(tmp_path, order(1, line(discount=1), line("jam", discount=other))):
        with pytest.raises(BadInput, match="--discount-as money"):
            read(path)
        assert baskets(read(path, discount_as="money"))[0]["tea"] == 19
    for path in files(tmp_path, order(1, line(discount=1), line("jam", discount=2))):
        assert baskets(read(path)) == [{"tea": 19, "jam": 18}]
    assert "money or a share" in reject(order(1, line(discount=1))).detail


@pytest.mark.parametrize(
    ("name", "small", "other", "right"),
    [
        ("discount_pct", 0.25, 0.5, {"tea": 15, "jam": 10}),
        ("discount_pct", 0.5, 50, {"tea": 19.9, "jam": 10}),
        ("unit_discount", 0.5, 2, {"tea": 19, "jam": 16}),
    ],
)
def test_a_worker_reads_a_discount_as_a_file_does_or_rejects_it(name, small, other, right, tmp_path):
    orders = order(1, line(**{name: small})), order(2, line("jam", **{name: other}))
    for path in files(tmp_path, *orders):
        first, second = baskets(read(path, discount_field=name))
        assert {item: float(amount) for item, amount in (first | second).items()} == right
    assert baskets(decode(*orders, discount_field=name).batch) == [{"jam": right["jam"]}] * (other > 1)


@pytest.mark.parametrize("time", [46387, 46387.5, "46387.5208"])
def test_a_day_number_is_not_taken_for_seconds(time):
    assert "count of days" in reject(order(1, line(), time=time)).detail


def test_a_void_line_bears_no_discount_even_if_a_condition_leaves_it_out(tmp_path):
    lines = line(line_status="ok", order_discount=4), line("jam", line_status="void", order_discount=4)
    for path in files(tmp_path, order(1, *lines, order_discount=4)):
        options = {"order_discount_field": "order_discount", "discount_field": ""}
        assert baskets(read(path, skip_line_when="item=jam", **options)) == [{"tea": 16}]


def test_rows_of_which_none_is_a_sale_stop_and_ways_of_selling_do_not(tmp_path):
    for path in files(tmp_path, order(1, line(event_type="view"))):
        assert len(read(path, **advice(path, "view")[-1])) == 1
    for path in files(tmp_path, order(1, line(type="sale"), line("jam", type="subscription"))):
        assert baskets(read(path)) == [{"tea": 20, "jam": 20}]


def test_a_table_warns_of_an_option_for_keys(tmp_path, caplog):
    read(files(tmp_path, order(1, line()))[0], key_format="int")
    assert any("has no effect" in text for text in caplog.messages)
