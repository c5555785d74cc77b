import json
import re
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest

from miner import Miner, Query
from tests.processes import ROOT
from tests.worker.running import validator
from worker.protocol import output
from worker.protocol.changes import changes
from worker.protocol.reading import to_result
from worker.protocol.rows import rows

LABEL = output.label('a"b', "0123abcd", 3)


def result(transactions, query, **options):
    miner = Miner(query, **options)
    miner.add(transactions)
    return miner.patterns(explain=True)


def messages(patterns):
    return [json.loads(part, parse_float=Decimal) for part in output.split(patterns, LABEL, {0: 10})[1]]


def test_a_large_set_is_split_into_whole_messages_in_order():
    patterns = result([{"items": {f"item\n{n}": n + 0.01 for n in range(14)}}], Query(min_utility=0))
    parts = output.split(patterns, LABEL, {0: 10})[1]
    assert len(parts) > 3
    assert all(output.MAX_PART - 1000 < len(part) <= output.MAX_PART for part in parts[:-1])
    parsed = messages(patterns)
    assert [(part.pop("part"), part["parts"]) for part in parsed] == [
        (n + 1, len(parts)) for n in range(len(parts))
    ]
    joined = [
        (tuple(p["items"]), p["utility"], p["support"]) for part in parsed for p in part.pop("patterns")
    ]
    assert joined == list(patterns)
    assert all(part == parsed[0] for part in parsed)


def test_a_pattern_too_large_for_any_message_makes_the_set_honestly_incomplete():
    giant = {f"{n:0999}": 1 for n in range(600)}
    [message] = messages(result([{"items": giant}, {"items": {"gold": 700}}], Query(top_k=2)))
    assert [pattern["items"] for pattern in message["patterns"]] == [["gold"]]
    assert (message["complete"], message["min_utility"]) == (False, Decimal("600.000001"))
    assert "--max-size" in message["reason"]


@pytest.mark.parametrize(
    ("window", "shown"),
    [
        (None, None),
        (5, {"length": 5, "after": 0, "through": 1, "covered_from": None}),
        (
            timedelta(days=7),
            {
                "length": "7d",
                "after": "2020-01-01T09:30:00Z",
                "through": "2020-01-08T09:30:00Z",
                "covered_from": "2020-01-08T09:30:00Z",
            },
        ),
    ],
)
def test_the_header_is_exact_and_fits_the_schema(window, shown):
    order = {"time": "2020-01-08T09:30:00Z", "items": {"a": "999999999.999999", "b": "-0.000002"}}
    query = Query(min_share="0.00001%", exclude=["c"], closed=True)
    [message] = messages(result([order], query, window=window))
    validator("output").validate(message)
    assert message["window"] == shown
    assert message["total_utility"] == Decimal("999999999.999997")
    assert message["query"] == {"min_share": Decimal("0.0000001"), "exclude": ["c"], "closed": True}


def test_changes_are_not_fooled_by_names_that_look_like_the_message():
    sly = '],"utility":'
    sets = [
        result([{"items": items}], Query(top_k=9, max_size=1))
        for items in ({sly: 1, "a": 2}, {"a": 5, "b\nc": 1})
    ]
    members, _ = changes(b"", sets[0], LABEL)
    events = list(map(json.loads, changes(members, sets[1], LABEL)[1]))
    assert [(event["change"], event["items"]) for event in events] == [("left", [sly]), ("entered", ["b\nc"])]


def test_a_set_is_cut_to_a_true_beginning_within_its_bytes():
    patterns = result([{"items": {f"item {n}": 2**n for n in range(12)}}], Query(min_utility=0))
    sent, [message] = output.split(patterns, LABEL, {}, most_bytes=20_000)
    assert 19_000 < len(message) < 21_000
    assert (list(sent), sent.complete) == (patterns[: len(sent)], False)
    assert patterns[len(sent)].utility < sent.min_utility <= sent[-1].utility


