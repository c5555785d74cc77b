"""Several views of one input, in one leader."""

from collections import Counter
from datetime import timedelta
from random import Random

import pytest

from miner import Query
from miner.catalog import Catalog
from miner.common import times
from miner.view import View
from tests.oracle import answer
from tests.shop import triples
from tests.worker.changelog import compacted, recovered
from tests.worker.shard import Led
from worker.protocol.reading import loads
from worker.state.records import Stale
from worker.state.replica import Replica

START, HOUR, TOP = 1_600_000_000, 3600, Query(top_k=5)
KIND = {"a": "fruit", "b": "fruit", "c": "bread", "d": "bread"}
VIEWS = (
    View(name="hours", query=TOP, window=timedelta(hours=6)),
    View(name="day", query=Query(), window=timedelta(days=1)),
    View(name="last", query=TOP, window=20),
    View(name="chain", query=TOP, window=timedelta(days=2), total=True),
    View(name="kinds", query=TOP, window=timedelta(days=1), level="kind"),
    View(name="rising", query=Query(rank="rise"), window=timedelta(hours=12), total=True),
)


def catalog():
    return Catalog({item: {"kind": kind} for item, kind in KIND.items()})


def given(*views):
    return {"views": views or VIEWS, "stream_field": "store", "catalog": catalog()}


