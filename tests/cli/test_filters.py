"""Filters on files, and the order in which many streams are listed."""

import re
import shlex

import pytest

ITEMS = {"1": "Cola,drinks", "2": "Diet cola,drinks", "3": "Chips,snacks", "4": "Petrol,fuel"}
PAIRS = "--min-utility", 1, "--min-size", 2, "--max-size", 2, "--format", "jsonl"


@pytest.fixture(params=["in the file", "in a catalog"])
def shop(request, tmp_path):
    """One order of all the items, and the options that read it."""
    orders, catalog = tmp_path / "orders.csv", tmp_path / "catalog.csv"
    if request.param == "in the file":
        rows = [f"7,{item},{item}.00,{own}\n" for item, own in ITEMS.items()]
        orders.write_text("".join(["order,item,amount,name,Aisle\n", *rows]))
        return [orders, "--label-column", "name"]
    orders.write_text("".join(["order,item,amount\n", *(f"7,{item},{item}.00\n" for item in ITEMS)]))
    catalog.write_text("".join(["item,label,Aisle\n", *(f"{item},{own}\n" for item, own in ITEMS.items())]))
    return [orders, "--catalog", catalog]


@pytest.mark.parametrize(
    ("options", "pairs"),
    [
        (["--exclude", "aisle=fuel"], ["2 3", "1 3", "1 2"]),
        (["--exclude", "Petrol", "--across", "AISLE"], ["2 3", "1 3"]),
        (["--include", "aisle=drinks", "--include", "Chips"], ["2 3", "1 3"]),
        (["--include-any", "Cola", "--include-any", "aisle=fuel", "--exclude", "2"], ["3 4", "1 4", "1 3"]),
        (["--level", "aisle", "--include", "1"], ["1 fuel", "1 snacks", "1 drinks"]),
    ],
)
def test_filters_take_labels_and_columns(iihum, shop, options, pairs):
    ran = iihum("mine", *shop, *PAIRS, *options)
    assert [" ".join(line["items"]) for line in ran.lines] == pairs
    assert "warning" not in ran.log


def test_suggestions_take_the_same_filters(iihum, shop):
    ran = iihum("recommend", *shop, "--cart=1", "--across=aisle", "--exclude=aisle=fuel", "--format=jsonl")
    assert [line["item"] for line in ran.lines] == ["3"]


def test_what_matches_nothing_is_reported(iihum, shop):
    warning = "no item matches 'aisle=Fuel'; did you mean 'aisle=fuel'?"
    assert warning in iihum("mine", *shop, "--exclude", "aisle=Fuel").log
    assert warning in iihum("recommend", *shop, "--cart", "1", "--exclude", "aisle=Fuel").log
    for command in "mine", "rules", "recommend":
        refusal = iihum(command, *shop, "--across", "{shelf", status=2).log
        assert "--across is '{shelf', but neither the file nor a --catalog has" in refusal


def test_no_hint_advises_to_exclude_what_is_included_by_its_label(iihum, shop):
    assert "--exclude 1" not in iihum("mine", *shop, "--min-utility", 1, "--include", "Cola").output


@pytest.fixture
def chain(jsonl):
    """Store n has 90 + n orders. Only store 1 has a clear bundle."""

    def items(store, order):
        return {"tea": 1, "mug": 1} if store == 1 and order < 15 else {f"a{order}": 1, f"b{order}": 1}

    orders = [{"store": str(n), "items": items(n, order)} for n in range(14) for order in range(90 + n)]
    return [jsonl(*orders), "--stream-field", "store"]


@pytest.mark.parametrize("command", ["mine", "rules"])
def test_of_many_streams_the_largest_come_first_and_those_without_a_bundle_share_a_line(
    iihum, chain, command
):
    output = iihum(command, *chain).output
    assert re.findall(r"(?m)^stream (\d+)", output) == [*map(str, range(13, 3, -1)), "1"]
    assert output.endswith("No clear bundle in 3 smaller streams, with 275 transactions: see --stream NAME\n")


