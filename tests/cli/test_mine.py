import csv
import json
import os
import signal
import subprocess
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from miner import Query
from tests.oracle import answer
from tests.processes import IIHUM, ROOT, Process
from tests.shop import triples

ORDERS = "examples/orders.csv"


def sample(keep=lambda line: True):
    """The sample's orders, read without the project's readers."""
    orders = defaultdict(Counter)
    for line in filter(keep, csv.DictReader((ROOT / ORDERS).read_text().splitlines())):
        orders[line["order"]][line["item"]] += Decimal(line["quantity"]) * Decimal(line["price"])
    return list(orders.values())


def mined(iihum, *options):
    return triples(iihum("mine", ORDERS, "--format", "jsonl", *options).lines)


@pytest.mark.parametrize(
    ("options", "query"),
    [
        ("", Query()),
        ("--min-share 5% --closed", Query(min_share="0.05", closed=True)),
        ("--min-utility 100.5 --min-size 3", Query(min_utility="100.5", min_size=3)),
        ("--top-k 7 --include wine --exclude POSTAGE", Query(top_k=7, include="wine", exclude="POSTAGE")),
        (
            "--top-k 7 --max-size 1 --min-support 30 --batches 1000",
            Query(top_k=7, max_size=1, min_support=30),
        ),
    ],
)
def test_options_ask_the_query_and_it_is_shown(iihum, options, query):
    ran = iihum("mine", ORDERS, "--format", "jsonl", *options.split())
    assert triples(ran.lines) == answer(sample(), query) != []
    [shown] = [line for line in ran.log.splitlines() if line.startswith("Query: ")]
    assert mined(iihum, *shown.split()[1:]) == triples(ran.lines)


def test_each_gives_the_answer_so_far_after_every_batch(iihum):
    lines = iihum("mine", ORDERS, "--batches", 3, "--each", "--top-k", 5, "--format", "jsonl").lines
    for batch in (1, 2, 3):
        wanted = answer(sample()[: 40 * batch], Query(top_k=5))
        assert triples(line for line in lines if line["batch"] == batch) == wanted


def test_windows(iihum):
    assert mined(iihum, "--window", 25, "--batches", 4) == answer(sample()[-25:], Query())
    newest = max(line.split(",")[1] for line in (ROOT / ORDERS).read_text().splitlines()[1:])
    after = str(datetime.fromisoformat(newest) - timedelta(days=7))
    assert mined(iihum, "--window", "7d") == answer(sample(lambda line: line["time"] > after), Query())


@pytest.mark.parametrize(
    "source", [[ORDERS, "--stream-column", "store"], ["examples/orders.jsonl", "--stream-field", "store"]]
)
def test_each_stream_has_its_own_answer(iihum, source):
    lines = iihum("mine", *source, "--format", "jsonl").lines
    for store in ("north", "south", "web"):
        wanted = answer(sample(lambda line, store=store: line["store"] == store), Query())
        assert triples(line for line in lines if line["stream"] == store) == wanted
    assert triples(iihum("mine", *source, "--stream", "web", "--format", "jsonl").lines) == wanted


def test_csv_has_one_header_for_all_results(iihum):
    options = ["--stream-column", "store", "--each", "--batches", 2, "--top-k", 1, "--explain"]
    rows = list(csv.DictReader(iihum("mine", ORDERS, *options, "--format", "csv").output.splitlines()))
    assert [(row["stream"], row["batch"]) for row in rows] == [
        (store, batch) for batch in "12" for store in ("north", "south", "web")
    ]
    assert all(sum(json.loads(row["parts"], parse_float=Decimal)) == Decimal(row["utility"]) for row in rows)


def test_spmf_from_standard_input(iihum):
    ran = iihum("mine", "-", "--min-utility", 5, "--format", "spmf", stdin=b"1 2:3:1 2\n2 3:5:2 3\n")
    assert ran.output == "2 3 #UTIL: 5\n"


