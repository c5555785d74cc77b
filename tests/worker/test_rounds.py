"""What shards of one stream tell each other, on a real broker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random
from threading import Event

import pytest

from tests.processes import PATIENCE, wait_for
from tests.worker.shard import FirstToAsk
from worker.kafka.clients import Clients
from worker.kafka.placement import CRC32, PARTITIONERS, Placement, partitions_of
from worker.kafka.rounds import Rounds
from worker.kafka.topics import Cluster, rounds_topic


def test_a_request_of_any_size_reaches_each_shard_and_a_missing_one_is_left_out(work):
    cluster = Cluster(clients := Clients(work.connection))
    cluster.ensure_all([rounds_topic(work.topics)])
    request, stop = Random(1).randbytes(1_200_000), Event()
    asker, other = (Rounds(clients, cluster, work.topics) for _ in range(2))
    with closing(asker), closing(other), ThreadPoolExecutor(1) as pool:
        assert asker.take(0) == other.take(1) == []
        asked = pool.submit(asker.ask, request, 2, stop, PATIENCE)
        for rounds, shard in ((asker, 0), (other, 1)):
            [(body, reply)] = wait_for(lambda r=rounds, s=shard: r.take(s), "the request", pause=0.01)
            reply(body[shard:])
        assert asked.result() == {0: request, 1: request[1:]}
        assert asker.ask(b"", 2, stop, 0.05) == {}


def test_a_leader_that_takes_over_during_a_request_gets_it_and_the_others_get_it_once(work):
    cluster = Cluster(clients := Clients(work.connection))
    cluster.ensure_all([rounds_topic(work.topics)])
    asker, successor = (Rounds(clients, cluster, work.topics) for _ in range(2))
    with closing(asker), closing(successor), ThreadPoolExecutor(1) as pool:
        assert asker.take(0) == []
        asked = pool.submit(asker.ask, b"request", 2, Event(), PATIENCE)
        [(_, first_reply)] = wait_for(lambda: asker.take(0), "the request", pause=0.01)
        [(body, reply)] = wait_for(lambda: successor.take(1), "its repeat", pause=0.01)
        reply(body)
        first_reply(b"first")
        assert asked.result() == {0: b"first", 1: b"request"}
        assert asker.take(0) == []


def placements(count):
    owners = FirstToAsk()
    return [Placement(owners, shard, count) for shard in range(count)]


@pytest.mark.parametrize("partitioner", PARTITIONERS)
def test_any_usual_partitioner_is_taken_even_one_message_at_a_time(partitioner):
    for seed in range(20):
        shards, names = placements(2), [f"{seed}-{n}" for n in range(20)]
        for name, home in zip(
            names, partitions_of(list(map(str.encode, names)), partitioner, 2), strict=True
        ):
            assert shards[home].misplaced([name], [name.encode()], bytes.decode) == {}
        assert shards[1 - home].misplaced([None, name], [None, name.encode()], bytes.decode) == {1: home}


@pytest.mark.parametrize("seed", range(10))
def test_no_order_is_ever_taken_by_two_shards(seed):
    rng, shards, homes = Random(seed), placements(3), {}
    for _ in range(60):
        names, shard = [str(rng.randrange(12)) for _ in range(rng.randint(1, 3))], rng.randrange(3)
        keys = [
            rng.choice([None, name.encode(), b"\0\0\0\0%c%s." % (rng.randint(1, 2), name.zfill(4).encode())])
            for name in names
        ]
        wrong = shards[shard].misplaced(
            names, keys, lambda key: str(int(key[5:-1])) if key[0] == 0 else key.decode()
        )
        assert all(
            homes.setdefault(name, shard) == shard for row, name in enumerate(names) if row not in wrong
        )
    assert homes


def test_history_settles_on_one_partitioner():
    first, second = placements(2)
    assert first.settle(CRC32) == second.settle(0) == CRC32
