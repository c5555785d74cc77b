import csv
import io
import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from urllib.parse import unquote

import numpy as np
import openpyxl
import pandas as pd
import pytest

from miner import Miner, PatternSet, Query
from miner.common.itemsets import Itemsets
from miner.native.arrays import starts
from miner.patterns import FAILED_TESTS
from miner.window import Span
from miner.writers.lines import render
from miner.writers.workbook import workbook

AWKWARD = [
    "=1+1",
    "+a",
    "-b",
    "@c",
    'say "hi"',
    "a,b",
    ",",
    '","',
    "a;=cmd()",
    "a\\;-1",
    "two\nlines",
    "a\tb",
]
AWKWARD += [
    "\x1b[2J",
    "\x7f",
    "\x9b1m",
    "a\u2028b",
    "\u202egnp",
    "50%",
    "%20",
    "#UTIL: 1",
    "é",
    "🍵",
    "x" * 1000,
]


def result_of(names, count, decimals=6, seed=0):
    rng = random.Random(seed)
    items = [sorted(rng.sample(range(len(names)), rng.randint(1, min(6, len(names))))) for _ in range(count)]
    item = np.array([code for codes in items for code in codes], np.int32)

    def amounts(size):
        return np.array(
            [rng.randrange(10 ** rng.randint(1, 9)) * 10 ** rng.randint(0, 9) for _ in range(size)], np.int64
        )

    support = np.array([rng.randint(1, 1000) for _ in items], np.int64)
    sets = Itemsets(starts(np.array(list(map(len, items)), np.int64)), item, amounts(count), support)
    parts = amounts(len(item)) * np.array(rng.choices([1, -1], k=len(item)), np.int64)
    frequency = np.array([1000 * 10 ** rng.randint(0, 6) for _ in names], np.int64)
    about = {"query": Query(top_k=count + 1), "transactions": 10**9, "total_utility": Decimal(0)}
    about |= {"decimals": decimals, "reason": None, "window": None}
    return PatternSet(sets, sorted(names), frequency, Decimal(1), parts, **about)


def text_of(result, form, explain=False, tags=None):
    chunks = list(render(result if explain else replace(result, parts=None), form, tags))
    assert all(chunk.endswith(b"\n") for chunk in chunks)
    return b"".join(chunks).decode()


def objects(text):
    return [json.loads(line, parse_float=Decimal) for line in text.splitlines()]


def test_the_three_forms():
    miner = Miner(Query(min_utility=2))
    miner.add([{"items": {"1": 1.5, "2": 2}}, {"items": {"1": 0.25}}])
    result = miner.patterns(explain=True)
    assert text_of(result, "jsonl") == (
        '{"items":["1","2"],"utility":3.5,"support":1}\n{"items":["2"],"utility":2,"support":1}\n'
    )
    assert text_of(result, "csv") == (
        'items,utility,support,bundle\n"[""1"",""2""]",3.5,1,"1 + 2"\n"[""2""]",2,1,"2"\n'
    )
    assert text_of(result, "spmf") == "1 2 #UTIL: 3.5\n2 #UTIL: 2\n"
    assert text_of(result, "spmf", True).startswith("1 2 #UTIL: 3.5 #SUP: 1 #LIFT: 1 #PARTS: 1.5,2\n")


