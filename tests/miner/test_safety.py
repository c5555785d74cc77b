"""Interrupts, threads, huge amounts and shortened windows leave a miner right."""

import gc
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from miner import BadInput, Miner, Query, Streams, TotalOverflow, View, read
from miner.batch import CANCEL, REPLACE
from miner.ledger.admission import Admitter
from miner.ledger.ledger import Ledger
from miner.ledger.store import Store
from miner.window import parse_window, spell_window
from tests.miner.batches import DAY, HOUR, NOON, batch, span, totals

TEA = {"items": {"milk": 1, "tea": 2}}
HUGE = 4_700 * 10**9  # two such orders pass 64 bits


@pytest.mark.parametrize(
    ("owner", "step", "is_counted"),
    [
        (Admitter, "admit", False),
        (Store, "add", True),
        (Ledger, "move", True),
        (Store, "compacted", True),
    ],
)
def test_ctrl_c_during_add_counts_all_or_nothing(owner, step, is_counted, monkeypatch, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    miner, orders = Miner(Query(top_k=1), window=4), [TEA | {"id": n} for n in range(3000)]
    miner.add([{"items": {"jam": 1}}])
    before, original = list(miner.patterns()), getattr(owner, step)
    with monkeypatch.context() as patch:
        patch.setattr(owner, step, lambda *given: (signal.raise_signal(signal.SIGINT), original(*given))[1])
        with pytest.raises(KeyboardInterrupt) as caught:
            miner.add(orders)
    after = [(("milk", "tea"), 12, 4)]
    assert list(miner.patterns()) == (after if is_counted else before)
    assert hasattr(caught.value, "__notes__") == is_counted
    miner.add(orders)
    assert list(miner.patterns()) == after
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_change_that_fails_midway_gives_no_wrong_answer_later(monkeypatch):
    miner = Miner()
    with monkeypatch.context() as patch:
        patch.setattr(Store, "add", lambda *_: np.empty(2**60, np.int8))
        with pytest.raises(MemoryError):
            miner.add([TEA])
    with pytest.raises(RuntimeError, match="failed midway"):
        miner.patterns()


def test_threads_take_turns():
    miner = Miner(Query(top_k=3), window=3000)
    orders = batch({"items": {"milk": 1, "tea": 2, f"{n}": 0}} for n in range(500))

    def work(role):
        for _ in range(25):
            if role == "add":
                miner.add(orders)
            elif role == "recommend":
                assert all(one.confidence == 1 for one in miner.recommend(["milk"], k=1))
            elif result := miner.patterns():
                assert result[0] == (("milk", "tea"), 3 * result.transactions, result.transactions)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(work, ["add", "add", "patterns", "patterns", "recommend"]))
    assert miner.size.transactions == 3000