@pytest.mark.parametrize("rank", ["surplus", "loss", "rise", "fall"])
def test_every_ranking_fits_the_schemas_and_reads_back(rank):
    week = [{"a": 2.5, "b": 1}] * 15 + [{f"c{n}": 1, f"d{n}": 1} for n in range(99)] + [{"e": -3, "f": 1}] * 2
    orders = [{"time": "2020-01-01T00:00Z", "items": {"g": 1, "h": 1}}] * 2
    orders += [{"time": "2020-01-08T09:30Z", "items": items} for items in week]
    patterns = result(orders, Query(rank=rank, min_support="1%"), window=timedelta(days=7)).labelled(
        {"a": "Tea"}
    )
    [message] = messages(patterns)
    validator("output").validate(message)
    assert patterns.measures.keys() < message["patterns"][0].keys()
    assert json.loads(output.whole(to_result(message), LABEL, {0: 10}), parse_float=Decimal) == message
    for event in changes(b'"a","z"', patterns, LABEL)[1]:
        validator("change").validate(json.loads(event))


def test_only_changed_rows_are_sent_and_a_table_of_them_is_the_set():
    table, sent, query = {}, b"", Query(top_k=9, max_size=1)
    for items, count in [
        ({"a": 3, "b": 2, "c": 1}, 3),
        ({"a": 3, "b": 2.5}, 2),
        ({"a": 3, "b": 2.5}, 0),
        (None, 2),
    ]:
        patterns = items and result([{"items": items}], query)
        sent, written = rows(sent, patterns, LABEL)
        assert len(written) == count
        table |= {key: value and json.loads(value)["payload"] for key, value in written}
        live = [(row["rank"], row["item_1"], row["utility"]) for row in table.values() if row]
        assert live == [(n, *pair) for n, pair in enumerate((items or {}).items(), 1)]
    assert json.loads(written[0][0])["payload"] == {"view": "default", "stream": 'a"b', "rank": 1}


def lacking():
    """A rise with no order in the window before."""
    orders = [{"time": "2021-03-09T12:00:00Z", "items": {f"item {n}": 1 for n in range(50)}}]
    return result(
        orders * 2, Query(rank="rise", top_k=1200, max_repeats=0), window=timedelta(7), compare=True
    )


def test_a_message_says_which_orders_it_lacks_as_its_schema_describes():
    message = messages(replace(lacking(), waiting=2))[0]
    schema = validator("output").schema["properties"]
    validator("output").validate(message)
    assert message.keys() <= schema.keys()
    assert message["window"].keys() == schema["window"]["properties"].keys()
    read = to_result(message)
    assert (read.waiting, read.complete, read.is_cut_short) == (2, False, False)
    assert read.window.covered_from == read.window.through


def test_a_set_that_lacks_orders_is_whole_until_it_is_cut_and_then_gives_both_reasons():
    whole = lacking()
    assert len(whole.abridged()) == 1200
    cut = output.split(whole, LABEL, {}, most_bytes=1000)[0]
    assert cut.is_cut_short
    assert cut.reason.startswith(f"{whole.missing}; and the patterns take over")


def test_rows_are_sent_again_when_the_number_of_waiting_orders_changes():
    patterns, sent = lacking().take(np.arange(1)), b""
    for waiting, expected in [(0, [0]), (2, [2]), (2, []), (0, [0])]:
        sent, written = rows(sent, replace(patterns, waiting=waiting), LABEL)
        values = [json.loads(value) for _, value in written]
        assert [value["payload"]["waiting"] for value in values] == expected
    assert {field["field"] for field in values[0]["schema"]["fields"]} == values[0]["payload"].keys()
    assert values[0]["payload"]["window_covered_from"] == values[0]["payload"]["window_through"]


def test_the_manuals_table_for_mysql_has_the_columns_of_a_row():
    table = (ROOT / "docs" / "output.md").read_text().partition("CREATE TABLE")[2].partition("PRIMARY")[0]
    columns = {name: "NOT NULL" not in rest for name, rest in re.findall(r"`(\w+)` ([^`]*)", table)}
    [(_, value)] = rows(b"", lacking().take(np.arange(1)), LABEL)[1]
    assert columns == {field["field"]: field["optional"] for field in json.loads(value)["schema"]["fields"]}
