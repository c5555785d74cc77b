"""Changelogs written by earlier versions. Never write these files again: add one for each new format."""

from datetime import timedelta
from decimal import Decimal

import pytest

from miner import Query
from miner.view import View
from tests.oracle import answer
from tests.worker.changelog import Writing, compacted, recovered, stored_in, triples
from tests.worker.running import settings
from tests.worker.shard import Led, left_by
from worker.state.records import FORMAT, REPLAY, ReplayProgress, load
from worker.state.replica import Replica
from worker.state.table import CHANGES, SetName

SETTINGS = settings(window=timedelta(days=30), stream_field="store", min_utility="0.000001", gross=True)
# The stream had a window of three days at first, which two more orders left. One was cancelled, one replaced.
NORTH = [
    {"milk": Decimal("0.70"), "tea": Decimal("1.20")},
    {"café": Decimal("2.000001"), "milk": Decimal("-0.25")},
]


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request):
    return stored_in(request.param)


@pytest.mark.parametrize("cleaner", [list, compacted])
def test_it_opens_with_all_that_it_held(stored, cleaner):
    replica = recovered(SETTINGS, cleaner(stored))
    south = SetName("", "süd/1")
    assert triples(replica, "north") == answer(NORTH, Query(min_utility=0))
    assert triples(replica, "süd/1") == [(("tea",), 999_999_999, 1)]
    assert (replica.version(*south), replica.table.get(south.key(CHANGES))) == (7, b'"tea"')
    assert (replica.state.epoch, replica.state.positions) == ("0123abcd", {0: 9, 1: 2})
    assert load(ReplayProgress, REPLAY, dict(stored)[REPLAY]).offsets == {"0": 3}


def test_it_still_knows_its_ids_and_can_be_written_on(stored):
    time = {"time": "2026-03-09T00:00:00Z"}
    again = [{"id": "n-2", "items": NORTH[0]} | time, {"id": "n-3", "items": {"tea": 9}} | time]
    [outcome] = Writing(SETTINGS, stored).count([*again, {"id": "n-4", "op": "cancel"}], stream="north")
    assert (outcome.duplicates, outcome.rejections) == (2, [])
    assert triples(recovered(SETTINGS, stored), "north") == answer(NORTH[:1], Query(min_utility=0))


LINES = {
    "lines": True,
    "line_id_field": "line",
    "version_field": "v",
    "currency_field": "currency",
    "catalog_topic": "catalog",
    "rows_topic": "rows",
    "changes_topic": "changes",
    "views": (
        View(name="items", query=Query(top_k=9), window=timedelta(days=7)),
        View(name="kinds", query=Query(top_k=9), window=100, level="kind", total=True),
    ),
}


def line_catalog(led):
    for item, kind in (("tea", "drink"), ("jam", "food")):
        led.catalog.set(item, {"cost": 1, "label": item.title(), "kind": kind})


@pytest.mark.parametrize("number", range(2, FORMAT + 1))
def test_lines_views_labels_and_waiting_orders_open_too(number):
    """Order a has line 1 (tea, 3) and waits for line 5 (egg, 17). Order b has 2 (jam, 13) and 3 (tea, 7)."""

    def line(number, order, item, version, **more):
        priced = {"item": item, "quantity": 1, "price": 100, "time": "2026-03-08T10:00:00Z"}
        return {"line": number, "id": order, "v": version, "currency": "EUR"} | priced | more

    records = stored_in(f"{number}-lines")
    follower = Replica(settings(), 1, follows=True)
    follower.read(records)
    list(follower.restore(claimed=False))
    assert triples(follower, "total", "kinds") == [
        (("drink", "food"), 18, 1),
        (("food",), 12, 1),
        (("drink",), 8, 2),
    ]
    assert follower.labels == {"tea": "Tea", "jam": "Jam"}

    led = Led(left_by(records, [None] * 7), **LINES)
    line_catalog(led)
    led.catalog.set("egg", {"cost": 1})
    led.count(
        line(2, "a", "jam", version=4),
        line(6, "c", "tea", 1, currency="USD"),
        {"line": 3, "op": "cancel", "v": 2},
    )
    assert led.rejected() == [(8, "other_currency")]
    assert triples(led.replica, view="items") == [
        (("egg", "tea"), 18, 1),
        (("egg",), 16, 1),
        (("jam",), 12, 1),
        (("tea",), 2, 1),
    ]
    assert led.latest("items")["default"]["version"] == number + 1
