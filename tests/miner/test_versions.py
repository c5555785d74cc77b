"""An order's adds, replaces, cancels and replays: worked examples. `tests/model` has the combinations."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from miner import Miner
from miner.batch import ADD, CANCEL, INSERT, REPLACE, TRUNCATE, UPDATE
from tests.miner.batches import HOUR, MINUTE, NOON, batch, span, totals


def order(amount, **others):
    return {"id": "1", "items": {"tea": amount}, **others}


@pytest.mark.parametrize("newest", [3, 1])
def test_a_replayed_replace_keeps_its_place(newest):
    miner = Miner()
    miner.add(batch([order(1, at=(0, 0), arrival=NOON), order(newest, op=REPLACE, at=(0, 2), arrival=NOON)]))
    outcome = miner.add(batch([order(2, op=REPLACE, at=(0, 1), arrival=NOON + 1, replayed=True)]))
    assert (outcome.duplicates, totals(miner)) == (1, {"tea": newest})


def test_a_topic_whose_offsets_begin_again_still_replaces():
    miner = Miner()
    miner.add(batch([order(1, at=(0, 900)), order(2, op=REPLACE, at=(0, 0))]))
    assert totals(miner) == {"tea": 2}


@pytest.mark.parametrize("window", [None, 5, span(HOUR)])
def test_a_cancel_that_overtakes_its_order_is_remembered(window):
    miner = Miner(window=window)
    assert miner.add([{"id": "1", "op": "cancel"}]).unmatched == 1
    miner.add([order(1), {"items": {"jam": 1}}])
    assert totals(miner) == {"jam": 1}


def test_an_add_that_comes_again_after_a_replace_is_a_duplicate_and_another_is_a_conflict():
    miner = Miner()
    miner.add(batch([order(1), order(2, op=REPLACE)]))
    outcome = miner.accept(batch([order(1), order(3)]))
    assert (outcome.duplicates, outcome.rejections[0][:2], totals(miner)) == (1, (1, "conflict"), {"tea": 2})


@pytest.mark.parametrize("window", [40, span(HOUR)])
def test_a_replace_without_a_time_keeps_its_orders_time_and_is_late_once_that_has_left(window):
    def others(first, last):
        return batch({"items": {"jam": 1}, "time": NOON + n * MINUTE} for n in range(first, last))

    miner = Miner(window=window)
    miner.add(batch([order(1, time=NOON)]))
    miner.add(others(0, 30))
    assert miner.add(batch([order(2, op=REPLACE)])).counted == 1
    assert totals(miner)["tea"] == 2
    for first, last in (30, 62), (62, 2000):  # it is still remembered, and then forgotten
        miner.add(others(first, last))
        assert miner.add(batch([order(last, op=REPLACE)])).late == 1
        assert "tea" not in totals(miner)


def test_a_replace_that_seemed_late_counts_when_its_add_comes():
    miner = Miner(window=2)
    miner.add({"id": n, "items": {"jam": 1}} for n in "abc")
    assert miner.add([order(2, op="replace")]).late == 1
    miner.add([order(1)])
    assert totals(miner) == {"jam": 1, "tea": 2}


def test_input_that_only_ever_replaces_keeps_counting_under_a_window():
    miner = Miner(window=3)
    for number in range(10):
        miner.add([{"id": number, "op": "replace", "items": {"tea": number}}])
    assert totals(miner) == {"tea": 7 + 8 + 9}


@pytest.mark.parametrize("op", [ADD, REPLACE])
def test_what_was_sent_is_compared_and_not_its_price(op):
    miner = Miner()
    miner.add(batch([order(1, content=77, at=(0, 0))]))
    assert miner.add(batch([order(5, content=77, op=op, at=(0, 1))])).duplicates == 1
    assert miner.add(batch([order(1, content=78)])).duplicates == 1  # the same order from a file, say
    assert totals(miner) == {"tea": 1}


def test_a_truncate_ends_all_streams_and_a_delete_finds_its_own():
    miner = Miner()
    miner.add(batch([order(1, stream="x"), {"op": TRUNCATE, "stream": ""}, order(2, stream="y")]))
    miner.add(batch([order(4, stream="x"), order(8, id="2", stream="z")]))
    assert totals(miner) == {"tea": 14}
    cancels = [{"id": order_id, "op": CANCEL, "stream": ""} for order_id in "239"]
    assert miner.add(batch([order(16, id="3", stream="w"), *cancels])).unmatched == 1
    assert totals(miner) == {"tea": 6}


@pytest.mark.parametrize("size", [1, 9])
@pytest.mark.parametrize(("are_keys", "left"), [(True, {}), (False, {"tea": 2})])
def test_an_update_moves_an_order_to_another_stream_if_its_id_is_a_tables_key(are_keys, left, size):
    miner = Miner()
    changes = [
        order(1, op=INSERT, stream="x"),
        order(2, op=UPDATE, stream="y"),
        order(3, op=UPDATE, stream="x"),
    ]
    for first in range(0, 3, size):
        part = changes[first : first + size]
        outcome = miner.add(batch(part, ids_are_keys=np.full(len(part), are_keys)))
        assert outcome.counted == min(size, 3)
    assert {name: totals(store) for name, store in miner.streams.items()} == {"x": {"tea": 3}, "y": left}


def test_a_pickled_miner_knows_its_orders_in_another_process():
    miner = Miner(window=5)
    miner.add([order(1)])
    code = f"import pickle, sys; print(pickle.load(sys.stdin.buffer).add([{order(1)}]))"
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(miner), capture_output=True)
    assert done.stdout == b"<Outcome: 0 counted, 1 duplicates>\n"
