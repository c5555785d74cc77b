"""Order lines as messages count once, wherever a leader stops."""

from collections import Counter
from datetime import timedelta
from random import Random

import pytest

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
