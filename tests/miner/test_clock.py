"""No single order moves the clock far, and ordinary input still ends at its newest time."""

from random import Random

import pytest

from miner import BadInput, Miner, Streams, View
from miner.clock import to_time
from miner.view import TOTAL
from tests.miner.orders import DAY, HOUR, MINUTE, NOON, batch, span

NOW, MONTH = NOON + 2000 * DAY, 30 * DAY
YEAR = [NOON + n * 9 * HOUR for n in range(1000)]


def orders(times, **others):
    return [{"items": {"tea": 1}, **others} | ({} if time is None else {"time": time}) for time in times]


def fed(messages, window, size):
    miner, rejected = Miner(window=span(window)), []
    for first in range(0, len(messages), size):
        outcome = miner.accept(batch(messages[first : first + size]), NOW)
        rejected += [(first + row, reason) for row, reason, _ in outcome.rejections]
    return miner, rejected


def natural(times, window):
    return max(times), sum(time > max(times) - window for time in times)


def state(miner):
    return to_time(miner.span.through), miner.size.transactions


@pytest.mark.parametrize("size", [1, 7, 2000])
@pytest.mark.parametrize("place", [0, 20, 500, 1000])
@pytest.mark.parametrize("stray", [NOON + 800 * DAY, None])
def test_one_stray_or_missing_time_does_not_move_the_window(stray, place, size):
    times = YEAR if size > 1 else YEAR[:150]
    miner, rejected = fed(orders([*times[:place], stray, *times[place:]], arrival=NOW), MONTH, size)
    assert state(miner) == natural(times, MONTH)
    assert len(rejected) + miner._streams.ahead == 1
    if size > len(times) > place:
        assert rejected == [(place, "stray_time" if stray else "missing_time")]


def test_a_till_with_the_wrong_year_never_takes_the_clock_along():
    times = [time + 365 * DAY * (n % 10 == 3) for n, time in enumerate(YEAR[:600])]
    miner, _ = fed(orders(times), MONTH, 5)
    assert state(miner) == natural([time for n, time in enumerate(times) if n % 10 != 3], MONTH)


def test_a_few_strays_in_a_row_delete_nothing():
    miner, _ = fed(orders([*YEAR[:500], *[NOON + 800 * DAY] * 10, *YEAR[500:520]]), MONTH, 5)
    assert state(miner) == natural(YEAR[:520], MONTH)


def test_the_library_names_a_stray():
    stray = {"id": "A-7", "items": {"tea": 1}, "time": NOON + 800 * DAY}
    with pytest.raises(BadInput, match=r"transaction 1 \(id 'A-7'\): its time is far ahead"):
        Miner(window=span(MONTH)).add(batch([stray, *orders(YEAR)]))
    with pytest.warns(UserWarning, match="order 'A-7' has the time 2022-03-11T12:00:00Z"):
        Miner(window=span(MONTH)).add(batch([*orders(YEAR), stray]))
    with pytest.raises(BadInput, match="transaction 1001: it has no time"):
        Miner(window=span(MONTH)).add(batch(orders([*YEAR, None, None, None])))


def shop_hours(random, count):
    return sorted(NOON + random.randrange(60) * DAY + random.randrange(8 * HOUR) for _ in range(count))


SHAPES = {
    "three orders": lambda random: [NOON, NOON + 40 * DAY, NOON + 400 * DAY],
    "twenty and one": lambda random: [NOON] * 20 + [NOON + 40 * DAY],
    "sparse": lambda random: sorted(random.sample(range(NOON, NOON + 900 * DAY), 100)),
    "shuffled": lambda random: random.sample(shop_hours(random, 3000), 3000),
    "newest first": lambda random: shop_hours(random, 3000)[::-1],
    "store by store": lambda random: [time for _ in range(5) for time in shop_hours(random, 600)],
    "the first of a morning": lambda random: [*shop_hours(random, 3000), NOON + 60 * DAY],
    "two after a long break": lambda random: [*YEAR, NOON + 800 * DAY, NOON + 800 * DAY + MINUTE],
}


@pytest.mark.parametrize("window", [HOUR, MONTH])
@pytest.mark.parametrize("shape", SHAPES)
def test_ordinary_input_ends_at_its_newest_time(shape, window):
    for seed, size in enumerate([5000, 5000, 100]):
        times = SHAPES[shape](Random(seed))
        miner, rejected = fed(orders(times), window, size)
        assert (state(miner), rejected) == (natural(times, window), [])


@pytest.mark.parametrize("size", [100, 3000])
def test_orders_without_a_time_are_dated_by_their_arrival_around_one_that_has_one(size):
    undated = orders([None] * 1000, arrival=NOW - MINUTE)
    miner, rejected = fed([*undated, *orders([NOW - DAY]), *undated], 7 * DAY, size)
    assert (miner.size.transactions, rejected) == (2001, [])


def test_a_live_order_among_old_ones_waits_and_counts_when_they_catch_up():
    times = [NOW - n * 9 * HOUR for n in range(300, 0, -1)]
    miner, rejected = fed(orders([*times[:50], NOW, *times[50:]], arrival=NOW), MONTH, 100)
    assert (state(miner), rejected) == (natural([*times, NOW], MONTH), [])


@pytest.mark.parametrize("count", [1, 100])
def test_all_streams_share_a_clock_that_goes_on_with_live_input(count):
    streams = Streams([View(name="hour", window=span(HOUR)), View(name="day", window=span(DAY))])
    streams.accept(batch(orders([NOW - 2 * HOUR], stream="x") + orders([NOW] * count, stream="y")), NOW)
    assert [streams.transactions(view, store) for view in ("hour", "day") for store in "xy"] == [
        0,
        count,
        1,
        count,
    ]
    streams.take_changed()
    streams.advance(NOW + 2 * HOUR)
    assert streams.take_changed() == {"hour": ["y"], "day": []}
    streams.accept(batch(orders([NOW + MINUTE], stream="x")), NOW + 2 * HOUR)
    assert (streams.end, streams.transactions("hour", "y")) == (NOW + 2 * HOUR, 0)


def test_replayed_history_never_meets_the_wall_clock_even_after_an_order_without_a_time():
    streams = Streams([View(window=span(MONTH))])
    for messages in orders([None], arrival=NOW), orders(YEAR[:3]), orders(YEAR[3:]):
        streams.accept(batch(messages), NOW)
        streams.advance(NOW + MINUTE)
    assert (streams.end, streams.transactions("", "default")) == natural(YEAR, MONTH)


def test_a_stream_that_its_window_has_emptied_is_forgotten():
    streams = Streams([View(window=span(MONTH))])
    streams.accept(batch(orders(YEAR[:5], stream="closed")), NOW)
    streams.accept(batch(orders(YEAR, stream="open")), NOW)
    assert (list(streams), streams.take_changed()) == (["open"], {"": ["closed", "open"]})
    assert streams.patterns("", "closed").transactions == 0


def test_parts_of_one_input_can_be_given_the_same_window():
    streams = Streams(
        [View(name="each", window=span(MONTH)), View(name="all", window=span(MONTH), total=True)]
    )
    streams.pin(YEAR[200])
    streams.accept(batch(orders(YEAR[:600])), NOW)
    for pinned, reached, inside in (200, 0, (80, 80)), (560, 620, (59, 80)), (620, 610, (69, 59)):
        streams.pin(YEAR[pinned])
        streams.reach(YEAR[reached])
        assert (streams.transactions("each", "default"), streams.transactions("all", TOTAL)) == inside
        assert to_time(streams.patterns("all", TOTAL).window.through) == YEAR[pinned]
