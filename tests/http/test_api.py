"""The API on a file. `iihum mine` and the orders themselves say what is right."""

import io
import json
from collections import Counter
from decimal import Decimal

import jsonschema
import openpyxl
import pytest

from tests.http.served import FORMULA, SCRIPT, orders
from tests.processes import ROOT
from worker.cli import main

SCHEMA = json.loads((ROOT / "worker/schemas/output.schema.json").read_text())


@pytest.fixture
def mine(shop_file, capsysbinary):
    def run(form, parameters, *more):
        pairs = [(name, value) for name, values in parameters.items() for value in str(values).split("|")]
        options = [f"--{name.replace('_', '-')}={value}" for name, value in pairs]
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["mine", *map(str, [*shop_file, *more]), *options, "--format", form])
        return capsysbinary.readouterr().out

    return run


def lists(parameters):
    return {name: str(values).split("|") for name, values in parameters.items()}


def patterns(lines):
    found = [json.loads(line, parse_float=Decimal) for line in lines.splitlines()]
    assert found
    return [(one["items"], one["utility"], one["support"]) for one in found]


def served(message):
    jsonschema.validate(json.loads(json.dumps(message, default=float)), SCHEMA)
    return [(one["items"], one["utility"], one["support"]) for one in message["patterns"]]


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"top_k": 5, "rank": "utility"},
        {"min_share": "2%", "max_size": 2, "exclude": "tea|jam"},
        {"include": f"{SCRIPT}|{FORMULA}"},
        {"include_any": "ice|cocoa", "min_support": "1%", "rank": "utility"},
        {"level": "category"},
        {"window": "10d"},
        {"window": 200, "level": "category"},
        {"window": "30d", "rank": "rise"},
        {"since": "2021-02-01", "until": "2021-02-10"},
        {"window": "7d", "until": "2021-02-10"},
        {"since": "2021-02-01", "until": "2021-02-10", "rank": "rise"},
    ],
    ids=str,
)
def test_a_query_gives_what_mine_does(plain, mine, parameters):
    assert served(plain.json("patterns", **lists(parameters))) == patterns(mine("jsonl", parameters))


@pytest.mark.parametrize(
    "parameters",
    [{"view": "stores", "stream": "B"}, {"view": "chain"}, {"view": "chain", "top_k": 3}],
    ids=str,
)
def test_a_view_gives_what_mine_does(viewed, config, mine, parameters):
    expected = patterns(mine("jsonl", parameters, "--config", config))
    assert served(viewed.json("patterns", **parameters)) == expected


@pytest.mark.parametrize("view", [{"view": "stores", "stream": "B"}, {"view": "chain"}], ids=str)
def test_top_k_only_shortens_a_views_list(viewed, view):
    whole = viewed.json("patterns", **view)["patterns"]
    assert len(whole) > 2
    assert viewed.json("patterns", **view, top_k=2)["patterns"] == whole[:2]


def test_downloads_are_as_mine_writes_them(plain, mine):
    assert plain.get("/v1/patterns", format="csv").body == mine("csv", {})
    book = openpyxl.load_workbook(io.BytesIO(plain.get("/v1/patterns", format="xlsx").body))
    cells = [cell for row in book.worksheets[0].iter_rows() for cell in row]
    assert any(FORMULA in str(cell.value) for cell in cells)
    assert "f" not in {cell.data_type for cell in cells}


def test_suggestions_take_the_filters_and_say_what_matches_nothing(plain):
    across = plain.json("recommendations", item="tea", across="category", include="category=aisle 1", k=20)
    assert {one["item"] for one in across["recommendations"]} == {f"item {n}" for n in range(1, 40, 4)}
    answer = plain.json("recommendations", item="tea", k=1, exclude="oat milk")
    assert answer["unmatched"] == [{"filter": "exclude", "text": "oat milk", "near": ["Oat milk"]}]
    assert answer["recommendations"][0]["item"] == "milk"
    assert (
        plain.json("recommendations", item="tea", k=1, across="category")["recommendations"][0]["item"]
        != "milk"
    )


