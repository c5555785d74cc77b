"""A shard's stored form: whatever is written, compacted or changed, recovery is exact or refuses."""

import re
from datetime import timedelta
from random import Random

import pytest

from miner import Miner, Query
from miner.ledger.retention import SPARE_ORDERS
from miner.ledger.table import ORDER_COLUMNS
from miner.streams import Streams
from miner.window import parse_window
from tests.oracle import answer
from tests.worker.changelog import Writing, batch, compacted, recovered, triples
from tests.worker.running import settings
from worker.errors import Failure
from worker.state import codec, records
from worker.state.records import Damaged, Stale
from worker.state.replica import Replica

DAY = 86_400
START = 1_600_000_000


def order(number, day=0, **items):
    return {"id": f"o-{number}", "time": START + day * DAY, "items": items or {"a": number, "b": 1}}


def random_message(random, day):
    message = order(random.randrange(30), day - random.randrange(6))
    message["items"] = {
        item: random.randint(-3, 9) / 4 for item in random.sample("abcdé", random.randint(1, 4))
    }
    return message | {"op": random.choice(["add", "add", "add", "replace", "cancel"])}


def test_joined_blocks_decode_to_the_same_orders():
    big = {'é\n"': "-999999999.999999", "x" * 1000: "0.000001", "zero": 0}
    parts = [[order(1), {"items": big}], [{"id": "o-1", "op": "cancel"}], [order(2, -20_000, b=2.5, new=1)]]
    miner = Miner()
    updates = [miner.accept(batch(part)).update for part in parts]

    def rows(update):
        start, item, utility = update.rows
        entries = [(update.names[number], units) for number, units in zip(item, utility, strict=True)]
        return [
            (entries[start[row] : start[row + 1]], *(update.column(name)[row] for name in ORDER_COLUMNS))
            for row in range(update.size)
        ]

    joined = codec.decode(b"".join(map(codec.encode, updates)))
    assert rows(joined) == [row for update in updates for row in rows(update)]
    assert len(rows(joined)) == 4


@pytest.mark.parametrize("window", [None, 12, timedelta(days=4)])
@pytest.mark.parametrize("seed", range(5))
def test_standbys_and_new_leaders_agree_with_a_miner_that_never_stopped(window, seed, monkeypatch):
    monkeypatch.setattr(records, "MAX_PIECE", 90)  # so that a commit spans chunks
    random, chosen = Random(seed), settings(min_utility=1, window=window, recovery_bytes=200)
    steady = Streams(chosen.all_views, chosen.options)
    leader, standby = Writing(chosen, []), Replica(chosen, 1)
    unread = list(leader.records)
    for day in range(40):
        name, written = random.choice("xy"), len(leader.records)
        batches = [[random_message(random, day) for _ in range(random.randint(1, 5))] for _ in range(2)]
        outcomes = leader.count(*batches, stream=name)
        assert [o[1:] for o in outcomes] == [steady.accept(batch(b, name))[1:] for b in batches]
        unread += leader.records[written:]
        some = random.randint(0, len(unread)) * (day % 7 < 3)  # it falls behind, and stops inside commits
        standby.read(unread[:some])
        list(standby.restore(claimed=False))
        del unread[:some]
        if random.random() < 0.2:
            leader = Writing(chosen, random.choice([compacted, list])(leader.records))
    standby.read(unread)
    list(standby.restore(claimed=True))
    for replica in (leader.replica, standby, recovered(chosen, compacted(leader.records))):
        for name in "xy":
            assert triples(replica, name) == [tuple(pattern) for pattern in steady.patterns("", name)]
            assert replica.streams.miner("", name).span == steady.miner("", name).span
        assert replica.totals.transactions == steady.size.transactions