def test_other_formats_and_rankings_have_every_stream(iihum, chain):
    every = list(map(str, range(13, -1, -1)))
    assert [line["stream"] for line in iihum("mine", *chain, "--format", "json").lines] == every
    assert re.findall(r"(?m)^stream (\d+)", iihum("mine", *chain, "--top-k", 1).output) == every


def test_the_query_is_shown_as_a_shell_would_take_it(iihum, tmp_path):
    (orders := tmp_path / "orders.csv").write_text("order,item,amount,Sub aisle\n7,tea,1.00,hot\n")
    assert "--across 'Sub aisle'" in iihum("mine", orders, "--across", "Sub aisle").output


@pytest.mark.parametrize("command", [["mine"], ["rules"], ["bundle", "--item=1"]])
def test_a_result_states_its_level_and_its_query_line_asks_for_it_again(iihum, shop, command):
    words = [*command, *shop, "--level=aisle", "--window=5", "--across=aisle"]
    output = iihum(*words).output
    [options] = re.findall(r"(?m)^Query: (.*)", output)
    assert iihum(command[0], *shop, *shlex.split(options)).output == output
    assert iihum(*words, "--format=json").lines[0]["level"] == "aisle"
    assert "level aisle; window 5" in iihum(*words, "--format=html").output


def test_a_filter_on_a_column_of_whole_orders_is_refused_with_options_that_work(iihum):
    log = iihum("mine", "examples/orders.csv", "--exclude=store=web", status=2).log
    skip, split = (shlex.split(options) for options in re.findall("`(.*?)`", log))
    words = ["mine", "examples/orders.csv", "--format=json"]
    sizes = {line["stream"]: line["transactions"] for line in iihum(*words, *split).lines}
    assert iihum(*words, *skip).lines[0]["transactions"] == 120 - sizes[skip[1].removeprefix("store=")]


@pytest.mark.parametrize(
    ("name", "text"), [("a.json", ""), ("a.json", "[]"), ("a.txt", ""), ("a.csv", "order,item,price\n")]
)
def test_a_file_without_orders_gets_a_warning(iihum, tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    assert f"{name} holds no order" in iihum("mine", path).log


def test_at_a_level_a_product_in_the_cart_stands_for_its_value(iihum, shop):
    words = ["recommend", *shop, "--level=aisle"]
    assert (
        iihum(*words, "--cart=1", "--format=jsonl").lines
        == iihum(*words, "--cart=drinks", "--format=jsonl").lines
    )
    ran = iihum(*words, "--cart=1")
    assert "fuel (with drinks)" in ran.output
    assert "warning" not in ran.log


def test_at_its_level_a_bundle_takes_a_value_with_its_columns_name_too(iihum, shop):
    words = ["bundle", *shop, "--level=aisle", "--item=Chips", "--format=jsonl"]
    assert iihum(*words, "--item=aisle=drinks").lines == iihum(*words, "--item=drinks").lines


def test_advice_on_a_category_as_the_item_leads_to_the_categorys_own_name(iihum, jsonl, tmp_path):
    lines = [{"name": name, "aisle": "drinks", "utility": 1} for name in ("Cola", "Tea")]
    (table := tmp_path / "a.csv").write_text(
        "order,product name,aisle,price\n7,Cola,drinks,1\n7,Tea,drinks,1\n"
    )
    messages = jsonl({"items": lines})
    for words, log in (
        ([table, "--item-column=aisle"], iihum("mine", table, "--item-column=aisle").log),
        ([messages], iihum("mine", messages, "--level=aisle", status=2).log),
    ):
        [options] = re.findall("`(--.*?)`", log)
        ran = iihum("mine", *words, *shlex.split(options), "--top-k=1")
        assert "drinks" in ran.output
        assert "warning" not in ran.log