def test_suggestions_for_a_store_with_few_orders_of_the_cart_come_from_the_total(viewed):
    item, store = next((item, order["store"]) for order in reversed([*orders()]) for item in order["items"])
    usual = viewed.json("recommendations", item=item, stream=store)
    few = viewed.json("recommendations", item=item, stream=store, window="2d")
    total = viewed.json("recommendations", item=item, view="stores", total=True, window="2d")
    assert ("from_total" in usual, few["from_total"]) == (False, True)
    assert few["recommendations"] == total["recommendations"]


def test_suggestions_come_with_their_evidence(plain):
    answer = plain.json("recommendations", item=["tea", "no such thing"], k=3, exclude="item 1")
    first, *others = answer["recommendations"]
    together = sum({"tea", "milk"} <= order["items"].keys() for order in orders())
    assert first | {"score": 0} == {
        **{"item": "milk", "label": "Oat milk", "score": 0},
        **{"because": ["tea"], "support": together, "confidence": 1},
    }
    assert len(others) == 2
    assert (answer["unknown"], answer["waiting"], "missing" in answer) == (["no such thing"], 0, False)


def test_items_are_found_by_name_or_label_and_the_most_bought_come_first(plain):
    supports = Counter(item for order in orders() for item in order["items"])
    assert plain.json("items", q="MILK oat")["items"] == [
        {"item": "milk", "label": "Oat milk", "support": supports["milk"]}
    ]
    listed = [one["support"] for one in plain.json("items", limit=7)["items"]]
    assert listed == [support for _, support in supports.most_common(7)]
    assert plain.json("items", q="item 1", limit=1)["items"][0]["item"] == "item 1"
    assert [one["item"] for one in plain.json("items", q="dair", level="category")["items"]] == ["dairy"]


def test_it_lists_what_can_be_asked_for(viewed):
    listed = viewed.json("views")
    assert [(view["name"], view["window"]) for view in listed["views"]] == [
        ("stores", None),
        ("chain", "14d"),
    ]
    assert listed["levels"] == ["item", "category"]
    assert viewed.json("streams")["streams"] == ["A", "B"]
    assert viewed.json("streams", view="chain")["streams"] == ["total"]


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("patterns", 400, "stream or total must say which orders are meant; the streams are 'A', 'B'"),
        ("patterns?stream=C", 404, "no stream 'C'; the streams are 'A', 'B'"),
        ("patterns?view=hour", 404, "no view 'hour'; the views are 'stores', 'chain'"),
        ("items?view=chain&level=brand", 404, "no level 'brand'"),
        ("patterns?view=chain&top-k=3", 400, "did you mean top_k?"),
        ("patterns?view=chain&top_k=3&top_k=4", 400, "top_k takes one value"),
        ("patterns?view=chain&top_k=many", 400, "top_k is 'many', which is not a whole number"),
        ("patterns?view=chain&min_size=3&max_size=2", 400, "max_size is 2, which is under min_size"),
        ("patterns?view=chain&window=0", 400, "window"),
        ("patterns?stream=A&rank=rise", 400, "window"),
        ("patterns?view=chain&include=%ff", 400, "UTF-8"),
        ("recommendations?view=chain&k=0", 400, "k is 0"),
        ("nothing", 404, "/openapi.json"),
    ],
)
def test_a_refusal_is_a_sentence(viewed, address, status, words):
    reply = viewed.get(f"/v1/{address}")
    assert (reply.status, reply.headers["content-type"]) == (status, "application/json")
    assert words in reply.json["error"]


def test_a_caller_can_lower_the_budget_but_not_raise_it(plain):
    assert not plain.json("patterns", min_utility=1, max_patterns=5)["complete"]
    assert plain.json("patterns", top_k=1, max_seconds=1e9, max_patterns=10**12)["complete"]
