import re

import pytest

HOSTILE = ["\x1b[2J\x1b]0;x\x07", "[bold red]x[/]", "[/]", ":smile:", "a\nb\rc", "\u202eabc", "\x9b31m"]


def rows(table):
    return [re.split(r"\s{2,}", line.strip()) for line in table.splitlines() if re.match(r" *\d+  ", line)]


def test_a_row_has_rank_utility_support_lift_and_items(iihum, jsonl):
    path = jsonl(*[{"items": {"tea": 1000, "milk": 0.25}}] * 2, *[{"items": {"jam": 1}}] * 4)
    table = iihum("mine", path, "--top-k", 2).output
    assert table.startswith("2 patterns in 6 transactions worth 2,004.50\nQuery: --top-k 2\n")
    assert rows(table) == [
        ["1", "2,000.50", "2", "3.00", "milk + tea"],
        ["2", "2,000.00", "2", "1.00", "tea"],
    ]
    assert rows(iihum("mine", path, "--explain").output)[0][-1] == "milk (0.50) + tea (2,000.00)"


def test_labels_replace_codes_and_twins_keep_theirs(iihum, jsonl, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("item,label\n007,Tea\n008,Mug\n009,Mug\n")
    path = jsonl({"items": {"007": 1, "008": 1, "009": 1, "010": 1}})
    table = iihum("mine", path, "--top-k", 1, "--labels", labels).output
    assert rows(table)[0][-1] == "Tea + Mug (008) + Mug (009) + 010"


def test_rows_that_are_left_out_are_counted(iihum):
    table = iihum("mine", "examples/orders.csv", "--rank", "utility", "--rows", 3).output
    assert len(rows(table)) == 3
    assert "and 97 more" in table
    assert len(rows(iihum("mine", "examples/orders.csv", "--top-k", 150).output)) == 150


def test_hints(iihum, jsonl):
    path = jsonl(*({"items": {"free post": 5, f"good {n}": 1}} for n in range(6)))
    table = iihum("mine", path, "--top-k", 7).output
    assert "free post is in 7 of 7 patterns. To leave it out, add --exclude 'free post'" in table
    assert "6 of 7 patterns were bought only once" in table
    assert "--exclude" not in iihum("mine", path, "--top-k", 7, "--include", "free post").output
    assert "No pattern passes" in iihum("mine", path).output
    assert "Hint" not in iihum("mine", "examples/orders.csv", "--exclude", "POSTAGE").output


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(iihum, jsonl, monkeypatch, name, terminal):
    if terminal:
        monkeypatch.setenv("TTY_COMPATIBLE", "1")
        monkeypatch.setenv("COLUMNS", "300")
    path = jsonl(*({"shop": name, "items": {name: 5, f"good {n}": 1}} for n in range(6)))
    ran = iihum("mine", path, "--top-k", 7, "--stream-field", "shop", "--exclude", name + "!")
    text = re.sub(r"\x1b\[[\d;]*m", "", ran.output) if terminal else ran.output
    assert all(line.isprintable() for line in (text + ran.log).split("\n"))
    spelled = name.encode("unicode_escape").decode()
    assert text.count(spelled) == 1 + 1 + 7 + 2  # the title, the query, the rows and the hint


def test_real_names_are_not_escaped(iihum, jsonl):
    names = ["café crème", "抹茶", "👩\u200d🍳", "क्\u200cष"]
    table = iihum("mine", jsonl({"items": dict.fromkeys(names, 1)}), "--top-k", 1).output
    assert rows(table)[0][-1] == " + ".join(sorted(names))


def test_bundles_show_support_beside_chance_and_where_the_clear_ones_end(iihum, jsonl):
    others = [{"items": {f"a{n % 23}": 9, f"b{n % 23}": 9}} for n in range(46)]
    table = iihum("mine", jsonl(*[{"items": {"tea": 3, "jam": 1.5}}] * 20, *others), "--rows", 2).output
    assert table.splitlines()[3:10] == [
        "#  Beyond chance  Earns  Orders  By chance  Customers    Fails  Bundle",
        "1             63     90      20        6.1         20           jam + tea",
        "-- The clear bundles end here. The rest go by what they earn.",
        "2                    36       2        0.1          2  support  a0 + b0",
        "and 22 more: see --rows and --format",
        "",
        "Fails support: Fewer than 10 orders hold it, which is too few to rule out chance.",
    ]
    table = iihum("mine", jsonl(*others)).output
    assert ("No bundle that passes this query is clear" in table, "Beyond chance" in table) == (True, False)


@pytest.mark.parametrize(
    ("customers", "others", "sentence"),
    [
        (500, 0, "chance: It is not in enough orders beyond those that chance would give."),
        (9, 500, "customers: Fewer than 10 customers bought it."),
    ],
)
def test_a_common_bundle_that_is_not_clear_says_why(iihum, jsonl, customers, others, sentence):
    orders = [{"items": {"tea": 3, "jam": 1}, "customer": f"c{n % customers}"} for n in range(500)]
    path = jsonl(*orders, *[{"items": {"x": 1, "y": 1}}] * others)
    for form in "table", "html":
        text = iihum("mine", path, "--format", form).output
        assert (sentence if form == "table" else sentence.split(": ")[1]) in text
        assert "too few" not in text


def test_a_rise_shows_its_change_and_both_ends_of_its_window(iihum, jsonl):
    days = [{"time": f"2020-01-{day:02}T00:00Z", "items": {"tea": day, "jam": 1}} for day in (1, 8, 9)]
    young = iihum("mine", jsonl(*days), "--rank", "rise", "--window", "7d", status=3).output
    assert "Not complete: the orders begin on 2020-01-01" in young
    path = jsonl({"time": "2019-12-26T00:00Z", "items": {"egg": 1}}, *days)
    table = iihum("mine", path, "--rank", "rise", "--window", "7d").output
    assert "Window: after 2020-01-02 00:00:00, through 2020-01-09 00:00:00 UTC" in table
    assert rows(table) == [["1", "+17", "2", "19", "1", "2", "2", "support", "jam + tea"]]
    assert (
        "No pattern that passes this query has fallen"
        in iihum("mine", path, "--rank", "fall", "--window", "7d").output
    )


@pytest.mark.parametrize("form", ["table", "csv", "jsonl", "spmf"])
def test_waiting_orders_are_told_of_even_after_many_results(iihum, jsonl, form):
    orders = [{"store": f"s{n:02}", "time": "2021-03-09T12:00:00Z", "items": {"tea": 1}} for n in range(25)]
    path = jsonl(*orders, orders[-1] | {"time": "2024-03-09T12:00:00Z"})
    done = iihum("mine", path, "--top-k", 1, "--window", "7d", "--stream-field", "store", "--format", form)
    assert "s24: 1 pattern in 1 transaction worth 1, and 1 more waiting" in done.output + done.log


def test_a_shop_with_too_few_customers_is_told_which_options_to_look_at(iihum, jsonl):
    orders = [{"items": {"tea": 1, "jam": 1}}] * 20 + [{"items": {"egg": 1, f"x{n}": 1}} for n in range(200)]
    for customers, is_told in (3, True), (500, False):
        path = jsonl(*(order | {"customer": 1 + n % customers} for n, order in enumerate(orders)))
        assert ("--min-customers 1" in iihum("mine", path).output) == is_told
