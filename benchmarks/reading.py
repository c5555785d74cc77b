"""Times `read` on each kind of file."""

import gzip
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from miner import read

SIZES = (500_000, 5_000_000)  # order lines


def order_lines(count: int) -> pa.Table:
    """A year of a shop with 20,000 goods and ten lines to an order."""
    random = np.random.default_rng(1)
    order = np.sort(random.integers(0, count // 10, count))
    item = (20_000 * random.random(count) ** 3).astype(np.int64)
    seconds = 1_767_225_600 + order * (365 * 86_400 / (count // 10))
    return pa.table(
        {
            "order": order + 10**6,
            "time": seconds.astype("datetime64[s]"),
            "item": item + 10**5,
            "quantity": random.integers(1, 7, count),
            "price": np.round(random.lognormal(1, 1, 20_000), 2)[item],
            "country": pa.array(["France", "Ireland", "Norway"]).take(order % 3),
        }
    )


def _write_csv(table: pa.Table, path: Path, delimiter: str = ",") -> None:
    csv.write_csv(table, path, csv.WriteOptions(delimiter=delimiter, quoting_style="none"))


def _write_scattered(table: pa.Table, path: Path) -> None:
    _write_csv(table.take(np.random.default_rng(2).permutation(len(table))), path)


def _write_european(table: pa.Table, path: Path) -> None:
    price = pc.replace_substring(table["price"].cast(pa.string()), ".", ",")
    table = table.set_column(4, "price", pc.binary_join_element_wise(price, "€", " "))
    _write_csv(table.set_column(1, "time", pc.strftime(table["time"], "%d.%m.%Y %H:%M:%S")), path, ";")


def _write_distinct(table: pa.Table, path: Path) -> None:
    profit = np.round(np.random.default_rng(3).normal(5, 50, len(table)), 6)
    _write_csv(table.select(["order", "time", "item"]).append_column("profit", [profit]), path)


def _write_instants(table: pa.Table, path: Path) -> None:
    times = table["time"].to_numpy().astype("datetime64[ms]") + np.arange(len(table)) % 1000
    parquet.write_table(table.set_column(1, "time", [times]), path)


def _write_ragged(table: pa.Table, path: Path) -> None:
    _write_csv(table, path)
    with path.open("a") as file:
        file.write("Total,,,1\n")


def _write_export(table: pa.Table, path: Path) -> None:
    """With all that is checked: a status, an outlet, a currency, a discount and each line's total."""
    order, share = table["order"].to_numpy(), np.random.default_rng(4).choice([0, 0, 0, 0.1], len(table))
    more = {
        "status": pa.array(["cancelled", "paid"]).take(np.minimum(order % 50, 1)),
        "store": order % 40,
        "currency": pa.repeat("EUR", len(table)),
        "discount": share,
        "total": np.round(table["quantity"].to_numpy() * table["price"].to_numpy() * (1 - share), 2),
    }
    _write_csv(pa.table(dict(zip(table.column_names, table.columns, strict=True)) | more), path)


def _write_spmf(table: pa.Table, path: Path) -> None:
    start = np.flatnonzero(np.diff(table["order"].to_numpy(), prepend=0, append=0))
    cents = pc.round(pc.multiply(table["price"], 100)).cast(pa.int64())
    items, utilities = (
        pc.binary_join(pa.ListArray.from_arrays(start, column.cast(pa.string()).combine_chunks()), " ")
        for column in (table["item"], cents)
    )
    path.write_text("\n".join(pc.binary_join_element_wise(items, "0", utilities, ":").to_pylist()))


def _gzipped(write: Callable[[pa.Table, Path], None]) -> Callable[[pa.Table, Path], None]:
    def write_gzipped(table: pa.Table, path: Path) -> None:
        write(table, path)
        path.write_bytes(gzip.compress(path.read_bytes(), 1))

    return write_gzipped


KINDS: dict[str, Callable[[pa.Table, Path], None]] = {
    "SPMF": _write_spmf,
    "SPMF, gzipped": _gzipped(_write_spmf),
    "Parquet": parquet.write_table,
    "Parquet, no time repeats": _write_instants,
    "CSV": _write_csv,
    "CSV, gzipped": _gzipped(_write_csv),
    "CSV, lines shuffled": _write_scattered,
    "CSV, European": _write_european,
    "CSV, no amount repeats": _write_distinct,
    "CSV, a ragged row": _write_ragged,
    "CSV, a full export": _write_export,
}


def time_reading(lines: int, rounds: int = 4) -> dict[str, float]:
    """The least CPU seconds to read so many order lines, by kind. They take turns, so noise hits all."""
    table, best = order_lines(lines), dict.fromkeys(KINDS, float("inf"))
    with TemporaryDirectory() as folder:
        for kind, write in KINDS.items():
            write(table, Path(folder, kind))
        for kind in [*KINDS] * rounds:
            began = time.process_time()
            read(Path(folder, kind))
            best[kind] = min(best[kind], time.process_time() - began)
    return best
