"""Questions on demand, on a real broker."""

import json
from dataclasses import replace

import pytest

from miner import BadInput, Query
from tests.baskets import messages
from tests.oracle import answer
from tests.shop import triples
from tests.worker.running import ask, validator
from worker.errors import Failure

ORDERS = [{"a": 5, "b": 2, "c": -1}, {"a": 1, "b": 3}, {"b": 2, "c": 4, "d": 1}]


def test_any_query_is_answered_for_the_stream_that_it_names(shop, work):
    shop.create(partitions=3)
    shop.send(messages(ORDERS), key="north")
    shop.send([{"items": {f"item-{n}": 1 for n in range(14)}}], key="south")
    work.start(keyed=True).wait_until_leading(3).wait_until_published(4)
    for query in (Query(min_share="30%"), Query(top_k=3, include=["c"], closed=True)):
        [reply] = ask(work.connection, work.topics, query, "north", explain=True)
        validator("output").validate(reply)
        assert triples(reply["patterns"]) == answer(ORDERS, query)
        assert "lift" in reply["patterns"][0]
    parts = ask(work.connection, work.topics, Query(min_utility=1), "south")
    assert [part["part"] for part in parts] == [1, 2, 3, 4]
    assert sum(len(part["patterns"]) for part in parts) == 2**14 - 1
    with pytest.raises(BadInput, match="no stream 'west'; its streams are 'north', 'south'"):
        ask(work.connection, work.topics, Query(), "west")


def test_costly_and_malformed_questions_do_no_harm(shop, work):
    shop.create()
    shop.send([{"items": {f"item-{n}": 1 for n in range(60)}}])
    worker = work.start(max_seconds=0.3, max_patterns=10**12, max_size=1, top_k=1).wait_until_published(1)
    [reply] = ask(work.connection, work.topics, Query(top_k=1, max_size=30, min_support=1))
    assert reply["transactions"] == 1
    parts = ask(
        work.connection, work.topics, Query(min_utility=10), budget={"max_seconds": 3600, "max_patterns": 50}
    )
    assert not parts[0]["complete"]

    queries = [
        {"top_k": -1},
        {"colour": 1},
        {"min_share": "1e999999"},
        {"include": ["\ud800"]},
        {"include": 1.5, "closed": 2},
        [1],
    ]
    budgets = [{"max_seconds": "nan"}, {"max_seconds": 10**400}, {"max_patterns": "x"}, 7]
    bad = [None, b"\xff", b"[]", b"[" * 60_000, b" " * 100_000]
    bad += [{"query": query} for query in queries] + [{"budget": budget} for budget in budgets]
    shop.send(bad, topic=work.topics.questions, key="bad")
    worker.wait_for(lambda: worker.metric("questions_total", outcome="refused") == len(bad), "the refusals")
    replies = worker.wait_for(
        lambda: [m for m in shop.read(work.topics.answers) if m.key() == b"bad"][len(bad) - 1 :],
        "the replies",
    )
    assert "cannot be read" in json.loads(replies[0].value())["error"]
    shop.send(messages(ORDERS))
    worker.wait_until_published(4)


def test_without_a_worker_the_asker_is_told_so(shop, work):
    with pytest.raises(Failure, match="check --group"):
        ask(work.connection, work.topics, Query())
    shop.create()
    work.drain()
    with pytest.raises(Failure, match=r"no worker .* answers"):
        ask(replace(work.connection, connect_timeout=1), work.topics, Query())
