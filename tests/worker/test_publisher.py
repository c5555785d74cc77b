from tests.worker.shard import Led, message
from worker.protocol.reading import loads


def publish(led, *orders):
    for name in led.intake.count(list(map(message, orders))):
        led.publisher.note_change(name)
    led.now += 1
    return led.publisher.round({0: 1}, is_last=False).messages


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


def test_change_events_say_what_left_and_what_entered():
    led = Led(top_k=1, changes_topic="changes")
    publish(led, {"items": {"tea": 1}})
    events = [loads(out.value) for out in publish(led, {"items": {"jam": 2}}) if out.topic == "changes"]
    assert [(event["change"], event["items"], event.get("utility")) for event in events] == [
        ("left", ["tea"], None),
        ("entered", ["jam"], 2),
    ]
    assert [out.topic for out in publish(led, {"items": {"jam": 2}})] == ["patterns"]
