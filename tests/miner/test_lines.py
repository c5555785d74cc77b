"""Orders that come one line at a time: worked examples and limits. `tests/model` has the combinations."""

import pickle
from collections import Counter

import pytest

from miner import BadInput, Miner, Query
from miner.batch import CANCEL, INSERT, TRUNCATE, UPDATE
from miner.common.amounts import MAX_LINES
from tests.miner.batches import HOUR, NOON, batch, span, totals

EVERYTHING = Query(min_utility=1)


def lines(*messages):
    return batch(messages, are_lines=True)


def line(line_id, order, item, amount, **others):
    return {"line": line_id, "id": order, "items": {item: amount}, **others}


@pytest.mark.parametrize(("unique_line_ids", "expected"), [(False, (3, 9)), (True, (1, 3))])
def test_a_lines_id_belongs_to_its_order_unless_ids_are_unique(unique_line_ids, expected):
    miner = Miner(unique_line_ids=unique_line_ids)
    miner.add(lines(*(line(str(n), order, "tea", n) for order in "ABC" for n in (1, 2))))
    assert (miner.size.transactions, totals(miner)["tea"]) == expected


def test_a_cancel_by_a_lines_id_alone_names_the_option_that_it_needs():
    with pytest.raises(BadInput, match="--unique-line-ids"):
        Miner().add(lines(line("1", "A", "tea", 1), {"op": CANCEL, "line": "1"}))


@pytest.mark.parametrize("size", [1, 9])
def test_a_truncate_ends_every_line(size):
    before = line("1", "A", "tea", 1, op=INSERT), line("2", "B", "jam", 2, op=INSERT)
    after = line("3", "A", "milk", 4, op=INSERT), line("2", "C", "jam", 8, op=INSERT)
    miner, changes = Miner(unique_line_ids=True), [*before, {"op": TRUNCATE}, *after]
    for first in range(0, len(changes), size):
        miner.add(lines(*changes[first : first + size]))
    assert (miner.size.transactions, totals(miner)) == (2, {"milk": 4, "jam": 8})


def test_an_order_is_replaced_once_however_many_of_its_lines_change():
    miner = Miner(EVERYTHING)
    miner.add(lines(line("1", "A", "tea", 1)))
    outcome = miner.add(lines(line("2", "A", "jam", 2), line("1", "A", "tea", 3), line("3", "A", "tea", 4)))
    assert (outcome.update.size, outcome.counted, totals(miner)) == (1, 3, {"tea": 7, "jam": 2})


def test_two_tills_can_give_the_same_line_id():
    miner = Miner(unique_line_ids=True)
    miner.add(lines(line("1", "A", "tea", 1, stream="x"), line("1", "A", "jam", 2, stream="y")))
    miner.add(lines({"op": CANCEL, "line": "1", "stream": "y"}))
    assert totals(miner) == {"tea": 1}


@pytest.mark.parametrize("how", ["version", "replay"])
@pytest.mark.parametrize("newer", [line("1", "A", "tea", 3), {"op": CANCEL, "line": "1", "id": "A"}])
def test_an_older_message_does_not_undo_a_newer_one(how, newer):
    places = [{"version": n} if how == "version" else {"at": (0, n), "replayed": n == 1} for n in (1, 2)]
    miner = Miner()
    miner.add(lines(newer | places[1]))
    assert miner.add(lines(line("1", "A", "tea", 1) | places[0])).duplicates == 1
    assert totals(miner) == newer.get("items", {})


def test_a_line_that_is_sent_again_keeps_its_price():
    miner = Miner()
    miner.add(lines(line("1", "A", "tea", 1, content=77, at=(0, 0))))
    assert miner.add(lines(line("1", "A", "tea", 5, content=77, at=(0, 1)))).duplicates == 1
    assert totals(miner) == {"tea": 1}


def test_an_edit_to_an_order_that_has_left_is_late():
    miner = Miner(window=2)
    for number in "123":
        miner.add(lines(line(number, number, "tea", 1, op=INSERT)))
    assert miner.add(lines(line("1", "1", "jam", 9, op=UPDATE))).late == 1
    assert totals(miner) == {"tea": 2}


def test_a_bad_line_is_rejected_and_its_neighbours_count():
    miner = Miner(window=span(HOUR))
    many = [line(None, "B", "jam", 1, time=NOON)] * (MAX_LINES + 1)
    huge = [line(None, "C", "gold", 5 * 10**12, time=NOON)] * 2
    others = (
        line("1", "A", "tea", 1, time=NOON),
        line("2", "A", "tea", 1, time=2 * NOON),
        line("3", None, "tea", 1),
    )
    outcome = miner.accept(lines(*others, *many, *huge))
    reasons = Counter(rejection.reason for rejection in outcome.rejections)
    assert reasons == {"future_time": 1, "bad_id": 1, "too_many_items": 1, "overflow": 2}
    assert totals(miner) == {"tea": 1, "jam": MAX_LINES}
    with pytest.raises(BadInput, match="line 2: the line does not name its order"):
        miner.add(lines(line("4", "A", "tea", 1, time=NOON), others[2]))
    assert totals(miner) == {"tea": 1, "jam": MAX_LINES}


@pytest.mark.parametrize("unique_line_ids", [False, True])
def test_lines_are_bounded_by_the_window(unique_line_ids):
    miner, sizes = Miner(window=1000, unique_line_ids=unique_line_ids), []
    for first in range(0, 40_000, 500):
        miner.add(lines(*(line(str(n), str(n // 4), "tea", 1) for n in range(first, first + 500))))
        sizes.append(len(pickle.dumps(miner)))
    assert totals(miner) == {"tea": 4000}
    assert max(sizes[40:]) < 1.1 * max(sizes[:40])
    assert max(sizes) < 4000 * 140  # with their orders, and what is not yet compacted
