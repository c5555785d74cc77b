"""Loads `iihum serve` with wrk while orders arrive, and writes a table in docs/performance.md.

`python -m benchmarks.serve`. It starts a broker of its own unless IIHUM_TEST_BROKERS names one. The broker,
a worker, the feeder, the server and wrk all share this machine.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from urllib.parse import urlencode

import psutil

from benchmarks.kafka import baskets
from benchmarks.page import Cell, write_table
from tests.broker import Remote, new_broker
from tests.http.served import Client, client_of
from tests.processes import Process, wait_for
from tests.shop import Shop

RATE = 5_000
CONNECTIONS = 8
COSTLY = {"rank": "utility", "top_k": 100, "min_size": 14, "max_size": 40}

_SCRIPT = """
local carts, at = {}, 0
function init() for path in io.lines("%s") do carts[#carts + 1] = wrk.format("GET", path) end end
function request() at = at %% #carts + 1; return carts[at] end
function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  io.write(string.format("\\n[%%f, %%f, %%f, %%d]", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, errors))
end
"""


def write_script(folder: Path) -> Path:
    """Each cart is the first four items of an order."""
    carts = [list(json.loads(message)["items"])[:4] for message in baskets(20_000)]
    paths = [f"/v1/recommendations?{urlencode({'item': cart}, doseq=True)}\n" for cart in carts]
    (folder / "carts.txt").write_text("".join(paths))
    (folder / "carts.lua").write_text(_SCRIPT % (folder / "carts.txt"))
    return folder / "carts.lua"


def feed(shop: Shop, messages: Iterator[bytes], stop: Event) -> None:
    began = time.monotonic()
    for step in count(1):
        lot = list(islice(messages, RATE // 20))
        assert lot, "too few orders were made"
        shop.send(lot)
        if stop.wait(began + step / 20 - time.monotonic()):
            return


def delays(shop: Shop, client: Client, stop: Event) -> list[float]:
    """From sending an order of two new items until each is suggested for the other."""
    found = []
    while not stop.wait(0.2):
        began, item = time.monotonic(), f"new-{time.time_ns()}"
        shop.send([{"items": {item: 1, "1": 1}}])
        wait_for(lambda item=item: not client.json("recommendations", item=item)["unknown"], "it", pause=0.02)
        found.append(time.monotonic() - began)
    return found


def ask(client: Client, parameters: dict[str, object], stop: Event) -> list[float]:
    found = []
    while not stop.wait(1):
        began = time.monotonic()
        client.json("patterns", **parameters)
        found.append(time.monotonic() - began)
    return found


def load(
    shop: Shop, server: Process, script: Path, seconds: int, beside: dict[str, object] | None
) -> list[Cell]:
    client, stop, process = client_of(server), Event(), psutil.Process(server.popen.pid)
    with ThreadPoolExecutor() as pool:
        shown = pool.submit(delays, shop, client, stop)
        view = pool.submit(ask, client, {}, stop) if beside is not None else None
        costly = client.send("/v1/patterns", **beside) if beside else None
        process.cpu_percent()
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", str(script), client.address]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        cores = process.cpu_percent() / 100
        stop.set()
        if costly:
            costly.close()
    rate, median, slowest, errors = json.loads(report.splitlines()[-1])
    assert not errors, report
    return [round(rate), median, slowest, max(shown.result()), max(view.result()) if view else None, cores]


@contextmanager
def running(transactions: int, seconds: int) -> Iterator[tuple[Shop, Process, Iterator[bytes]]]:
    """A group that has counted so many orders, its server, and the orders that come next."""
    named = os.environ.get("IIHUM_TEST_BROKERS")
    with (
        TemporaryDirectory() as folder,
        nullcontext(Remote(named)) if named else new_broker(Path(folder)) as broker,
        Shop(broker.address, Path(folder)) as shop,
    ):
        shop.create(partitions=4)
        shop.send(baskets(transactions))
        shop.worker("--threads", 1, "--publish-interval", 5)
        later = list(baskets(RATE * (5 * seconds + 30), first=transactions))
        shop.wait_for_set(transactions)
        server = shop.start("serve", "--port", 0, "--max-seconds", 60)
        assert client_of(server).json("patterns")["transactions"] == transactions
        yield shop, server, iter(later)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transactions", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=10, help="of each case")
    given = parser.parse_args()
    cases = {"Carts alone": None, "And the view, each second": {}, "And a costly query too": COSTLY}
    with running(given.transactions, given.seconds) as (shop, server, later), ThreadPoolExecutor(1) as pool:
        script, stop = write_script(shop.folder), Event()
        feeder = pool.submit(feed, shop, later, stop)
        try:
            load(shop, server, script, given.seconds, {})  # fills the caches, as in a server that has run
            rows = [
                [name, *load(shop, server, script, given.seconds, beside)] for name, beside in cases.items()
            ]
        finally:
            stop.set()
        feeder.result()
    heads = ["Load", "Carts a second", "Median, ms", "p99, ms", "Order shown, s", "View, s", "Server's cores"]
    print(heads, *rows, sep="\n")
    if given.transactions == parser.get_default("transactions"):
        write_table("serve", heads, rows)


if __name__ == "__main__":
    main()
