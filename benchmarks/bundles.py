"""Whether the default query can be trusted, and what it costs: `python -m benchmarks.bundles [NAME...]`."""

import csv
import gzip
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from time import process_time

import numpy as np
import psutil
import pyarrow.parquet as pq

from benchmarks.cases import load
from benchmarks.page import write_table
from benchmarks.quest import planted
from miner import Batch, Miner, Query, read
from miner.common.rows import merge_repeats
from miner.errors import typed
from miner.warmup import compile_kernels
from tests.data import FOLDER
from tests.shuffling import shuffled

_BATCHES = 100
_SHOPS, _OTHERS = ["online_retail", "journey"], ["retail", "T10I4D1000K", "mushroom", "chess"]
_GENERATED = {
    "200,000 orders of 40 lines": partial(planted, 200_000, 40, 20_000),
    "1,000,000 of 10": partial(planted, 1_000_000, 10, 20_000),
    "1,000,000 of at most 10": partial(planted, 1_000_000, 10, 20_000, is_fixed=True),
    "2,000 of 300": partial(planted, 2_000, 300, 10_000),
    "1,000,000 with no associations": partial(planted, 1_000_000, 10, 1_000, pairs=0),
}
_FILTERS = [
    {},
    {"exclude": "department=FUEL"},
    {"exclude": "department=GROCERY"},
    {"across": "department"},
    {"across": "category"},
    {"level": "category", "include": "1098066"},
    {"include": "category=SOFT DRINKS"},
    {"include": "category=HOT DOGS"},
    {"include": "department=PRODUCE"},
]


def shop(name: str, catalog: Path | None = None) -> Batch:
    """Its orders in the order of time, with their customers."""
    if name == "online_retail":
        orders = read(FOLDER / "online_retail.csv.gz")
    else:
        orders = read(FOLDER / "journey_lines.parquet", utility_column="net_sales", catalog=catalog)
        table = pq.read_table(FOLDER / "journey_customers.parquet").to_pydict()
        customers = dict(zip(map(str, table["order_id"]), table["customer_id"], strict=True))
        orders = replace(orders, customers=np.array([customers[order] for order in orders.ids], np.int64))
    return replace(orders[np.argsort(orders.times, kind="stable")], ids=None, contents=None)


def _levels() -> Iterator[tuple[str, Batch]]:
    yield "online_retail", shop("online_retail")
    yield "journey, items", (orders := shop("journey"))
    with gzip.open(FOLDER / "journey_catalog.csv.gz", "rt") as file:
        catalog = {row["item"]: row for row in csv.DictReader(file)}
    for level in "category", "department":
        values = [catalog.get(item, {}).get(level) or item for item in orders.names]
        names, codes = np.unique(values, return_inverse=True)
        rows = orders[:].rows
        rows = merge_repeats(rows._replace(item=codes.astype(np.int32)[rows.item]), len(names))
        yield f"journey, by {level}", replace(orders, rows=rows, names=names.tolist(), labels=None)


def _miner(orders: Batch) -> Miner:
    (miner := Miner()).add(orders)
    return miner


