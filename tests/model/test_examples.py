"""Cases from real shops. Each goes through the product and the model, and its count is also stated here."""

from dataclasses import replace
from datetime import timedelta
from itertools import count
from random import Random

import pytest

from tests.model.cases import Case
from tests.model.interfaces import last_noon, through_leader, through_mine, through_worker
from tests.model.model import DAY, Message, Settings, View

MINUTE, HOUR = 60_000, 3_600_000
PRESENT = last_noon()
MARCH = PRESENT // DAY * DAY - 600 * DAY
WEEK, MONTH = (View("v", timedelta(days=days)) for days in (7, 30))
ALL = View("v")


def sales(times, stream="default", names=None):
    names = names or (f"{stream}-{time}-{number}" for number, time in enumerate(times))
    return [
        Message(order=name, stream=stream, items={"a": 1}, time=t)
        for t, name in zip(times, names, strict=False)
    ]


def every(step, many, first=MARCH):
    return [first + number * step for number in range(many)]


def line(order, name, item, op="add", **others):
    return Message(op, order, name, items={item: 5} if item else {}, time=item and MARCH, **others)


def case_of(messages, *views, edits="ops", history=(), **settings):
    messages = [
        replace(one, partition=0, offset=offset, timestamp=PRESENT - DAY + offset)
        for offset, one in enumerate(messages)
    ]
    has_streams = any(one.stream not in ("default", None) for one in messages)
    return Case(Settings(views, **settings), edits, PRESENT, has_streams, list(history), messages)


def by_mine(case, folder):
    return through_mine(case, [replace(one, partition=None) for one in case.messages], folder)


def by_leader(case):
    return through_leader(case, case.messages, Random(1))  # which chooses small batches


def by_worker(case, shop, sharding="plain"):
    return through_worker(case, case.messages, sharding, shop, Random(3))


def held(counts, stream="default", view="v"):
    """How many orders count, and how many wait."""
    return len(counts[view, stream].orders), counts[view, stream].waiting


def items_of(counts):
    return sorted("".join(sorted(order.amounts)) for order in counts["v", "default"].orders)


@pytest.mark.parametrize(
    ("good", "place", "misdated", "counted"), [(9000, 4000, 16, 3086), (9000, 9000, 2, 3086), (28, 28, 1, 28)]
)
def test_misdated_orders_wait_and_leave_the_window_alone(good, place, misdated, counted, tmp_path):
    times = every(14 * MINUTE, good)
    times[place:place] = every(MINUTE, misdated, MARCH + 250 * DAY)
    case = case_of(sales(times), MONTH)
    assert held(by_mine(case, tmp_path)) == held(by_leader(case)) == (counted, misdated)


def test_a_kiosks_wrong_month_leaves_the_other_shards_alone(shop):
    stores = [order for store in ("north", "south", "west") for order in sales(every(HOUR, 60), store)]
    kiosk = sales([*every(HOUR, 9), MARCH + 60 * DAY], "kiosk")
    counts = by_worker(case_of(kiosk + stores, WEEK), shop, "keyed")
    assert (held(counts, "north"), held(counts, "kiosk")) == ((60, 0), (9, 1))


def test_one_wrong_month_leaves_a_spread_group_alone(shop):
    case = case_of(sales([MARCH + 60 * DAY, *every(HOUR, 50)]), WEEK)
    assert held(by_worker(case, shop, "spread")) == (50, 1)


@pytest.mark.parametrize("step", [1, -1])
def test_a_file_has_one_window_in_any_row_order(step, tmp_path):
    times = every(HOUR, 500) + every(HOUR, 12, MARCH + 572 * HOUR)
    assert held(by_mine(case_of(sales(times)[::step], WEEK), tmp_path)) == (96, 0)


def test_stores_that_have_reopened_count_in_input_sorted_by_store():
    times = every(HOUR, 200, PRESENT - 22 * DAY) + every(MINUTE, 5, PRESENT - HOUR)
    counts = by_leader(case_of([order for store in "abcdefghi" for order in sales(times, store)], WEEK))
    assert [held(counts, store) for store in "abcdefghi"] == [(5, 0)] * 9


