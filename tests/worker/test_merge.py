"""Partitions with a backlog are counted by time, however they are fetched."""

from random import Random

import pytest
from confluent_kafka import Message

from miner import Query
from tests.baskets import basket_maker, messages
from tests.oracle import answer
from tests.shop import triples
from worker.kafka.merge import PartitionMerge
from worker.kafka.messages import Messages

START = 1_600_000_000_000


def merged(times, rng):
    """The places of messages with these timestamps, fetched and taken in random pieces."""
    unread = {
        p: [Message("in", p, offset, None, b"x", timestamp=(1, time)) for offset, time in enumerate(own)]
        for p, own in enumerate(times)
    }
    merge, places = PartitionMerge(), []
    while unread or merge.queues:
        if unread and rng.random() < 0.6:
            partition, count = rng.choice(list(unread)), rng.randint(1, 9)
            merge.add([Messages.of(unread[partition][:count])])
            unread[partition] = unread[partition][count:]
            unread = {p: rest for p, rest in unread.items() if rest}
        taken = merge.take(rng.randint(1, 12), rng.choice([1, 1000, 10**6]), unread)
        places += zip(taken.partitions.tolist(), taken.offsets.tolist(), strict=True)
    return places


@pytest.mark.parametrize("seed", range(10))
def test_the_sequence_is_by_time_whatever_the_fetches(seed):
    rng = Random(seed)
    times = [sorted(rng.choices(range(40), k=rng.randint(1, 50))) for _ in range(4)]
    by_time = sorted((time, offset, p) for p, own in enumerate(times) for offset, time in enumerate(own))
    assert merged(times, rng) == [(p, offset) for _, offset, p in by_time]


def test_a_stray_timestamp_does_not_hold_its_partition_back():
    places = merged([[1, 10**12, 5, 7], [2, 4, 6, 8]], Random(1))
    assert places == [(0, 0), (1, 0), (1, 1), (0, 1), (0, 2), (1, 2), (0, 3), (1, 3)]


def test_a_count_window_over_a_skewed_backlog_holds_the_newest_orders(shop, work, monkeypatch):
    small = classmethod(lambda kind, *_: kind(2**16, 2**17, 2**15))  # so that partitions are paused
    monkeypatch.setattr("worker.kafka.fetcher.FetchLimits.within", small)
    rng = Random(5)
    basket = basket_maker(rng)
    orders = [basket() for _ in range(6000)]
    shop.create(partitions=4)
    sent = list(enumerate(messages(orders)))
    for begin in range(0, len(sent), 300):
        lot = sent[begin : begin + 300]
        shop.send_timed((START + n, rng.choices(range(4), [10, 5, 1, 4 * (n < 2000)])[0], m) for n, m in lot)
    work.drain(window=1000, top_k=20)
    assert triples(work.latest()["default"]["patterns"]) == answer(orders[-1000:], Query(top_k=20))
