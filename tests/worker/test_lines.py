"""Order lines as messages count once, wherever a leader stops."""

from collections import Counter
from datetime import timedelta
from random import Random

import pytest

from miner.common.amounts import MAX_LINES
from tests.oracle import answer
from tests.shop import triples
from tests.worker.changelog import compacted
from tests.worker.shard import Led, left_by

START, MINUTE = 1_600_000_000, 60


def events(random, count):
    """Lines that are added, edited, moved to another order and deleted."""
    for number in range(count):
        line = random.randrange(max(0, number - 40), number + 1) if random.random() < 0.4 else number
        order = max(1, number // 3 - random.randrange(8))
        head = {"line": line, "id": order, "time": START + order * MINUTE}
        priced = {"item": random.choice("abcdef"), "utility": random.randint(-2, 9)}
        yield head | ({"op": "cancel"} if random.random() < 0.1 else priced)


def present(sent):
    orders = {}
    for line in {event["line"]: event for event in sent}.values():
        if "item" in line:
            orders.setdefault(line["id"], Counter()).update({line["item"]: line["utility"]})
    return list(orders.values())


@pytest.mark.parametrize("window", [None, 50, timedelta(hours=1)])
def test_leaders_that_keep_taking_over_agree_with_one_that_never_stopped(window):
    random, given = Random(7), {"lines": True, "line_id_field": "line", "window": window, "top_k": 20}
    given |= {"unique_line_ids": True}
    sent, steady, led = list(events(random, 1200)), Led(**given), Led(**given)
    for begin in range(0, len(sent), 60):
        led.source.send(*sent[begin : begin + 60])
        if random.random() < 0.5:
            led.failure = RuntimeError("killed before its commit")
            with pytest.raises(RuntimeError):
                led.count()
            killed = left_by(compacted(led.changelog()), led.source.messages)
            killed.commits.append(led.written("patterns"))
            led = Led(killed, **given)
        ours, theirs = (
            led.count().latest()["default"],
            steady.count(*sent[begin : begin + 60]).latest()["default"],
        )
        assert ours | {"published_at": 0} == theirs | {"published_at": 0}
    assert led.rejected() == steady.rejected() == []
    if window is None:
        assert triples(ours["patterns"]) == answer(present(sent), led.settings.query)


def test_a_line_whose_move_would_overflow_is_rejected():
    def line(order, name, item, utility):
        return {"id": order, "line": name, "item": item, "utility": utility}

    led = Led(lines=True, line_id_field="line", unique_line_ids=True, top_k=3, decimals=12)
    led.count(line("B", "b1", "a", 1), line("A", "a1", "a", 5_000_000), line("A", "a2", "b", 1))
    assert led.count(line("B", "a2", "b", 5_000_000)).rejected() == [(3, "overflow")]


def test_only_the_lines_beyond_an_orders_limit_are_rejected():
    lines = [{"id": "A", "line": number, "item": "a", "utility": 1} for number in range(MAX_LINES + 1)]
    led = Led(lines=True, line_id_field="line", top_k=1).count(*lines, lines[0] | {"utility": 2})
    assert led.rejected() == [(MAX_LINES, "too_many_items")]
    assert led.latest()["default"]["total_utility"] == MAX_LINES + 1
