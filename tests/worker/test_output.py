import json
from datetime import timedelta
from decimal import Decimal

import pytest

from miner import Miner, Query
from tests.worker.running import validator
from worker.protocol import output
from worker.protocol.changes import changes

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
        (5, {"length": 5, "after": 0, "through": 1}),
        (
            timedelta(days=7),
            {"length": "7d", "after": "2020-01-01T09:30:00Z", "through": "2020-01-08T09:30:00Z"},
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