@pytest.mark.parametrize("window", [1000, timedelta(days=2)])
def test_the_changelog_stays_bounded_under_a_window_though_one_stream_stands_still(window):
    leader, sizes = Writing(settings(window=window), []), []
    for day in range(30):
        orders = [order(1000 + 500 * day + n, day, **{f"item-{day:03}-{n}": 1}) for n in range(500)]
        leader.replica.accept(batch([order(day, day)] * (day < 2), "still"))
        leader.count(orders)
        sizes.append(sum(len(value) for _, value in compacted(leader.records)))
    assert max(sizes[10:]) < 2.5 * sizes[1]
    still = recovered(settings(window=window), compacted(leader.records)).streams.miner("", "still")
    assert still.size.transactions == (2 if window == 1000 else 0)


def test_a_longer_window_is_incomplete_until_the_deleted_orders_have_left_it():
    leader = Writing(settings(window=3), [])
    leader.count([order(n) for n in range(1500)])
    longer = settings(window=1200, min_utility=1, reconfigure=True)
    leader = Writing(longer, leader.records)
    for kept in (leader.records, compacted(leader.records)):
        result = recovered(longer, kept).streams.miner("", "default").patterns()
        assert (result.transactions, result.complete) == (1000, False)
        assert "a window of 1000 would work" in result.reason
    leader.count([order(n) for n in range(1500, 1700)])
    result = leader.replica.streams.miner("", "default").patterns()
    assert result.complete
    assert triples(leader.replica) == answer([{"a": n, "b": 1} for n in range(500, 1700)], longer.query)


@pytest.mark.parametrize(
    ("old", "new"),
    [(None, 3500), (6300, 3500), (6300, timedelta(days=99)), (timedelta(days=2), timedelta(days=1))],
)
def test_a_window_that_could_lose_history_needs_consent(old, new):
    leader = Writing(settings(window=old), [])
    for day in range(9):
        leader.count([order(1000 * day + n, day) for n in range(700)])
    with pytest.raises(Failure, match="--shorten-window"):
        recovered(settings(window=new), leader.records, claimed=False)
    shorter = Writing(settings(window=new, shorten_window=True), leader.records)
    held = {3500: 5, timedelta(days=99): 9, timedelta(days=1): 1}[new]
    assert shorter.replica.totals.transactions == 700 * held
    assert shorter.replica.state.size < 35 * max(700 * held, SPARE_ORDERS)
    assert recovered(settings(window=new), shorter.records).totals.transactions == 700 * held


@pytest.mark.parametrize(
    "later", [{"window": timedelta(days=8)}, {"window": timedelta(days=3), "rank": "rise"}]
)
def test_a_window_that_reaches_past_deleted_orders_says_which_would_work(later):
    leader = Writing(settings(window=timedelta(days=4)), [])
    for day in range(12):
        leader.count([order(1000 * day + n, day) for n in range(700)])
    chosen = settings(**later, reconfigure=True)
    result = Writing(chosen, leader.records).replica.streams.miner("", "default").patterns()
    assert (result.complete, "have been deleted" in result.reason) == (False, True)
    advised = parse_window(re.search(r"a window of (\w+) would work", result.reason)[1])
    chosen = settings(**later | {"window": advised}, shorten_window=True)
    assert Writing(chosen, leader.records).replica.streams.miner("", "default").patterns().complete


