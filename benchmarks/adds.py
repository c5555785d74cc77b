"""What it costs to take orders in: `python -m benchmarks.adds`.

`Miner.add` is timed beside an earlier commit, which had no versions, lines or views to keep.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import orjson

from benchmarks.page import write_table

_EARLIER = "40a19a3"
_ORDERS, _HISTORY, _LINES = 100_000, 50_000, 10
_WINDOWS = {"No window": "None", "30,000 orders": "30_000", "An hour": "timedelta(hours=1)"}
_TIMING = f"""
import sys, time
from datetime import timedelta
from miner import Miner, read
orders, window = read(sys.argv[1]), eval(sys.argv[2])
for size in 10, 1000:
    batches = [orders[at : at + size] for at in range({_HISTORY}, len(orders), size)][:2000]
    seconds = []
    for _ in range(5):
        miner = Miner(window=window)
        miner.add(orders[:{_HISTORY}])
        began = time.process_time()
        for batch in batches:
            miner.add(batch)
        seconds.append((time.process_time() - began) / len(batches))
    print(min(seconds))
"""


def _write_orders(path: Path) -> None:
    random = np.random.default_rng(1)
    items = (20_000 * random.random((_ORDERS, _LINES)) ** 3).astype(int).astype(str).tolist()
    amounts = (random.integers(50, 3000, (_ORDERS, _LINES)) / 100).tolist()
    with path.open("wb") as file:
        for number, lines in enumerate(map(zip, items, amounts)):
            order = {"id": f"o{number}", "time": 1_700_000_000_000 + 100 * number, "items": dict(lines)}
            file.write(orjson.dumps(order) + b"\n")


def _microseconds(tree: Path, orders: Path, window: str) -> list[float]:
    said = subprocess.check_output([sys.executable, "-c", _TIMING, orders, window], cwd=tree, text=True)
    return [1e6 * float(line) for line in said.split()]


def main() -> None:
    rows: list[list[str | float]] = []
    root = Path(__file__).parents[1]
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", _EARLIER, "miner"], cwd=root)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        _write_orders(orders := Path(folder, "orders.jsonl"))
        for name, window in _WINDOWS.items():
            now, before = (_microseconds(tree, orders, window) for tree in (root, Path(folder)))
            rows.append([name, now[0], now[0] / before[0], now[1], now[1] / before[1]])
    print(*rows, sep="\n")
    write_table("adds", ["Window", "10 orders, µs", "Ratio", "1,000 orders, µs", "Ratio"], rows)


if __name__ == "__main__":
    main()
