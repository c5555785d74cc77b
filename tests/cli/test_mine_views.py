"""`mine` on one clock: views, totals, stray times, and where its results go."""

import codecs
import csv
import json
from datetime import datetime, timedelta

import openpyxl
import pytest

from miner import BadInput, Query, Streams, View
from miner.question import Question, resolve
from tests.cli.test_mine import ORDERS, sample
from tests.oracle import answer
from tests.shop import triples
from worker.settings import Settings

VIEWS = """
stream-column = "store"
[views.week]
window = "7d"
top-k = 3
[views.chain]
total = true
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "shop.toml").write_text(VIEWS)
    return tmp_path / "shop.toml"


def test_every_view_is_mined_and_every_window_ends_at_the_newest_order(iihum, config):
    lines = iihum("mine", ORDERS, "--config", config, "--format", "jsonl").lines
    assert triples(line for line in lines if line["view"] == "chain") == answer(sample(), Query())
    [end] = {line["window_through"] for line in lines if line["view"] == "week"}
    after = str(datetime.fromisoformat(end).replace(tzinfo=None) - timedelta(days=7))
    for store in ("north", "south", "web"):
        orders = sample(lambda line, store=store: line["store"] == store and line["time"] > after)
        assert triples(line for line in lines if line["stream"] == store) == answer(orders, Query(top_k=3))
    picked = iihum("mine", ORDERS, "--config", config, "--view", "chain", "--format", "jsonl").lines
    assert picked == iihum("mine", ORDERS, "--stream-column", "store", "--total", "--format", "jsonl").lines


def test_the_level_item_undoes_a_config_files_level_as_it_does_for_ask(iihum, tmp_path):
    (config := tmp_path / "shop.toml").write_text('level = "aisle"\n')
    (orders := tmp_path / "orders.jsonl").write_text('{"items": {"tea": 1, "jam": 2}}\n' * 2)
    [line] = iihum("mine", orders, "--config", config, "--level", "item", "--format", "jsonl").lines
    assert line["items"] == ["jam", "tea"]
    assert Settings(views=(View(name="all", level="Item"),)).all_views == (View(name="all"),)


def test_a_stream_of_a_total_is_refused_in_the_same_words_by_mine_and_the_resolver(iihum, config):
    words = "picks one stream, but the view chain makes one of them all"
    assert words in iihum("mine", ORDERS, "--config", config, "--view=chain", "--stream=web", status=2).log
    with pytest.raises(BadInput, match=words):
        resolve(Question(stream="web"), Streams([View(name="chain", total=True)]))


def test_views_of_different_ranks_share_one_csv_header(iihum, config):
    first, *_, last = csv.DictReader(
        iihum("mine", ORDERS, "--config", config, "--format", "csv").output.splitlines()
    )
    assert (first["view"], first["clear"], bool(first["window_after"])) == ("week", "", True)
    assert (last["stream"], last["clear"], last["window_after"]) == ("total", "false", "")


@pytest.mark.parametrize(
    ("place", "time"), [(0, None), (150, "2021-03-01T00:00Z"), (299, "2021-03-01T00:00Z")]
)
def test_a_stray_time_is_named_and_the_window_stays(iihum, jsonl, place, time):
    orders = [
        {"id": f"o{n}", "time": f"2020-03-{1 + n // 20:02}T00:00Z", "items": {"tea": 1}} for n in range(300)
    ]
    orders[place]["time"] = time
    ran = iihum("mine", jsonl(*orders), "--window", "30d", "--top-k", 1, "--format", "jsonl")
    assert triples(ran.lines) == [(("tea",), 299, 299)]
    assert f"'o{place}'" in ran.log


def test_room_is_judged_after_expiry(iihum, jsonl):
    path = jsonl(*[{"items": {"gold": 999_999_999.000001}}] * 10_000)
    [line] = iihum("mine", path, "--window", 1000, "--top-k", 1, "--format", "jsonl").lines
    assert (str(line["utility"]), line["support"]) == ("999999999000.001", 1000)


def test_a_window_ends_before_until_in_the_shops_zone(iihum, jsonl):
    path = jsonl(*({"time": f"2020-01-{day:02}T23:30Z", "items": {"tea": day}} for day in range(1, 20)))
    words = ["mine", path, "--top-k", 1, "--format", "jsonl", "--until", "2020-01-10", "--window", "2d"]
    assert triples(iihum(*words).lines) == [(("tea",), 8 + 9, 2)]
    assert triples(iihum(*words, "--timezone", "+01:00").lines) == [(("tea",), 7 + 8, 2)]


def test_the_name_of_the_output_gives_its_format(iihum, tmp_path, jsonl):
    words = ["mine", jsonl({"items": {"café": 2.5}}), "--top-k", 1, "--output"]
    for name in ("a.csv", "a.xlsx", "a.html", "a.json", "a.txt"):
        assert iihum(*words, tmp_path / name).output == ""
    assert (tmp_path / "a.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"items,utility")
    assert list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.values)[1][:3] == ("café", 2.5, 1)
    assert "café" in (tmp_path / "a.html").read_text().partition("<table")[2]
    assert json.loads((tmp_path / "a.json").read_text())["patterns"][0]["utility"] == 2.5
    assert (tmp_path / "a.txt").read_text().startswith("1 pattern in 1 transaction")


def test_an_output_replaces_neither_the_input_nor_on_failure_an_earlier_result(iihum, tmp_path, jsonl):
    path, earlier = jsonl({"items": {"tea": 1}}), tmp_path / "out.csv"
    earlier.write_text("kept")
    assert "would overwrite the input" in iihum("mine", path, "--output", path, status=2).log
    assert "folder is missing" in iihum("mine", path, "--output", tmp_path / "no" / "a.csv", status=2).log
    iihum("mine", "missing.csv", "--output", earlier, status=2)
    assert (earlier.read_text(), "tea" in path.read_text()) == ("kept", True)
    iihum("mine", ORDERS, "--min-utility", 1, "--max-patterns", 5, "--output", earlier, status=3)
    assert earlier.read_text().startswith("items,")


@pytest.mark.parametrize("window", [[], ["--window", "3d"], ["--window", "30d"]])
def test_a_rise_in_a_period_is_against_the_same_length_before(iihum, jsonl, window):
    path = jsonl(*({"time": f"2020-01-{day:02}T12:00Z", "items": {"tea": day}} for day in range(1, 20)))
    period = "--since", "2020-01-10", "--until", "2020-01-13", *window
    [line] = iihum("mine", path, "--rank", "rise", "--min-size", 1, "--format", "jsonl", *period).lines
    assert (line["utility"], line["previous_utility"]) == (10 + 11 + 12, 7 + 8 + 9)


def test_a_size_takes_a_unit_and_a_window_in_capital_m_is_refused(iihum, jsonl):
    words = ["mine", jsonl({"items": {"tea": 1}}), "--top-k", 1, "--format", "jsonl"]
    assert triples(iihum(*words, "--max-bytes", "4G").lines) == [(("tea",), 1, 1)]
    assert "minutes, months or millions" in iihum(*words, "--window", "1M", status=2).log
