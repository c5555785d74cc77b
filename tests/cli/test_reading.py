"""What `iihum mine` says about its reading, and that its advice works as it is given."""

import json
import shlex

import pytest

from tests.formats.export_shapes import SAME

EVERYTHING = "--min-utility", "0.01", "--format", "jsonl"


def table(folder, text, name="orders.csv"):
    (path := folder / name).write_text(text.replace("|", "\n") + "\n")
    return path


def test_one_stop_names_all_that_is_open_and_ends_with_a_command_that_works(iihum, tmp_path):
    rows = [
        "Чек,Товар,Кол-во,Цена,currency,event type",
        *("7,Квас,1,2.50,EUR,purchase", "7,Мёд,2,4.00,EUR,purchase", "7,Чай,1,9.90,EUR,view"),
        *("8,Квас,1,2.50,EUR,purchase", "8,Мёд,1,4.00,EUR,purchase", "9,Квас,1,2.50,USD,purchase"),
    ]
    path = table(tmp_path, "|".join(rows), "it's $(odd).csv")
    log = iihum("mine", path, "--top-k", 1, "--format", "jsonl", status=2).log
    assert "3 things about the input need settling" in log
    assert "`--order-column 'Чек'" in log
    program, *words = shlex.split(log.splitlines()[-1])
    assert (program, iihum(*words).lines) == (
        "iihum",
        [{"items": ["Квас", "Мёд"], "utility": 17, "support": 2}],
    )


def test_the_command_replaces_an_option_that_was_wrong_and_repeats_no_password(iihum, tmp_path):
    path = table(tmp_path, "order,item,qty,price,total|1,a,2,5,8|1,b,1,10,7")
    registry = "--schema-registry", "http://ann:hunter2@127.0.0.1:1"
    log = iihum(
        "mine", path, "--price-column=price", *registry, "--top-k", 1, "--format", "jsonl", status=2
    ).log
    assert "hunter2" not in log
    assert iihum(*shlex.split(log.splitlines()[-1])[1:]).lines[0]["utility"] == 15


@pytest.mark.parametrize("shape", SAME)
def test_the_config_lines_of_a_dry_run_give_the_same_reading(shape, iihum, tmp_path):
    path = table(tmp_path, SAME[shape])
    shown = iihum("mine", path, "--dry-run", 5).output
    (config := tmp_path / "iihum.toml").write_text(shown.partition("--config file:")[2])
    assert "item-column" in config.read_text()
    assert (
        iihum("mine", path, "--config", config, *EVERYTHING).lines == iihum("mine", path, *EVERYTHING).lines
    )


def test_a_dry_run_shows_the_roles_the_rule_what_is_left_out_and_some_orders(iihum, tmp_path):
    path = table(
        tmp_path, "order,sku,name,qty,price,status|1,T,Tea,2,4,paid|1,J,Jam,1,3,paid|2,T,Tea,1,4,void"
    )
    assert iihum("mine", path, "--dry-run", 1, "--skip-line-when", "sku=J").output.splitlines()[:13] == [
        "The columns, by role:",
        '  order     "order"',
        '  item      "sku"',
        '  label     "name"',
        '  status    "status"',
        '  quantity  "qty"',
        '  price     "price"',
        'A line earns "qty" x "price".',
        "Left out as matching --skip-line-when: 1 line.",
        "Left out as cancelled, voided or refunded: 1 order.",
        "The first 1 of 1 order, as read:",
        '  {"id":"1","items":{"T":8}}',
        "The same reading, as lines for a --config file:",
    ]


def test_postage_at_the_top_gets_a_hint_that_works(iihum, tmp_path):
    path = table(tmp_path, "order,sku,name,utility|1,P,Postage,9|1,T,Tea,2|2,P,Postage,9|2,T,Tea,2")
    option = iihum("mine", path, *EVERYTHING).log.split("`")[1]
    ran = iihum("mine", path, *EVERYTHING, *shlex.split(option))
    assert ([line["items"] for line in ran.lines], "Hint" in ran.log) == ([["T"]], False)


def test_credit_notes_are_reported_with_the_option_that_leaves_them_out(iihum, tmp_path):
    path = table(tmp_path, "order,item,qty,price|1,tea,3,2|C2,tea,-1,2|3,tea,-5,0")
    log = iihum("mine", path, *EVERYTHING).log
    assert "credit notes, which only pay money back, are 1 of the orders" in log
    assert iihum("mine", path, *EVERYTHING, *shlex.split(log.split("`")[1])).lines[0]["utility"] == 6


def test_produce_and_a_worker_can_share_a_config_file(shop, tmp_path):
    def order(updated, quantity):
        line = {"sku": "T", "name": "Tea", "quantity": quantity, "price": 250}
        return json.dumps({"id": 1, "store": "north", "updated_at": updated, "line_items": [line]})

    path = table(tmp_path, f"{order(2, quantity=3)}|{order(1, quantity=1)}", "orders.jsonl")
    config = table(tmp_path, 'layout = "shopify"|stream-field = "store"|amount-scale = 0.01', "iihum.toml")
    shop.iihum("produce", path, "--config", config)
    shop.iihum("run", "--config", config, "--drain", "--min-utility", 1, "--metrics-port", -1)
    [pattern] = shop.sets("north")[-1]["patterns"]
    assert (pattern["utility"], pattern["labels"], shop.read(shop.rejected)) == (7.5, ["Tea"], [])


def test_a_dry_run_on_what_produce_sent_offers_no_fields(shop):
    shop.iihum("produce", "examples/orders.csv")
    log = shop.iihum("run", "--dry-run", 1, "--price-column", "price", "--customer-column", "card").log
    assert log.splitlines()[1:] == [
        "`iihum produce` has already read and priced these orders, so they need no options."
    ]


def test_a_column_option_names_a_field_of_a_topic(shop):
    shop.create()
    shop.send([json.dumps({"items": [{"item": "tea", "quantity": 2, "each": 3}]})])
    shown = shop.iihum("run", "--dry-run", 1, "--price-column", "each")
    assert '{"items":{"tea":6}}' in shown.output
    assert 'A line earns "quantity" x "each or price".' in shown.log