@pytest.mark.parametrize("decimals", [0, 2, 6, 12])
@pytest.mark.parametrize(
    ("names", "count"), [(AWKWARD, 3_000), (list(map(str, range(5_000))), 20), (["a"], 1)]
)
def test_every_form_reads_back(names, count, decimals):
    result = result_of(names, count, decimals)
    expected = [(list(items), utility, support) for items, utility, support in result]
    jsonl, table, spmf = (text_of(result, form) for form in ("jsonl", "csv", "spmf"))
    assert [tuple(line.values()) for line in objects(jsonl)] == expected
    rows = list(csv.reader(io.StringIO(table)))[1:]
    assert [
        (json.loads(items), Decimal(utility), int(support)) for items, utility, support, _ in rows
    ] == expected
    pairs = [line.split("#UTIL:") for line in spmf.splitlines()]
    assert [(list(map(unquote, items.split())), Decimal(utility)) for items, utility in pairs] == [
        row[:2] for row in expected
    ]
    assert [row[1] for row in rows] == [format(utility, "f") for _, utility, _ in expected]
    assert (jsonl + table + spmf).replace("\n", "").isprintable()


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("stream", [*AWKWARD, " =1", "'"])
def test_no_cell_is_a_formula(stream, separator):
    result = replace(result_of([*AWKWARD, "a;", 'a; "=1'], 60), query=Query(top_k=60, max_size=6))
    labels = dict(zip(result.names, reversed(result.names), strict=True))
    table = text_of(result.labelled(labels), "csv", True, {"batch": 1, "stream": stream})
    cells = [cell for row in csv.reader(io.StringIO(table), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    written = next(csv.DictReader(io.StringIO(table)))["stream"]
    assert json.loads(f'"{written.removeprefix(chr(39))}"') == stream


def test_explanations():
    result = result_of(AWKWARD, 2_000)
    lines = objects(text_of(result, "jsonl", explain=True))
    assert result.lift().max() > 1e20
    assert result.lift().min() < 1e-6
    assert [float(line["lift"]) for line in lines] == pytest.approx(result.lift(), rel=1e-5, abs=0)
    assert [part * 10**6 for line in lines for part in line["parts"]] == result.parts.tolist()
    row = next(csv.DictReader(io.StringIO(text_of(result, "csv", explain=True))))
    del row["bundle"]
    assert {key: json.loads(cell, parse_float=Decimal) for key, cell in row.items()} == lines[0]


def test_the_largest_amounts():
    result = result_of(["a"], 2, 12)
    result.itemsets.utility[:] = 2**63 - 1, 1
    assert text_of(result, "spmf") == "a #UTIL: 9223372.036854775807\na #UTIL: 0.000000000001\n"


def test_tags_and_headers():
    result, tags = result_of(["a"], 1), {"stream": 'Le"eds', "batch": 3}
    assert text_of(result, "jsonl", tags=tags).startswith('{"stream":"Le\\"eds","batch":3,"items":["a"],')
    assert text_of(result, "csv", tags={"batch": 3}).startswith('batch,items,utility,support,bundle\n3,"[""a')


def test_an_empty_result():
    result = result_of(["a"], 0)
    assert [text_of(result, form) for form in ("jsonl", "csv", "spmf")] == [
        "",
        "items,utility,support,bundle\n",
        "",
    ]


def bundles():
    week = Span(timedelta(days=7), datetime(2027, 1, 1, tzinfo=UTC), datetime(2027, 1, 8, tzinfo=UTC))
    sets = Itemsets(np.array([0, 2]), np.array([0, 1], np.int32), np.array([-1250]), np.array([30]))
    measures = {"expected": np.array([1 / 3]), "surplus": np.array([1236]), "clear": np.array([False])}
    measures |= {"customers": np.array([4]), "top_customer_share": np.array([0.25])}
    measures["failed_test"] = np.array([FAILED_TESTS.index("customers")], np.uint8)
    about = {"query": Query(), "transactions": 90, "total_utility": Decimal(50), "window": week}
    about |= {"decimals": 2, "reason": None, "labels": {"007": 'Tea, "loose"'}}
    return PatternSet(sets, ["007", "=b"], np.array([30, 30]), Decimal(1), **measures, **about)


def test_labels_measures_and_the_window_are_in_every_form():
    ends = {"window_after": "2027-01-01T00:00:00Z", "window_through": "2027-01-08T00:00:00Z"}
    figures = {"utility": -12.5, "support": 30, "expected": 0.333333, "surplus": 12.36}
    figures |= {"customers": 4, "top_customer_share": 0.25, "failed_test": "customers"}
    assert json.loads(text_of(bundles(), "jsonl")) == {
        **{"items": ["007", "=b"], "labels": ['Tea, "loose"', "=b"], "clear": False},
        **figures,
        **ends,
    }
    assert next(csv.DictReader(io.StringIO(text_of(bundles(), "csv")))) == {
        **{"items": '["007","=b"]', "bundle": """Tea, "loose" + '=b""", "clear": "false"},
        **{name: str(value) for name, value in figures.items()},
        **{"item_1": "007", "item_2": "'=b", "item_3": ""},
        **{"label_1": 'Tea, "loose"', "label_2": "'=b", "label_3": ""},
        **ends,
    }
    assert text_of(bundles(), "spmf") == (
        "# window 7d, after 2027-01-01T00:00:00Z, through 2027-01-08T00:00:00Z\n007 =b #UTIL: -12.5\n"
    )


def test_a_rise_is_written_with_what_came_before():
    before = {"previous_utility": np.array([-2000]), "previous_support": np.array([4])}
    result = replace(bundles(), query=Query(rank="rise"), **before)
    assert '"support":30,"previous_utility":-20,"previous_support":4,' in text_of(result, "jsonl")
    assert "#UTIL: -12.5 #SUP: 30 #PREVIOUS_UTILITY: -20 #PREVIOUS_SUPPORT: 4" in text_of(result, "spmf")


def test_a_workbook_has_real_numbers_and_inert_text():
    names = [*AWKWARD, "http://example.com", "<r>&</r>", "{=1}"]
    awkward = replace(result_of(names, 80), query=Query(top_k=80, max_size=6))
    book = openpyxl.load_workbook(
        io.BytesIO(workbook([({"stream": "=1"}, bundles()), ({"stream": "b"}, awkward)]))
    )
    header, first, *others = book["Patterns"].values
    row = dict(zip(header, first, strict=True))
    assert [row[name] for name in ("Stream", "Item 1", "Item 2", "Earns", "Orders", "Clear")] == [
        *("=1", "007", "=b", -12.5, 30, False)
    ]
    assert [json.loads(row[header.index("Items")]) for row in others] == [list(p.items) for p in awkward]
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert not [cell for cell in cells if cell.data_type == "f" or cell.hyperlink]
    assert "2027-01-08T00:00:00Z" in list(book["About"].values)[1]


def test_a_workbook_says_which_orders_it_lacks():
    week = bundles().window._replace(covered_from=datetime(2027, 1, 5, tzinfo=UTC))
    book = openpyxl.load_workbook(io.BytesIO(workbook([({}, replace(bundles(), window=week, waiting=3))])))
    about = dict(zip(*book["About"].values, strict=True))
    assert (about["Waiting"], about["Window covered from"]) == (3, "2027-01-05T00:00:00Z")


def test_a_workbook_of_rises_has_the_change_under_the_headings_of_the_page():
    before = {"previous_utility": np.array([-2000]), "previous_support": np.array([4])}
    rises = replace(bundles(), query=Query(rank="rise"), **before)
    header, row = openpyxl.load_workbook(io.BytesIO(workbook([({}, rises)]))).active.values
    assert header[:7] == ("Bundle", "Change", "Before", "Now", "Orders before", "Orders", "Customers")
    assert row[1:7] == (7.5, -20, -12.5, 4, 30, 4)


def test_pandas_gets_the_columns_of_arrow():
    frame, table = pd.DataFrame(bundles()), bundles().to_arrow()
    assert {"labels", "surplus", "clear"} < set(frame.columns)
    assert (list(frame.columns), frame.to_dict("records")) == (table.column_names, table.to_pylist())