@pytest.mark.parametrize(
    "index", [2, -1, np.int64(0), slice(None, None, -2), [3, 0, 0], np.array([-2]), np.arange(4) % 2 == 1, []]
)
def test_a_batch_is_indexed_as_an_array_is(index):
    orders = batch({"id": str(n), "items": dict.fromkeys("abcd"[: n + 1], n), "time": n} for n in range(4))
    rows, taken = np.atleast_1d(np.arange(4)[index]).tolist(), orders[index]
    assert (taken.ids, taken.times.tolist()) == (list(map(str, rows)), rows)
    assert (taken.rows.utility // 10**6).tolist() == [n for n in rows for _ in range(n + 1)]


@pytest.mark.parametrize("index", [4, -5, [0, 9], np.ones(3, bool), [0.5], [[1]]])
def test_an_index_that_an_array_refuses_is_refused(index):
    with pytest.raises(IndexError):
        batch([TEA] * 4)[index]


def test_stores_can_share_an_order_number_and_each_has_a_result(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("store,order,item,amount\nLeeds,1,tea,2\nYork,1,tea,2\nYork,2,jam,5\n")
    miner = Miner(Query(top_k=1))
    miner.add(read(path, stream_column="store"))
    assert totals(miner) == {"tea": 4, "jam": 5}
    results = {name: list(store.patterns()) for name, store in miner.streams.items()}
    assert results == {"Leeds": [(("tea",), 2, 1)], "York": [(("jam",), 5, 1)]}


@pytest.mark.parametrize(("total", "rejected"), [(False, [1]), (True, [1, 3])])
def test_an_order_that_does_not_fit_is_rejected_and_the_rest_go_on(total, rejected):
    streams = Streams([View(total=total)])
    amounts = [("x", HUGE), ("x", -HUGE), ("x", 1), ("y", HUGE)]
    outcome = streams.accept(batch({"stream": stream, "items": {"tea": n}} for stream, n in amounts))
    assert [rejection[:2] for rejection in outcome.rejections] == [(row, "overflow") for row in rejected]
    assert totals(streams.miner("", "x")) == {"tea": HUGE + 1}


@pytest.mark.parametrize("engine", ["iihum", "fuup"])
@pytest.mark.parametrize("window", [1000, span(1000 * HOUR)])
def test_room_is_judged_after_expiry(window, engine):
    miner = Miner(Query(top_k=1), window=window, engine=engine)
    for first in 0, 100_000:
        orders = batch([{"items": {"gold": 10**8}}])[np.zeros(100_000, int)]
        miner.add(replace(orders, times=-(10**12) + (first + np.arange(100_000)) * HOUR))
        assert list(miner.patterns()) == [(("gold",), 10**11, 1000)]


def test_a_replace_or_a_cancel_makes_room():
    miner, gold = Miner(), {"id": "1", "items": {"gold": HUGE}}
    miner.add(batch([gold, gold | {"op": REPLACE, "items": {"gold": HUGE + 1}}]))
    miner.add(batch([gold | {"op": REPLACE, "items": {"gold": HUGE + 2}}]))
    with pytest.raises(TotalOverflow, match="id '2'"):
        miner.add(batch([gold | {"id": "2"}]))
    miner.add(batch([{"id": "1", "op": CANCEL}, gold | {"id": "2"}]))
    assert totals(miner) == {"gold": HUGE}


def test_whole_amounts_in_a_currency_of_large_numbers_need_no_decimals():
    orders = batch([{"items": {"motorbike": 9 * 10**8}}])[np.zeros(20_000, int)].fitted()
    miner = Miner(Query(top_k=1))
    miner.add(orders[:10_000])
    miner.add(orders[10_000:])
    miner.add([{"items": {"motorbike": 7}}])
    assert list(miner.patterns()) == [(("motorbike",), 18 * 10**12 + 7, 20_001)]
    with pytest.raises(BadInput, match="decimals"):
        miner.add([{"items": {"motorbike": "0.000001"}}])


@pytest.mark.parametrize("window", [1000, span(DAY)])
def test_a_shortened_window_holds_little_memory_during_and_after_recovery(window):
    orders = batch([{"items": dict.fromkeys("abcdefghij", 1)}])[np.zeros(2000, int)]
    long = Streams([View(window=span(999 * DAY)), View(name="count", window=10**6)])
    days = (replace(orders, times=np.full(2000, NOON + day * DAY)) for day in range(100))
    updates = [long.accept(day).update for day in days]
    whole = long.miner("", "default").nbytes

    def recovered():
        streams = Streams([View(window=window)])
        for update in updates:
            streams.restore(update)
            streams.resume(long.stored())
        return streams

    recovered()  # which loads the kernels
    tracemalloc.start()
    try:
        short = recovered()
        gc.collect()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert short.size.transactions == (1000 if window == 1000 else 2000)
    assert held < peak < whole / 8


@pytest.mark.parametrize(
    "text", ["200.0001d", "9999999w", "0.001s", "90m", "1.5h", "36h", "50000", "1000000d"]
)
def test_a_windows_spelling_is_read_back(text):
    assert parse_window(spell_window(parse_window(text))) == parse_window(text)