@pytest.mark.parametrize("first", [None, timedelta(days=90)])
def test_a_window_that_was_shortened_and_made_long_again_is_incomplete(first):
    leader = Writing(settings(window=first), [])
    leader.count([order(n, n // 100) for n in range(3000)])
    Writing(settings(window=timedelta(days=7), shorten_window=True), leader.records)
    again = Writing(settings(window=first, reconfigure=True), leader.records)
    assert "have been deleted" in again.replica.streams.miner("", "default").patterns().reason


def test_the_state_stays_small_however_many_days_have_orders():
    leader = Writing(settings(window=timedelta(days=40_000)), [])
    leader.count([order(n, -n) for n in range(15_000)])
    assert len(dict(leader.records)[records.STATE]) < 2000


def test_a_weekly_closing_day_does_not_keep_old_orders_while_sales_fall():
    leader = Writing(settings(window=timedelta(hours=1)), [])
    for day in (day for day in range(40) if day % 7):
        leader.count([order(1000 * day + n, day) for n in range(600 - day)])
    assert leader.replica.state.chunks <= 4


def test_a_start_without_the_ranking_that_needs_the_window_before_needs_consent():
    leader = Writing(settings(window=9, rank="rise"), [])
    leader.count([order(n) for n in range(18)])
    with pytest.raises(Failure, match=r"--compare.*--shorten-window"):
        recovered(settings(window=9), leader.records)
    Writing(settings(window=9, compare=True), leader.records)
    assert (
        recovered(settings(window=9, rank="rise"), leader.records)
        .streams.miner("", "default")
        .patterns()
        .complete
    )


def test_a_standby_refuses_or_starts_again_when_the_leader_changes_the_window():
    leader = Writing(settings(window=9), [])
    leader.count([order(n) for n in range(9)])
    standby, willing = (
        recovered(settings(window=9, reconfigure=given), leader.records) for given in (False, True)
    )
    read = len(leader.records)
    Writing(settings(window=2, shorten_window=True), leader.records)
    for replica, outcome in ((standby, Failure), (willing, Stale)):
        replica.read(leader.records[read:])
        with pytest.raises(outcome):
            list(replica.restore(claimed=False))


def test_recovery_does_not_overflow_where_the_writer_did_not():
    chosen = settings(window=2, min_utility=1)
    leader = Writing(chosen, [])
    basket = {"items": dict.fromkeys(map(str, range(2000)), 10**9)}  # a fifth of what 64 bits hold
    leader.count(*[[basket]] * 8)
    assert recovered(chosen, leader.records).totals.transactions == 2


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"decimals": 2}, "--decimals 6"),
        ({"keyed": True}, "without --keyed"),
        ({"stream_field": "store"}, "with --stream-field store"),
    ],
)
def test_settings_that_the_state_rests_on_cannot_change(change, named):
    leader = Writing(settings(), [])
    leader.count([order(1)])
    with pytest.raises(Failure, match=named):
        recovered(settings(**change), leader.records)


@pytest.fixture
def stored():
    leader = Writing(settings(), [])
    for number in range(4):
        leader.count([order(number)], stream="xy"[number % 2])
    return compacted(leader.records)


def test_any_missing_record_is_noticed(stored):
    assert recovered(settings(), stored).totals.transactions == 4
    for index in range(len(stored)):
        with pytest.raises(Damaged):
            recovered(settings(), stored[:index] + stored[index + 1 :])


def test_any_changed_byte_is_noticed(stored):
    for index, (key, value) in enumerate(stored):
        for at in range(len(value)):
            changed = key, value[:at] + bytes([value[at] ^ 2]) + value[at + 1 :]
            with pytest.raises(Damaged):
                recovered(settings(), [*stored[:index], changed, *stored[index + 1 :]])


def test_a_stranger_or_a_swapped_chunk_is_noticed(stored):
    (first, _), (_, second) = stored[:2]
    for extra in [
        (b"", b"hello"),
        records.seal(b"other", b""),
        (first, second),
        records.seal(first[:-1] + b"9", b""),
    ]:
        with pytest.raises(Damaged):
            recovered(settings(), [*stored, extra])


def test_a_newer_format_is_refused(stored, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(records, "FORMAT", records.FORMAT + 1)
        newer = records.seal(records.STATE, b"anything")
    with pytest.raises(Failure, match=r"newer.*upgrade"):
        recovered(settings(), [*stored, newer])


def test_the_query_may_change_between_runs(stored):
    query = Query(top_k=2)
    assert triples(recovered(settings(top_k=2), stored), "y") == answer(
        [{"a": 1, "b": 1}, {"a": 3, "b": 1}], query
    )
