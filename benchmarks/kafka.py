"""Times the worker on a real broker, for docs/performance.md: `python -m benchmarks.kafka`."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import NamedTuple

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.page import write_table
from benchmarks.quest import Quest
from miner.question import Question
from miner.writers.messages import encode
from tests.broker import Remote, new_broker
from tests.processes import Process, wait_for
from tests.shop import Shop
from worker.ask.client import ask
from worker.settings import Connection, Topics

PARTITIONS = 4
RATE = 10_000
SESSION_TIMEOUT = 6
_STEP = 250_000  # baskets generated at once


def baskets(total: int, streams: int = 0, first: int = 0) -> Iterator[bytes]:
    """Messages with an id and ten items on average, all from one generated shop."""
    shop, random = Quest(), np.random.default_rng(first)
    for begin in range(0, total, _STEP):
        size = min(_STEP, total - begin)
        ids = [f"o-{number}" for number in range(first + begin, first + begin + size)]
        names = [f"store-{n}" for n in random.integers(streams, size=size).tolist()] if streams else None
        yield from encode(replace(shop.batch(size), ids=ids, streams=names))


@contextmanager
def filled(address: str, total: int, streams: int = 0) -> Iterator[tuple[Shop, float]]:
    """A group whose input holds `total` messages, and the seconds that `iihum produce` took to send them."""
    with TemporaryDirectory() as folder, Shop(address, Path(folder)) as shop:
        path = Path(folder, "baskets.jsonl")
        with path.open("wb") as file:
            file.writelines(message + b"\n" for message in baskets(total, streams))
        shop.create(partitions=PARTITIONS)
        began = time.perf_counter()
        shop.iihum("produce", path, *(["--stream-field", "stream"] if streams else []))
        yield shop, time.perf_counter() - began


def logged_at(process: Process, text: str) -> float:
    line = next(line for line in process.log.splitlines() if text in line)
    return datetime.fromisoformat(json.loads(line)["time"]).timestamp()


def bare_rate(shop: Shop, total: int, decode: Callable[[bytes], object] = orjson.loads) -> float:
    """Messages a second that a loop of `consume` and `decode` reads, from its first batch on."""
    consumer = Consumer(
        shop.client | {"group.id": "bare", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    )
    consumer.assign(
        [TopicPartition(shop.input, partition, OFFSET_BEGINNING) for partition in range(PARTITIONS)]
    )
    left = total = total - len(wait_for(lambda: consumer.consume(1000, 1), "the first messages", pause=0))
    began = time.perf_counter()
    while left:
        messages = consumer.consume(min(left, 1000), 1)
        for message in messages:
            decode(message.value())
        left -= len(messages)
    seconds = time.perf_counter() - began
    consumer.close()
    return total / seconds


def catch_up_rate(shop: Shop, total: int, *options: str) -> float:
    """From taking the lead of an empty group to committing the last set."""
    worker = shop.worker("--drain", *options).finish(seconds=600)
    status = shop.iihum("status", "--format", "jsonl").output
    counted = sum(json.loads(line)["transactions"] for line in status.splitlines())
    assert counted == total, f"the worker counted {counted} of {total}"
    return total / (logged_at(worker, "all input is counted") - logged_at(worker, "leading after"))


class Recovery(NamedTuple):
    seconds: float
    megabytes: float
    first_ask_seconds: float
    second_ask_seconds: float  # of the same question, whose answer the worker has kept


def recovery(shop: Shop, shards: int = 1, stream: str = "default", *options: str) -> Recovery:
    """From joining the group to leading every shard; then the worker's size, and the time of a question."""
    worker = shop.worker(*options)
    worker.wait_for(lambda: worker.log.count("leading after") == shards, "every shard")
    last = [line for line in worker.log.splitlines() if "leading after" in line][-1]
    seconds = logged_at(worker, last) - logged_at(worker, "joining the group")
    megabytes = worker.metric("iihum_memory_bytes") / 1e6
    connection, topics, times = Connection(brokers=shop.address), Topics(group=shop.group), []
    for _ in range(2):
        began = time.perf_counter()
        [answer] = ask(
            connection, topics, Question(query={"top_k": 10, "min_size": 2, "max_size": 2}, stream=stream)
        )
        times.append(time.perf_counter() - began)
        assert answer["complete"]
    worker.stop()
    return Recovery(seconds, megabytes, *times)


class Bulk(NamedTuple):
    transactions: int
    streams: int
    produce: float  # these three are messages a second
    bare: float
    catch_up: float
    recovery: Recovery