def test_the_orders_of_a_fast_till_wait_for_their_time(monkeypatch):
    monkeypatch.setattr("miner.common.times.now", lambda: PRESENT)
    times = [*every(1000, 100, PRESENT - 2 * MINUTE), PRESENT + 45_000]
    counts = by_leader(case_of(sales(times), View("v", timedelta(minutes=5)), View("all")))
    assert (held(counts), held(counts, view="all")) == ((100, 1), (101, 0))


def test_one_misdated_message_does_not_cut_the_history_off(shop):
    times = [946_684_800_000, *every(MINUTE, 30, MARCH + 9 * DAY)]
    live = [replace(order, order=None) for order in sales(times)]
    assert held(by_worker(case_of(live, ALL, history=sales(every(MINUTE, 800))), shop)) == (831, 0)


def test_lines_numbered_within_each_order_stay_apart():
    lines = [line(order, number, item) for order in "xyz" for number, item in ("1a", "2b")]
    assert items_of(by_leader(case_of(lines, ALL, lines=True))) == ["ab"] * 3


def test_a_live_line_leaves_the_rest_of_a_historic_order(shop):
    history = [line(order, order + item, item) for order in "xyz" for item in "ab"]
    live = [line("x", "xa", "c", "replace"), line("y", "yc", "c"), line("z", "za", None, "cancel")]
    case = case_of([line("w", None, None, "cancel"), *live], ALL, history=history, lines=True)
    assert items_of(by_worker(case, shop)) == ["abc", "b", "bc"]


@pytest.mark.parametrize("sequence", ["cancel line", "line cancel line"])
def test_a_cancel_wins_over_every_older_line(sequence):
    said = {"line": line("x", "x1", "a", version=1), "cancel": line("x", None, None, "cancel", version=2)}
    messages = [*map(said.get, sequence.split()), line("y", "y1", "b", version=1)]
    assert items_of(by_leader(case_of(messages, ALL, edits="versions", lines=True))) == ["b"]


def test_a_cancel_wins_over_a_line_that_waits_for_the_catalog():
    messages = [line("x", "x1", "b"), line("x", None, None, "cancel"), line("y", "y1", "a", catalog=1)]
    catalogs = {"a": {"cost": 1}}, {"a": {"cost": 1}, "b": {"cost": 1}}
    assert items_of(by_leader(case_of(messages, ALL, lines=True, catalogs=catalogs))) == ["a"]


def test_the_newer_edit_of_a_line_decides_across_partitions(shop):
    edits = [line(f"o{n}", f"l{n}", item, "replace") for item in "ab" for n in range(12)]
    case = case_of(edits, ALL, lines=True)
    newer_first = case.messages[12:] + case.messages[:12]
    counts = through_worker(case, newer_first, "plain", shop, Random(3))
    assert "b" in items_of(counts)


def test_a_version_that_dates_an_order_out_of_the_window_still_decides():
    versions = [(2, MARCH - 90 * DAY), (1, MARCH + HOUR)]
    edits = [
        Message(order="x", items={"b": version}, time=time, version=version) for version, time in versions
    ]
    others = [replace(order, version=1) for order in sales(every(HOUR, 100))]
    assert held(by_leader(case_of([*others, *edits], WEEK, edits="versions"))) == (100, 0)


@pytest.mark.parametrize("sold", [300, 2000])
def test_updates_of_old_orders_stay_out_of_a_count_window(sold):
    orders = [replace(order, version=1) for order in sales(every(MINUTE, sold), names=map(str, count(1)))]
    updates = [replace(order, items={"b": 1}, version=2) for order in orders[:50]]
    assert items_of(by_leader(case_of(orders + updates, View("v", 100), edits="versions"))) == ["a"] * 100


