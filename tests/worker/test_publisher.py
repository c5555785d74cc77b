from threading import Event

import pytest

from miner.streams import Streams
from miner.view import View
from tests.worker.costly import hold_copies
from tests.worker.shard import Led
from worker.protocol.reading import loads


def publish(led, *orders):
    before = len(led.commits)
    led.count(*orders)
    changelog = led.settings.topics.changelog
    return [out for commit in led.commits[before:] for out in commit if out.topic != changelog]


def test_only_changed_streams_get_a_new_version_and_each_keeps_its_partition():
    led = Led(stream_field="store", top_k=1)
    first = publish(led, *({"store": store, "items": {"tea": 1}} for store in "ab"))
    [second] = publish(led, {"store": "b", "items": {"tea": 1}})
    assert [(out.key, loads(out.value)["version"]) for out in (*first, second)] == [
        (b"a/1", 1),
        (b"b/1", 1),
        (b"b/1", 2),
    ]
    assert second.partition == first[1].partition
    assert publish(led) == []


def test_a_set_that_shrinks_deletes_its_spare_parts():
    led = Led(min_utility=1)
    large = publish(led, {"id": "1", "items": {f"item-{n}": 1 for n in range(14)}})
    small = publish(led, {"id": "1", "op": "cancel"})
    assert len(large) > 1
    assert [out.key for out in small] == [out.key for out in large]
    assert [out.value is None for out in small] == [False] + [True] * (len(large) - 1)


def test_change_events_say_what_left_and_what_entered_also_after_a_takeover():
    led = Led(
        Led(top_k=1, changes_topic="changes").count({"items": {"tea": 1}}), top_k=1, changes_topic="changes"
    )
    events = [loads(out.value) for out in publish(led, {"items": {"jam": 2}}) if out.topic == "changes"]
    assert [(event["change"], event["items"], event.get("utility")) for event in events] == [
        ("left", ["tea"], None),
        ("entered", ["jam"], 2),
    ]
    assert [out.topic for out in publish(led, {"items": {"jam": 2}})] == ["patterns"]


def test_only_changed_rows_are_sent_also_after_a_takeover_and_all_to_a_new_topic():
    def rows(led, *orders):
        return [out.value is not None for out in publish(led, *orders) if out.topic.startswith("rows")]

    given = {"top_k": 3, "max_size": 1}
    led = Led(rows_topic="rows", **given)
    assert (
        rows(led, {"items": {"tea": 9}}, {"items": {"jam": 5}}, {"id": 1, "items": {"egg": 1}}) == [True] * 3
    )
    led = Led(led, rows_topic="rows", **given)
    assert rows(led, {"id": 1, "op": "cancel"}) == [False]
    assert rows(Led(led, rows_topic="rows-2", **given)) == [True] * 2


@pytest.mark.parametrize("streams", [3, 60])
def test_a_set_that_was_owed_at_a_takeover_is_published_by_the_next_leader(streams):
    given = {"stream_field": "store", "top_k": 1, "publish_interval": 600}
    orders = [{"store": store, "items": {"tea": 1}} for store in range(streams)]
    led = Led(**given).count(*orders).count(*orders)
    assert {whole["transactions"] for whole in led.latest().values()} == {1}
    assert [(s["version"], s["transactions"]) for s in Led(led, **given).count().latest().values()] == [
        (2, 2)
    ] * streams


def test_an_incomplete_set_is_cut_to_a_small_head():
    typo = {"id": "typo", "items": {f"item-{n}": 10**6 if n == 0 else 1 + n / 7 for n in range(26)}}
    led = Led(min_share="0.2%", max_patterns=20_000).drain({"items": {"tea": 1}}, typo)
    whole = led.latest()["default"]
    assert (whole["complete"], whole["parts"]) == (False, 1)
    assert 0 < len(whole["patterns"]) <= 1000


def test_a_search_gets_only_the_memory_that_is_left():
    led = Led(min_utility=1)
    led.leader.memory.limit, led.leader.memory.used = 10 * 2**20, lambda: 9 * 2**20
    whole = led.drain({"items": {f"item-{n}": 1 + n / 7 for n in range(18)}}).latest()["default"]
    assert not whole["complete"]
    assert "memory" in whole["reason"]


def test_a_search_that_raises_holds_up_no_other_stream_and_is_tried_again(monkeypatch, caplog):
    def patterns(self, view, stream, *rest, **keywords):
        return real(self, view, stream, *rest, **keywords) if stream != "a" else 1 / 0

    real, led = Streams.patterns, Led(stream_field="store", top_k=1)
    with monkeypatch.context() as patch:
        patch.setattr(Streams, "patterns", patterns)
        assert list(led.count(*({"store": store, "items": {"tea": 1}} for store in "ab")).latest()) == ["b"]
    assert "cannot publish the set of stream 'a'" in caplog.text
    led.now += 10
    assert sorted(led.count().latest()) == ["a", "b"]


def test_a_costly_search_goes_to_the_background_and_its_set_states_the_offsets_of_its_copy(monkeypatch):
    def patterns(self, view, stream, budget, *rest, **keywords):
        result = real(self, view, stream, budget, *rest, **keywords)
        return result.head(0, "too slow") if stream == "slow" and budget.max_seconds <= 1 else result

    def orders():
        return [{"store": store, "items": {"tea": 1}} for store in ("slow", "quick")]

    real, led, may_end = Streams.patterns, Led(stream_field="store", top_k=1), Event()
    monkeypatch.setattr(Streams, "patterns", patterns)
    hold_copies(monkeypatch, lambda _: may_end.wait(60))
    for _ in range(4):
        led.count(*orders())
    assert [(whole["stream"], whole["transactions"]) for whole in led.sets()] == [
        ("quick", n) for n in (1, 2, 3, 4)
    ]
    assert led.replica.state.unpublished == {"": ["slow"]}
    may_end.set()
    led.publisher.runner.join()
    slow = led.count().latest()["slow"]
    assert (slow["transactions"], slow["offsets"], slow["complete"]) == (2, {"0": 4}, True)
    assert led.drain().latest()["slow"]["transactions"] == 4


def test_views_that_take_a_whole_round_each_time_do_not_starve_one_of_many_cheap_streams(monkeypatch):
    def patterns(self, view, *rest, **keywords):
        led.now += 0.0025 if view == "stores" else 0.15
        return real(self, view, *rest, **keywords)

    views = View(name="stores"), View(name="day", total=True), View(name="week", total=True)
    real, led = Streams.patterns, Led(stream_field="store", views=views)
    monkeypatch.setattr(Streams, "patterns", patterns)
    for _ in range(4):
        led.count(*({"store": store, "items": {"tea": 1}} for store in range(100)))
    assert len(led.latest("stores")) == 100
    assert led.sets("day")