@pytest.mark.parametrize("engine", ["iihum", "fuup"])
def test_a_named_engine_reports_its_work(iihum, engine):
    options = ["--min-share", "2%", "--batches", 3, "--format", "jsonl"]
    plain = iihum("mine", "examples/baskets.txt", *options, stdin=b"")
    named = iihum("mine", "examples/baskets.txt", *options, "--engine", engine)
    assert named.lines == plain.lines != []
    assert f"Engine {engine}: " in named.log
    assert "Engine" not in plain.log


@pytest.mark.parametrize("form", ["table", "jsonl", "csv", "spmf"])
def test_a_spent_budget_is_status_3_in_every_format(iihum, form):
    ran = iihum("mine", ORDERS, "--min-utility", 1, "--max-patterns", 10, "--format", form, status=3)
    assert "Not complete: the pattern budget (--max-patterns 10," in ran.output + ran.log


def test_repeated_and_conflicting_ids(iihum, jsonl):
    first, other = {"id": "a", "items": {"tea": 1}}, {"id": "a", "items": {"tea": 2}}
    path = jsonl(first, first, other)
    assert "transaction 3 (id 'a')" in iihum("mine", path, "--batches", 3, status=2).log
    ran = iihum("mine", path, "--skip-bad-rows", "--top-k", 5, "--format", "jsonl")
    assert triples(ran.lines) == [(("tea",), 1, 1)]
    assert "1 transaction rejected as conflict" in ran.log
    assert "1 transaction that came twice" in ran.log


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.csv", "missing.csv cannot be read"),
        (f"{ORDERS} --top-k many", "--top-k is 'many', which is not a whole number"),
        (f"{ORDERS} --top-k 0", "--top-k is 0"),
        (f"{ORDERS} --min-share 5", "--min-share is 5"),
        (f"{ORDERS} --window soon", "--window is 'soon'"),
        (f"{ORDERS} --rows 0", "--rows is 0"),
        (f"{ORDERS} --format xml", "'xml'"),
        (f"{ORDERS} --labels missing.csv", "missing.csv cannot be read"),
        (f"{ORDERS} --stream web", "--stream-column"),
        (f"{ORDERS} --stream-column store --stream east", "the file has 'north', 'south', 'web'"),
        ("examples/baskets.txt --window 7d", "no times"),
    ],
)
def test_bad_usage_is_status_2_with_its_cause(iihum, arguments, cause):
    ran = iihum("mine", *arguments.split(), status=2)
    assert cause in ran.log
    assert not ran.output


def test_an_overflow_is_status_1(iihum, jsonl):
    path = jsonl(*[{"items": {"gold": 5_000_000}}] * 2)
    assert "--decimals" in iihum("mine", path, "--decimals", 12, status=1).log


def test_a_misspelt_item_is_pointed_out(iihum):
    assert (
        "no item matches 'postage'; did you mean 'POSTAGE'?"
        in iihum("mine", ORDERS, "--exclude", "postage").log
    )


def test_an_empty_file_has_no_patterns(iihum, jsonl):
    assert iihum("mine", jsonl(), "--batches", 3).output.startswith("0 patterns in 0 transactions")


@pytest.mark.parametrize("form", ["table", "csv"])
def test_a_closed_pipe_ends_it_quietly(form):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*IIHUM, "mine", "examples/baskets.txt", "--format", form]
    ended = subprocess.run(command, cwd=ROOT, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert ended.returncode == 1
    assert "rror" not in ended.stderr


def test_ctrl_c_ends_an_endless_search(tmp_path, jsonl):
    # Each basket lacks another item, so that nearly every one of 2 ** 60 patterns must be looked at.
    baskets = [{str(item): 1 + item % 3 for item in range(60) if item != gap} for gap in range(60)]
    path = jsonl({"store": "a", "items": {"tea": 1}}, *({"store": "b", "items": own} for own in baskets))
    options = ["--min-utility", 1790, "--closed", "--max-seconds", 1000, "--stream-field", "store"]
    with Process([*IIHUM, "mine", path, *options, "--format", "csv"], tmp_path) as mine:
        mine.wait_for_log("stream a: 0 patterns")  # the search of b is next
        with pytest.raises(subprocess.TimeoutExpired):
            mine.popen.wait(0.5)
        assert mine.stop(signal.SIGINT, seconds=30) == 130
        assert "Traceback" not in mine.log