@pytest.mark.parametrize("lines", [False, True])
@pytest.mark.parametrize("window", [100, timedelta(hours=12)])
def test_receipt_numbers_may_begin_again_each_day(window, lines):
    orders = [
        Message(order=str(number), items={item: 1}, time=MARCH + day * DAY + number * MINUTE)
        for day, item in enumerate("abc")
        for number in range(300)
    ]
    counts = by_leader(case_of(orders, View("v", window), lines=lines))
    assert items_of(counts) == ["c"] * (100 if window == 100 else 300)


def test_an_id_is_free_again_after_a_cancel_even_for_the_same_basket():
    first, again = sales([MARCH, MARCH + 19 * DAY], names=["17", "17"])
    assert held(by_leader(case_of([first, Message("cancel", "17"), again], WEEK))) == (1, 0)


def test_a_short_view_does_not_move_the_end_of_a_long_one(tmp_path):
    times = every(14 * MINUTE, 3000) + every(MINUTE, 9, MARCH + 33 * DAY)
    counts = by_mine(case_of(sales(times), MONTH, View("day", timedelta(days=1))), tmp_path)
    assert (held(counts), held(counts, view="day")) == ((2699, 0), (103, 9))


def test_misdated_orders_of_last_month_do_not_pass_for_live_ones(tmp_path):
    times = every(14 * MINUTE, 3000) + every(MINUTE, 16, PRESENT - 30 * DAY)
    assert held(by_mine(case_of(sales(times), View("v", timedelta(days=90))), tmp_path)) == (3000, 16)


def test_a_misdated_order_with_a_known_id_leaves_the_real_one_alone():
    orders = sales([*every(HOUR, 50), MARCH + 300 * DAY], names=[*map(str, range(50)), "7"])
    assert held(by_leader(case_of(orders, WEEK))) == (50, 1)


@pytest.mark.parametrize("lines", [False, True])
def test_a_count_window_takes_versioned_orders_that_come_newest_first(lines):
    orders = [replace(order, version=1) for order in sales(every(-MINUTE, 2000))]
    orders[-100:] = [replace(order, items={"b": 1}) for order in orders[-100:]]
    case = case_of(orders, View("v", 100), edits="versions", lines=lines)
    assert items_of(by_leader(case)) == ["b"] * 100


def test_a_cancel_need_not_name_its_store():
    orders = sales(every(HOUR, 2), "north", ["1", "2"]) + sales([MARCH], "south", ["3"])
    counts = by_leader(case_of([*orders, Message("cancel", "2", stream=None)], ALL))
    assert (held(counts, "north"), held(counts, "south")) == ((1, 0), (1, 0))


def test_a_rise_over_a_year_is_incomplete_on_one_year_of_orders(tmp_path):
    case = case_of(sales(every(DAY, 365)), View("v", timedelta(days=365), compares=True))
    assert not by_mine(case, tmp_path)["v", "default"].is_complete


@pytest.mark.parametrize("later", [{}, {"b": {"cost": 0}}])
def test_an_item_leaves_its_category_when_the_catalog_takes_that_back(later):
    first = {item: {"cost": 0, "category": "A"} for item in "ab"}
    orders = [Message(order="x", items={"b": 1}), Message(order="y", items={"a": 1}, catalog=1)]
    case = case_of(orders, View("v", by_category=True), catalogs=(first, {"a": first["a"]} | later))
    assert items_of(by_leader(case)) == ["A", "b"]


def test_history_waits_for_the_cost_that_the_catalog_lacks(shop):
    history = [Message(order=item, items={item: 5}, time=MARCH) for item in "ab"]
    live = [
        Message(order="x", items={"a": 5}, time=MARCH + DAY),
        Message(order="y", items={"a": 6}, catalog=1),
    ]
    catalogs = {"a": {"cost": 1}}, {"a": {"cost": 1}, "b": {"cost": 2}}
    counts = by_worker(case_of(live, ALL, history=history, catalogs=catalogs), shop)
    assert sorted(sum(order.amounts.values()) for order in counts["v", "default"].orders) == [3, 4, 4, 5]
