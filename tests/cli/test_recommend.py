import csv
import json
from datetime import timedelta

import pytest

from tests.worker.test_state import Writing, order, settings
from worker.ask import client as asking
from worker.protocol.encoding import dumps
from worker.protocol.reading import loads
from worker.protocol.suggestions import suggestions

ORDERS = "examples/orders.csv"


def test_a_table_gives_labels_and_reasons(iihum):
    options = ["--cart", "coffee", "--cart", "yak", "--exclude", "POSTAGE", "--labels", "examples/labels.csv"]
    ran = iihum("recommend", ORDERS, *options, "--k", 2)
    heading, _, header, first, _ = ran.output.splitlines()
    assert (heading, header.split()) == (
        "With Ground coffee, by chance",
        ["#", "Score", "Orders", "Confidence", "Item"],
    )
    assert first.endswith("(with Ground coffee)")
    assert "no counted order holds 'yak'" in ran.log


def test_a_cart_takes_an_item_by_its_label(iihum):
    words = ["recommend", ORDERS, "--catalog", "examples/catalog.csv"]
    for level in "item", "category":
        by_code, by_label = (
            iihum(*words, "--level", level, "--cart", name) for name in ("mug", "Stoneware mug")
        )
        assert by_label.output == by_code.output
        assert "warning" not in by_label.log


def test_a_filter_takes_the_labels_of_a_file(iihum, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("item,label\nmug,Big cup\n")
    words = ["recommend", ORDERS, "--cart", "coffee", "--labels", labels, "--format", "jsonl"]
    assert iihum(*words).lines[0]["item"] == "mug"
    assert iihum(*words, "--exclude", "Big cup").lines == iihum(*words, "--exclude", "mug").lines


def test_every_format_has_the_same_suggestions_and_the_windows_ends(iihum, jsonl):
    path = jsonl(*[{"items": {"tea": 1, "=jam": 2}}] * 3, {"items": {"tea": 1}})
    words = ["recommend", path, "--cart", "tea", "--window", 3, "--format"]
    [line] = iihum(*words, "jsonl").lines
    assert (line["item"], line["because"], line["support"], line["window_after"]) == ("=jam", ["tea"], 2, 1)
    [row] = csv.DictReader(iihum(*words, "csv").output.splitlines())
    assert (row["item"], row["because"], float(row["confidence"]), row["window_through"]) == (
        "'=jam",
        "tea",
        2 / 3,
        "4",
    )
    whole = json.loads(iihum(*words, "json").output)
    assert (whole["recommendations"][0]["support"], whole["unknown"], whole["window"]["through"]) == (
        2,
        [],
        4,
    )


def test_a_file_with_streams_needs_one_or_the_total(iihum):
    words = ["recommend", ORDERS, "--cart", "wine", "--format", "jsonl"]
    by_store = [*words, "--stream-column", "store"]
    assert "--stream or --total must say" in iihum(*by_store, status=2).log
    assert iihum(*by_store, "--total").lines == iihum(*words).lines
    few = iihum(*by_store, "--stream", "web")
    assert (few.lines, "from all streams together" in few.log) == (iihum(*words).lines, True)
    enough = iihum(*by_store, "--stream", "web", "--cart", "pasta")
    assert enough.lines != iihum(*words, "--cart", "pasta").lines
    assert "from all streams together" not in enough.log


@pytest.mark.parametrize("form", ["table", "csv", "jsonl", "json"])
def test_waiting_orders_are_told_of(iihum, jsonl, form):
    usual = {"time": "2021-03-09T12:00:00Z", "items": {"tea": 1, "jam": 1}}
    path = jsonl(*[usual] * 25, usual | {"time": "2024-03-09T12:00:00Z"})
    ran = iihum("recommend", path, "--cart", "tea", "--window", "7d", "--format", form)
    assert "Not counted yet: 1 order waiting." in (ran.output if form == "table" else ran.log)
    if form == "json":
        assert json.loads(ran.output)["waiting"] == 1
        assert "missing" not in json.loads(ran.output)


@pytest.mark.parametrize("form", ["table", "json"])
def test_a_group_that_lacks_orders_says_so_and_the_status_is_3(iihum, monkeypatch, form):
    first = Writing(settings(window=timedelta(days=90)), [])
    first.count([order(n, n // 100) for n in range(3000)])
    Writing(settings(window=timedelta(days=7), shorten_window=True), first.records)
    streams = Writing(settings(window=timedelta(days=90), reconfigure=True), first.records).replica.streams
    miner = streams.miner("", "default")
    monkeypatch.setattr(
        asking, "ask", lambda _, __, asked, rows: [loads(dumps(suggestions(miner, asked.wants)))]
    )
    output, missing = iihum("recommend", "--format", form, status=3).output, miner.patterns().missing
    assert "have been deleted" in missing
    assert (
        f"Not complete: {missing}." in output if form == "table" else json.loads(output)["missing"] == missing
    )


def test_a_filter_takes_a_label_of_the_labels_file(iihum):
    words = ["recommend", ORDERS, "--cart=coffee", "--labels=examples/labels.csv", "--format=jsonl"]
    assert iihum(*words, "--exclude=Stoneware mug").lines == iihum(*words, "--exclude=mug").lines