def some_orders(seed, count=400):
    random = Random(seed)
    return [
        {
            "id": number,
            "time": START + number * HOUR // 4,
            "store": random.choice("xxxyyz" if number < count // 2 else "xxxyy"),
            "items": {item: random.randint(-2, 9) for item in random.sample("abcde", random.randint(1, 4))},
        }
        for number in range(count)
    ]


def expected(orders, view, stream):
    def baskets(chosen):
        for order in chosen:
            basket = {}
            for item, amount in order["items"].items():
                name = KIND.get(item, item) if view.level else item
                basket[name] = basket.get(name, 0) + amount
            yield basket

    end, own = orders[-1]["time"], [order for order in orders if view.total or order["store"] == stream]
    if isinstance(view.window, int):
        return answer(list(baskets(own[-view.window :])), view.query)
    length = view.window.total_seconds()
    now, before = ([o for o in own if 0 <= end - back - o["time"] < length] for back in (0, length))
    return answer(list(baskets(now)), view.query, previous=list(baskets(before)))


def check(led, orders, views):
    for view in views:
        latest = led.latest(view.name)
        assert sorted(latest) == (["total"] if view.total else ["x", "y", "z"])
        for stream, whole in latest.items():
            assert triples(whole["patterns"]) == expected(orders, view, stream), (view.name, stream)
            versions = [s["version"] for s in led.sets(view.name) if s["stream"] == stream]
            assert versions == list(range(1, len(versions) + 1))


@pytest.mark.parametrize("seed", range(2))
def test_every_view_is_exact_through_takeovers_and_all_share_each_commit(seed):
    orders, led = some_orders(seed), None
    for begin in range(0, len(orders), 50):
        led = Led(led, **given()) if begin % 100 == 0 else led
        led.count(*orders[begin : begin + 50])
        assert {out.topic for out in led.commits[-1]} >= {f"patterns.{view.name}" for view in VIEWS}
    check(led, orders, VIEWS)
    assert not led.written("patterns")
    assert led.latest("day")["z"]["transactions"] == 0  # it sold nothing, but the clock went on


def test_the_changelog_holds_the_longest_window_once():
    def size(*views):
        led = Led(**given(*views))
        for hour in range(100):
            led.count(*[{"store": "x", "time": START + 3600 * hour, "items": {"a": n}} for n in range(200)])
        return led.replica.state.size

    timed = [view for view in VIEWS if view.name != "last"]
    assert size(*timed) == size(VIEWS[3]) < 0.7 * size(View(name="all"))


def test_a_new_view_fills_from_the_changelog_and_a_removed_one_is_withdrawn():
    hours, _, _, chain, kinds, rising = VIEWS
    orders = some_orders(1)
    led = Led(**given(hours, chain), rows_topic="rows").count(*orders[:250]).count(*orders[250:])
    chain_version = led.latest("chain")["total"]["version"]
    led = Led(led, **given(chain, kinds, rising), rows_topic="rows").count()
    for view in (kinds, rising):
        for stream in ["total"] if view.total else "xy":
            assert triples(led.latest(view.name)[stream]["patterns"]) == expected(orders, view, stream) != []
    assert led.latest("chain")["total"]["version"] == chain_version
    assert led.latest("hours") == {}
    rows = [key for key, _ in compacted([(out.key, out.value) for out in led.written("rows")])]
    assert rows
    assert not any(b"hours" in key for key in rows)

    changed = View(name="chain", query=Query(top_k=1), window=chain.window, total=True)
    led = Led(led, **given(hours, changed)).count()
    assert len(led.latest("chain")["total"]["patterns"]) == 1
    versions = [whole["version"] for whole in led.sets("hours") if whole["stream"] == "x"]
    assert versions == [1, 2, 3]


def test_a_view_that_becomes_a_total_withdraws_its_streams():
    led = Led(**given(View(name="v", query=TOP))).count(*some_orders(0, 20))
    assert list(Led(led, **given(View(name="v", query=TOP, total=True))).count().latest("v")) == ["total"]


def test_a_follower_needs_no_options_and_shows_only_whole_commits():
    orders = some_orders(0)
    led = Led(**given()).count(*orders[:300])
    follower, read = Replica(Led().settings, 1, follows=True), len(led.changelog())
    records = led.count(*orders[300:]).changelog()
    for lot, seen in ((records[:-1], orders[:300]), (records[-1:], orders)):
        follower.read(lot)
        list(follower.restore(claimed=False))
        assert follower.state.positions == {0: len(seen)}
        for view in VIEWS:
            stream = "total" if view.total else "x"
            assert list(map(tuple, follower.streams.miner(view.name, stream).patterns())) == expected(
                seen, view, stream
            )
    assert read < len(records) - 1
    follower.read(Led(led, **given(*VIEWS[1:])).changelog()[len(records) :])
    with pytest.raises(Stale):
        list(follower.restore(claimed=False))


def test_a_view_with_many_costly_sets_leaves_time_for_the_others(monkeypatch):
    def publish(name, *rest):
        led.now += 0.07 if name.view == "costly" else 0.0001
        return real(name, *rest)

    led = Led(**given(View(name="costly", query=TOP), View(name="cheap", query=TOP)))
    real = led.publisher.writer.publish
    monkeypatch.setattr(led.publisher.writer, "publish", publish)
    led.count(*({"store": store, "items": {"a": 1}} for store in range(50)))
    assert (len(led.latest("cheap")), len(led.latest("costly"))) == (50, 4)
    assert len(led.count().latest("costly")) == 8


@pytest.mark.parametrize(("age", "left"), [(0, 0), (400 * 24 * HOUR, 100)])
def test_the_clock_goes_on_while_live_input_is_idle_but_not_after_replayed_history(age, left, monkeypatch):
    def latest_after(hours):
        monkeypatch.setattr(times, "now", lambda: now + hours * HOUR * 1000)
        return Led(led, window=timedelta(hours=1), top_k=1).count().count().latest()["default"]

    now = times.now()
    orders = [{"time": now // 1000 - age - 100 + n, "items": {"tea": 1}} for n in range(100)]
    led = Led(window=timedelta(hours=1), top_k=1).count(*orders, timestamp=now)
    assert latest_after(hours=0)["transactions"] == 100
    assert latest_after(hours=2)["transactions"] == left


@pytest.mark.parametrize("own", [None, timedelta(days=30)])
def test_a_questions_window_ends_at_the_present_in_a_quiet_leader_and_its_follower(own, monkeypatch):
    now = times.now()
    led = Led(window=own).count(*[{"time": now // 1000 - 1, "items": {"tea": 1}}] * 3, timestamp=now)
    monkeypatch.setattr(times, "now", lambda: now + 2 * HOUR * 1000)
    led.now += 61
    led.leader.step()
    for replica in (led.replica, recovered(led.settings, led.changelog(), claimed=False)):
        for hours, orders in [(1, 0), (3, 3)]:
            asked = View(window=timedelta(hours=hours))
            assert replica.streams.miner(asked, "default").patterns().transactions == orders


def test_the_patterns_of_a_removed_view_leave():
    hours, _, _, chain, *_ = VIEWS
    led = Led(**given(hours, chain), changes_topic="changes").count(*some_orders(1))
    led = Led(led, **given(chain), changes_topic="changes").count()
    members = Counter()
    for event in (loads(outgoing.value) for outgoing in led.written("changes")):
        members[event["view"]] += 1 if event["change"] == "entered" else -1
    assert members == {"hours": 0, "chain": 5}
