"""Changelogs written by earlier versions. Never write these files again: add one for each new format."""

from datetime import timedelta
from decimal import Decimal

import pytest

from miner import Query
from tests.oracle import answer
from tests.worker.changelog import Writing, compacted, recovered, stored_in, triples
from tests.worker.running import settings
from worker.state.records import FORMAT, REPLAY, Progress, load
from worker.state.sets import SetName
from worker.state.table import CHANGES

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
    assert load(Progress, REPLAY, dict(stored)[REPLAY]).offsets == {"0": 3}


def test_it_still_knows_its_ids_and_can_be_written_on(stored):
    time = {"time": "2026-03-09T00:00:00Z"}
    again = [{"id": "n-2", "items": NORTH[0]} | time, {"id": "n-3", "items": {"tea": 9}} | time]
    [outcome] = Writing(SETTINGS, stored).count([*again, {"id": "n-4", "op": "cancel"}], stream="north")
    assert (outcome.duplicates, outcome.rejections) == (2, [])
    assert triples(recovered(SETTINGS, stored), "north") == answer(NORTH[:1], Query(min_utility=0))