def chance(seeds: int = 8) -> None:
    """Shuffled, no bundle is real, and a common pair is in about as many orders as chance gives it."""
    rows, common = [], Query(rank="surplus", max_size=2, min_support=2001, max_repeats=0, top_k=10**5)
    for name, orders in _levels():
        clear, errors = [], []
        for seed in range(seeds):
            miner = _miner(shuffled(orders, seed))
            result, pairs = miner.mine(Query(only_clear=True, max_repeats=0, top_k=10**5)), miner.mine(common)
            assert result.complete, result.reason
            clear.append(len(result))
            errors += np.abs(pairs.expected / pairs.itemsets.support - 1).tolist()
        spelled = [f"{summary(errors):.1%}" if errors else None for summary in (np.mean, max)]
        rows.append([name, ", ".join(map(str, clear)), len(errors) // seeds, *spelled])
        print(rows[-1], flush=True)
    heads = ["Clear, in each shuffle", "Pairs in over 2,000 orders", "Their mean error", "Their largest"]
    write_table("shuffled", ["Shop", *heads], rows)


def holdout() -> None:
    """How many of the best 50 from the earlier half of the orders are clear in the later half."""

    def is_clear(items: tuple[str, ...]) -> bool:
        found = later.mine(Query(include=items, min_size=len(items), max_size=len(items), only_clear=True))
        return len(found) > 0

    rows, sizes = [], [(2, 3), (2, 2), (3, 3)]
    for name in _SHOPS:
        orders = shop(name)
        earlier, later = _miner(orders[: len(orders) // 2]), _miner(orders[len(orders) // 2 :])
        lists = [earlier.mine(Query(only_clear=True, top_k=50, min_size=a, max_size=b)) for a, b in sizes]
        rows.append([name, *(f"{sum(is_clear(p.items) for p in best)} of {len(best)}" for best in lists)])
        print(rows[-1], flush=True)
    write_table("holdout", ["Shop", "The default list", "Pairs", "Triples"], rows)


def _timed(name: str) -> list:
    """In a process of its own, so that the peak of memory is its own."""
    compile_kernels()
    orders, pairs = (
        _GENERATED[name]() if name in _GENERATED else ((shop if name in _SHOPS else load)(name), [])
    )
    size = len(orders) // 1000
    first = len(orders) - size * _BATCHES
    whole, standing = _miner(orders), _miner(orders[:first])
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again
    before, started = psutil.Process().memory_info().rss, process_time()
    result = whole.patterns()
    full, megabytes = process_time() - started, (_peak() - before) / 1e6
    found = f"{len({p.items for p in result if p.clear} & set(pairs))} of {len(pairs)}" if pairs else None
    if not result.complete:
        return [name, found, full, megabytes, None, None]
    standing.patterns()
    batches, started = [orders[at : at + size] for at in range(first, len(orders), size)], process_time()
    for batch in batches:
        standing.add(batch)
        refreshed = standing.patterns()
    refresh = (process_time() - started) / _BATCHES
    assert refreshed.to_arrow() == result.to_arrow()
    return [name, found, full, megabytes, 1000 * refresh, f"{full / refresh:.0f}x"]


def _peak() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def speed() -> None:
    rows = []
    for name in [*_SHOPS, *_OTHERS, *_GENERATED]:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            rows.append(process.submit(_timed, name).result())
        print(rows[-1], flush=True)
    heads = ["Planted pairs found", "Full search, s", "Its memory, MB", "Refresh, ms", "Gain"]
    write_table("bundles", ["Orders", *heads], rows)


def filters(runs: int = 3) -> None:
    """The first default query on a miner, which includes working out what the filters match."""

    def seconds(orders: Batch, level: str | None = None, **given: str) -> float:
        (miner := Miner(Query(**given), level=level)).add(orders)
        started, result = process_time(), miner.patterns()
        assert result.complete, result.reason
        assert not result.unmatched
        return process_time() - started

    year, columns = shop("journey", FOLDER / "journey_catalog.csv.gz"), []
    compile_kernels()
    for copies in 1, 10:
        orders = year[np.tile(np.arange(len(year)), copies)]
        orders = replace(orders, customers=orders.customers * copies + np.arange(len(orders)) // len(year))
        best = np.min([[seconds(orders, **given) for given in _FILTERS] for _ in range(runs)], 0).tolist()
        columns += [best, [f"{own / best[0]:.1f}x" for own in best]]
        print(*zip(_FILTERS, *columns[-2:], strict=True), sep="\n", flush=True)
    names = [f"`{typed(given)}`" if given else "None" for given in _FILTERS]
    heads = ["Filter", "One year, s", "Against none", "Ten copies, s", "Against none"]
    write_table("filters", heads, list(map(list, zip(names, *columns, strict=True))))


CHECKS: dict[str, Callable[[], None]] = {check.__name__: check for check in (chance, holdout, speed, filters)}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or CHECKS:
        CHECKS[chosen]()
