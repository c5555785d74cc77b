"""What an order costs in memory and in the changelog, for docs/deploy.md: `python -m benchmarks.sizing`."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from benchmarks.page import write_table
from tests.broker import new_broker
from tests.processes import Worker
from tests.shop import Shop

_LINES, _AT_ONCE, _ITEMS = 4_000_000, 1000, 20_000
_START = 1_700_000_000_000
_SETTLING_SECONDS = 12  # an idle worker gives back what a backlog has left free
_QUERY = "--top-k", 100, "--max-size", 2
_VIEWS = "".join(
    f'[views.{name}{window}]\nwindow = "{window}"\ntotal = {total}\n'
    for name, total in (("stores", "false"), ("chain", "true"))
    for window in ("7d", "30d")
)


class Case(NamedTuple):
    name: str
    lines: int  # in each order
    streams: int = 1
    views: str = ""


_CASES = [
    Case("5 lines", 5),
    Case("20 lines", 20),
    Case("5 lines, 1,000 streams", 5, 1000),
    Case("5 lines, 20 streams, two windows by stream and in total", 5, 20, _VIEWS),
]


def _messages(case: Case, first: int, last: int) -> Iterator[bytes]:
    """Micro-batches of orders with ids and times, a tenth of a second apart."""
    rng = np.random.default_rng(first)
    for begin in range(first, last, _AT_ONCE):
        items = (_ITEMS * rng.random((_AT_ONCE, case.lines)) ** 3).astype(int).astype(str).tolist()
        amounts = (rng.integers(50, 3000, (_AT_ONCE, case.lines)) / 100).tolist()
        orders = [
            {
                "id": f"o{n}",
                "time": _START + 100 * n,
                "store": n % case.streams,
                "items": dict(zip(*line, strict=True)),
            }
            for n, *line in zip(range(begin, begin + _AT_ONCE), items, amounts, strict=True)
        ]
        yield orjson.dumps({"transactions": orders})


def _held(shop: Shop, worker: Worker, case: Case, first: int, last: int) -> np.ndarray:
    """Resident and changelog bytes, once these orders too are counted and published."""
    shop.send(_messages(case, first, last))
    worker.wait_for(lambda: worker.metric("iihum_transactions_total") == last, "the orders", 600)
    worker.wait_for(lambda: not worker.metric("iihum_unpublished_seconds"), "the sets", 600)
    time.sleep(_SETTLING_SECONDS)
    return np.array([worker.metric("iihum_memory_bytes"), worker.metric("iihum_changelog_bytes")])


def measure(address: str, folder: str, case: Case) -> list[str | float]:
    orders = _LINES // case.lines
    (config := Path(folder, "views.toml")).write_text(case.views)
    with Shop(address, folder) as shop:
        shop.create()
        worker = shop.worker(*_QUERY, "--config", config, *["--stream-field", "store"] * (case.streams > 1))
        early, late = (
            _held(shop, worker, case, 0, orders // 4),
            _held(shop, worker, case, orders // 4, orders),
        )
    memory, changelog = (late - early) / (orders - orders // 4)
    return [case.name, float(late[0] - memory * orders) / 2**20, float(memory), float(changelog)]


def main() -> None:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        address = (
            os.environ.get("IIHUM_TEST_BROKERS") or stack.enter_context(new_broker(Path(folder))).address
        )
        rows = [measure(address, folder, case) for case in _CASES]
    print(*rows, sep="\n")
    write_table(
        "sizing", ["Orders", "Fixed memory, MiB", "Memory, bytes an order", "Changelog, bytes an order"], rows
    )


if __name__ == "__main__":
    main()
