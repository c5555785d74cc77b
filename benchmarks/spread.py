"""What `--spread` costs and saves: `python -m benchmarks.spread [ORDERS...]`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from benchmarks.kafka import PARTITIONS, baskets, warm_broker
from benchmarks.page import write_table
from tests.processes import wait_for
from tests.shop import Shop


class Cost(NamedTuple):
    cpu_seconds: float  # of all workers
    megabytes: float  # these two are of the largest
    megabytes_added: float
    patterns: list


def cost(address: str, orders: list[tuple[str, bytes]], workers: int, *options: str) -> Cost:
    """From when each worker leads an empty shard, until the set of all the orders is published."""
    with TemporaryDirectory() as folder, Shop(address, Path(folder)) as shop:
        shop.create(partitions=PARTITIONS)
        group = [shop.worker("--max-seconds", "120", *options) for _ in range(workers)]
        processes = [psutil.Process(worker.popen.pid) for worker in group]

        def metric(name: str, **labels: str) -> list[float]:
            return [worker.metric(f"iihum_{name}", **labels) or 0 for worker in group]

        def cpu_seconds() -> float:
            return sum(sum(process.cpu_times()[:2]) for process in processes)

        wait_for(lambda: metric("shards", role="leader") == [1] * workers, "a shard for each worker", 120)
        idle, empty = cpu_seconds(), [process.memory_info().rss for process in processes]
        shop.send_keyed(orders)
        wait_for(lambda: sum(metric("messages_total")) == len(orders), "all input", 600, pause=0.5)
        wait_for(lambda: not any(metric("unpublished_seconds")), "the last set", 600, pause=0.25)
        seconds, full = cpu_seconds() - idle, [process.memory_info().rss for process in processes]
        last = shop.sets()[-1]
        assert (last["transactions"], last["complete"]) == (len(orders), True), last["reason"]
        added = max(after - before for before, after in zip(empty, full, strict=True))
        return Cost(seconds, max(full) / 1e6, added / 1e6, last["patterns"])


def compare(address: str, total: int) -> list[list]:
    orders = [(f"o-{number}", body) for number, body in enumerate(baskets(total))]
    one, spread = cost(address, orders, 1), cost(address, orders, PARTITIONS, "--spread")
    assert one.patterns == spread.patterns
    titles = "CPU time of all, s", "A worker's resident memory, MB", "Of that, for orders"
    return [[title, total, a, b, b / a] for title, a, b in zip(titles, one, spread, strict=False)]


if __name__ == "__main__":
    with warm_broker() as address:
        totals = list(map(int, sys.argv[1:])) or [2_000_000, 8_000_000]
        rows = [row for total in totals for row in compare(address, total)]
    write_table(
        "spread-workers", ["Measure", "Orders", "One worker", f"{PARTITIONS} with --spread", "Ratio"], rows
    )
