import pytest
from confluent_kafka import KafkaError, KafkaException

from tests.worker.changelog import recovered
from tests.worker.shard import Led

TEA = {"items": {"tea": 2}}


def test_orders_rejections_and_their_set_are_one_commit():
    led = Led(top_k=1)
    led.source.send(TEA, b"{", TEA)
    led.leader.step()
    topics = led.settings.topics
    assert {message.topic for message in led.commits[-1]} == {
        topics.changelog,
        topics.rejected,
        topics.output_topic,
    }
    [whole] = led.sets()
    assert (whole["offsets"], whole["patterns"]) == (
        {"0": 3},
        [{"items": ["tea"], "utility": 4, "support": 2}],
    )
    assert recovered(led.settings, led.changelog()).state.positions == {0: 3}
    assert led.replica.is_reusable


def test_sets_are_an_interval_apart_and_a_quiet_leader_commits_nothing():
    led = Led(top_k=1, publish_interval=0.5)
    for wait in (0, 0.2, 0.2, 0.2):
        led.now += wait
        led.source.send(TEA)
        led.leader.step()
    assert [whole["transactions"] for whole in led.sets()] == [1, 4]
    commits = len(led.commits)
    led.now += 50
    led.leader.step()
    assert len(led.commits) == commits
    led.now += 11  # but for one a minute, which tells servers the time and keeps the group's offsets
    led.leader.step()
    assert len(led.commits) == commits + 1


def test_what_was_counted_but_not_committed_is_never_used_again():
    led = Led(top_k=1)
    led.source.send(TEA)
    led.failure = KafkaException(KafkaError(KafkaError._FENCED))
    with pytest.raises(KafkaException):
        led.leader.step()
    assert not led.replica.is_reusable
    assert (led.metric("commit_failures_total"), led.metric("transactions_total")) == (1, 0)
    assert recovered(led.settings, led.changelog()).totals.transactions == 0


def test_no_commit_makes_an_invalid_replica_reusable():
    led = Led(top_k=1)
    led.replica.invalidate()
    led.source.send(TEA)
    led.leader.step()
    assert led.sets()
    assert not led.replica.is_reusable


def test_draining_waits_for_the_input_but_not_for_the_interval():
    led = Led(top_k=1, publish_interval=600, batch_size=1)
    led.source.send(TEA, TEA)
    led.leader.step()
    assert not led.leader.drain({0: 2})
    led.leader.step()
    assert led.leader.drain({0: 2})
    assert [whole["transactions"] for whole in led.sets()] == [1, 2]