def bulk(address: str, total: int, streams: int = 0) -> Bulk:
    """Send, read, count and recover one backlog."""
    options = ["--keyed"] if streams else []
    with filled(address, total, streams) as (shop, seconds):
        bare = max(bare_rate(shop, total) for _ in range(2))
        catch_up = catch_up_rate(shop, total, *options)
        recovered = recovery(shop, *([PARTITIONS, "store-0", *options] if streams else []))
        return Bulk(total, streams or 1, total / seconds, bare, catch_up, recovered)


class Traffic:
    """Sends `RATE` messages a second, and notes when each set that covers more of them can be read."""

    def __init__(self, shop: Shop, history: int, seconds: float) -> None:
        self._shop, self._ends = shop, shop.ends()
        self._messages = list(baskets(int(RATE * seconds), first=history))
        self.sent_at = np.zeros(len(self._messages))
        self.read_at = np.zeros(len(self._messages))

    def run(self) -> None:
        done = Event()
        reader = Thread(target=self._read, args=(done,), daemon=True)
        reader.start()
        producer = Producer(self._shop.client | {"enable.idempotence": True, "linger.ms": 1})
        producer.list_topics(self._shop.input)
        unsent, began = zip(count(), self._messages), time.monotonic()
        for tick in range(len(self._messages) * 200 // RATE):
            time.sleep(max(0, began + tick / 200 - time.monotonic()))
            # The time that it was due, so that a stalled sender hides nothing.
            for number, message in islice(unsent, RATE // 200):
                self.sent_at[number] = began + tick / 200
                producer.produce(self._shop.input, message, partition=number % PARTITIONS)
            producer.poll(0)
        producer.flush()
        wait_for(self.read_at.all, "a set that covers all that was sent")
        done.set()
        reader.join()

    def _read(self, done: Event) -> None:
        with self._shop.reader(self._shop.output) as consumer:
            while not done.is_set():
                if (message := consumer.poll(0.05)) is None or message.error():
                    continue
                for partition, offset in orjson.loads(message.value())["offsets"].items():
                    covered = self.read_at[int(partition) :: PARTITIONS][
                        : max(0, offset - self._ends[partition])
                    ]
                    covered[covered == 0] = time.monotonic()


class Live(NamedTuple):
    history: int
    p50: float
    p99: float
    failover: float


def live(address: str, history: int, seconds: float = 30) -> Live:
    """The delay from sending a message to reading its set; then from killing the leader to the next set."""
    options = "--session-timeout", str(SESSION_TIMEOUT)
    with filled(address, history) as (shop, _):
        leader = shop.worker(*options)
        shop.wait_for_set(history)
        steady = Traffic(shop, history, seconds)
        steady.run()

        shop.worker(*options).wait_until_ready()
        broken = Traffic(shop, history + len(steady.sent_at), SESSION_TIMEOUT + 5)
        sender = Thread(target=broken.run)
        sender.start()
        wait_for(lambda: broken.read_at[RATE], "a second of traffic")
        leader.kill()
        killed_at = time.monotonic()
        sender.join()
        failover = broken.read_at[broken.sent_at > killed_at].min() - killed_at
        return Live(history, *np.percentile(steady.read_at - steady.sent_at, [50, 99]), failover)


def write_tables(bulks: list[Bulk], lives: list[Live]) -> None:
    def rate(per_second: float) -> int:
        return int(float(f"{per_second:.3g}"))

    write_table(
        "catching-up",
        ["Transactions", "Streams", "`produce`", "Bare loop", "Worker", "Worker / bare loop"],
        [[*b[:2], *map(rate, b[2:5]), b.catch_up / b.bare] for b in bulks],
    )
    write_table(
        "recovery",
        [
            "Transactions",
            "Streams",
            "Recovery, s",
            "Transactions a second",
            "Resident MB",
            "`ask`, s",
            "Again, s",
        ],
        [[total, streams, r.seconds, rate(total / r.seconds), *r[1:]] for total, streams, *_, r in bulks],
    )
    write_table("delay", ["History", "Median delay, s", "p99 delay, s", "Failover, s"], lives)


@contextmanager
def warm_broker() -> Iterator[str]:
    """The one that IIHUM_TEST_BROKERS names, or else a new one."""
    named = os.environ.get("IIHUM_TEST_BROKERS")
    with (
        TemporaryDirectory() as folder,
        nullcontext(Remote(named)) if named else new_broker(Path(folder)) as broker,
    ):
        bulk(broker.address, 100_000)  # which also compiles the kernels
        yield broker.address


def main() -> None:
    with warm_broker() as address:
        sizes = [(300_000,), (3_000_000,), (100_000, 1_000), (1_000_000, 10_000)]
        write_tables(
            [bulk(address, *size) for size in sizes], [live(address, 100_000, 15), live(address, 10**6, 15)]
        )


if __name__ == "__main__":
    main()
