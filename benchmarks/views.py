"""What many streams and many views cost, for docs/performance.md: `python -m benchmarks.views`."""

import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import NamedTuple

import numpy as np
import orjson
import psutil
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from benchmarks.kafka import PARTITIONS, RATE, filled, recovery, warm_broker
from benchmarks.page import write_table
from miner import read
from miner.batch import rows_by_stream
from miner.common import times as clock
from miner.writers.messages import encode
from tests.data import FOLDER
from tests.processes import Worker, wait_for
from tests.shop import Shop

WINDOWS = {"hour": "1h", "day": "1d", "month": "30d"}
VIEWS = [*WINDOWS, *(f"{name}-total" for name in WINDOWS)]
CONFIG = 'stream-field = "stream"\n' + "".join(
    f'views.{name} = {{ window = "{window}" }}\n'
    f'views.{name}-total = {{ window = "{window}", total = true }}\n'
    for name, window in WINDOWS.items()
)


class CatchUp(NamedTuple):
    cpu_seconds: float
    megabytes: float


def catch_up(worker: Worker, messages: int) -> CatchUp:
    """From joining the group until every set is published."""
    process = psutil.Process(worker.popen.pid)
    wait_for(lambda: "joining the group" in worker.log, "the start", pause=0.005)
    before = sum(process.cpu_times()[:2])
    wait_for(lambda: worker.metric("iihum_messages_total") == messages, "all input", 600, pause=0.25)
    wait_for(lambda: not worker.metric("iihum_unpublished_seconds"), "every set", 600, pause=0.25)
    seconds = sum(process.cpu_times()[:2]) - before
    time.sleep(5)  # an idle worker gives back what the backlog took
    return CatchUp(seconds, process.memory_info().rss / 1e6)


def streams(address: str) -> list[list]:
    """The same million orders as one stream, and as 10,000."""
    figures = []
    for options in [], ["--stream-field", "stream"]:
        with filled(address, 1_000_000, 10_000) as (shop, _):
            caught_up = catch_up(worker := shop.worker(*options), 1_000_000)
            worker.stop()
            figures.append(
                [*caught_up, recovery(shop, 1, "store-0" if options else "default", *options).seconds]
            )
    titles = "CPU time to catch up, s", "Resident memory after that, MB", "Recovery, s"
    return [[title, one, many, many / one] for title, one, many in zip(titles, *figures, strict=True)]


def delays(shop: Shop, orders, rate: int, seconds: int = 15) -> np.ndarray:
    """For each order, the time from sending it until every view has a set that counts it."""
    total, first = rate * seconds, np.array(list(shop.ends().values()))
    sent = replace(orders[:total], times=None, ids=[f"live-{number}" for number in range(total)])
    bodies, sets, done = list(encode(sent)), defaultdict(list), Event()
    consumer = Consumer(
        shop.client | {"group.id": "delays", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
    )
    consumer.assign([TopicPartition(f"{shop.output}.{view}", 0, OFFSET_END) for view in VIEWS])
    consumer.consume(1, 2)

    def note_sets() -> None:
        while not done.is_set():
            for message in consumer.consume(1000, 0.02):
                if value := message.value():
                    head = orjson.loads(value[: value.index(b',"patterns":[')] + b"}")
                    sets[message.topic(), head["stream"]].append((time.monotonic(), head["offsets"]))

    (reader := Thread(target=note_sets)).start()
    producer = Producer(shop.client | {"enable.idempotence": True, "linger.ms": 1})
    producer.list_topics(shop.input)
    sent_at = time.monotonic() + np.arange(total) // 50 * 50 / rate  # when each is due: a stall hides nothing
    for begin in range(0, total, 50):
        time.sleep(max(0, sent_at[begin] - time.monotonic()))
        stamp = b'{"time":%d,' % clock.now()
        for number in range(begin, begin + 50):
            producer.produce(shop.input, stamp + bodies[number][1:], partition=number % PARTITIONS)
        producer.poll(0)
    producer.flush()
    time.sleep(15)
    done.set()
    reader.join()
    consumer.close()

    read_at = np.zeros(total)
    for view in VIEWS:
        for stream, rows in (
            {"total": np.arange(total)} if "total" in view else rows_by_stream(sent.streams)
        ).items():
            seen = sets[f"{shop.output}.{view}", stream]
            times = np.array([at for at, _ in seen] + [np.inf])
            for partition in range(PARTITIONS):
                own, ends = (
                    rows[rows % PARTITIONS == partition],
                    [offsets[str(partition)] for _, offsets in seen],
                )
                covering = np.searchsorted(ends, first[partition] + own // PARTITIONS, "right")
                read_at[own] = np.maximum(read_at[own], times[covering])
    return read_at - sent_at


def views(address: str) -> list[list]:
    """A grocer's year, moved so that it ends now: as one plain view, and as six."""
    orders = read(FOLDER / "journey_lines.parquet", stream_column="store", utility_column="net_sales")
    orders = replace(orders, times=orders.times + (clock.now() - orders.times.max()))
    seconds, waits = [], {}
    for config, rate in ('window = "30d"', 0), (CONFIG, RATE), (CONFIG, 1_000):
        with TemporaryDirectory() as folder, Shop(address, Path(folder)) as shop:
            shop.create(partitions=PARTITIONS)
            shop.send_keyed(zip(orders.ids, encode(orders), strict=True))
            (path := Path(folder, "iihum.toml")).write_text(config)
            seconds.append(catch_up(shop.worker("--config", path), len(orders)).cpu_seconds)
            waits |= {rate: delays(shop, orders, rate)} if rate else {}
    return [
        ["CPU time to catch up, s", *seconds[:2], seconds[1] / seconds[0]],
        *(
            [f"Delay at {rate:,} orders a second, p{rank}, s", None, np.percentile(waits[rate], rank), None]
            for rate in sorted(waits)
            for rank in (50, 99)
        ),
    ]


if __name__ == "__main__":
    with warm_broker() as address:
        write_table("streams", ["Measure", "One stream", "10,000 streams", "Ratio"], streams(address))
        write_table("views", ["Measure", "One view", "Six views", "Ratio"], views(address))
