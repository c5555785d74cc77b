"""The best 100 pairs from Kafka, beside Flink SQL: `python -m benchmarks.flink`. Maven fetches Flink."""

import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Thread
from typing import NamedTuple

import numpy as np
import orjson
import psutil
from confluent_kafka import Producer

from benchmarks.cases import load
from benchmarks.kafka import PARTITIONS, warm_broker
from benchmarks.page import write_table
from miner.native.threads import cores
from miner.writers.messages import encode
from tests.broker import fetch_jars
from tests.processes import Process
from tests.shop import Shop, whole_sets

VERSION = "2.2.1"
_MODULES = "clients table-api-java-bridge table-planner-loader table-runtime json connector-files"
_ARTIFACTS = [
    *(f"org.apache.flink:flink-{module}:{VERSION}" for module in _MODULES.split()),
    "org.apache.flink:flink-sql-connector-kafka:5.0.0-2.2",
]
_HEAP_GB, _PATIENCE = 8, 600
_BEST_PAIRS = ["--top-k", "100", "--min-size", "2", "--max-size", "2"]
_RATE, _LIVE_SECONDS, _PROBES_A_SECOND = 1_000, 30, 10
_PROBE, _PROBE_UTILITY = (1, 2), 10**9  # items that are in no order, and earn more than any that are

_SETTINGS = {
    "execution.target": "local",
    "parallelism.default": cores(),
    "pipeline.object-reuse": True,
    "table.exec.sink.upsert-materialize": "NONE",
    "taskmanager.memory.network.min": "128m",
    "taskmanager.memory.network.max": "128m",
}
_MODES = {
    "streaming": {"execution.runtime-mode": "streaming", "state.backend.type": "hashmap"},
    "batch": {"execution.runtime-mode": "batch", "taskmanager.memory.managed.size": "2g"},
}

# A pair is one 64-bit key. The filter tells Flink that sums only rise, so its top-N keeps no other row.
# The planner sees that only for a plain column, which the last UNNEST makes of a pair's amount.
_SQL = """
CREATE TABLE orders (items MAP<STRING, BIGINT>) WITH (
  'connector' = 'kafka', 'topic' = '{shop.input}', 'properties.bootstrap.servers' = '{shop.address}',
  'format' = 'json', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = '{end}');
CREATE TABLE best (pair BIGINT, utility BIGINT, PRIMARY KEY (pair) NOT ENFORCED) WITH (
  'connector' = 'upsert-kafka', 'topic' = '{shop.output}', 'properties.bootstrap.servers' = '{shop.address}',
  'key.format' = 'json', 'value.format' = 'json');
CREATE TABLE nowhere (pair BIGINT, utility BIGINT) WITH ('connector' = 'blackhole');
CREATE VIEW sums AS
  SELECT pair, SUM(utility) FILTER (WHERE utility >= 0) AS utility
  FROM (
    SELECT a.item * 4294967296 + b.item AS pair, ARRAY[a.amount + b.amount] AS amounts
    FROM (SELECT CAST(items AS MAP<BIGINT, BIGINT>) AS items FROM orders) o
    CROSS JOIN UNNEST(o.items) AS a (item, amount) CROSS JOIN UNNEST(o.items) AS b (item, amount)
    WHERE a.item < b.item)
  CROSS JOIN UNNEST(amounts) AS p (utility)
  GROUP BY pair;
{insert};
"""
_SUMS = "INSERT INTO nowhere SELECT * FROM sums"
_TOP = "INSERT INTO best SELECT * FROM sums ORDER BY utility DESC LIMIT 100"

Pairs = dict[tuple[int, ...], int]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float


@cache
def class_path() -> str:
    jars = fetch_jars(f"flink-{VERSION}", _ARTIFACTS)
    subprocess.check_call(
        ["javac", "-cp", f"{jars}/*", "-d", jars, Path(__file__).with_name("FlinkSql.java")]
    )
    return f"{jars}:{jars}/*"


