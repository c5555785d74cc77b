"""A few misdated orders wait and do not move the clock, and ordinary input ends at its newest time."""

from random import Random

import pytest

from miner import Miner, Streams, View
from miner.common.times import to_time
from miner.ledger.clock import read_together
from miner.view import TOTAL
from tests.miner.batches import DAY, HOUR, MINUTE, NOON, batch, span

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
    assert (rejected, miner.patterns().waiting) == ([], 1)


@pytest.mark.parametrize("size", [5, 9016])
def test_sixteen_misdated_orders_in_a_backfill_wait(size):
    spring = [NOON + n * 14 * MINUTE for n in range(9000)]
    miner, _ = fed(orders([*spring[:4000], *[NOON + 240 * DAY] * 16, *spring[4000:]]), MONTH, size)
    assert (state(miner), miner.patterns().waiting) == (natural(spring, MONTH), 16)


def test_a_till_with_the_wrong_year_never_ends_the_window():
    times = [NOON + n * 14 * MINUTE + 365 * DAY * (n % 50 == 3) for n in range(20_000)]
    miner, _ = fed(orders(times), MONTH, 500)
    assert state(miner) == natural([time for time in times if time < NOON + 365 * DAY], MONTH)
    assert miner.patterns().waiting == 400


def test_misdated_orders_that_end_the_window_for_a_while_delete_nothing():
    quiet, wrong = YEAR[:500], [NOON + 800 * DAY] * 900
    busy = [YEAR[500] + n * 1000 for n in range(10_000)]
    miner, _ = fed(orders([*quiet, *wrong]), MONTH, 100)
    assert state(miner) == natural(wrong, MONTH)
    miner.accept(batch(orders(busy)), NOW)
    assert (state(miner), miner.patterns().complete) == (natural(quiet + busy, MONTH), True)


@pytest.mark.parametrize("place", [0, 1000])
def test_the_library_names_an_order_that_waits(place):
    stray = {"id": "A-7", "items": {"tea": 1}, "time": NOON + 800 * DAY}
    with pytest.warns(UserWarning, match="order 'A-7' has the time 2022-03-11T12:00:00Z"):
        Miner(window=span(MONTH)).add(batch([*orders(YEAR[:place]), stray, *orders(YEAR[place:])]))


def test_the_library_says_that_orders_wait_for_want_of_a_time():
    with pytest.warns(UserWarning, match="transaction 1,00[123] has no time.*2 more"):
        Miner(window=span(MONTH)).add(batch(orders([*YEAR, None, None, None])))


def test_an_order_from_a_fast_till_waits_for_its_time():
    streams = Streams([View(window=span(5 * MINUTE))])
    streams.accept(batch(orders([NOW - MINUTE, NOW + 45_000])), NOW)
    for seconds, counted, waiting in (44, 1, 1), (45, 2, 0):
        streams.advance(NOW + 1000 * seconds)
        result = streams.patterns("", "default")
        assert (result.transactions, result.waiting) == (counted, waiting)


def shop_hours(random, count):
    return sorted(NOON + random.randrange(60) * DAY + random.randrange(8 * HOUR) for _ in range(count))


SHAPES = {
    "three orders": lambda random: [NOON, NOON + 40 * DAY, NOON + 400 * DAY],
    "ten and one": lambda random: [NOON] * 10 + [NOON + 40 * DAY],
    "sparse": lambda random: sorted(random.sample(range(NOON, NOON + 900 * DAY), 100)),
    "shuffled": lambda random: random.sample(shop_hours(random, 3000), 3000),
    "newest first": lambda random: shop_hours(random, 3000)[::-1],
    "store by store": lambda random: [time for _ in range(5) for time in shop_hours(random, 600)],
    "the first of a morning": lambda random: [*shop_hours(random, 3000), NOON + 60 * DAY],
    "ten after a long break": lambda random: [*YEAR, *(NOON + 800 * DAY + n * MINUTE for n in range(10))],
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
    assert (streams.clock.end, streams.transactions("hour", "y")) == (NOW + 2 * HOUR, 0)


def test_replayed_history_never_meets_the_wall_clock_even_after_an_order_without_a_time():
    streams = Streams([View(window=span(MONTH))])
    for messages in orders([None], arrival=NOW), orders(YEAR[:3]), orders(YEAR[3:]):
        streams.accept(batch(messages), NOW)
        streams.advance(NOW + MINUTE)
    assert (streams.clock.end, streams.transactions("", "default")) == natural(YEAR, MONTH)


def test_a_stream_whose_orders_are_all_deleted_is_forgotten():
    streams = Streams([View(window=span(MONTH))])
    streams.accept(batch(orders(YEAR[:5], stream="closed")), NOW)
    streams.accept(batch(orders(YEAR * 2, stream="open")), NOW)
    assert (list(streams), streams.take_changed()) == (["open"], {"": ["closed", "open"]})
    assert streams.patterns("", "closed").transactions == 0


def test_shards_that_share_their_clock_have_the_window_of_one():
    """Alone, the kiosk would take its one misdated order for the newest."""
    parts = {"store": YEAR[:600], "kiosk": [*YEAR[590:595], NOON + 800 * DAY], "closed": YEAR[:550]}
    views = [View(name="each", window=span(MONTH)), View(name="all", window=span(MONTH), total=True)]
    shards = {name: Streams(views) for name in parts}
    for name, shard in shards.items():
        shard.accept(batch(orders(parts[name], stream=name)), NOW)
    reading = read_together([shard.clock_summary() for shard in shards.values()], NOW)
    for (name, shard), counts in zip(shards.items(), [(80, 0), (5, 1), (30, 0)], strict=True):
        shard.share_clock(reading, NOW)
        for result in shard.patterns("each", name), shard.patterns("all", TOTAL):
            assert (result.transactions, result.waiting) == counts
            assert to_time(result.window.through) == YEAR[599]


def test_a_shards_new_order_does_not_wait_although_its_total_is_not_told_of_it_yet():
    shard = Streams([View(window=span(MONTH), total=True)])
    shard.accept(batch(orders([NOW - n * MINUTE for n in range(1, 100)])), NOW)
    shard.share_clock(read_together([shard.clock_summary()], NOW), NOW)
    shard.accept(batch(orders([NOW])), NOW)
    assert shard.waiting == 0
    shard.accept(batch(orders([NOW + HOUR])), NOW)
    assert shard.waiting == 1


def test_a_new_shard_without_orders_lacks_none():
    shard = Streams([View(window=span(MONTH))])
    shard.resume(shard.stored() | {"deleted_through": NOW - 2 * MONTH})
    assert not shard.lacks_orders("")
