import csv
import json

ORDERS = "examples/orders.csv"


def test_a_table_gives_labels_and_reasons(iihum):
    options = ["--cart", "coffee", "--cart", "yak", "--exclude", "POSTAGE", "--labels", "examples/labels.csv"]
    ran = iihum("recommend", ORDERS, *options, "--k", 2)
    heading, _, header, first, _ = ran.output.splitlines()
    assert (heading, header.split()) == (
        "With Ground coffee, by chance",
        ["#", "Score", "Support", "Confidence", "Item"],
    )
    assert first.endswith("(with Ground coffee)")
    assert "no counted order holds 'yak'" in ran.log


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
    assert "--total, or one stream with --stream" in iihum(*by_store, status=2).log
    assert (
        iihum(*by_store, "--total").lines == iihum(*words).lines != iihum(*by_store, "--stream", "web").lines
    )