def start_flink(shop: Shop, mode: str, insert: str, end: str = "latest-offset") -> Process:
    folder = Path(shop.folder)
    settings = _SETTINGS | _MODES[mode]
    (folder / "config.yaml").write_text("".join(f"{name}: {value}\n" for name, value in settings.items()))
    (folder / "job.sql").write_text(_SQL.format(shop=shop, end=end, insert=insert))
    java = ["java", f"-Xmx{_HEAP_GB}g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return shop.enter_context(Process([*java, "-cp", class_path(), "FlinkSql", folder], folder))


def cost_of(start: Callable[[], Process]) -> Cost:
    """Of a whole process, from its start to its end."""
    began, before, most = time.perf_counter(), sum(os.times()[2:4]), 0
    process = start()
    with suppress(psutil.NoSuchProcess):
        watched = psutil.Process(process.popen.pid)
        while process.running and time.perf_counter() < began + _PATIENCE:
            most = max(most, watched.memory_info().rss)
            time.sleep(0.02)
    process.finish(seconds=1)
    return Cost(time.perf_counter() - began, sum(os.times()[2:4]) - before, most / 1e9)


def _flink_pairs(messages: list) -> Pairs:
    latest = {orjson.loads(message.key())["pair"]: message.value() for message in messages}
    return {divmod(pair, 2**32): orjson.loads(value)["utility"] for pair, value in latest.items() if value}


def _iihum_pairs(messages: list) -> Pairs:
    patterns = [pattern for whole in whole_sets(messages)[-1:] for pattern in whole["patterns"]]
    return {tuple(sorted(map(int, pattern["items"]))): int(pattern["utility"]) for pattern in patterns}


def _orders() -> list[bytes]:
    orders = load("journey")
    return list(encode(replace(orders, ids=[f"o-{number}" for number in range(len(orders))])))


def catch_up(
    address: str, start: Callable[[Shop], Process], read: Callable[[list], Pairs]
) -> tuple[Cost, Pairs]:
    with TemporaryDirectory() as folder, Shop(address, Path(folder)) as shop:
        shop.create(partitions=PARTITIONS)
        shop.create(shop.output, config={"cleanup.policy": "compact"})
        shop.send(_orders())
        return cost_of(lambda: start(shop)), read(shop.read(shop.output))


def delays(address: str, start: Callable[[Shop], Process], read: Callable[[list], Pairs]) -> list[float]:
    """The median and p99 seconds from sending an order to reading a result that counts it.

    Among the orders go probes of one pair, whose utility therefore says how many of them a result counts.
    """
    orders, each = _orders(), _RATE // _PROBES_A_SECOND
    probe = orjson.dumps({"items": {str(_PROBE[0]): _PROBE_UTILITY - 1, str(_PROBE[1]): 1}})
    sent_at, read_at = np.zeros((2, _LIVE_SECONDS * _PROBES_A_SECOND))

    def send() -> None:
        producer, began = Producer(shop.client | {"linger.ms": 1}), time.monotonic()
        for tick in range(len(sent_at)):
            sent_at[tick] = began + tick / _PROBES_A_SECOND
            time.sleep(max(0, sent_at[tick] - time.monotonic()))
            for message in [*orders[tick * each : (tick + 1) * each], probe]:
                producer.produce(shop.input, message)
        producer.flush()

    with TemporaryDirectory() as folder, Shop(address, Path(folder)) as shop:
        shop.create(partitions=PARTITIONS)
        shop.create(shop.output, config={"cleanup.policy": "compact"})
        shop.send(orders[-_RATE:])
        start(shop).wait_for(lambda: read(shop.read(shop.output)), "a first result")
        (sender := Thread(target=send)).start()
        with shop.reader(shop.output) as consumer:
            until = time.monotonic() + _LIVE_SECONDS + _PATIENCE
            while not read_at.all() and time.monotonic() < until:
                if (message := consumer.poll(0.05)) and not message.error():
                    counted = read_at[: read([message]).get(_PROBE, 0) // _PROBE_UTILITY]
                    counted[counted == 0] = time.monotonic()
        sender.join()
    assert read_at.all(), "some orders were never counted"
    return np.percentile(read_at - sent_at, [50, 99]).tolist()


def main() -> None:
    class_path()
    jobs = {
        "Flink SQL, streaming: the best 100 pairs": ("streaming", _TOP),
        "Flink SQL, streaming: the sums alone, thrown away": ("streaming", _SUMS),
        "Flink SQL, batch: the best 100 pairs, once": ("batch", _TOP),
    }
    with warm_broker() as address:
        runs = [
            catch_up(address, lambda shop: shop.worker("--drain", *_BEST_PAIRS), _iihum_pairs)
            for _ in range(3)
        ]
        ours, best = Cost(*map(median, zip(*(cost for cost, _ in runs), strict=True))), runs[0][1]
        rows: list[list] = [["iihum: the best 100 pairs, exactly once", *ours, None, None, None]]
        for name, job in jobs.items():
            cost, pairs = catch_up(address, lambda shop, job=job: start_flink(shop, *job), _flink_pairs)
            assert job[1] == _SUMS or pairs == best, f"{name} differs"
            rows.append(
                [name, *cost, *(f"{theirs / own:.0f}x" for theirs, own in zip(cost, ours, strict=True))]
            )
            print(rows[-1], flush=True)
        heads = ["Seconds", "CPU seconds", "Memory, GB", "Lead in time", "In CPU time", "In memory"]
        write_table("flink", ["Job", *heads], rows)
        live = {
            "iihum": (lambda shop: shop.worker(*_BEST_PAIRS), _iihum_pairs),
            "Flink SQL": (lambda shop: start_flink(shop, "streaming", _TOP, "unbounded"), _flink_pairs),
        }
        rows = [[name, *delays(address, *job)] for name, job in live.items()]
        write_table("flink-delay", ["Program", "Median delay, s", "p99 delay, s"], rows)


if __name__ == "__main__":
    main()
