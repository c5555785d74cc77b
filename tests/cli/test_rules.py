"""`iihum bundle` and `iihum rules` on files."""

import csv
from datetime import datetime
from random import Random

import openpyxl
import pytest

from tests import bundles as model

ORDERS = "examples/orders.csv"
PAIR = "--item", "coffee", "--item", "mug"


@pytest.mark.parametrize("seed", range(7))
def test_both_agree_with_enumeration(iihum, jsonl, tmp_path, seed):
    dice, (messages, zone) = Random(seed), model.shop(seed, 400)
    period, kept = model.period_filters(dice, messages, zone)
    words = [jsonl(*messages), *model.as_options(period), "--stream-field=stream", f"--timezone={zone}"]
    words += ["--catalog", model.catalog_file(tmp_path)]
    asked = model.bundle_question(dice)
    [found] = iihum("bundle", *words, *model.as_options(asked), "--format=json").lines
    model.require_same(found, model.bundle(kept, zone, **asked))
    [found] = iihum("bundle", *words, *model.as_options(asked), "--format=json", "--stream=north").lines
    model.require_same(found, model.bundle([one for one in kept if one["stream"] == "north"], zone, **asked))

    asked = model.rules_question(dice)
    words += [*model.as_options(asked), "--format=jsonl"]
    model.require_same(iihum("rules", *words, "--total").lines, model.rules(kept, **asked))
    by_stream = [
        rule | {"stream": name}
        for name in ("=web", "north", "south")
        for rule in model.rules([one for one in kept if one["stream"] == name], **asked)
    ]
    model.require_same(iihum("rules", *words).lines, by_stream)


def test_the_chart_shows_orders_beyond_chance_and_short_of_it(iihum, jsonl):
    def week(day, *baskets):
        return [{"time": f"2021-03-{day:02}T12:00Z", "items": dict.fromkeys(items, 1)} for items in baskets]

    path = jsonl(*week(1, "ab", "ab", "xy", "xy"), *week(8, "ax", "ax", "by", "by", *"aabb"))
    lines = iihum("bundle", path, "--item", "a", "--item", "b").output.splitlines()
    assert [line.split()[-1] for line in lines if line.startswith("2021")] == ["=" * 15 + "#" * 15, "." * 15]


def test_every_format_has_the_streams_of_a_bundle(iihum, tmp_path):
    words = ["bundle", ORDERS, *PAIR, "--stream-column", "store"]
    [whole] = iihum(*words, "--format", "json").lines
    expected = [(row["stream"], row["support"]) for row in whole["streams"]]
    assert expected == [("south", 11), ("north", 5), ("web", 4)]
    for rows in (
        iihum(*words, "--format", "jsonl").lines,
        csv.DictReader(iihum(*words, "--format", "csv").output.splitlines()),
    ):
        assert [(row["stream"], int(row["support"])) for row in rows if row["list"] == "streams"] == expected
    iihum(*words, "--output", tmp_path / "bundle.xlsx")
    book = openpyxl.load_workbook(tmp_path / "bundle.xlsx")
    assert book.sheetnames == ["Bundle", "Periods", "Streams", "Members", "About"]
    assert [(row[0], row[2]) for row in book["Streams"].values] == [("Stream", "Orders"), *expected]
    assert datetime(2026, 11, 2) in list(book["Periods"].values)[1]
    assert "south" in iihum(*words).output
    assert "<bdi>south</bdi>" in iihum(*words, "--format", "html").output
    assert "The filters leave it out" in iihum(*words, "--exclude=mug", "--format=csv").log


@pytest.mark.parametrize("words", [["bundle", *PAIR], ["rules"]])
def test_help_offers_only_the_formats_that_are_written(iihum, words):
    assert "|jsonl|json|xlsx|html " in iihum(*words, "--help-all").output.replace("\n", " ")
    assert "--format" in iihum(*words, ORDERS, "--format=spmf", status=2).log


@pytest.mark.parametrize(
    ("name", "is_warned"), [("a.spmf", True), ("a.tsv", True), ("a.txt", False), ("a", False)]
)
def test_a_name_that_promises_another_format_gets_a_warning(iihum, tmp_path, name, is_warned):
    assert ("as plain text" in iihum("rules", ORDERS, "--output", tmp_path / name).log) == is_warned
    assert "coffee -> mug" in (tmp_path / name).read_text()


def test_rules_have_labels_in_every_format(iihum, tmp_path):
    words = ["rules", ORDERS, "--labels", "examples/labels.csv"]
    assert "Ground coffee -> Stoneware mug" in iihum(*words).output
    assert "and 3 more rules" in iihum(*words, "--rows", 1).output
    for form in "csv", "jsonl", "json", "html":
        assert "Stoneware mug" in iihum(*words, "--format", form).output
    iihum(*words, "--output", tmp_path / "rules.xlsx")
    header, _, rule, *_ = openpyxl.load_workbook(tmp_path / "rules.xlsx")["Rules"].values
    row = dict(zip(header, rule, strict=True))
    assert [row[name] for name in ("Item", "Partner's label", "Orders", "Earns")] == [
        "coffee",
        "Stoneware mug",
        20,
        581.3,
    ]


def test_levels_and_windows_apply(iihum, jsonl, tmp_path):
    (catalog := tmp_path / "catalog.csv").write_text("item,kind\na,tea\nb,pots\nc,pots\nd,tea\n")
    words = [jsonl(*model.shop(0, 400)[0]), "--catalog", catalog, "--level=kind", "--window=300"]
    words += ["--format=jsonl"]
    [pair] = iihum("mine", *words, "--rank", "surplus", "--top-k", 1, "--max-size", 2).lines
    found, *_ = iihum("bundle", *words, *model.as_options({"item": pair["items"]})).lines
    assert pair["items"] == ["pots", "tea"]
    assert pair.items() <= found.items()
    assert pair["surplus"] == max(rule["surplus"] for rule in iihum("rules", *words).lines)


def test_orders_without_times_have_no_periods_and_an_unknown_item_is_named(iihum, jsonl):
    ran = iihum("bundle", jsonl({"items": {"tea": 1}}), "--item", "tea", "--item", "Yak")
    assert "The orders have no times" in ran.output
    assert "no item matches 'Yak'" in ran.log


def test_items_may_be_labels_and_a_pair_says_which_leads_to_which(iihum):
    words = ["bundle", ORDERS, "--labels=examples/labels.csv", "--item=Ground coffee", "--item=mug"]
    [found] = iihum(*words, "--format=json").lines
    assert found["items"] == ["coffee", "mug"]
    sentence = (
        f"{20 / found['members'][1]['support']:.1%} of the orders with Stoneware mug hold Ground coffee."
    )
    assert sentence in iihum(*words).output
    assert sentence in iihum(*words, "--format=html").output


def test_options_that_do_not_apply_are_refused(iihum):
    assert "does not take '--top-k'" in iihum("rules", ORDERS, "--top-k", 3, status=2).log
    for command in "rules", "serve":
        assert "--catalog has no effect without a FILE" in iihum(command, "--catalog=c.csv", status=2).log
    assert "--item names 0 items" in iihum("bundle", ORDERS, status=2).log
    assert "--min-confidence is 5," in iihum("rules", ORDERS, "--min-confidence", 5, status=2).log


def test_a_stream_of_a_view_that_is_a_total_is_refused_by_the_views_name(iihum, tmp_path):
    (config := tmp_path / "shop.toml").write_text('stream-column = "store"\n[views.chain]\ntotal = true\n')
    assert (
        "the view chain makes one" in iihum("rules", ORDERS, "--config", config, "--stream=web", status=2).log
    )
